"""The classifier for vectors: a polynomial and a network, and boosted trees for what they miss."""

import dataclasses
import math
from typing import Self

import numpy as np

from keras_calgan.density_ratio import logistic
from keras_calgan.density_ratio.columns import Columns, residuals
from keras_calgan.density_ratio.examples import Examples, Sides, chunk_size
from keras_calgan.density_ratio.logistic import Task
from keras_calgan.density_ratio.perceptron import Perceptron
from keras_calgan.density_ratio.stepwise import Stepwise
from keras_calgan.density_ratio.trees import Trees
from keras_calgan.types import State

DEFAULT_STEPS = 6000
_MOST_FOR_COLUMNS = 10_000
_MOST_FOR_STEPWISE = 30_000
# Among few columns, the tails matter to the ratio, and a print of one would tell nothing.
_USUAL_LENGTH = 16.0
_MOST_SCORED_AT_ONCE = 16_384


@dataclasses.dataclass
class View:
    """An example's values, then its class as one-hot columns, then the values' `residuals`."""

    num_classes: int | None
    residuals: np.ndarray

    def __call__(self, examples: Examples) -> np.ndarray:
        parts = [examples.rows, examples.rows @ self.residuals]
        if examples.labels is not None and self.num_classes:
            parts.insert(1, examples.labels[:, None] == np.arange(self.num_classes))
        return np.hstack(parts)


@dataclasses.dataclass
class Ensemble:
    """Gives each example two logits, which calibration weighs on held-out data.

    Attributes:
        view: The row of numbers that stands for an example.
        columns: How the members see that row.
        blend: The weights of `stepwise` and `perceptron` in the first logit.
        trees: The second logit.
    """

    view: View
    columns: Columns
    stepwise: Stepwise
    perceptron: Perceptron
    blend: np.ndarray
    trees: Trees

    @classmethod
    def fit(
        cls,
        training: Sides,
        stopping: Sides,
        num_classes: int | None,
        steps: int | None,
        rng: np.random.Generator,
    ) -> Self:
        """Fits `training`, for as long as that helps on `stopping`. Cost goes with `steps`."""
        steps = steps or DEFAULT_STEPS
        real, fake = (side.choice(_MOST_FOR_COLUMNS, rng) for side in training)
        real = real[np.unique(real.fingerprints(), return_index=True)[1]]
        view = View(num_classes, residuals(real.rows))
        columns = Columns.fit(view(real), view(fake))
        (fitted, fitted_bins), (judged, judged_bins) = (
            _task(sides, view, columns) for sides in (training, stopping)
        )
        stepwise, perceptron, blend = _fit_smooth(fitted, judged, columns, steps, rng)
        for task, bins in ((fitted, fitted_bins), (judged, judged_bins)):
            task.offsets += blend @ [stepwise(task.inputs), perceptron(task.inputs)]
            task.inputs = bins.T
        trees = Trees.fit(fitted, judged, math.ceil(steps / 20), rng)
        return cls(view, columns, stepwise, perceptron, blend, trees)

    def __call__(self, examples: Examples) -> np.ndarray:
        """Returns logits of shape `(examples, 2)`."""
        starts = range(0, len(examples), min(_MOST_SCORED_AT_ONCE, chunk_size(examples.shape)))
        return np.concatenate([self.look(examples[x : x + starts.step])[0] for x in starts])

    def look(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        """Returns the logits, and the bin numbers of the examples' own values."""
        rows = self.view(examples)
        bins = self.columns.bins(rows)
        features = self.columns.features(rows, bins)
        smooth = self.blend @ [self.stepwise(features), self.perceptron(features)]
        return np.stack([smooth, self.trees(bins)], axis=1, dtype="float64"), bins[
            self._own(examples)
        ]

    def bins(self, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        """Returns the bin numbers of the examples' own values, and those columns' `shares`."""
        own = self._own(examples)
        return self.columns.bins(self.view(examples))[own], self.columns.shares[own]

    def _own(self, examples: Examples) -> np.ndarray:
        return self.columns.binned < examples.rows.shape[1]

    def get_state(self) -> State:
        return dataclasses.asdict(self)

    @classmethod
    def from_state(cls, state: State) -> Self:
        kinds = {
            "view": View,
            "columns": Columns,
            "stepwise": Stepwise,
            "perceptron": Perceptron,
            "trees": Trees,
        }
        return cls(**(state | {name: kind(**state[name]) for name, kind in kinds.items()}))


def _task(sides: Sides, view: View, columns: Columns) -> tuple[Task, np.ndarray]:
    """Returns the task of telling the sides apart by their features, and their bin numbers."""
    rows, sizes = view(Examples.join([*sides])), [len(side) for side in sides]
    bins, ones = columns.bins(rows), np.ones(len(rows), "float32")
    odds = ones * math.log(sizes[0] / sizes[1])
    return Task(columns.features(rows, bins), np.repeat([True, False], sizes), ones, odds), bins


def _fit_smooth(
    fitted: Task, judged: Task, columns: Columns, steps: int, rng: np.random.Generator
) -> tuple[Stepwise, Perceptron, np.ndarray]:
    # A far example would leave its print in the coefficients, so it is left to the trees. A weight
    # that is the same on both sides does not move the best ratio.
    lengths = [np.linalg.norm(task.inputs, axis=1) for task in (fitted, judged)]
    usual = max(_outer_fence(lengths[0][fitted.is_real == side]) for side in (True, False))
    fitted, judged = (
        dataclasses.replace(task, weights=(usual / length.clip(min=usual)) ** 4)
        for task, length in zip((fitted, judged), lengths, strict=True)
    )
    # Of the values of a wide row, it tries only those that the trees get.
    among = np.r_[columns.binned, len(columns.center) : fitted.inputs.shape[1]]
    stepwise = Stepwise.fit(_thinned(fitted, rng), judged, among, min(8, 2 + steps // 200))
    perceptron = Perceptron.fit(fitted, judged, steps, rng)
    # Around equal shares, which a few examples should not overturn.
    logits = np.stack([stepwise(judged.inputs), perceptron(judged.inputs)], axis=1, dtype="float64")
    halves = dataclasses.replace(
        judged, inputs=logits, offsets=judged.offsets + logits.mean(axis=1)
    )
    blend = 0.5 + logistic.newton(halves, 4.0, np.zeros(2))
    return stepwise, perceptron, blend.clip(min=0).astype("float32")


def _thinned(task: Task, rng: np.random.Generator) -> Task:
    sides = [np.flatnonzero(task.is_real == side) for side in (True, False)]
    kept = [rng.permutation(rows)[:_MOST_FOR_STEPWISE] for rows in sides]
    task = task[np.concatenate(kept)]
    task.offsets[:] = math.log(len(kept[0]) / len(kept[1]))
    return task


def _outer_fence(lengths: np.ndarray) -> float:
    """The length past which an example is an outlier, after Tukey."""
    low, high = np.quantile(lengths, [0.25, 0.75])
    return max(_USUAL_LENGTH, float(high + 3 * (high - low)))
