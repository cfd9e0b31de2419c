"""Which range each side's images are in, and the mapping from one range to another."""

from __future__ import annotations

import contextlib

import numpy as np

from keras_calgan.data.ranges import infer_range, within
from keras_calgan.types import Range


def choose_range(extremes: np.ndarray, given: str | Range, other: Range | None) -> Range | None:
    """Returns the range of images whose least and greatest values are `extremes`, if it is clear.

    `given` is the user's `data_range`, and `other` the range of the side that they are compared
    with, if that has the same kind of dtype.
    """
    inferred = None
    with contextlib.suppress(ValueError):
        inferred = infer_range(extremes)
    if isinstance(given, tuple):
        # A range for float samples does not describe the 8-bit images that they are compared with.
        return inferred if extremes.dtype == np.uint8 and not fits(extremes, given) else given
    # Values up to 1 fit inside nearly any range, where they would be read as black.
    if other is not None and fits(extremes, other) and not (inferred and inferred[1] == 1):
        return other
    return inferred


def fits(values: np.ndarray, bounds: Range) -> bool:
    return within(float(values.min()), float(values.max()), bounds)


def rescale(images: np.ndarray, source: Range, target: Range) -> np.ndarray:
    """Maps images from one range to another, as float32."""
    scale = (target[1] - target[0]) / (source[1] - source[0])
    return ((images.astype("float32") - source[0]) * scale + target[0]).clip(*target)
