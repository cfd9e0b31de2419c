"""The anchors of `mlp`'s generator: where they start, and retiring those that stray."""

import warnings

import keras
import numpy as np
from keras import ops

from keras_calgan.configurable import register
from keras_calgan.keras_internals import all_layers
from keras_calgan.priors import Normal, Prior
from keras_calgan.types import Config, Shape, Tensor

_ANCHORS, _FEWEST_PER_CLASS, _CODE_SIZE = 512, 16, 8
# Adam moves every weight at one pace, so this makes anchors move faster than offsets.
_GAIN = 3.0
_MOST_GROUPS = 16
# A smaller group would put something close to single examples into the weights.
_SMALLEST_GROUP = 10
# An anchor strays if its samples' mean logit is this far below the typical anchor's.
_STRAY_LOGITS = 2.0


@register
class Anchors(keras.Layer):
    """Picks a learned position and code by the noise's first coordinate, for each class.

    The coordinate falls between two `edges` into a slot, and `slots` names that slot's anchor.
    """

    def __init__(self, size: int, classes: int, seed: int | None = None, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.size, self.classes, self.seed = size, classes, seed
        self.per_class = max(_FEWEST_PER_CLASS, _ANCHORS // classes)

    def build(self, input_shape: Shape) -> None:
        count = self.per_class * self.classes
        random = keras.initializers.RandomNormal
        self.positions = self.add_weight(
            (count, self.size), random(0, 1 / _GAIN, self.seed), name="positions"
        )
        self.codes = self.add_weight(
            (count, _CODE_SIZE), random(0, 1, self.seed and self.seed - 1), name="codes"
        )
        self.edges = self._table("edges", Normal().quantiles(self._levels, ()), "float32")
        self.slots = self._table("slots", np.arange(count), "int")

    def _table(self, name: str, values: np.ndarray, dtype: str) -> keras.Variable:
        def initializer(shape: Shape, dtype: str | None = None) -> Tensor:
            return ops.array(values, dtype)

        return self.add_weight(values.shape, initializer, dtype, trainable=False, name=name)

    @property
    def _levels(self) -> np.ndarray:
        return np.arange(1, self.per_class) / self.per_class

    def call(self, noise: Tensor, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
        # As a matrix, since PyTorch exports no other look-up to ONNX.
        slots = ops.reshape(ops.cast(self.slots, "int32"), (-1, 1))
        anchor = ops.take(slots, self._slot(noise, labels), 0)[:, 0]
        return _GAIN * ops.take(self.positions, anchor, 0), ops.take(self.codes, anchor, 0)

    def _slot(self, noise: Tensor, labels: Tensor | np.ndarray | None) -> Tensor:
        passed = ops.greater(noise[:, :1], ops.convert_to_tensor(self.edges))
        slot = ops.sum(ops.cast(passed, "int32"), axis=1)
        return slot if labels is None else slot + self.per_class * ops.cast(labels, "int32")

    def compute_output_spec(
        self, noise: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        return tuple(keras.KerasTensor((noise.shape[0], n)) for n in (self.size, _CODE_SIZE))

    def get_config(self) -> Config:
        return super().get_config() | {
            "size": self.size,
            "classes": self.classes,
            "seed": self.seed,
        }

    def follow(self, prior: Prior, latent_shape: Shape) -> None:
        """Makes every anchor equally likely under this prior."""
        self.edges.assign(prior.quantiles(self._levels, latent_shape))

    def place(
        self, examples: np.ndarray, labels: np.ndarray | None, rng: np.random.Generator
    ) -> None:
        """Draws the anchors from a coarse mixture of Gaussians fitted to encoded examples.

        In many dimensions, anchors that start far from the data all run to the same few clusters.
        """
        table = np.array(ops.convert_to_numpy(self.positions))
        rows = examples.reshape(len(examples), -1)
        quantiles = (np.arange(self.per_class) + 0.5) / self.per_class
        for label, anchors in enumerate(np.split(table, self.classes)):
            if groups := _groups(rows if labels is None else rows[labels == label], rng):
                sizes = np.array([len(group) for group in groups])
                chosen = np.searchsorted(np.cumsum(sizes) / sizes.sum(), quantiles)
                means, deviations = (
                    np.stack([f(g, axis=0) for g in groups]) for f in (np.mean, np.std)
                )
                anchors[...] = rng.normal(means[chosen], deviations[chosen]) / _GAIN
        self.positions.assign(table)

    def retire_strays(
        self, noise: np.ndarray, labels: np.ndarray | None, logits: np.ndarray
    ) -> None:
        """Gives the slots of anchors whose samples the discriminator rejects to other anchors.

        Far from the data the discriminator has hollows of its own, which an anchor never leaves.
        """
        slot = ops.convert_to_numpy(self._slot(ops.convert_to_tensor(noise), labels))
        slots = np.arange(self.per_class * self.classes)
        draws = np.bincount(slot, minlength=len(slots))
        means = np.bincount(slot, logits, len(slots)) / draws.clip(min=1)
        for own in np.split(slots, self.classes):
            if not len(tried := own[draws[own] > 0]):
                continue
            stray = means[tried] < np.median(means[tried]) - _STRAY_LOGITS
            kept = tried[~stray]
            slots[tried[stray]] = kept[np.linspace(0, len(kept) - 1, stray.sum()).astype(int)]
        self.slots.assign(slots)


def anchors_in(generator: keras.Model) -> list[Anchors]:
    """Returns the generator's anchor layers: one for `mlp`'s, and none for most others."""
    return [layer for layer in all_layers(generator) if isinstance(layer, Anchors)]


def _groups(rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    from scipy.cluster.vq import kmeans2

    count = min(_MOST_GROUPS, len(np.unique(rows, axis=0)), len(rows) // (3 * _SMALLEST_GROUP))
    if count == 0:
        return []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # For empty groups.
        _, membership = kmeans2(rows, count, minit="++", seed=rng)
    groups = [rows[membership == index] for index in range(count)]
    return [group for group in groups if len(group) >= _SMALLEST_GROUP]
