"""Precision, recall, density and coverage, from nearest neighbours in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation.scores.base import Score, as_feature_pair, rows_per_chunk
from keras_calgan.types import TensorLike

NEIGHBOR_SCORES = ("precision", "recall", "density", "coverage")
TILE = 512
WIDEST_IN_FLOAT64 = 256
# Squared distances tie if they differ by this many rounding errors, or by this share.
TIE_ROUNDINGS, TIE_SHARE = 32, 1e-9


def neighbor_scores(
    generated: TensorLike, real: TensorLike, neighbors: int = 5
) -> dict[str, Score]:
    """Computes precision, recall, density and coverage, as the `prdc` package defines them.

    Each example has an open ball that reaches to its k-th nearest neighbour on its own side. Where
    neighbours tie there, as in counts and ratings, `prdc`'s balls are too small, or empty. Here
    what lies on such a rim counts by its chance of being inside if ties were broken at random.

    Example:
        ```python
        scores = kc.evaluation.neighbor_scores(points[points[:, 0] > 0], points)
        print(scores["precision"], scores["recall"])  # 1 and about 0.5
        ```

    Args:
        generated: Features of shape `(examples, width)`.
        real: Features of the same width.
        neighbors: k. Each side needs more examples than this.

    Returns:
        A dict. `"precision"` is the share of generated examples inside a real ball, and
        `"recall"` the share of real examples inside a generated ball. `"density"` is the mean
        number of real balls around a generated example, over k. `"coverage"` is the share of
        real balls that hold a generated example.
    """
    whole_number("neighbors", neighbors)
    generated, real = as_feature_pair(generated, real, minimum=neighbors + 1)
    center = center_of(real, generated)
    generated_balls, real_balls = (_Balls(side, center, neighbors) for side in (generated, real))
    balls_around = np.zeros(len(generated))
    recalled, covered = np.zeros((2, len(real)))
    for rows, columns, distances in distance_tiles(real, generated, center):
        ball, example, weight = real_balls.members(rows, distances)
        np.add.at(balls_around[columns], example, weight)
        np.add.at(covered[rows], ball, weight)
        _, example, weight = generated_balls.members(columns, distances.T)
        np.add.at(recalled[rows], example, weight)
    return {
        "precision": Score(balls_around.clip(max=1).mean()),
        "recall": Score(recalled.clip(max=1).mean()),
        "density": Score(balls_around.mean() / neighbors),
        "coverage": Score(covered.clip(max=1).mean()),
    }


class _Balls:
    """The ball around each example of one side. Its rim is as thick as the rounding error."""

    def __init__(self, features: np.ndarray, center: np.ndarray, neighbors: int) -> None:
        # The example itself, its k neighbours, and the next one, which may tie with the k-th.
        nearest = np.full((len(features), neighbors + 2), np.inf, center.dtype)
        norms = np.empty(len(features), center.dtype)
        for rows, columns, distances in distance_tiles(features, features, center, upper_only=True):
            keep_nearest(nearest[rows], distances)
            if rows == columns:
                norms[rows] = _squared_norms(features[rows] - center)
            else:
                keep_nearest(nearest[columns], distances.T)
        nearest.sort(axis=1)
        radii = nearest[:, neighbors]
        rim = TIE_ROUNDINGS * np.finfo(center.dtype).eps * (norms + radii) + TIE_SHARE * radii
        self._inner, self._outer = radii - rim, radii + rim
        inside = (nearest[:, 1:] < self._inner[:, None]).sum(axis=1)
        tied = np.flatnonzero((nearest[:, -3] >= self._inner) | (nearest[:, -1] <= self._outer))
        on_rim = np.zeros(len(features))
        for rows, _, distances in distance_tiles(features[tied], features, center):
            inner, outer = self._inner[tied[rows], None], self._outer[tied[rows], None]
            on_rim[tied[rows]] += ((inner <= distances) & (distances <= outer)).sum(axis=1)
        # A ball of radius 0 has its own example on the rim, which is no neighbour.
        places = np.maximum(on_rim - (self._inner <= 0) + 1, neighbors - inside)
        self._rim_weight = np.zeros(len(features))
        self._rim_weight[tied] = (neighbors - inside[tied]) / places[tied]

    def members(
        self, balls: slice, distances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the rows and columns of a tile that lie in these balls, and their weights."""
        ball, example = np.nonzero(distances <= self._outer[balls, None])
        inside = distances[ball, example] < self._inner[balls][ball]
        return ball, example, np.where(inside, 1.0, self._rim_weight[balls][ball])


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
    """Yields the matrix of squared distances as `(rows, columns, tile)`."""
    # Narrow features are quick to multiply, so their tiles should stay in the cache.
    side = min(
        TILE if len(center) <= WIDEST_IN_FLOAT64 else 4 * TILE, rows_per_chunk(center.nbytes)
    )
    for row in range(0, len(first), side):
        rows = slice(row, row + side)
        left = first[rows] - center
        left_norms = _squared_norms(left)[:, None]
        left *= -2
        for column in range(row if upper_only else 0, len(second), side):
            columns = slice(column, column + side)
            right = second[columns] - center
            tile = left @ right.T
            tile += left_norms
            tile += _squared_norms(right)
            yield rows, columns, np.maximum(tile, 0, out=tile)


def keep_nearest(nearest: np.ndarray, distances: np.ndarray) -> None:
    """Updates each row's least distances in place. The greatest of them comes last."""
    # Partitioning is the slow part, and most tiles bring most rows no closer neighbour.
    improved = distances.min(axis=1) < nearest[:, -1]
    candidates = np.concatenate([nearest[improved], distances[improved]], axis=1)
    candidates.partition(nearest.shape[1] - 1, axis=1)
    nearest[improved] = candidates[:, : nearest.shape[1]]


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    # `sum` adds in pairs, which keeps its error below the thickness of a rim at any width.
    return np.square(rows).sum(axis=1)
