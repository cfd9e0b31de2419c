"""A small smooth network for vectors. In NumPy it is fitted sooner than a backend compiles one."""

import dataclasses
import itertools
import math
from typing import Self

import numpy as np

from keras_calgan.density_ratio.logistic import Task, sigmoid

_HIDDEN = (64, 64, 64)
_BATCH, _RATE, _DECAY = 256, 1e-2, 0.1
_PATIENCE = 1000
_STEPS_PER_CHECK = 50


@dataclasses.dataclass
class Perceptron:
    """Hidden layers of SiLU units, and one output.

    Attributes:
        kernels: Each layer's weights, with its biases as the last row.
    """

    kernels: list[np.ndarray]

    @classmethod
    def fit(cls, training: Task, stopping: Task, steps: int, rng: np.random.Generator) -> Self:
        """Fits what the offsets leave unexplained. Keeps the average that `stopping` likes best."""
        sizes = [training.inputs.shape[1], *_HIDDEN, 1]
        kernels = [
            rng.standard_normal((inputs + 1, outputs), "float32") / math.sqrt(inputs)
            for inputs, outputs in itertools.pairwise(sizes)
        ]
        kernels[-1][:] = 0
        # Few features leave room for sharp bends, which small weights would take long to learn.
        kernels[0] *= np.clip(24 / sizes[0], 0.7, 3)
        kernels[0][-1] = rng.standard_normal(sizes[1])
        network, average, best = (cls([x.copy() for x in kernels]) for _ in range(3))
        moments = [np.zeros((2, *x.shape), "float32") for x in kernels]
        lowest, best_step = stopping.loss(0), 0
        sides = [np.flatnonzero(training.is_real == side) for side in (True, False)]
        # Both sides fill half of a batch, and keep the weight that their sizes give them.
        weights = training.weights * np.where(training.is_real, *map(len, sides)) / len(sides[0])
        weights = weights.astype("float32") / _BATCH
        for step in range(1, steps + 1):
            rows = np.concatenate([x[rng.integers(len(x), size=_BATCH // 2)] for x in sides])
            gradients = network._gradients(training[rows], weights[rows])
            rate = _RATE * min(step / 20, 1.05 - step / steps)
            parts = zip(network.kernels, average.kernels, gradients, moments, strict=True)
            for kernel, mean, gradient, (first, second) in parts:  # AdamW.
                first += 0.1 * (gradient - first)
                second += max(0.01, 1 / step) * (gradient**2 - second)
                kernel -= rate * (first / (np.sqrt(second) + 1e-8) + _DECAY * kernel)
                mean += 8 / (step + 8) * (kernel - mean)
            if step % _STEPS_PER_CHECK == 0 or step in (10, 25, steps):
                if (loss := stopping.loss(average(stopping.inputs))) < lowest:
                    lowest, best_step, best = loss, step, cls([x.copy() for x in average.kernels])
                if step > 1.5 * best_step + min(_PATIENCE, len(sides[0]) // 2):
                    break
        return best

    def __call__(self, features: np.ndarray) -> np.ndarray:
        starts = range(0, len(features), 1024)
        return np.concatenate([self._forward(features[x : x + starts.step])[0] for x in starts])

    def _forward(
        self, features: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """Returns the output, each layer's inputs, and each hidden layer's gates."""
        inputs, gates = [features], []
        for kernel in self.kernels[:-1]:
            sums = inputs[-1] @ kernel[:-1] + kernel[-1]
            gates.append(sigmoid(sums))
            inputs.append(sums * gates[-1])
        return inputs[-1] @ self.kernels[-1][:-1, 0] + self.kernels[-1][-1], inputs, gates

    def _gradients(self, batch: Task, weights: np.ndarray) -> list[np.ndarray]:
        logits, inputs, gates = self._forward(batch.inputs)
        slopes = (weights * (sigmoid(logits + batch.offsets) - batch.is_real))[:, None]
        gradients = []
        for kernel in reversed(self.kernels):
            below = inputs.pop()
            gradients.append(np.vstack([below.T @ slopes, slopes.sum(axis=0)]))
            if gates:
                gate = gates.pop()
                slopes = np.dot(slopes, kernel[:-1].T) * (gate + below * (1 - gate))
        return gradients[::-1]
