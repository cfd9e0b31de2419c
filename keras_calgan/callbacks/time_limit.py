"""Training for a length of time."""

import time
from typing import Any

import keras


class TimeLimit(keras.callbacks.Callback):
    """Stops `fit` once `seconds` have passed since it began, compilation included."""

    needs_every_batch = False

    def __init__(self, seconds: float) -> None:
        super().__init__()
        if not seconds > 0:
            raise ValueError(f"`seconds` must be positive. Received: seconds={seconds}")
        self.seconds = seconds

    def on_train_begin(self, logs: Any = None) -> None:
        self._deadline = time.monotonic() + self.seconds

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if time.monotonic() >= self._deadline:
            self.model.stop_training = True
