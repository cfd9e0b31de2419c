"""Squared distances between all pairs of rows, a tile at a time, and each row's least ones."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np
from keras import ops

from keras_calgan import backend
from keras_calgan.evaluation.extractors.devices import full_precision
from keras_calgan.evaluation.scores.base import rows_per_chunk
from keras_calgan.types import TensorLike

TILE = 512
WIDEST_IN_FLOAT64 = 256


def center_of(features: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns an origin for `distance_tiles`, in the precision that distances need."""
    # |a|^2 - 2ab + |b|^2 cancels where neighbours are close, as they are in few dimensions.
    narrow = features.shape[1] <= WIDEST_IN_FLOAT64
    # A median, since one wild value would draw a mean away from all the rest.
    some = features[:: -(-len(features) // min(TILE, rows_per_chunk(features[0].nbytes)))]
    return np.median(some, axis=0).astype("float64" if narrow else np.result_type(features, others))


def distance_tiles(
    first: np.ndarray, second: np.ndarray, center: np.ndarray, upper_only: bool = False
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Yields the matrix as `(rows, columns, tile)`. Rounding can take a distance below 0."""
    # Narrow features are quick to multiply, so their tiles should stay in the cache.
    wide = len(center) > WIDEST_IN_FLOAT64
    side = min(4 * TILE if wide else TILE, rows_per_chunk(center.nbytes))
    on_device = center.dtype == "float32" and backend.has_accelerator()

    def factor(features: np.ndarray, is_left: bool) -> np.ndarray:
        """With two more columns, one matrix product gives |a|^2 - 2ab + |b|^2."""
        result = np.ones((len(features), len(center) + 2), center.dtype)
        centered = np.subtract(features, center, out=result[:, :-2])
        result[:, -2 if is_left else -1] = _squared_norms(centered)
        if is_left:
            centered *= -2
        result = result if is_left else result.T
        return ops.convert_to_tensor(result) if on_device else result

    # Preparing a factor anew costs little, except beside a quick product.
    @functools.lru_cache(None if on_device or not wide else 0)
    def right(column: int) -> np.ndarray:
        return factor(second[column : column + side], False)

    for row in range(0, len(first), side):
        left = factor(first[row : row + side], True)
        for column in range(row if upper_only else 0, len(second), side):
            tile = _product(left, right(column)) if on_device else left @ right(column)
            yield slice(row, row + side), slice(column, column + side), tile


def keep_nearest(nearest: np.ndarray, distances: np.ndarray) -> None:
    """Updates each row's least distances in place. The greatest of them comes last."""
    # Partitioning is the slow part, and most tiles bring most rows no closer neighbour.
    improved = distances.min(axis=1).clip(min=0) < nearest[:, -1]
    candidates = np.concatenate([nearest[improved], distances[improved]], axis=1)
    candidates.partition(nearest.shape[1] - 1, axis=1)
    nearest[improved] = candidates[:, : nearest.shape[1]].clip(min=0)


def norms_around(features: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Returns each row's squared distance from `center`."""
    starts = range(0, len(features), min(TILE, rows_per_chunk(center.nbytes)))
    return np.concatenate([_squared_norms(features[x : x + starts.step] - center) for x in starts])


def _product(left: TensorLike, right: TensorLike) -> np.ndarray:
    with full_precision():
        return ops.convert_to_numpy(ops.matmul(left, right))


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    # `sum` adds in pairs, which keeps its error below the thickness of a rim at any width.
    return np.square(rows).sum(axis=1)
