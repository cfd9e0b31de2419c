"""The Frechet distance between Gaussians fitted to two sets of features."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from keras_calgan.evaluation.scores.checks import as_feature_pair
from keras_calgan.evaluation.scores.score import Score

ROWS_PER_UPDATE = 8192
BIAS_NOTE = (
    "The Frechet distance is strongly biased upwards, because a side has no more examples than "
    "there are features. Use more examples, or the kernel distance, which is unbiased."
)


class Gaussian(NamedTuple):
    """The mean and unbiased covariance of `examples` feature vectors."""

    examples: int
    mean: np.ndarray
    covariance: np.ndarray


class RunningMoments:
    """Fits a `Gaussian` to a stream of feature batches, in float64 and constant memory."""

    def __init__(self) -> None:
        self.count = 0

    def update(self, features: np.ndarray) -> None:
        if not self.count:
            # Sums are taken around the first batch's mean, so that large offsets do not cancel.
            self._origin = features.mean(axis=0, dtype="float64")
            self._sum = np.zeros_like(self._origin)
            self._products = np.zeros((features.shape[1],) * 2)
        for start in range(0, len(features), ROWS_PER_UPDATE):
            shifted = features[start : start + ROWS_PER_UPDATE] - self._origin
            self._sum += shifted.sum(axis=0)
            self._products += shifted.T @ shifted
        self.count += len(features)

    def result(self) -> Gaussian:
        offset = self._sum / self.count
        scatter = self._products - self.count * np.outer(offset, offset)
        return Gaussian(self.count, self._origin + offset, scatter / (self.count - 1))


def frechet_distance(generated: Any, real: Any) -> Score:
    """Computes the Frechet distance as TF-GAN defines it. Lower is better.

    Args:
        generated: Features of shape `(examples, width)`.
        real: Features of the same width. Each side needs two examples or more.

    Returns:
        A float. If a side has no more examples than features, its `biased` attribute is set and
        a warning is issued.
    """
    gaussians = []
    for features in as_feature_pair(generated, real, minimum=2):
        moments = RunningMoments()
        moments.update(features)
        gaussians.append(moments.result())
    score = gaussian_distance(*gaussians)
    if score.biased:
        warnings.warn(BIAS_NOTE, stacklevel=2)
    return score


def gaussian_distance(first: Gaussian, second: Gaussian) -> Score:
    """Returns the squared 2-Wasserstein distance between two Gaussians."""
    distance = (
        np.square(first.mean - second.mean).sum()
        + np.trace(first.covariance)
        + np.trace(second.covariance)
        - 2 * _trace_of_root(first.covariance, second.covariance)
    )
    biased = min(first.examples, second.examples) <= len(first.mean)
    return Score(max(distance, 0.0), biased=biased)


def _trace_of_root(first: np.ndarray, second: np.ndarray) -> float:
    # With first = A'A and second = B'B, tr sqrt(first second) sums the singular values of AB'.
    # One symmetric eigenvalue problem gives them: no matrix root, and nothing complex.
    narrow, wide = sorted([_factor(first), _factor(second)], key=len)
    cross = narrow @ wide.T
    return float(np.sqrt(np.linalg.eigvalsh(cross @ cross.T).clip(min=0)).sum())


def _factor(covariance: np.ndarray) -> np.ndarray:
    from scipy.linalg.lapack import dpstrf

    # Pivoted Cholesky stops at the rank, so that singular covariances are exact too.
    upper, pivots, rank, _ = dpstrf(covariance)
    return np.triu(upper[:rank]).take(np.argsort(pivots), axis=1)
