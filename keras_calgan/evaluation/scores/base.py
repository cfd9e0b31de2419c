"""What all scores share: the number they return, checks on their input, and a memory budget."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from keras_calgan.data.sources import to_numpy
from keras_calgan.types import TensorLike

# The size of one working array. A computation holds a few of them at a time.
CHUNK_BYTES = 2**26


class Score(float):
    """A float that also says how far to trust it.

    Example:
        ```python
        score = kc.evaluation.kernel_distance(points[::2], points[1::2], max_block_size=200)
        print(f"{score:.3f} +- {score.standard_error:.3f}")
        ```

    Attributes:
        standard_error: The sampling error, or `None` where the score has no estimate of it.
        biased: Whether there were too few examples for the value to be taken at face value.
    """

    standard_error: float | None
    biased: bool

    def __new__(
        cls, value: float, standard_error: float | None = None, biased: bool = False
    ) -> Score:
        score = super().__new__(cls, value)
        score.standard_error = standard_error
        score.biased = biased
        return score

    @property
    def value(self) -> float:
        return float(self)

    @classmethod
    def mean_of(cls, estimates: ArrayLike) -> Score:
        """Averages independent estimates. A single one has no standard error."""
        values = np.asarray(estimates, "float64")
        if len(values) == 1:
            return cls(values[0])
        return cls(values.mean(), float(values.std(ddof=1) / np.sqrt(len(values))))


def rows_per_chunk(row_bytes: int) -> int:
    """Returns how many rows of this size make one working array."""
    return max(1, CHUNK_BYTES // row_bytes)


def as_features(
    values: TensorLike, side: str, minimum: int = 1, kind: str = "features"
) -> np.ndarray:
    """Returns `values` as a finite float matrix of at least `minimum` rows."""
    features = to_numpy(values)
    if features.ndim != 2 or features.shape[1] == 0:
        raise ValueError(
            f"Expected the {side} {kind} to have shape (examples, width), but received shape "
            f"{features.shape}. To score images, use `evaluate`, which extracts features."
        )
    check_count(len(features), side, minimum)
    if features.dtype not in (np.float32, np.float64):
        features = features.astype("float64")
    check_finite(features, side, kind)
    return features


def as_feature_pair(
    generated: TensorLike, real: TensorLike, minimum: int
) -> tuple[np.ndarray, np.ndarray]:
    """Applies `as_features` to both sides and checks that their widths agree."""
    pair = as_features(generated, "generated", minimum), as_features(real, "real", minimum)
    check_widths(pair[0].shape[1], pair[1].shape[1])
    return pair


def check_finite(values: np.ndarray, side: str, kind: str) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The {side} {kind} contain NaN or infinity. Check the {side} examples and "
            "whatever produced them."
        )


def check_count(count: int, side: str, minimum: int) -> None:
    if count < minimum:
        raise ValueError(
            f"Expected at least {minimum} {side} examples, but received {count}. Give more of them."
        )


def check_widths(generated: int, real: int) -> None:
    if generated != real:
        raise ValueError(
            f"The generated features are {generated} wide, but the real features are {real} "
            "wide. Both sides need the same kind of example and the same extractor."
        )
