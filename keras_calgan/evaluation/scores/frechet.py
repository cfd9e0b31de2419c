"""The Frechet distance between Gaussians fitted to two sets of features."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

from keras_calgan.evaluation.scores.base import Score, as_feature_pair
from keras_calgan.types import TensorLike

# Enough rows to outweigh the pass over the whole covariance that each update makes.
ROWS_PER_UPDATE = 1024
# A covariance of this width takes 0.5 GiB, and the distance needs several.
WIDEST = 8192
BIAS_NOTE = (
    "The Frechet distance is strongly biased upwards, because a side has no more examples than "
    "there are features. Use more examples, or the kernel distance, which is unbiased."
)


class Gaussian(NamedTuple):
    """The mean and unbiased covariance of `examples` feature vectors, if that is known."""

    examples: int | None
    mean: np.ndarray
    covariance: np.ndarray


class RunningMoments:
    """Fits a `Gaussian` to a stream of feature batches, in float64 and constant memory."""

    def __init__(self) -> None:
        self.count = 0

    def update(self, features: np.ndarray) -> None:
        # SciPy's BLAS throughout: NumPy has a copy of its own, and their threads would compete.
        from scipy.linalg.blas import dsyrk

        if features.shape[1] > WIDEST:
            raise ValueError(
                f"The Frechet distance takes at most {WIDEST:,} features, but received "
                f"{features.shape[1]:,}. Use a narrower extractor, or other `scores`."
            )
        if not self.count:
            # Sums are taken around the first batch's mean, so that large offsets do not cancel.
            self._origin = features.mean(axis=0, dtype="float64")
            self._sum = np.zeros_like(self._origin)
            self._products = np.zeros((features.shape[1],) * 2, order="F")
        for start in range(0, len(features), ROWS_PER_UPDATE):
            shifted = features[start : start + ROWS_PER_UPDATE] - self._origin
            self._sum += shifted.sum(axis=0)
            self._products = dsyrk(1.0, shifted.T, 1.0, self._products, overwrite_c=True)
        self.count += len(features)

    def result(self) -> Gaussian:
        offset = self._sum / self.count
        # `dsyrk` fills the upper triangle only.
        covariance = self._products + self._products.T
        np.fill_diagonal(covariance, self._products.diagonal())
        covariance -= np.outer(offset, self._sum)
        covariance /= self.count - 1
        return Gaussian(self.count, self._origin + offset, covariance)


def fit_gaussian(features: np.ndarray) -> Gaussian:
    moments = RunningMoments()
    moments.update(features)
    return moments.result()


def frechet_distance(generated: TensorLike, real: TensorLike) -> Score:
    """Computes the Frechet distance as TF-GAN defines it. Lower is better.

    Example:
        ```python
        kc.evaluation.frechet_distance(points + 0.5, points)  # 0.5
        ```

    Args:
        generated: Features of shape `(examples, width)`.
        real: Features of the same width. Each side needs two examples or more.

    Returns:
        A float. If a side has no more examples than features, its `biased` attribute is set and
        a warning is issued.
    """
    score = gaussian_distance(*map(fit_gaussian, as_feature_pair(generated, real, minimum=2)))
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
    biased = any(side.examples and side.examples <= len(side.mean) for side in (first, second))
    return Score(max(distance, 0.0), biased=biased)


def _trace_of_root(first: np.ndarray, second: np.ndarray) -> float:
    from scipy.linalg import blas, eigvalsh, lapack

    # Pivoted Cholesky stops at the rank, so that singular covariances are exact too.
    factors = [lapack.dpstrf(covariance.T)[:3] for covariance in (first, second)]
    (a, a_pivots, a_rank), (b, b_pivots, b_rank) = sorted(factors, key=lambda factor: factor[2])
    if a_rank == 0:
        return 0.0
    # With covariances A'A and B'B, tr sqrt(A'A B'B) sums the singular values of AB'. One
    # symmetric eigenvalue problem gives them: no matrix root, and nothing complex.
    a_in_b_order = np.triu(a[:a_rank]).T[np.argsort(a_pivots)[b_pivots - 1]].T
    cross = blas.dtrmm(1.0, b, a_in_b_order, side=1, trans_a=1, overwrite_b=True)[:, :b_rank]
    squares = eigvalsh(blas.dsyrk(1.0, cross), lower=False, overwrite_a=True, driver="evd")
    return float(np.sqrt(squares.clip(min=0)).sum())
