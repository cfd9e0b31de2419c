"""Training a compiled model: its optimizers, and the loops that drive Keras' callbacks.

Keras' own loops pass one batch per call from Python, recompile for a short last batch, and fail
with several workers. These give every backend one compiled loop over many steps.
"""

import collections
import dataclasses
import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import keras
import numpy as np

from keras_calgan import backend
from keras_calgan.data.codecs import Codec
from keras_calgan.data.sources import ArraySource, pick, rebatch
from keras_calgan.data.survey import Survey
from keras_calgan.keras_internals import take_restored_epoch
from keras_calgan.priors import Prior
from keras_calgan.recipes import Recipe
from keras_calgan.training.averaging import Average
from keras_calgan.training.executor import Executor, Staged
from keras_calgan.training.feeds import Feed, OrderedFeed, ShuffledFeed, prefetched
from keras_calgan.training.optimizers import PlayerOptimizers, Updater
from keras_calgan.training.options import Options, Plan
from keras_calgan.training.players import Players
from keras_calgan.training.progress import ENCODING, Position, Progress
from keras_calgan.training.step import Step
from keras_calgan.types import Batch, Logs, Source

Callbacks: TypeAlias = Sequence[keras.callbacks.Callback] | keras.callbacks.CallbackList | None
_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
_CONTENT_WITH_TOTALS = (keras.callbacks.ProgbarLogger, keras.callbacks.TerminateOnNaN)


@dataclasses.dataclass(frozen=True)
class CheckedData:
    """A source that suits the model, with its survey, its codec and the batch size to use."""

    source: Source
    survey: Survey
    codec: Codec
    batch_size: int


class Trainer:
    """What a model has once it has both networks and options.

    Attributes:
        plan: The settled options, or `None` until they have met training data.
    """

    def __init__(
        self,
        model: keras.Model,
        players: Players,
        options: Options,
        recipe: Recipe,
        prior: Prior,
        progress: Progress,
        average: Average | None,
        replicas: backend.Replicas,
    ) -> None:
        players.check_objective(options.objective)
        self._model, self._players, self._options, self._recipe = model, players, options, recipe
        self._prior, self._progress = prior, progress
        self._average, self._replicas = average, replicas
        with replicas.scope():
            generator, discriminator = recipe.optimizers()
            self._updaters = (
                Updater(players.generator, options.generator_optimizer or generator, "generator"),
                Updater(
                    players.discriminator,
                    options.discriminator_optimizer or discriminator,
                    "discriminator",
                ),
            )
            self.optimizer = PlayerOptimizers(*(updater.optimizer for updater in self._updaters))
        self.plan: Plan | None = None
        self._executor: Executor | None = None

    def settle(self, codec: Codec, size: int | None) -> None:
        """Makes the open choices, if no earlier data has."""
        if self.plan is None:
            self.plan, self._executor = self._options.settle(self._recipe, codec, size), None

    def options_in_use(self) -> Options:
        """The options that give a loaded model this very training."""
        generator, discriminator = self.optimizer.optimizers
        options = dataclasses.replace(
            self._options, generator_optimizer=generator, discriminator_optimizer=discriminator
        )
        if self.plan is None:
            return options
        return dataclasses.replace(
            options, penalties=self.plan.penalties, augmentation=self.plan.augmentation
        )

    def executor(self, codec: Codec) -> Executor:
        """Returns the compiled step. Before `settle`, it is the one for endless data."""
        if self._executor is None:
            plan = self.plan or self._options.settle(self._recipe, codec, None)
            parts = (self._updaters, self._prior, self._progress, self._average, self._replicas)
            with self._replicas.scope():
                step = Step(self._players, plan, *parts)
                self._executor = Executor(self._model, step, self._options)
        return self._executor

    def fit(
        self,
        data: CheckedData,
        epochs: range,
        steps_per_epoch: int | None,
        shuffle: bool,
        callbacks: Callbacks,
        verbose: int | str,
        validate: Callable[[int, Callbacks], Logs],
    ) -> None:
        """See `CalibratedGAN.fit`. `validate(epoch, callbacks)` returns the validation logs."""
        self._players.check_batch_size(data.batch_size)
        for updater in self._updaters:
            updater.check_current()
        self.settle(data.codec, data.survey.size)
        data.codec.observe(data.survey.sample)
        rows = self._divisible(data.batch_size) * self._options.discriminator_steps
        feed = self._feed(data, rows, steps_per_epoch, shuffle)
        hooks = self._callback_list(callbacks, verbose, epochs.stop, feed.steps, history=True)
        steps_per_call = self.executor(data.codec).steps_per_call(rows)
        if self._options.steps_per_execution == "auto" and any(
            map(_needs_every_batch, hooks.callbacks)
        ):
            steps_per_call = 1

        self._model.stop_training = False
        hooks.on_train_begin()
        # BackupAndRestore has just loaded its weights, and the codec with them.
        data = dataclasses.replace(data, codec=self._model.codec)
        logs: Logs = {}
        ending = hooks.callbacks
        for epoch in range(take_restored_epoch(self._model) or epochs.start, epochs.stop):
            self._model.reset_metrics()
            hooks.on_epoch_begin(epoch)
            try:
                logs = self._epoch(data, feed, rows, steps_per_call, hooks)
            except FloatingPointError as error:
                _report_nan(error, hooks, self._progress.steps_done)
                # BackupAndRestore would take this for success, and delete the last good state.
                ending = [c for c in ending if not isinstance(c, keras.callbacks.BackupAndRestore)]
                break
            logs |= validate(epoch, hooks)
            hooks.on_epoch_end(epoch, logs)
            if self._model.stop_training:
                break
        hooks.callbacks = ending
        hooks.on_train_end(logs)

    def evaluate(
        self, data: CheckedData, steps: int | None, callbacks: Callbacks, verbose: int | str
    ) -> Logs:
        """See `CalibratedGAN.evaluate`."""
        size, executor = self._divisible(data.batch_size), self.executor(data.codec)
        expected = data.survey.size and math.ceil(data.survey.size / size)
        hooks = self._callback_list(callbacks, verbose, 1, steps or expected)
        self._progress.reseed(executor.step.seed.state, -1)
        batches = itertools.islice(rebatch(data.source.batches(), size), steps)
        totals: dict[str, float] = collections.defaultdict(float)
        seen, logs, rng = 0, {}, self._progress.position.rng(ENCODING)
        hooks.on_test_begin()
        for index, batch in enumerate(batches):
            hooks.on_test_batch_begin(index)
            count = len(batch[0])
            encoded = self._encode(pick(batch, np.arange(size) % count), data.codec, rng)
            for name, value in executor.test(*encoded).items():
                totals[name] += value * count
            seen += count
            logs = {name: total / seen for name, total in totals.items()}
            hooks.on_test_batch_end(index, logs)
        hooks.on_test_end(logs)
        return logs

    def _divisible(self, batch_size: int) -> int:
        return math.ceil(batch_size / self._replicas.batch_divisor) * self._replicas.batch_divisor

    def _feed(self, data: CheckedData, rows: int, steps: int | None, shuffle: bool) -> Feed:
        if shuffle and isinstance(data.source, ArraySource):
            return ShuffledFeed(data.source, rows, steps)
        size = data.survey.size if data.source.batch_count else None
        return OrderedFeed(data.source, size, rows, steps, shuffle)

    def _encode(self, batch: Batch, codec: Codec, rng: np.random.Generator) -> Batch:
        return codec.to_network(batch[0], rng), self._players.condition.encode(batch[1])

    def _epoch(
        self,
        data: CheckedData,
        feed: Feed,
        rows: int,
        steps_per_call: int,
        hooks: keras.callbacks.CallbackList,
    ) -> Logs:
        totals: dict[str, float] = collections.defaultdict(float)
        done, logs, executor = 0, {}, self.executor(data.codec)

        def prepare(
            position: Position, batch: Batch
        ) -> tuple[np.ndarray, np.ndarray | None, Staged]:
            rng = position.rng(ENCODING, skip=position.step * rows * batch[0][0].size)
            examples, labels = self._encode(batch, data.codec, rng)
            return batch[0], labels, executor.stage(examples, labels, rows)

        calls = itertools.starmap(prepare, feed.epoch(self._progress.position, steps_per_call))
        with prefetched(calls) as ready:
            for examples, labels, staged in ready:
                hooks.on_train_batch_begin(done)
                if not isinstance(data.source, ArraySource):  # The survey saw only a part of it.
                    data.codec.observe(examples)
                self._players.condition.record(labels)
                for name, value in executor.train(staged).items():
                    totals[name] += value
                done += len(examples) // rows
                logs = {name: total / done for name, total in totals.items()}
                hooks.on_train_batch_end(done - 1, logs)
                if self._model.stop_training:
                    break
        return logs

    def _callback_list(
        self,
        callbacks: Callbacks,
        verbose: int | str,
        epochs: int,
        steps: int | None,
        history: bool = False,
    ) -> keras.callbacks.CallbackList:
        if isinstance(callbacks, keras.callbacks.CallbackList):
            return callbacks
        return keras.callbacks.CallbackList(
            callbacks,
            add_history=history,
            add_progbar=verbose != 0,
            model=self._model,
            verbose=verbose,
            epochs=epochs,
            steps=steps,
        )


def _needs_every_batch(callback: keras.callbacks.Callback) -> bool:
    frequency = getattr(callback, "save_freq", getattr(callback, "update_freq", None))
    if frequency == "epoch" or isinstance(callback, _CONTENT_WITH_TOTALS):
        return False
    hooks = (getattr(callback, name) for name in _BATCH_HOOKS)
    defaults = [getattr(keras.callbacks.Callback, name) for name in _BATCH_HOOKS]
    overrides = any(getattr(hook, "__func__", hook) not in defaults for hook in hooks)
    return getattr(callback, "needs_every_batch", overrides)


def _report_nan(
    error: FloatingPointError, callbacks: keras.callbacks.CallbackList, step: int
) -> None:
    """Raises, unless `TerminateOnNaN` asks for a quiet end. No other callback sees the NaN."""
    handlers = [c for c in callbacks.callbacks if isinstance(c, keras.callbacks.TerminateOnNaN)]
    if not handlers:
        raise error
    warnings.warn(str(error), RuntimeWarning, stacklevel=4)
    for handler in handlers:
        handler.on_train_batch_end(step - 1, {"loss": math.nan})
