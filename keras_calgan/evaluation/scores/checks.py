"""Checks on what the scores are given."""

from __future__ import annotations

from typing import Any

import numpy as np

from keras_calgan.data.sources import to_numpy


def as_features(values: Any, side: str, minimum: int = 1, kind: str = "features") -> np.ndarray:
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


def as_feature_pair(generated: Any, real: Any, minimum: int) -> tuple[np.ndarray, np.ndarray]:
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
