"""Drawing better samples by importance resampling."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_calgan.arguments import whole_number

DEFAULT_CANDIDATES = 20


def candidate_count(refine: Any) -> int:
    """Reads the `refine` argument: `False`, `True` or a number of candidates."""
    if isinstance(refine, bool | np.bool_):
        return DEFAULT_CANDIDATES if refine else 1
    return whole_number("refine", refine)


def resample(
    draw: Callable[[], np.ndarray],
    log_ratio: Callable[[np.ndarray], np.ndarray],
    candidates: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Keeps, for each row, one of `candidates` draws, with chances in proportion to the ratio.

    Each row has candidates of its own, so no example can be chosen twice.
    """
    best = draw()
    # The largest of log weight plus Gumbel noise is a draw by weight, and needs no normalising.
    highest = log_ratio(best) + rng.gumbel(size=len(best))
    for _ in range(candidates - 1):
        other = draw()
        keys = log_ratio(other) + rng.gumbel(size=len(best))
        best[keys > highest] = other[keys > highest]
        highest = np.maximum(highest, keys)
    return best
