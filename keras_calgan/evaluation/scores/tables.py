"""Scores for tables. Each takes matrices of one `Schema`, and which columns are categories.

The shape and trend errors average SDMetrics' measures over all columns, and over all pairs.
"""

import itertools

import numpy as np
import pandas as pd

from keras_calgan.evaluation.scores.base import Score
from keras_calgan.evaluation.scores.distances import center_of, distance_tiles

TABLE_SCORES = ("shape_error", "trend_error", "detector_auc", "utility", "nearer_to_training")
# Boosted trees take this many categories of a column, and see the rarer ones as one.
_TREE_CATEGORIES = 250
_FOLDS, _MOST_DETECTED = 3, 50_000
_MOST_LOOKED_UP, _MOST_SEARCHED = 5000, 40_000


def shape_error(generated: np.ndarray, real: np.ndarray, categorical: np.ndarray) -> Score:
    """The mean distance between the columns' distributions, in percent. Gaps are left out.

    It is the Kolmogorov-Smirnov distance for numbers, and the total variation for categories.
    """
    errors = []
    for *sides, is_category in zip(generated.T, real.T, categorical, strict=True):
        ours, theirs = (side[~np.isnan(side)] for side in sides)
        if len(ours) and len(theirs):
            codes = np.unique(np.concatenate([ours, theirs]), return_inverse=True)[1]
            excess = _excess(codes, len(ours))
            errors.append(
                np.abs(excess).sum() / 2 if is_category else np.abs(excess.cumsum()).max()
            )
        elif len(ours) or len(theirs):
            errors.append(1.0)
    return Score(100 * np.mean(errors))


def trend_error(generated: np.ndarray, real: np.ndarray, categorical: np.ndarray) -> Score:
    """The mean error over pairs of columns, in percent.

    For two numbers it is half the difference in correlation. For any other pair it is the total
    variation of their joint shares, with numbers in ten equal bins of the real range.
    """
    ours, theirs = (
        pd.DataFrame(side[:, ~categorical]).corr().to_numpy() for side in (generated, real)
    )
    errors = list(np.abs(ours - theirs)[np.triu_indices(len(ours), 1)] / 2)
    codes = []
    for ours, theirs, is_category in zip(generated.T, real.T, categorical, strict=True):
        both = np.concatenate([ours, theirs])
        if not is_category:
            edges = np.histogram_bin_edges(theirs[~np.isnan(theirs)])
            both = np.digitize(both, [*edges[1:-1], np.inf])  # Gaps come after infinity.
        codes.append(pd.factorize(both, use_na_sentinel=False)[0].astype("int32"))
    sizes = [int(column.max()) + 1 for column in codes]
    for first, second in itertools.combinations(range(len(codes)), 2):
        if categorical[first] or categorical[second]:
            joint = codes[first].astype("int64") * sizes[second] + codes[second]
            joint = pd.factorize(joint)[0] if sizes[first] * sizes[second] > len(joint) else joint
            errors.append(np.abs(_excess(joint, len(generated))).sum() / 2)
    defined = [error for error in errors if not np.isnan(error)]
    return Score(100 * np.mean(defined) if defined else 0.0)


def detector_auc(
    generated: np.ndarray, real: np.ndarray, categorical: np.ndarray, seed: int
) -> Score:
    """How well boosted trees tell as many generated rows from real ones. 0.5 is not at all."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    rng, count = np.random.default_rng(seed), min(len(generated), len(real), _MOST_DETECTED)
    sides = [side[rng.permutation(len(side))[:count]] for side in (generated, real)]
    (rows,) = _for_trees(categorical, np.concatenate(sides))
    trees = HistGradientBoostingClassifier(categorical_features=categorical, random_state=seed)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed)
    is_real = np.repeat([0, 1], count)
    return Score.mean_of(cross_val_score(trees, rows, is_real, cv=folds, scoring="roc_auc"))


def utility(
    training: np.ndarray, test: np.ndarray, categorical: np.ndarray, target: int, seed: int
) -> Score:
    """How well boosted trees that learn from `training` predict the target column of `test`.

    For a category or a number with two values that is the AUC, averaged over the classes.
    For other numbers it is R squared.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.metrics import roc_auc_score

    training, test = (side[~np.isnan(side[:, target])] for side in (training, test))
    known, wanted, classes = training[:, target], test[:, target], np.unique(test[:, target])
    if len(classes) < 2:
        raise ValueError("The target has one value in the real rows. Choose another column.")
    others = np.arange(len(categorical)) != target
    training, test = _for_trees(categorical[others], training[:, others], test[:, others])
    options = {"categorical_features": categorical[others], "random_state": seed}
    if not categorical[target] and len(classes) > 2:
        return Score(
            HistGradientBoostingRegressor(**options).fit(training, known).score(test, wanted)
        )
    # The trees hold some rows of each class out, so a class needs two.
    usable = pd.Series(known).duplicated(keep=False).to_numpy()
    learned, labels = np.unique(known[usable], return_inverse=True)
    if len(learned) < 2:
        return Score(0.5)
    chances = (
        HistGradientBoostingClassifier(**options).fit(training[usable], labels).predict_proba(test)
    )
    return Score(np.mean([roc_auc_score(wanted == x, chances @ (learned == x)) for x in classes]))


def nearer_to_training(
    generated: np.ndarray,
    training: np.ndarray,
    held_out: np.ndarray,
    categorical: np.ndarray,
    seed: int,
) -> Score:
    """The percentage of rows that lie nearer to a training row than to as many held-out ones.

    It is 50 for a generator that knows no more of the one than of the other.
    """
    rng = np.random.default_rng(seed)
    generated, training, held_out = (
        side[rng.permutation(len(side))[:most]]
        for side, most in (
            (generated, _MOST_LOOKED_UP),
            (training, _MOST_SEARCHED),
            (held_out, min(len(training), _MOST_SEARCHED // 4)),
        )
    )
    space = RowSpace(training, categorical)
    queries = space(generated)

    def nearest(rows: np.ndarray) -> np.ndarray:
        least, points = np.full(len(queries), np.inf), space(rows)
        for part, _, tile in distance_tiles(queries, points, center_of(queries, queries)):
            least[part] = np.minimum(least[part], tile.min(axis=1))
        return least.round(5)  # So that ties are ties.

    size, unseen = len(held_out), nearest(held_out)
    parts = (training[start : start + size] for start in range(0, len(training) - size + 1, size))
    return Score(50 + 50 * np.mean([np.sign(unseen - nearest(part)) for part in parts]))


class RowSpace:
    """Places rows so that distances mean something: numbers by rank, and categories apart."""

    def __init__(self, real: np.ndarray, categorical: np.ndarray) -> None:
        self._categorical = categorical
        self._values = [
            _commonest(column) if is_category else np.sort(column[~np.isnan(column)])
            for column, is_category in zip(real.T, categorical, strict=True)
        ]
        self._gapped = np.isnan(real).any(axis=0)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        parts = [np.isnan(rows[:, self._gapped]) / 2**0.5]
        for column, values, is_category in zip(
            rows.T, self._values, self._categorical, strict=True
        ):
            if is_category:
                parts.append((column[:, None] == values) / 2**0.5)
            elif len(values):
                ranks = np.searchsorted(values, column) + np.searchsorted(values, column, "right")
                parts.append(np.where(np.isnan(column), 0.5, ranks / 2 / len(values))[:, None])
        return np.hstack(parts, dtype="float32")


def _excess(codes: np.ndarray, count: int) -> np.ndarray:
    """The share of each code among the first `count`, less its share among the rest."""
    size = codes.max() + 1
    first, rest = (
        np.bincount(part, minlength=size) / len(part) for part in np.split(codes, [count])
    )
    return first - rest


def _commonest(column: np.ndarray) -> np.ndarray:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[:_TREE_CATEGORIES]])


def _for_trees(categorical: np.ndarray, *sides: np.ndarray) -> list[np.ndarray]:
    copies = [side.copy() for side in sides]
    for place, is_category in enumerate(categorical):
        kept = _commonest(sides[0][:, place]) if is_category else None
        for column in (copy[:, place] for copy in copies):
            if np.isnan(sides[0][:, place]).all():  # scikit-learn cannot bin an empty column.
                column[:] = 0
            elif kept is not None:
                column[~np.isin(column, kept) & ~np.isnan(column)] = kept.max() + 1
    return copies
