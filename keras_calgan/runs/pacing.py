"""When a run pauses for a checkpoint, when it ends, and the bar that shows it."""

import contextlib
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType

import keras

from keras_calgan.types import Logs

_SHORTEST_STRETCH, _LONGEST_STRETCH = 15.0, 120.0


class Pacer(keras.callbacks.Callback):
    """Ends each `fit` when a checkpoint is due, the budget is spent or a signal has come."""

    needs_every_batch = False

    def __init__(
        self,
        steps: int | None,
        seconds: float | None,
        spent: float,
        stretch: float | None,
        verbose: bool,
    ) -> None:
        super().__init__()
        self.steps, self._seconds, self._stretch = steps, seconds or math.inf, stretch
        self._start = time.monotonic() - spent
        self.signal: int | None = None
        self.finished = False
        self._bar = keras.utils.Progbar(
            steps or math.ceil(self._seconds),
            verbose=int(verbose),
            interval=0.2 if sys.stdout.isatty() else 15,
            stateful_metrics=["divergence"],
            unit_name="step" if steps else "second",
        )

    @property
    def elapsed(self) -> float:
        """The run's seconds, earlier starts included."""
        return time.monotonic() - self._start

    def is_finished(self, step: int) -> bool:
        """Whether the budget is spent."""
        return step >= (self.steps or math.inf) or self.elapsed >= self._seconds

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Notes Ctrl-C and SIGTERM instead of dying of them. A second one acts at once."""
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()

        def note(number: int, frame: FrameType | None) -> None:
            self.signal = number
            signal.signal(number, before[signal.Signals(number)])

        before = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        # Checkpoints thin out as the run goes on, so that they stay a small part of its time.
        stretch = min(max(self.elapsed / 2, _SHORTEST_STRETCH), _LONGEST_STRETCH)
        self._pause_at = self.elapsed + (self._stretch or stretch)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        step = self.model.steps_done
        finished = self.finished = self.is_finished(step)
        if finished or self.signal or self.elapsed >= self._pause_at:
            self.model.stop_training = True
        done = self._bar.target if finished else step if self.steps else int(self.elapsed)
        shown = [("divergence", logs["divergence"])] if logs else []
        self._bar.update(done, shown, finalize=finished)
