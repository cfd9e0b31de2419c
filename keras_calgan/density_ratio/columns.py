"""How vectors are shown to a classifier, so that units, outliers and ties make no trouble.

All of it is saved with the model, so it comes from quantiles that lie well inside a pooled sample.
"""

import dataclasses
import functools
from typing import Self

import numpy as np

MOST_BINNED = 300
# A tie takes two edges, and trees take at most 255 bins.
_MOST_QUANTILES = 168
_FEWEST_IN_A_BIN = 20
_SMALLEST_TIE, _MOST_TIES = 0.02, 200
_MOST_RESIDUALS, _ROWS_FOR_A_WEIGHT = 16, 20
# Past this many deviations, a value counts by its logarithm.
_LINEAR_RANGE = 4.0


@dataclasses.dataclass
class Columns:
    """Turns rows into bin numbers for trees, and into bounded features for smooth functions.

    Attributes:
        center: The middle of each column.
        spread: Its deviation, were it normal.
        binned: The columns that have bins: all, or those of a wide row that differ or vary most.
        edges: For each of those, the largest value of each bin but the last, padded with infinity.
        shares: The share of the pooled sample in each bin.
        usual_share: The share between two quantiles.
    """

    center: np.ndarray
    spread: np.ndarray
    binned: np.ndarray
    edges: np.ndarray
    shares: np.ndarray
    usual_share: float

    @classmethod
    def fit(cls, real: np.ndarray, fake: np.ndarray) -> Self:
        """Learns from rows of both sides. `real` must hold no copies, which look like ties."""
        ordered = np.concatenate([real, fake]).T.copy()
        ordered.sort()
        count = min(max(2, ordered.shape[1] // _FEWEST_IN_A_BIN - 1), _MOST_QUANTILES)
        quantiles = ordered[:, np.arange(1, count + 1) * ordered.shape[1] // (count + 1)]
        low, high = quantiles[:, count // 20], quantiles[:, -1 - count // 20]
        spread = np.where(high > low, (high - low) / 3.3, np.ptp(quantiles, axis=1))
        spread = np.where(spread > 0, spread, 1)
        center = quantiles[:, count // 4 : count - count // 4].mean(axis=1)

        sides = [_tamed((side - center) / spread) for side in (real, fake)]
        gap = np.abs(sides[0].mean(axis=0) - sides[1].mean(axis=0))
        gap += np.abs(sides[0].std(axis=0) - sides[1].std(axis=0))
        varied = (ordered != quantiles[:, [count // 2]]).mean(axis=1)
        binned = np.sort(np.argsort(-gap - varied, kind="stable")[:MOST_BINNED])

        cuts = [_cut(ordered[column], quantiles[column]) for column in binned]
        most = max(len(edges) for edges, _ in cuts)
        edges = [np.pad(x, (0, most - len(x)), constant_values=np.inf) for x, _ in cuts]
        shares = [np.pad(x, (0, most + 1 - len(x))) for _, x in cuts]
        return cls(center, spread, binned, np.array(edges), np.array(shares), 1 / (count + 1))

    @functools.cached_property
    def levels(self) -> np.ndarray:
        """The number of bins in each binned column."""
        return np.isfinite(self.edges).sum(axis=1) + 1

    def bins(self, rows: np.ndarray) -> np.ndarray:
        """Returns bin numbers, with a row for each binned column."""
        values = rows.T[self.binned]
        bins = np.zeros(values.shape, "uint8")
        for column, levels in enumerate(self.levels):
            edges = self.edges[column, : levels - 1]
            bins[column] = (
                values[column] > edges if levels == 2 else edges.searchsorted(values[column])
            )
        return bins

    def features(self, rows: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Returns how far out a row is, and each value as it is, as a normal score and as a tie."""
        curved, scores, tied, ties = self._tables
        values = _tamed((rows - self.center) / self.spread)
        # A little of the value keeps the order within a bin, which matters in the tails.
        ranked = np.take_along_axis(scores, bins[curved], axis=1).T
        ranked = ranked + values[:, self.binned[curved]] / 50
        far = np.log(np.square(values).mean(axis=1, keepdims=True) + 0.1)
        return np.hstack([values, far, ranked, (bins[tied] == ties[:, None]).T], dtype="float32")

    @functools.cached_property
    def _tables(self) -> tuple[np.ndarray, ...]:
        from scipy.special import ndtri

        curved = np.flatnonzero(self.levels > 2)
        shares = self.shares[curved]
        scores = ndtri((shares.cumsum(axis=1) - shares / 2).clip(1e-4, 1 - 1e-4))
        # Only a tie fills a bin far beyond the usual share.
        is_tie = shares > max(_SMALLEST_TIE, 2.5 * self.usual_share)
        tied, ties = (x[:_MOST_TIES] for x in np.nonzero(is_tie))
        return curved, scores.astype("float32"), curved[tied], ties.astype("uint8")


def residuals(real: np.ndarray) -> np.ndarray:
    """Returns weights, as columns, for what the other numbers of a real row do not explain of one.

    Where data lies in a thin slanted sheet, those show trees and networks its thickness at once.
    """
    none = np.zeros((real.shape[1], 0), "float32")
    if real.shape[1] > MOST_BINNED:
        return none
    low, high = np.quantile(real, [0.02, 0.98], axis=0)
    reach = np.where(high > low, high - low, 1)
    usual = real[((real >= low - reach) & (real <= high + reach)).all(axis=1)].astype("float64")
    if len(usual) < _ROWS_FOR_A_WEIGHT * real.shape[1]:
        return none
    spread = usual.std(axis=0).clip(min=1e-30)
    values = (usual - usual.mean(axis=0)) / spread
    precision = np.linalg.inv(values.T @ values / len(values) + 1e-6 * np.eye(len(spread)))
    is_number = ((usual > usual.min(axis=0)) & (usual < usual.max(axis=0))).any(axis=0)
    # The diagonal is 1 over the share of a column's variance that the others leave.
    explained = np.where(is_number, precision.diagonal(), 0)
    chosen = np.argsort(-explained)[: min(_MOST_RESIDUALS, np.sum(explained > 3))]
    weights = precision[:, chosen] / explained[chosen] / spread[:, None]
    return np.where(np.ptp(usual, axis=0)[:, None] > 0, weights, 0).astype("float32")


def _tamed(values: np.ndarray) -> np.ndarray:
    far = np.abs(values) > _LINEAR_RANGE
    excess = np.log(np.abs(values[far]) / _LINEAR_RANGE).clip(max=3)
    values[far] = np.sign(values[far]) * _LINEAR_RANGE * (1 + excess)
    return values


def _cut(ordered: np.ndarray, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the edges and the shares of a sorted column's bins. A tie gets a bin of its own."""
    ties = quantiles[1:][quantiles[1:] == quantiles[:-1]]
    between = quantiles[1:] / 2 + quantiles[:-1] / 2
    edges = np.unique(np.concatenate([between, np.nextafter(ties, -np.inf)]))
    below, first = np.unique(ordered.searchsorted(edges, "right"), return_index=True)
    inside = (below > 0) & (below < len(ordered))
    shares = np.diff(below[inside], prepend=0, append=len(ordered)) / len(ordered)
    return edges[first[inside]], shares
