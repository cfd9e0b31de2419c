"""`train`: from a source of data to a finished run folder."""

import math
import signal
import sys
import time
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from keras import ops

from keras_calgan import backend, callbacks, files
from keras_calgan.arguments import whole_number
from keras_calgan.data import ArraySource, load
from keras_calgan.data.sources import as_source, default_batch_size, without_schema
from keras_calgan.model import CalibratedGAN
from keras_calgan.runs.calibrating import calibrate_checkpoints
from keras_calgan.runs.description import describe
from keras_calgan.runs.folder import RunFolder, load_model
from keras_calgan.runs.logbook import Logbook
from keras_calgan.runs.pacing import Budget, Pacer
from keras_calgan.runs.record import Record
from keras_calgan.runs.scoring import Scorer, scorer
from keras_calgan.runs.settings import Settings
from keras_calgan.types import Config, FilePath

_HELD_OUT, _FEWEST_TO_HOLD_OUT = 20, 200


def train(
    source: FilePath | ArraySource | pd.DataFrame,
    out: FilePath,
    settings: Settings | None = None,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    checkpoint_seconds: float | None = None,
    calibrate: bool = True,
    verbose: bool = True,
) -> CalibratedGAN:
    """Trains in the folder `out`, or resumes the run that is there.

    Ctrl-C and SIGTERM save a checkpoint before they take effect.

    Example:
        ```python
        model = kc.runs.train("mixture", "run", steps=10, calibrate=False)
        ```

    Args:
        source: What `data.load` takes, what it returned, or a DataFrame.
        out: A new or empty folder, or this run's.
        settings: The run's `Settings`.
        steps: The run's total number of steps, earlier starts included.
        minutes: Or its total time, scoring and calibration included. With neither,
            images get 10 minutes, vectors 45 seconds,
            and a table as many steps as its recipe needs. A small table ends early, before it is
            learned by heart.
        checkpoint_seconds: The time between checkpoints. By default it grows from 15 to 120.
        calibrate: Whether to fit the density ratio at the end, which refined sampling needs.
        verbose: Whether to show progress.
    """
    settings, folder, began = settings or Settings(), RunFolder(out), time.monotonic()
    _check_budget(steps, minutes, checkpoint_seconds)
    source = cast(ArraySource, as_source(source)) if isinstance(source, pd.DataFrame) else source
    _check_apart(source, folder)
    with folder.claimed():
        record = Record.read(files.newest(folder.record)) if folder.has_progress else None
        data = _load(source, settings, record)
        identity = settings.identity(data)
        if record is not None:
            record.check_same_run(identity, folder.path)

        with backend.use_all_gpus():
            # Bad data and missing weights are reported before a new run writes anything.
            model = settings.new_model(data) if record is None else folder.recover()
            steps, minutes = _budget(steps, minutes, model, data.size)
            score = scorer(data, model, settings.extractor)
            _update_record(record, identity, model, folder, verbose)
            _say(verbose, describe(data, model, settings))
            logbook = Logbook(folder, model.steps_done)
            budget = Budget(steps, 60 * (minutes or math.inf), calibrate)
            # However slowly the data was read, most of the time is left for training.
            spent = logbook.seconds + min(time.monotonic() - began, budget.seconds / 4)
            pacer = Pacer(budget, spent, checkpoint_seconds, verbose)
            try:
                with pacer.catching_signals():
                    _train_in_stretches(model, data, folder, logbook, pacer, score)
            except FloatingPointError as error:
                raise FloatingPointError(f"{error} {_advice_on_nan(model, folder)}") from None
            if pacer.signal is not None:
                _say(verbose, f"\nSaved step {model.steps_done}. Run the same again to resume.")
                if pacer.signal == signal.SIGINT:
                    raise KeyboardInterrupt
                signal.raise_signal(pacer.signal)
            elif calibrate:
                for line in calibrate_checkpoints(model, data, folder, pacer.seconds_to_finish):
                    _say(verbose, line)
    return model


def _check_budget(steps: int | None, minutes: float | None, interval: float | None) -> None:
    if steps is not None:
        whole_number("steps", steps)
    if minutes is not None and (steps is not None or not 0 < minutes < math.inf):
        raise ValueError(f"Give either `steps` or positive `minutes`. Received: minutes={minutes}")
    if interval is not None and not interval > 0:
        raise ValueError(f"`checkpoint_seconds` must be positive. Received: {interval}")


def _budget(
    steps: int | None, minutes: float | None, model: CalibratedGAN, size: int
) -> tuple[int | None, float | None]:
    """Returns the steps and the minutes, of which the first to be spent ends the run."""
    assert model.recipe is not None and model.codec is not None
    if minutes is not None:
        return model.recipe.most_steps(size), minutes
    if steps := steps or model.recipe.default_steps(size):
        return steps, None
    return None, 10 if model.codec.is_image else 0.75


def _check_apart(source: FilePath | ArraySource, folder: RunFolder) -> None:
    """A folder named like a data set would be read in its place, once it exists."""
    if isinstance(source, ArraySource) or source == "mixture":
        return
    if Path(source).expanduser().resolve() == folder.path.resolve():
        raise ValueError(f"{source} names both the data and the run. Choose another folder.")


def _load(source: FilePath | ArraySource, settings: Settings, record: Record | None) -> ArraySource:
    size = settings.image_size
    if size is None and settings.start_from is not None:
        size = record.settings["image_size"] if record else _image_size(settings.origin)
    data = (
        source
        if isinstance(source, ArraySource)
        else load(source, size, None, settings.table_options)
    )
    if settings.codec == "vectors" or settings.data_range != "auto":
        data = cast(ArraySource, without_schema(data))
    # A run keeps its batch size, even if the default has changed since it began.
    default = record.settings["batch_size"] if record else settings.recipe(data).batch_size
    default = default or default_batch_size(data.examples.shape[1:])
    return data.in_batches_of(settings.batch_size or default)


def _image_size(model: CalibratedGAN | None) -> tuple[int, int] | None:
    codec = model.codec if model else None
    return (codec.shape[0], codec.shape[1]) if codec and codec.is_image else None


def _update_record(
    record: Record | None, identity: Config, model: CalibratedGAN, folder: RunFolder, verbose: bool
) -> None:
    """Starts a new run's record, or gives a resumed model the rate that now holds."""
    if record is None:
        Record(identity).write(folder.record, model)
        return
    is_news = record.change_learning_rate(identity["learning_rate"], model.steps_done)
    # Also after an earlier change, since the checkpoint may be from before it.
    if record.learning_rate_changes:
        model.optimizer.learning_rate = rate = record.settings["learning_rate"]
        _say(verbose, f"Both players' learning rate is {rate:g} from step {model.steps_done}.")
    if is_news:
        record.write(folder.record, model)


def _advice_on_nan(model: CalibratedGAN, folder: RunFolder) -> str:
    players = (model.optimizer.generator, model.optimizer.discriminator)
    rate = min(float(ops.convert_to_numpy(player.learning_rate)) for player in players)
    again = f"Start this run again with a --learning-rate below {rate:.2g}."
    if folder.has_progress:
        return f"{again} It will resume; any other change needs a new folder."
    return f"{again} It has no checkpoint yet, so any other setting may change too."


class _Diagnostics(callbacks.Diagnostics):
    """Says which of its advice a run can follow."""

    def _warn(self, message: str) -> None:
        super()._warn(
            f"{message} This run can resume with another --learning-rate; any other change needs a "
            "new folder. best.keras keeps the checkpoint with the best score."
        )


def _hold_out(data: ArraySource) -> tuple[ArraySource, ArraySource | None]:
    """Keeps a few examples from training: only they can show that the rest were memorised."""
    if data.size < _FEWEST_TO_HOLD_OUT:
        return data, None
    order = np.random.default_rng(0).permutation(data.size)
    return data.subset(np.sort(order[_HELD_OUT:])), data.subset(order[:_HELD_OUT])


def _train_in_stretches(
    model: CalibratedGAN,
    data: ArraySource,
    folder: RunFolder,
    logbook: Logbook,
    pacer: Pacer,
    score: Scorer,
) -> None:
    if model.steps_done and pacer.is_finished(model.steps_done):
        return
    best = math.inf
    # The file is scored afresh, since a crash can part it from any note of its score.
    if files.newest(folder.best).exists():
        best = min(best, *score(load_model(folder.best, compile=False)).values())
    data, held_out = _hold_out(data)
    diagnostics = _Diagnostics(data, held_out)
    samples = callbacks.Samples(
        real=None if model.codec and model.codec.plot == "image_grid" else data
    )
    samples.set_model(model)
    while True:
        left = pacer.steps - model.steps_done if pacer.steps else sys.maxsize
        history = model.fit(data, steps_per_epoch=left, callbacks=[pacer, diagnostics], verbose=0)
        # Scoring fails on samples that are not finite, which keeps such a model off the disk.
        scores = score(model)
        # The checkpoint comes first: no trouble with a log or a picture may cost any training.
        folder.save(model)
        ((name, value),) = scores.items()
        pacer.report(model.steps_done, name, value, best)
        if value < best:
            best = value
            folder.copy(folder.model, folder.best)
        logs = {name: values[-1] for name, values in history.history.items()}
        is_last = pacer.is_finished(model.steps_done)
        logbook.add(model.steps_done, pacer.committed, logs | scores)
        with folder.writing(folder.picture) as partial:
            samples.figure().savefig(partial)
        folder.copy(folder.picture, folder.picture_at(model.steps_done))
        if pacer.signal is not None or is_last:
            return


def _say(verbose: bool, message: str) -> None:
    if verbose:
        print(message, flush=True)
