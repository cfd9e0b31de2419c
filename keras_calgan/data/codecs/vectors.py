"""The codec for vectors and series: every column has units of its own."""

from types import ModuleType

import numpy as np
from keras import ops

from keras_calgan.configurable import register
from keras_calgan.data.codecs import normal_scores
from keras_calgan.data.codecs.base import Array, Codec, Outputs, Scaled
from keras_calgan.data.codecs.normal_scores import NormalScores
from keras_calgan.data.ranges import within
from keras_calgan.data.survey import Survey
from keras_calgan.types import State, Tensor

# A shorter start of a stream does not show which values a column can take.
_ROWS_THAT_SHOW_A_STREAM = 1000
# Whole numbers that span no more than this are codes or counts, of which the rarest still matter.
_WIDEST_CODES = 100
# Past this many deviations the networks see a logarithm, so that no outlier swamps a step.
_TEMPERED_BEYOND = 10.0


@register
class Vectors(Scaled):
    """Rows of numbers, or series of shape `(steps, channels)`. The last axis holds the columns.

    Each column is standardised. One with ties, skew or outliers is learned through the
    normal scores of its ranks. Samples stay between the column's ends, and whole numbers stay
    whole. Networks of your own get flat vectors unchanged, unless they are `networks.mlp`'s.

    Example:
        ```python
        series = np.random.default_rng(0).normal([20, 0], [2, 0.05], (100, 24, 2))
        model = kc.CalibratedGAN(codec=kc.data.Vectors())
        model.adapt(series)
        ```

    Args:
        data_range: `"auto"` does all of the above. `(low, high)` maps that range onto the
            generator's, and `None` passes the values on unchanged.
    """

    _curves: dict[int, NormalScores]

    def learn(self, data: Survey) -> None:
        super().learn(data)
        self._leave_unchanged()
        if self._stated != "auto":
            return
        rows = self._rows(data.sample).astype("float64")
        self.whole, self.tempered = _are_whole(rows), True
        self.low, self.high = _ends(rows, self.whole)
        rows = rows.clip(self.low, self.high)
        self.offset = np.where(self.low < self.high, rows.mean(axis=0), self.low)
        self.scale = np.where(self.low < self.high, rows.std(axis=0), 1.0)
        if data.size is not None or len(rows) >= _ROWS_THAT_SHOW_A_STREAM:
            for column, values in enumerate(np.sort(rows.T)):
                if normal_scores.are_needed(values):
                    self._curves[column] = NormalScores.fit(values)
                    self.scale[column], self.offset[column] = 1.0, 0.0

    def match(self, data: Survey, generator: Outputs) -> None:
        mapped = self._stated == "auto" and (generator.standardized or len(self.shape) > 1)
        bounds = generator.bounds
        if not mapped or (bounds and within(data.minimum, data.maximum, bounds)):
            self._leave_unchanged()
            super().match(data, generator)
            return
        Codec.match(self, data, generator)
        if bounds:
            self._curves = {}
            self._map_onto(
                self.low, np.where(self.low < self.high, self.high, self.low + 1), bounds
            )

    def observe(self, examples: np.ndarray) -> None:
        rows = self._rows(examples)
        self.whole = self.whole & _are_whole(rows) if self.whole.any() else self.whole
        if (rows < self.low).any() or (rows > self.high).any():
            low, high = _ends(rows.astype("float64"), self.whole)
            self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)

    def encode(self, examples: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        rows = self._rows(super().encode(examples, rng))
        if self._curves:
            places = np.full(rows.shape, 0.5) if rng is None else rng.random(rows.shape)
            for column, curve in self._curves.items():
                rows[:, column] = curve.encode(rows[:, column], places[:, column])
        if self.tempered and rows.size and np.abs(rows).max() > _TEMPERED_BEYOND:
            inside = rows.clip(-_TEMPERED_BEYOND, _TEMPERED_BEYOND)
            return inside + np.arcsinh(rows - inside)
        return rows

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        rows = self._rows(outputs.astype("float64"))
        if self.tempered and np.abs(rows).max() > _TEMPERED_BEYOND:
            rows = _untempered(rows, np)
        for column, curve in self._curves.items():
            rows[:, column] = curve.decode(rows[:, column])
        rows = self._rows(super().decode(rows))
        rows[:, self.whole] = rows[:, self.whole].round()
        return rows.clip(self.low, self.high)

    def decode_tensor(self, outputs: Tensor) -> Tensor:
        outputs = ops.cast(outputs, self._tensor_dtype)
        if self.tempered:
            outputs = _untempered(outputs, ops)
        if self._curves:
            columns = list(ops.unstack(ops.reshape(outputs, (-1, len(self.whole))), axis=1))
            for column, curve in self._curves.items():
                columns[column] = curve.decode_tensor(columns[column])
            outputs = ops.stack(columns, axis=1)
        values = super().decode_tensor(outputs)
        if np.isinf(self.low).all():
            return values
        low, high = (ops.array(end, values.dtype) for end in (self.low, self.high))
        return ops.minimum(ops.maximum(values, low), high)

    def get_state(self) -> State:
        curves = [{"column": column, **vars(curve)} for column, curve in self._curves.items()]
        return super().get_state() | {"curves": curves}

    def set_state(self, state: State) -> None:
        super().set_state({name: value for name, value in state.items() if name != "curves"})
        self._curves = {
            x["column"]: NormalScores(x["values"], x["scores"], x["spread"])
            for x in state["curves"]
        }

    def _leave_unchanged(self) -> None:
        columns = self.shape[-1] if self.shape else 1
        self.scale, self.offset = 1.0, 0.0
        self.low, self.high = np.full(columns, -np.inf), np.full(columns, np.inf)
        self.whole, self.tempered = np.zeros(columns, bool), False
        self._curves = {}

    def _rows(self, examples: np.ndarray) -> np.ndarray:
        return examples.reshape(-1, len(self.whole))


def _untempered(values: Array, library: ModuleType) -> Array:
    inside = library.clip(values, -_TEMPERED_BEYOND, _TEMPERED_BEYOND)
    beyond = library.clip(values - inside, -40, 40)
    return inside + (library.exp(beyond) - library.exp(-beyond)) / 2


def _are_whole(rows: np.ndarray) -> np.ndarray:
    if rows.dtype.kind != "f":
        return np.ones(rows.shape[1], bool)
    return (rows == rows.round()).all(axis=0)


def _ends(rows: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's ends. The very extremes are left out: they may be errors, or all one row's."""
    skipped = 0 if len(rows) < 20 else 1 if len(rows) < 200 else 2
    ranks = [0, skipped, len(rows) - 1 - skipped, len(rows) - 1]
    least, low, high, greatest = list(np.partition(rows, ranks, axis=0)[ranks])
    codes: np.ndarray = whole & (greatest - least <= _WIDEST_CODES)
    return np.where(codes, least, low), np.where(codes, greatest, high)
