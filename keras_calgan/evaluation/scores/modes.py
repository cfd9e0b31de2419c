"""Covered modes and realistic ratio, for data from a mixture with known centres."""

from __future__ import annotations

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.data import mixture
from keras_calgan.evaluation.scores.base import Score, as_features, check_widths, rows_per_chunk
from keras_calgan.types import TensorLike

MODE_SCORES = ("covered_modes", "realistic_ratio")
GROUP_SIZE = 100


def mode_scores(
    samples: TensorLike,
    centers: TensorLike | None = None,
    radius: float = 0.3,
    group_size: int = GROUP_SIZE,
    seed: int = 0,
) -> dict[str, Score]:
    """Scores samples against the centres of a mixture. Higher is better.

    Example:
        ```python
        kc.evaluation.mode_scores(points)["covered_modes"]
        ```

    Args:
        samples: Points of shape `(examples, width)`. The usual protocol has 10,000.
        centers: The mixture's centres. Defaults to those of the 32-mode mixture.
        radius: A sample is close to a centre if it lies within this distance.
        group_size: Modes are counted in random groups of this many samples.
        seed: Chooses the groups.

    Returns:
        A dict. `"covered_modes"` is the mean number of centres that have a close sample in a
        group, and `"realistic_ratio"` is the share of samples that are close to a centre.
    """
    from scipy.spatial.distance import cdist

    whole_number("group_size", group_size)
    samples = as_features(samples, "generated", minimum=group_size)
    centers = as_features(mixture.centers() if centers is None else centers, "real")
    check_widths(samples.shape[1], centers.shape[1])
    order = np.random.default_rng(seed).permutation(len(samples))
    step = group_size * rows_per_chunk(8 * group_size * max(centers.shape))
    covered, realistic = [], []
    for start in range(0, len(order), step):
        close = cdist(samples[order[start : start + step]], centers) < radius
        groups = close[: len(close) - len(close) % group_size].reshape(-1, group_size, len(centers))
        covered.append(groups.any(axis=1).sum(axis=1))
        realistic.append(close.any(axis=1))
    return {
        "covered_modes": Score.mean_of(np.concatenate(covered)),
        "realistic_ratio": Score.mean_of(np.concatenate(realistic)),
    }
