"""Running a compiled function on any number of examples, with few compilations."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_calgan import backend
from keras_calgan.networks import calling


class BatchedFunction:
    """Applies `function(inputs, labels)`, which uses `networks`, to NumPy arrays of any length."""

    def __init__(self, function: Callable[[Any, Any], Any], *networks: keras.Model) -> None:
        self.batch_size = 4096 if calling.is_light(*networks) else 256
        state = [variable for network in networks for variable in network.variables]
        self._compiled = backend.compile_function(function, state)

    def __call__(self, inputs: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        outputs = []
        for start in range(0, len(inputs), self.batch_size):
            count = min(self.batch_size, len(inputs) - start)
            # Padding to a power of 4 bounds both the compilations and the wasted work.
            size = 4 ** (((count - 1).bit_length() + 1) // 2)
            rows = slice(start, start + size) if count == size else start + np.arange(size) % count
            result = self._compiled(inputs[rows], None if labels is None else labels[rows])
            outputs.append(ops.convert_to_numpy(result)[:count])
        return np.concatenate(outputs)
