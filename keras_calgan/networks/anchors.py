"""Starting the anchors of `mlp`'s generator where the data has its mass."""

import warnings

import keras
import numpy as np

from keras_calgan.networks.dense import ANCHOR_GAIN, ANCHOR_LAYER

_MOST_GROUPS = 16
# A smaller group would put something close to single examples into the weights.
_SMALLEST_GROUP = 10


def place_anchors(
    generator: keras.Model,
    examples: np.ndarray,
    labels: np.ndarray | None,
    num_classes: int | None,
    rng: np.random.Generator,
) -> None:
    """Draws the anchors from a coarse mixture of Gaussians fitted to standardised examples.

    In many dimensions, anchors that start far from the data all run to the same few clusters.
    """
    layer = generator.get_layer(ANCHOR_LAYER)
    (table,) = layer.get_weights()
    rows = examples.reshape(len(examples), -1)
    for label, anchors in enumerate(np.split(table, num_classes or 1)):
        if groups := _groups(rows if labels is None else rows[labels == label], rng):
            sizes = np.array([len(group) for group in groups])
            quantiles = (np.arange(len(anchors)) + 0.5) / len(anchors)
            chosen = np.searchsorted(np.cumsum(sizes) / sizes.sum(), quantiles)
            means, deviations = (
                np.stack([f(g, axis=0) for g in groups]) for f in (np.mean, np.std)
            )
            anchors[...] = rng.normal(means[chosen], deviations[chosen]) / ANCHOR_GAIN
    layer.set_weights([table])


def _groups(rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    from scipy.cluster.vq import kmeans2

    count = min(_MOST_GROUPS, len(np.unique(rows, axis=0)), len(rows) // (3 * _SMALLEST_GROUP))
    if count == 0:
        return []
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # A group may end up empty.
        _, membership = kmeans2(rows, count, minit="++", seed=rng)
    groups = [rows[membership == index] for index in range(count)]
    return [group for group in groups if len(group) >= _SMALLEST_GROUP]
