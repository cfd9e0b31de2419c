"""Finding the values of one column that decide another, which a network would only ever approach.

A product's code decides its name. "Not married" decides that the spouse's age is missing.
"""

import graphlib
from typing import NamedTuple

import numpy as np

# The most comparisons, and the bounds on the rows, in the search for candidates.
_COMPARISONS, _FEWEST_SEARCHED, _MOST_SEARCHED = 2 * 10**8, 300, 20_000
# A key needs so many rows, which agree against odds of e to the power of `_SURPRISE`.
_ROWS_PER_KEY, _SURPRISE = 20, 20.0
_MOST_KEYS = 1000
_GAP = np.inf


class Decision(NamedTuple):
    """Wherever column `source` has one of `keys`, the other column has that key's value."""

    source: int
    keys: np.ndarray
    values: np.ndarray
    covers_all: bool


def find_decisions(
    matrix: np.ndarray, categorical: np.ndarray, sources: dict[int, list[int]]
) -> dict[int, Decision]:
    """Returns, for each column that has one, the decision that says most about it.

    `sources` lists the columns that each depends on already. It gains the new ones, but no circle.
    """
    count = np.clip(_COMPARISONS // matrix.shape[1] ** 2, _FEWEST_SEARCHED, _MOST_SEARCHED)
    rows = matrix[np.random.default_rng(0).permutation(len(matrix))[:count]]
    rows = np.nan_to_num(rows, nan=_GAP)
    surprises = np.column_stack([*map(_surprises, rows.T)])
    candidates = []
    for source, column in enumerate(rows.T):
        gains = _agreements(column, rows, surprises)[2].sum(axis=0)
        # Of two columns that decide each other, a number is learned better, for its order.
        gains *= 0.99 if categorical[source] else 1
        candidates += [
            (-gains[x], source, x) for x in np.flatnonzero(gains).tolist() if x != source
        ]
    found: dict[int, Decision] = {}
    for _, source, target in sorted(candidates):
        if target in found or _depends_on(source, target, sources):
            continue
        ours, theirs = np.nan_to_num(matrix[:, [source, target]], nan=_GAP).T
        keys, values, gains = _agreements(ours, theirs[:, None], _surprises(theirs)[:, None])
        if (kept := gains[:, 0] > 0).any():
            keys, values = (np.where(x == _GAP, np.nan, x) for x in (keys[kept], values[kept, 0]))
            found[target] = Decision(
                source, keys, values, bool(np.isin(ours, np.nan_to_num(keys, nan=_GAP)).all())
            )
            sources[target].append(source)
    return found


def in_order(sources: dict[int, list[int]]) -> list[int]:
    """Returns the columns, each after those that it depends on."""
    return list(graphlib.TopologicalSorter(sources).static_order())


def _agreements(
    source: np.ndarray, targets: np.ndarray, surprises: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns keys, each target's value under each, and how telling it is if its rows agree."""
    keys, groups, counts = np.unique(source, return_inverse=True, return_counts=True)
    is_small = len(keys) <= min(_MOST_KEYS, len(source) / _ROWS_PER_KEY) and counts.min() > 1
    common = np.maximum(_ROWS_PER_KEY, len(source) / _MOST_KEYS)
    tried = is_small | (counts >= common) | ((keys == _GAP) & (counts > 1))
    if not tried.any():
        return keys[:0], targets[:0], surprises[:0]
    rows = np.flatnonzero(tried[groups])
    rows = rows[np.argsort(groups[rows], kind="stable")]
    keys, counts, ordered = keys[tried], counts[tried], targets[rows]
    starts = np.cumsum(counts) - counts
    values = np.minimum.reduceat(ordered, starts)
    agree = values == np.maximum.reduceat(ordered, starts)
    gains = counts[:, None] * surprises[rows[starts]]
    # Rare keys count only among a few that all agree, or as gaps that come together.
    convincing = (gains > _SURPRISE) & (counts[:, None] >= _ROWS_PER_KEY)
    convincing |= (keys[:, None] == _GAP) & (values == _GAP) & (gains > _SURPRISE / 3)
    convincing |= is_small & agree.all(axis=0) & (gains.sum(axis=0) > 2 * _SURPRISE)
    return keys, values, gains * (agree & convincing)


def _surprises(column: np.ndarray) -> np.ndarray:
    """Minus the logarithm of the share of each row's value."""
    _, groups, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.log(len(column) / counts)[groups]


def _depends_on(column: int, other: int, sources: dict[int, list[int]]) -> bool:
    seen, waiting = set(), [column]
    while waiting:
        seen.add(place := waiting.pop())
        waiting += [x for x in sources[place] if x not in seen]
    return other in seen
