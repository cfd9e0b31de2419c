"""The loops of `fit` and `evaluate`, which drive Keras' callbacks.

Keras' own loops pass one batch per call from Python, recompile for a short last batch, and fail
with several workers. These give every backend one compiled loop over many steps.
"""

import collections
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import keras

from keras_calgan.data.sources import ArraySource, Batch, Source
from keras_calgan.keras_internals import take_restored_epoch
from keras_calgan.training.executor import Executor
from keras_calgan.training.feeds import OrderedFeed, ShuffledFeed, fixed_size
from keras_calgan.training.step import Step

Logs = dict[str, float]
_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
_CONTENT_WITH_TOTALS = (keras.callbacks.ProgbarLogger, keras.callbacks.TerminateOnNaN)


class Loop:
    """Feeds a compiled model. `convert` brings a batch into the networks' range."""

    def __init__(self, model: keras.Model, step: Step, convert: Callable[..., Batch]) -> None:
        self._model, self.step, self._convert = model, step, convert
        self.executor = Executor(model, step)

    def _batch_size(self, first: int) -> int:
        divisor = self.step.replicas.batch_divisor
        return math.ceil(first / divisor) * divisor

    def fit(
        self,
        source: Source,
        batch_size: int,
        epochs: int,
        initial_epoch: int,
        steps_per_epoch: int | None,
        shuffle: bool,
        callbacks: Any,
        verbose: Any,
        validate: Callable[[int, Any], Logs],
    ) -> keras.callbacks.History:
        """See `CalibratedGAN.fit`. `validate(epoch, callbacks)` returns the validation logs."""
        batch_size, progress = self._batch_size(batch_size), self.step.progress
        per_step = self.step.options.discriminator_steps
        rows = batch_size * per_step
        feed: ShuffledFeed | OrderedFeed
        if shuffle and isinstance(source, ArraySource):
            feed = ShuffledFeed(source, rows, steps_per_epoch, progress)
        else:
            order = progress if shuffle else None
            feed = OrderedFeed(source, batch_size, per_step, steps_per_epoch, order)
        callbacks = self._callback_list(callbacks, verbose, epochs, feed.steps, history=True)
        steps_per_call = self.executor.steps_per_call(rows)
        if self.step.options.steps_per_execution == "auto" and any(
            map(_needs_every_batch, callbacks.callbacks)
        ):
            steps_per_call = 1

        self._model.stop_training = False
        callbacks.on_train_begin()
        logs: Logs = {}
        ending = callbacks.callbacks
        for epoch in range(take_restored_epoch(self._model) or initial_epoch, epochs):
            self._model.reset_metrics()
            callbacks.on_epoch_begin(epoch)
            feed.start_epoch()
            try:
                logs = self._epoch(feed, rows, steps_per_call, callbacks)
            except FloatingPointError as error:
                _report_nan(error, callbacks, progress.steps_done)
                # BackupAndRestore would take this for success, and delete the last good state.
                ending = [c for c in ending if not isinstance(c, keras.callbacks.BackupAndRestore)]
                break
            logs |= validate(epoch, callbacks)
            callbacks.on_epoch_end(epoch, logs)
            if self._model.stop_training:
                break
        callbacks.callbacks = ending
        callbacks.on_train_end(logs)
        return self._model.history

    def _epoch(self, feed: Any, rows: int, steps_per_call: int, callbacks: Any) -> Logs:
        totals: collections.Counter = collections.Counter()
        done, logs = 0, {}
        while (batch := feed.take(steps_per_call)) is not None:
            callbacks.on_train_batch_begin(done)
            totals.update(self.executor.train(*self._convert(*batch), rows))
            done += len(batch[0]) // rows
            logs = {name: total / done for name, total in totals.items()}
            callbacks.on_train_batch_end(done - 1, logs)
            if self._model.stop_training:
                break
        return logs

    def evaluate(
        self, source: Source, batch_size: int, steps: int | None, callbacks: Any, verbose: Any
    ) -> Logs:
        """See `CalibratedGAN.evaluate`."""
        callbacks = self._callback_list(callbacks, verbose, 1, steps or source.batch_count)
        self.step.progress.reseed(self.step.seed.state, -1)
        batches = fixed_size(source.batches(), self._batch_size(batch_size))
        totals: collections.Counter = collections.Counter()
        seen, logs = 0, {}
        callbacks.on_test_begin()
        for index, (batch, count) in enumerate(itertools.islice(batches, steps)):
            callbacks.on_test_batch_begin(index)
            results = self.executor.test(*self._convert(*batch))
            totals.update({name: value * count for name, value in results.items()})
            seen += count
            logs = {name: total / seen for name, total in totals.items()}
            callbacks.on_test_batch_end(index, logs)
        callbacks.on_test_end(logs)
        return logs

    def _callback_list(
        self, callbacks: Any, verbose: Any, epochs: int, steps: int | None, history: bool = False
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


def _report_nan(error: FloatingPointError, callbacks: Any, step: int) -> None:
    """Raises, unless `TerminateOnNaN` asks for a quiet end. No other callback sees the NaN."""
    handlers = [c for c in callbacks.callbacks if isinstance(c, keras.callbacks.TerminateOnNaN)]
    if not handlers:
        raise error
    warnings.warn(str(error), RuntimeWarning, stacklevel=4)
    for handler in handlers:
        handler.on_train_batch_end(step - 1, {"loss": math.nan})
