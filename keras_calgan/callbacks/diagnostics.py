"""Warnings, in plain words, for the two usual ways in which a GAN fails."""

import warnings
from typing import Any

import keras
import numpy as np

from keras_calgan.data.sources import head

_EXAMPLES = 256
_COLLAPSED_SPACING = 0.2
_MEMORIZED_SHARE = 0.95


class TrainingWarning(UserWarning):
    """Training runs, but its samples will disappoint."""


class Diagnostics(keras.callbacks.Callback):
    """Warns when the generator collapses, or the discriminator memorises its data.

    It logs `diversity`, the distance between neighbouring samples relative to that between
    neighbouring real examples, and warns below 0.2. Given `held_out`, it logs `memorization`, the
    chance that the discriminator prefers a training example to an unseen one, warning above 0.95.

    Args:
        real: The training data.
        held_out: Real examples that training never sees. 20 or more are needed.
        warmup_steps: No warning comes before this step, since a new generator has little variety.
    """

    def __init__(self, real: Any, held_out: Any = None, warmup_steps: int = 500) -> None:
        super().__init__()
        self.real = head(real, _EXAMPLES)
        self.held_out = None if held_out is None else head(held_out, _EXAMPLES)
        if self.held_out is not None and len(self.held_out[0]) < 20:
            raise ValueError(f"`held_out` needs 20 examples. Received {len(self.held_out[0])}.")
        self.warmup_steps = warmup_steps
        self._warned: set[str] = set()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        found = {"diversity": self._diversity()}
        if found["diversity"] < _COLLAPSED_SPACING:
            self._warn(
                "The generator has collapsed: its samples are far more alike than the real "
                "examples. Try a lower generator learning rate, an R1 penalty, or the mkl "
                "divergence."
            )
        if self.held_out is not None:
            seen, unseen = (self._logits(*side) for side in (self.real, self.held_out))
            found["memorization"] = float(np.mean(np.sign(seen[:, None] - unseen) + 1) / 2)
            if found["memorization"] > _MEMORIZED_SHARE:
                self._warn(
                    "The discriminator has memorised the training data: it takes unseen real "
                    "examples for fakes, so more training may not help. Add data or "
                    "augmentation, or use an earlier checkpoint."
                )
        if logs is not None:
            logs.update(found)

    def _logits(self, examples: np.ndarray, labels: Any) -> np.ndarray:
        logits = self.model.logits(examples, labels if self.model.num_classes else None)
        return logits.reshape(len(examples), -1).mean(axis=1)

    def _diversity(self) -> float:
        real = self.real[0]
        sides = (self.model.sample(len(real), seed=0), real)
        generated, reference = (_spacing(self.model.units.to_network(side)) for side in sides)
        return generated / reference if 0 < reference < np.inf else 1.0

    def _warn(self, message: str) -> None:
        if self.model.steps_done >= self.warmup_steps and message not in self._warned:
            self._warned.add(message)
            warnings.warn(f"Step {self.model.steps_done}: {message}", TrainingWarning, stacklevel=2)


def _spacing(examples: np.ndarray) -> float:
    """The mean distance from an example to its nearest neighbour."""
    from scipy.spatial.distance import pdist, squareform

    distances = squareform(pdist(examples.reshape(len(examples), -1)))
    np.fill_diagonal(distances, np.inf)
    return float(distances.min(axis=1).mean())
