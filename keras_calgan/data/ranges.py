"""The range that images are stored in."""

from typing import Literal

import numpy as np

from keras_calgan.types import Range

# Bicubic resizing and rounding leave values slightly outside their range.
OVERSHOOT = 0.02
# Floats that stay below this could be 0..255 or, say, standardised pixels.
_DARKEST_PLAUSIBLE = 16


def infer_range(images: np.ndarray) -> Range:
    """Returns the range that image-shaped data is stored in, or raises if it is ambiguous."""
    low, high = float(images.min()), float(images.max())
    if images.dtype == np.uint8:
        return (0.0, 255.0)
    if images.dtype == np.uint16:
        # Scanners often use 10 to 14 of the 16 bits; the full range would leave them near black.
        return (0.0, 2.0 ** max(8, int(high).bit_length()) - 1)
    for candidate in ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0)):
        if within(low, high, candidate) and (candidate[1] == 1 or high >= _DARKEST_PLAUSIBLE):
            return candidate
    raise ValueError(
        f"Cannot tell the range of {images.dtype} images with values from {low:g} to {high:g}. "
        "Pass `data_range=(low, high)`, or `data_range=None` to use the values as they are."
    )


def parse_range(data_range: object) -> Literal["auto"] | Range | None:
    """Checks the `data_range` argument."""
    if data_range is None:
        return None
    if isinstance(data_range, str) and data_range == "auto":
        return "auto"
    bounds = np.asarray(data_range)
    if bounds.shape != (2,) or not -np.inf < bounds[0] < bounds[1] < np.inf:
        raise ValueError(
            f'`data_range` must be "auto", None or (low, high). Received: {data_range!r}'
        )
    return (float(bounds[0]), float(bounds[1]))


def within(low: float, high: float, bounds: Range) -> bool:
    """Whether values from `low` to `high` lie in `bounds`, give or take a little overshoot."""
    margin = OVERSHOOT * (bounds[1] - bounds[0])
    return bounds[0] - margin <= low and high <= bounds[1] + margin
