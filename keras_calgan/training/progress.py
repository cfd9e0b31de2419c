"""How far training has come: all that a resumed run needs beside weights and optimizers."""

import zlib
from typing import Any

import keras
import numpy as np
from keras import ops


class Progress(keras.Layer):
    """Counters that are saved with the model.

    Noise and the order of examples are functions of `key` and `step`, so no random state is saved.
    """

    def __init__(self, seed: int, num_classes: int | None) -> None:
        super().__init__(name="progress", dtype="float32")
        key = zlib.crc32(str(seed).encode()) % 2**30
        self.key = self._counter("key", (), "int", key)
        self.step = self._counter("step", (), "int", 0)
        # The step at which the average generator's statistics were last measured.
        self.refreshed_at = self._counter("refreshed_at", (), "int", 0)
        self.class_counts = self._counter("class_counts", (num_classes or 1,), "int", 0)
        self.augmentation_strength = self._counter("augmentation_strength", (), "float32", 0)
        self.built = True

    def _counter(self, name: str, shape: tuple[int, ...], dtype: str, start: int) -> keras.Variable:
        initializer = keras.initializers.Constant(start)
        return self.add_weight(
            name=name, shape=shape, dtype=dtype, initializer=initializer, trainable=False
        )

    @property
    def steps_done(self) -> int:
        """The number of generator steps so far."""
        return int(ops.convert_to_numpy(self.step))

    def rng(self, *purpose: int) -> np.random.Generator:
        """Returns NumPy's generator for this run and `purpose`."""
        return np.random.default_rng([int(ops.convert_to_numpy(self.key)), *purpose])

    def draw_labels(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws classes as often as training saw them, or evenly before it has."""
        counts = ops.convert_to_numpy(self.class_counts).astype("float64")
        shares = counts / counts.sum() if counts.any() else np.full(len(counts), 1 / len(counts))
        return rng.choice(len(shares), count, p=shares).astype("int32")

    def reseed(self, state: keras.Variable, stream: Any) -> None:
        """Sets a `SeedGenerator`'s state for this step. Each `stream` gets other numbers."""
        key = self.key + ops.cast(stream, self.key.dtype) * 1_000_003
        # Each draw adds 1 to the second number, so steps are spaced apart.
        state.assign(ops.cast(ops.stack([key, self.step * 1024]), state.dtype))
