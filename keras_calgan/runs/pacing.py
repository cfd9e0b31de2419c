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
from typing import NamedTuple

import keras

from keras_calgan.types import Logs

_SHORTEST_STRETCH, _LONGEST_STRETCH = 15.0, 120.0
_SECONDS_BETWEEN_UPDATES = 0.25
_CALIBRATION_SHARE, _LONGEST_CALIBRATION = 0.1, 60.0


class Budget(NamedTuple):
    """A run's steps and seconds, of which the first to be spent ends it."""

    steps: int | None
    seconds: float
    calibrates: bool


class Pacer(keras.callbacks.Callback):
    """Ends each `fit` when a checkpoint is due, the budget is spent or a signal has come."""

    needs_every_batch = False

    def __init__(self, budget: Budget, spent: float, stretch: float | None, verbose: bool) -> None:
        super().__init__()
        self.steps, self._seconds, self._calibrates = budget
        self._stretch = stretch
        self._paused_at: float | None = None
        self._checkpoint_seconds = 0.0
        self._start = time.monotonic() - spent
        self.signal: int | None = None
        self._verbose, self._score = verbose, ""
        self._first: tuple[int, float] | None = None
        self._shown_at = -math.inf

    @property
    def elapsed(self) -> float:
        """The run's seconds, earlier starts included."""
        return time.monotonic() - self._start

    @property
    def _reserve(self) -> float:
        """The seconds that are set aside for what follows the last step."""
        if not self._calibrates:
            return min(self._checkpoint_seconds, self._seconds / 2)
        # Even the smallest calibration of two models takes about as long as three checkpoints.
        wanted = min(_CALIBRATION_SHARE * self._seconds, _LONGEST_CALIBRATION)
        least = 3 * self._checkpoint_seconds
        return min(self._checkpoint_seconds + max(wanted, least), self._seconds / 2)

    @property
    def seconds_to_finish(self) -> float:
        """The time for calibration. A start that took no step is there for nothing else."""
        return math.inf if self._paused_at is None else self._seconds - self.elapsed

    def is_finished(self, step: int) -> bool:
        """Whether the budget for training is spent."""
        return step >= (self.steps or math.inf) or self._is_out_of_time

    @property
    def committed(self) -> float:
        """The run's seconds, and at its end those set aside, so that a new start adds no step."""
        return max(self.elapsed, self._seconds) if self._is_out_of_time else self.elapsed

    @property
    def _is_out_of_time(self) -> bool:
        return self.elapsed >= self._seconds - self._reserve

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
        # A checkpoint just before the last one would be wasted.
        if self.elapsed + 1.5 * stretch > self._seconds - self._reserve:
            stretch = math.inf
        self._pause_at = self.elapsed + (self._stretch or stretch)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        step = self.model.steps_done
        if self.is_finished(step) or self.signal or self.elapsed >= self._pause_at:
            self.model.stop_training = True
        # The first call compiles, so the pace is measured from its end.
        self._first = self._first or (step, self.elapsed)
        if sys.stdout.isatty() and self.elapsed >= self._shown_at + _SECONDS_BETWEEN_UPDATES:
            self._show(step, end="")

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._paused_at = self.elapsed

    def report(self, step: int, name: str, score: float, best: float) -> None:
        """Prints a line for a checkpoint, and notes how long that took."""
        self._checkpoint_seconds = self.elapsed - (self._paused_at or self.elapsed)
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
