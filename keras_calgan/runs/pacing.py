"""When a run pauses for a checkpoint, when it ends, and the line that shows it."""

import contextlib
import datetime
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
_SECONDS_BETWEEN_UPDATES = 0.25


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
        self._verbose, self._score = verbose, ""
        self._first: tuple[int, float] | None = None
        self._shown_at = -math.inf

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
        if self.is_finished(step) or self.signal or self.elapsed >= self._pause_at:
            self.model.stop_training = True
        # The first call compiles, so the pace is measured from its end.
        self._first = self._first or (step, self.elapsed)
        if sys.stdout.isatty() and self.elapsed >= self._shown_at + _SECONDS_BETWEEN_UPDATES:
            self._show(step, end="")

    def report(self, step: int, name: str, score: float, best: float) -> None:
        """Prints a line for a checkpoint."""
        self._score = f"{name} {score:.4g}, " + (
            "the best" if score <= best else f"best {best:.4g}"
        )
        self._show(step, end="\n")

    def seconds_left(self, step: int) -> float | None:
        """The time until the budget is spent, checkpoints included, once the pace is known."""
        left = max(0, self._seconds - self.elapsed)
        if self.steps is not None and step >= self.steps:
            return 0
        if self.steps is not None and self._first is not None and step > self._first[0]:
            pace = (self.elapsed - self._first[1]) / (step - self._first[0])
            left = min(left, (self.steps - step) * pace)
        return left if left < math.inf else None

    def _show(self, step: int, end: str) -> None:
        self._shown_at, left = self.elapsed, self.seconds_left(step)
        parts = [
            f"step {step:,}" + (f" of {self.steps:,}" if self._seconds == math.inf else ""),
            f"{_clock(self.elapsed)} spent" + ("" if left is None else f", {_clock(left)} left"),
            self._score,
        ]
        if self._verbose:
            line = " | ".join(filter(None, parts))
            print(f"\r{line:<79}" if sys.stdout.isatty() else line, end=end, flush=True)


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds))).removeprefix("0:")
