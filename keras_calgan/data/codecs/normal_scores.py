"""Turning a column of any distribution into a normal one, through its ranks, and back."""

import dataclasses

import numpy as np
from keras import ops
from scipy.special import ndtr, ndtri

from keras_calgan.types import Tensor

_KNOTS = 128
_MOST_LEVELS = 256
# A tie or a cluster is one only if it has this share of the values, and this many of them.
_NOTABLE_SHARE, _NOTABLE_COUNT = 0.02, 10
# In deviations: the least gap between clusters, the most by which a symmetric column's mean and
# median differ, and the least distance between quartiles that outliers have not squeezed.
_CLUSTER_GAP, _SKEW, _SQUEEZED_QUARTILES = 0.25, 0.18, 0.5


def are_needed(ordered: np.ndarray) -> bool:
    """Whether a smooth generator would miss the form of these sorted values."""
    notable = max(_NOTABLE_COUNT, int(_NOTABLE_SHARE * len(ordered)))
    if ordered[0] == ordered[-1] or 2 * notable >= len(ordered) - 1:
        return False
    counts, deviation = np.unique(ordered, return_counts=True)[1], ordered.std()
    if counts.max() >= notable or _are_levels(counts):
        return True
    # Ranks close the gaps between clusters, and the generator would then mix the clusters up.
    if np.diff(ordered[notable:-notable]).max() > _CLUSTER_GAP * deviation:
        return False
    skewed = abs(ordered.mean() - np.median(ordered)) > _SKEW * deviation
    return bool(skewed or _between_quartiles(ordered) < _SQUEEZED_QUARTILES * deviation)


@dataclasses.dataclass
class NormalScores:
    """A rising curve through knots. A tied value is a flat stretch of it, and a gap is a jump.

    Beyond its ends it goes on straight, by `spread` for each unit of score.
    """

    values: np.ndarray
    scores: np.ndarray
    spread: float

    @classmethod
    def fit(cls, ordered: np.ndarray) -> "NormalScores":
        """Summarises sorted values in a bounded number of knots."""
        levels, counts = np.unique(ordered, return_counts=True)
        size, above = len(ordered), np.cumsum(counts)
        end = -ndtri(0.25 / size)
        grid = np.unique(np.searchsorted(above, ndtr(np.linspace(-end, end, _KNOTS)) * size))
        tied = _are_levels(counts) | (counts >= max(3, size / _MOST_LEVELS))
        jumps = np.flatnonzero(tied[:-1] | tied[1:] | _gaps(levels, grid))
        smooth, at_jumps = grid[~tied[grid]], ndtri(above[jumps] / size)
        scores = [[-end, end], at_jumps, at_jumps, ndtri((above - counts / 2)[smooth] / size)]
        values = [levels[[0, -1]], levels[jumps], levels[jumps + 1], levels[smooth]]
        knots = np.unique(np.column_stack([np.concatenate(values), np.concatenate(scores)]), axis=0)
        return cls(knots[:, 0].copy(), knots[:, 1].copy(), _between_quartiles(levels))

    def encode(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Returns scores. `places`, from 0 to 1, spread a tied value over its share of them."""
        scores = np.interp(values, self.values, self.scores)
        first = np.searchsorted(self.values, values)
        last = np.searchsorted(self.values, values, "right") - 1
        tied, shares = first < last, ndtr(self.scores)
        low, high = shares[first[tied]], shares[last[tied]]
        scores[tied] = ndtri(low + places[tied] * (high - low))
        return scores + (values - values.clip(self.values[0], self.values[-1])) / self.spread

    def decode(self, scores: np.ndarray) -> np.ndarray:
        """Returns values."""
        beyond = scores - scores.clip(self.scores[0], self.scores[-1])
        return np.interp(scores, self.scores, self.values) + self.spread * beyond

    def decode_tensor(self, scores: Tensor) -> Tensor:
        """`decode` in a graph."""
        widths = np.diff(self.scores)
        rises = np.divide(np.diff(self.values), widths, out=np.zeros_like(widths), where=widths > 0)
        # The first and the last piece are the straight ones beyond the ends.
        columns = [
            np.r_[self.scores[0], self.scores],
            np.r_[self.spread, rises, self.spread],
            np.r_[self.values[0], self.values],
        ]
        pieces = ops.array(np.column_stack(columns), scores.dtype)
        passed = ops.greater_equal(scores[:, None], pieces[1:, 0])
        piece = ops.take(pieces, ops.sum(ops.cast(passed, "int32"), axis=1), 0)
        return piece[:, 2] + piece[:, 1] * (scores - piece[:, 0])


def _are_levels(counts: np.ndarray) -> bool:
    return len(counts) <= min(_MOST_LEVELS, counts.sum() / 4)


def _between_quartiles(ordered: np.ndarray) -> float:
    quarter = len(ordered) // 4
    return float(ordered[-1 - quarter] - ordered[quarter])


def _gaps(levels: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Marks the steps between levels that are empty stretches, where no sample should fall."""
    steps = np.diff(levels)
    piece = np.searchsorted(grid, np.arange(len(steps)), "right")
    stands_out = steps > np.bincount(piece, steps)[piece] / 4
    # Among a few values, some step stands out by chance.
    among_many = np.bincount(piece)[piece] >= 16
    return stands_out & (among_many | (steps > 3 * _between_quartiles(levels)))
