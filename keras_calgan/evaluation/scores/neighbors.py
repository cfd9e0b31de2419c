"""Precision, recall, density and coverage, from nearest neighbours in bounded memory."""

from __future__ import annotations

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation.scores.base import Score, as_feature_pair
from keras_calgan.evaluation.scores.distances import (
    WIDEST_IN_FLOAT64,
    center_of,
    distance_tiles,
    keep_nearest,
    norms_around,
)
from keras_calgan.types import TensorLike

NEIGHBOR_SCORES = ("precision", "recall", "density", "coverage")
# Squared distances tie if they differ by this many rounding errors, or by this share.
TIE_ROUNDINGS, TIE_SHARE = 32, 1e-9
# One side counts as few if the other is so many times as large.
_FEW, _ROUNDS = 20, 64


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
    generated_balls = _Balls(generated, real, center, neighbors)
    real_balls = _Balls(real, generated, center, neighbors)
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

    def __init__(
        self, features: np.ndarray, others: np.ndarray, center: np.ndarray, neighbors: int
    ) -> None:
        # The example itself, its k neighbours, and the next one, which may tie with the k-th.
        count = neighbors + 2
        # That search copies the features, so it is for narrow ones.
        if len(features) >= _FEW * len(others) and len(center) <= WIDEST_IN_FLOAT64:
            nearest = _nearest_where_it_matters(features, others, center, count)
        else:
            nearest = _nearest(features, center, count)
        nearest.sort(axis=1)
        radii = nearest[:, neighbors]
        rim = _rim(radii, norms_around(features, center))
        self._inner, self._outer = radii - rim, radii + rim
        inside = (nearest[:, 1:] < self._inner[:, None]).sum(axis=1)
        tied = np.flatnonzero((nearest[:, -3] >= self._inner) | (nearest[:, -1] <= self._outer))
        on_rim = np.zeros(len(features))
        for rows, _, distances in distance_tiles(features[tied], features, center):
            np.maximum(distances, 0, out=distances)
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
        # Most balls hold nothing of most tiles, and `nonzero` is slow to pass over them.
        holding = np.flatnonzero(distances.min(axis=1) <= self._outer[balls])
        ball, example = np.nonzero(distances[holding] <= self._outer[balls][holding, None])
        ball = holding[ball]
        inside = distances[ball, example].clip(min=0) < self._inner[balls][ball]
        return ball, example, np.where(inside, 1.0, self._rim_weight[balls][ball])


def _nearest(features: np.ndarray, center: np.ndarray, count: int) -> np.ndarray:
    """Returns each example's `count` least distances on its own side, itself included."""
    nearest = np.full((len(features), count), np.inf, center.dtype)
    for rows, columns, distances in distance_tiles(features, features, center, upper_only=True):
        keep_nearest(nearest[rows], distances)
        if rows != columns:
            keep_nearest(nearest[columns], distances.T)
    return nearest


def _nearest_where_it_matters(
    features: np.ndarray, others: np.ndarray, center: np.ndarray, count: int
) -> np.ndarray:
    """Like `_nearest`, but gives up on a ball once it is too small to hold any of `others`.

    Against few others, that is soon true of most balls.
    """
    gaps = np.full(len(features), np.inf, center.dtype)
    for rows, _, distances in distance_tiles(features, others, center):
        np.minimum(gaps[rows], distances.min(axis=1), out=gaps[rows])
    nearest, norms = (
        np.full((len(features), count), np.inf, center.dtype),
        norms_around(features, center),
    )
    # With many columns, central examples are near to most others, so they come early. With few, a
    # random order is better. Each example takes the earlier of its places in the two.
    places = np.minimum(norms.argsort().argsort(), np.random.default_rng(0).permutation(len(norms)))
    open_balls = np.arange(len(features))
    for part in np.array_split(places.argsort(), _ROUNDS):
        least = nearest[open_balls]
        for rows, _, distances in distance_tiles(features[open_balls], features[part], center):
            keep_nearest(least[rows], distances)
        nearest[open_balls] = least = np.sort(least, axis=1)
        reach = least[:, -2] + 2 * _rim(least[:, -2], norms[open_balls])
        open_balls = open_balls[gaps[open_balls] <= reach]
    return nearest


def _rim(radii: np.ndarray, norms: np.ndarray) -> np.ndarray:
    return TIE_ROUNDINGS * np.finfo(radii.dtype).eps * (norms + radii) + TIE_SHARE * radii
