"""Boosted trees: fitted by scikit-learn, kept as plain arrays, and evaluated with bit masks."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np

from keras_calgan.density_ratio.logistic import Task

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingClassifier

_LEAVES = 32  # One for each bit of a mask.
_ROWS_AT_ONCE = 256  # Their masks stay in the processor's cache.


@dataclasses.dataclass
class Trees:
    """A sum of trees over bin numbers. A tree's leaves are numbered from left to right.

    Attributes:
        splits: For each split: its tree, its column, the last bin that goes left, and the first
            leaf and one past the last that lie to its left.
        leaves: The value of each leaf of each tree.
    """

    splits: np.ndarray
    leaves: np.ndarray

    @classmethod
    def fit(cls, training: Task, stopping: Task, rounds: int, rng: np.random.Generator) -> Self:
        """Fits what the tasks' offsets leave unexplained, for as long as `stopping` gains."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        fitted = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=rounds,
            max_leaf_nodes=_LEAVES,
            l2_regularization=3.0,
            early_stopping=True,
            tol=1e-4,
            n_iter_no_change=20,
            random_state=int(rng.integers(2**31)),
        ).fit(
            training.inputs,
            training.is_real,
            training.mistakes(),
            X_val=stopping.inputs,
            y_val=stopping.is_real,
            sample_weight_val=stopping.mistakes(),
        )
        return cls.of(fitted, int(np.argmax(fitted.validation_score_)))

    @classmethod
    def of(cls, fitted: "HistGradientBoostingClassifier", count: int) -> Self:
        """Copies the first `count` trees, without their constant. Only this reads private parts."""
        splits, leaves = [], np.zeros((count, _LEAVES), "float32")

        def visit(tree: int, nodes: list[tuple], index: int, first: int) -> int:
            is_leaf, value, column, threshold, left, right = nodes[index]
            if is_leaf:
                leaves[tree, first] = value
                return first + 1
            middle = visit(tree, nodes, left, first)
            splits.append((tree, column, int(threshold), first, middle))
            return visit(tree, nodes, right, middle)

        fields = ["is_leaf", "value", "feature_idx", "num_threshold", "left", "right"]
        for tree, (predictor,) in enumerate(fitted._predictors[:count]):
            visit(tree, predictor.nodes[fields].tolist(), 0, 0)
        return cls(np.array(splits, "int32").reshape(-1, 5), leaves)

    def __call__(self, bins: np.ndarray) -> np.ndarray:
        """Sums the trees for bin numbers that have a row for each column.

        As in QuickScorer (Lucchese et al., 2015), each split that sends an example right rules out
        the leaves to its left, and the example ends in the first leaf that remains.
        """
        sums = np.zeros(bins.shape[1], "float32")
        lookups = [(_joint(bins, columns), masks) for columns, masks in self._tables]
        # The exponent of a float tells which bit is set.
        starts = np.arange(len(self.leaves), dtype="int32") * _LEAVES - 127
        for start in range(0, len(sums) if lookups else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            each = (masks.take(keys[rows], axis=0) for keys, masks in lookups)
            remaining = functools.reduce(np.ndarray.__iand__, each)
            exponents = (remaining & -remaining).astype("float32").view("int32") >> 23
            sums[rows] = self.leaves.take(exponents + starts).sum(axis=1)
        return sums

    @functools.cached_property
    def _tables(self) -> list[tuple[dict[int, int], np.ndarray]]:
        """Groups of columns with their numbers of bins, and the masks for each joint bin."""
        tables: list[tuple[dict[int, int], np.ndarray]] = []
        for column, masks in self._masks():
            columns = {column: len(masks)}
            # Two-valued columns are many, and eight of them can share one look-up.
            if tables and len(tables[-1][1]) * len(masks) <= 256:
                earlier, joint = tables.pop()
                columns = earlier | columns
                masks = (joint[:, None] & masks).reshape(-1, len(self.leaves))
            tables.append((columns, masks))
        return tables

    def _masks(self) -> Iterator[tuple[int, np.ndarray]]:
        for column in np.unique(self.splits[:, 1]):
            trees, _, last, first, end = self.splits[self.splits[:, 1] == column].T.astype("int64")
            masks = np.full((last.max() + 2, len(self.leaves)), 2**32 - 1, "uint32")
            np.bitwise_and.at(masks, (last + 1, trees), ~(2**end - 2**first).astype("uint32"))
            yield int(column), np.bitwise_and.accumulate(masks)


def _joint(bins: np.ndarray, columns: dict[int, int]) -> np.ndarray:
    keys = np.zeros(bins.shape[1], "int16")
    for column, levels in columns.items():
        keys = keys * levels + np.minimum(bins[column], levels - 1)
    return keys
