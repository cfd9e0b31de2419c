"""Puts the columns of vectors on one scale, so that no column's unit sways a score."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# The spread is this quantile of the distances from the centre, over its value in a normal column.
QUANTILE, NORMAL_QUANTILE = 0.8, 1.2816
# Values further out than this many spreads are drawn in.
LINEAR_REACH = 4.0
# A constant may have passed through float32.
CONSTANT_TOLERANCE = 1e-6
DESCRIPTION = f"scaled by the real spread, logarithmic beyond {LINEAR_REACH:g}"


class ColumnScale(NamedTuple):
    """The centre and the spread of each column of the real examples. A constant has spread 0."""

    center: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray) -> ColumnScale:
        """Measures each column by quantiles of its distinct values.

        Each value counts once, so a mass of zeros, a rare flag or a code for "missing" such as
        -999999 leaves the other values their resolution, however often it occurs.
        """
        values = np.sort(rows.reshape(len(rows), -1).astype("float64"), axis=0)
        values[1:][values[1:] == values[:-1]] = np.inf
        values.sort(axis=0)
        last, columns = np.isfinite(values).sum(axis=0) - 1, np.arange(values.shape[1])
        center = (values[last // 2, columns] + values[(last + 1) // 2, columns]) / 2
        distances = np.sort(np.abs(values - center), axis=0)
        return cls(center, distances[(QUANTILE * last).astype(int), columns] / NORMAL_QUANTILE)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Returns the rows without units."""
        offsets, constant = rows - self.center, self.spread == 0
        sizes = np.abs(offsets) / np.where(constant, 1, self.spread)
        # One wild value would outweigh all the rest. Its logarithm still grows with the error.
        sizes = np.minimum(sizes, LINEAR_REACH) + np.log1p(np.maximum(sizes - LINEAR_REACH, 0))
        # A constant gives no unit to measure by: a value is the same, or one step away.
        same = np.isclose(rows[:, constant], self.center[constant], CONSTANT_TOLERANCE, atol=0)
        sizes[:, constant] = ~same
        return np.copysign(sizes, offsets)
