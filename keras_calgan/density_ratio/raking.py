"""Offsets to the refining weights, under which resampling keeps each column's distribution.

A classifier is a little wrong everywhere, and a few candidates cannot follow it in full. Both would
shift columns that the generator had right.
"""

import numpy as np

# How much resampling distorts depends on the number of candidates, so several are fitted.
_CANDIDATES = (2, 5, 20, 100)
GROUP = _CANDIDATES[-1]
_MOST_RANGES, _EXAMPLES_FOR_A_RANGE = 64, 100
# In examples. It bounds the offset of a range that the generator hardly ever reaches.
_RIDGE = 3.0
_ITERATIONS = 40
_MOST_ENTRIES = 5_000_000


def most_examples(shares: np.ndarray) -> int:
    """How many examples `fit` can take. It keeps each value outside its column's commonest bin."""
    return int(_MOST_ENTRIES / max(1, np.sum(1 - shares.max(axis=1))))


def fit(
    log_weights: np.ndarray, bins: np.ndarray, real_bins: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Returns an offset for each number of candidates, each column and each of its bins.

    Args:
        log_weights: Of generated examples. Each `GROUP` of them in a row has one class.
        bins: Their bin numbers, with a row for each column.
        real_bins: The data's.
        shares: As in `Columns`.
    """
    from scipy import optimize, sparse

    ranges = _ranges(shares, len(log_weights))
    fake, real = (np.take_along_axis(ranges, x, axis=1) for x in (bins, real_bins))
    found, wanted = _targets(fake, real)
    # A column's commonest range needs no offset, and one-hot columns are sparse without it.
    commonest = found.argmax(axis=1)
    wanted[np.arange(len(wanted)), commonest] = 0
    columns, rows = np.nonzero(fake != commonest[:, None])
    places, ridge = columns * _MOST_RANGES + fake[columns, rows], _RIDGE / len(log_weights)
    scales = 1 / np.sqrt(found.ravel() + ridge)  # They even out the curvature.
    design = sparse.csr_array((scales[places], (rows, places)), (len(log_weights), found.size))
    goal = wanted.ravel() * scales

    def loss(x: np.ndarray, candidates: int) -> tuple[float, np.ndarray]:
        """A convex function whose slope is the gap between resampled shares and wanted ones."""
        logits = (log_weights + design @ x).reshape(-1, candidates).T.copy()
        top = logits.max(axis=0)
        weights, pull = np.exp(logits - top), ridge * scales**2 * x
        totals = weights.sum(axis=0)
        value = np.mean(top + np.log(totals)) - goal @ x + pull @ x / 2
        return value, (weights / totals).T.ravel() @ design / len(top) - goal + pull

    x, offsets, limit = np.zeros(found.size), [], {"maxiter": _ITERATIONS}
    for candidates in reversed(_CANDIDATES):
        x = optimize.minimize(loss, x, (candidates,), "L-BFGS-B", True, options=limit).x
        offsets.append(np.take_along_axis((x * scales).reshape(found.shape), ranges, axis=1))
    return np.array(offsets[::-1], "float32")


def total(offsets: np.ndarray, bins: np.ndarray, candidates: int) -> np.ndarray:
    """Returns what to add to each example's log weight."""
    mix = [np.interp(np.log(candidates), np.log(_CANDIDATES), x) for x in np.eye(len(offsets))]
    tables = np.tensordot(np.array(mix, "float32"), offsets, 1)
    return np.sum([table.take(row) for table, row in zip(tables, bins, strict=True)], axis=0)


def _ranges(shares: np.ndarray, examples: int) -> np.ndarray:
    """Joins each column's bins into as many equal ranges as the examples can fit offsets for."""
    levels = (shares > 0).sum(axis=1, keepdims=True)
    count = np.clip(
        examples // _EXAMPLES_FOR_A_RANGE // max(1, np.sum(levels > 2)), 4, _MOST_RANGES
    )
    joined = (shares.cumsum(axis=1) - shares / 2) * count
    ranges = np.where(levels <= count, np.arange(shares.shape[1]), joined)
    return ranges.clip(max=count - 1).astype("uint8")


def _targets(fake: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the generator's share of each range, and the share that refining should give it.

    That lies towards the data's by as much of their difference as chance does not explain.
    """
    ours, theirs = (
        np.array([np.bincount(column, minlength=_MOST_RANGES) for column in side]) / side.shape[1]
        for side in (fake, real)
    )
    pooled = (ours + theirs) / 2
    chance = (1 / fake.shape[1] + 1 / real.shape[1]) * ((pooled > 0).sum(axis=1) - 1).clip(min=1)
    distance = (np.square(ours - theirs) / pooled.clip(min=1e-12)).sum(axis=1)
    return ours, ours + (1 - chance / np.maximum(distance, chance))[:, None] * (theirs - ours)
