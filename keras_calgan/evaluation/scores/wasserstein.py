"""The sliced Wasserstein distance, which needs no trained network."""

from __future__ import annotations

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation.scores.base import Score, as_feature_pair, rows_per_chunk
from keras_calgan.types import TensorLike


def sliced_wasserstein(
    generated: TensorLike, real: TensorLike, directions: int = 256, seed: int = 0
) -> Score:
    """Averages the exact 1-Wasserstein distance along random directions. Lower is better.

    Example:
        ```python
        kc.evaluation.sliced_wasserstein(points + 0.5, points)
        ```

    Args:
        generated: Features of shape `(examples, width)`.
        real: Features of the same width. The two counts may differ.
        directions: The number of random unit directions.
        seed: Chooses the directions.

    Returns:
        A float in the units of the features.
    """
    whole_number("directions", directions)
    generated, real = as_feature_pair(generated, real, minimum=1)
    # Both quantile functions are constant between these levels, counted in units of 1 / (m n).
    m, n = len(generated), len(real)
    levels = np.union1d(np.arange(m) * n, np.arange(n) * m)
    widths = np.diff(levels, append=m * n) / (m * n)
    generated_ranks, real_ranks = levels // n, levels // m
    random, total = np.random.default_rng(seed), 0.0
    step = rows_per_chunk(8 * max(len(levels), real.shape[1]))
    for start in range(0, directions, step):
        axes = random.normal(size=(min(step, directions - start), real.shape[1]))
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        gaps = (
            _projected(generated, axes)[:, generated_ranks] - _projected(real, axes)[:, real_ranks]
        )
        total += np.abs(gaps).sum(axis=0, dtype="float64") @ widths
    return Score(total / directions)


def _projected(features: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return np.sort(axes.astype(features.dtype) @ features.T)
