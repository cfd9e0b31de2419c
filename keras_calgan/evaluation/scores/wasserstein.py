"""The sliced Wasserstein distance, which needs no trained network."""

from __future__ import annotations

from typing import Any

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation.scores.checks import as_feature_pair
from keras_calgan.evaluation.scores.score import Score


def sliced_wasserstein(generated: Any, real: Any, directions: int = 256, seed: int = 0) -> Score:
    """Averages the exact 1-Wasserstein distance along random directions. Lower is better.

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
    axes = np.random.default_rng(seed).normal(size=(directions, real.shape[1]))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    axes = axes.astype(np.result_type(generated, real))
    first, second = np.sort(axes @ generated.T), np.sort(axes @ real.T)
    # Both quantile functions are constant between these levels, counted in units of 1 / (m n).
    m, n = len(generated), len(real)
    levels = np.union1d(np.arange(m) * n, np.arange(n) * m)
    widths = np.diff(levels, append=m * n) / (m * n)
    gaps = np.abs(first[:, levels // n] - second[:, levels // m])
    return Score(gaps.mean(axis=0, dtype="float64") @ widths)
