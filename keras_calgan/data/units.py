"""The one mapping between the data's units and the networks' range."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_calgan.data.ranges import OVERSHOOT, infer_range, within
from keras_calgan.data.sources import is_image
from keras_calgan.data.survey import Survey, check_finite, check_shape
from keras_calgan.types import Range

# Fewer images than this may well cover only a part of their range.
_IMAGES_THAT_SHOW_THEIR_RANGE = 32


@dataclasses.dataclass(frozen=True, eq=False)
class Units:
    """How examples are stored: `data = network_value * scale + offset`.

    Attributes:
        shape: The shape of one example, as `fit` was given it.
        dtype: The name of its dtype.
        network_shape: The shape of one example in the networks.
        data_range: The bounds of the data, or `None` if it is not mapped by its range.
        inferred: Whether `data_range` was read from the data.
    """

    shape: tuple[int, ...]
    dtype: str
    network_shape: tuple[int, ...]
    data_range: Range | None = None
    inferred: bool = False
    scale: Any = 1.0
    offset: Any = 0.0

    @classmethod
    def choose(
        cls,
        data: Survey,
        data_range: str | Range | None,
        network_shape: tuple[int, ...],
        generator_range: Range | None,
        standardize: bool,
    ) -> "Units":
        """Returns the units for surveyed data and a generator with this output."""
        units = cls(data.shape, data.dtype.name, network_shape)
        inferred = data_range == "auto" and is_image(data.shape)
        if inferred:
            data_range = infer_range(np.array([data.minimum, data.maximum]))
        if isinstance(data_range, tuple):
            low, high = generator_range or (-1.0, 1.0)
            scale = (data_range[1] - data_range[0]) / (high - low)
            offset = data_range[0] - low * scale
            return cls(data.shape, units.dtype, network_shape, data_range, inferred, scale, offset)
        if data_range == "auto" and standardize:
            constant = data.minimum == data.maximum
            return dataclasses.replace(
                units,
                scale=np.where(constant, 0.0, data.deviation),
                offset=np.where(constant, data.minimum, data.mean),
            )
        low, high = float(data.minimum.min()), float(data.maximum.max())
        if generator_range is not None and not within(low, high, generator_range):
            raise ValueError(
                f"The generator's output is bounded to {generator_range}, so it cannot reach data "
                f"that runs from {low:g} to {high:g}. Pass `data_range=(low, high)`, or remove "
                "the generator's last activation."
            )
        return units

    def check_scale(self, data: Survey) -> None:
        """Refuses data that would fit inside the range but is plainly on another scale."""
        extremes = np.array([data.minimum, data.maximum])
        self._check_dtype(extremes)
        if not self.inferred or self.data_range is None or data.dtype.kind != "f":
            return
        low, high = extremes.tolist()
        self._check_range(low, high)
        near_black = self.data_range[1] > 1 and 0 < high <= 1 + OVERSHOOT
        half_empty = self.data_range[0] < 0 <= low < high
        if near_black or (half_empty and data.seen >= _IMAGES_THAT_SHOW_THEIR_RANGE):
            raise ValueError(
                f"The model was fitted to data in the range {self.data_range}, but these values "
                f"run from {low:g} to {high:g}. Rescale them to match."
            )

    def to_network(self, examples: np.ndarray) -> np.ndarray:
        """Checks a batch in the data's units, and returns it as the networks see it."""
        check_shape(examples, self.shape)
        check_finite(examples)
        self._check_dtype(examples)
        examples = examples.reshape(len(examples), *self.shape)
        if self.data_range is not None and examples.size:
            self._check_range(float(examples.min()), float(examples.max()))
        centered = np.subtract(examples, self.offset, dtype=self._working_dtype)
        constant = np.equal(self.scale, 0)
        if constant.any() and centered[..., constant].any():
            column = np.flatnonzero(constant & centered.any(axis=0))[0]
            raise ValueError(
                f"Column {column} was constant when the model first saw the data, but varies "
                "here. Fit a new model, on shuffled data."
            )
        centered /= np.where(constant, 1, self.scale).astype(centered.dtype)
        return centered.astype("float32", copy=False).reshape(len(examples), *self.network_shape)

    def from_network(self, outputs: np.ndarray) -> np.ndarray:
        """Returns the generator's outputs in the data's shape, range and dtype."""
        values = self._rescale(outputs.astype(self._working_dtype), np, self._working_dtype)
        if np.dtype(self.dtype).kind != "f":
            values = values.round().clip(*map(float, _integer_limits(self.dtype)))
        return values.astype(self.dtype, copy=False)

    def from_network_tensor(self, outputs: Any) -> Any:
        """`from_network` inside a graph. It does not round, so it can be differentiated."""
        # JAX has no float64 unless it is switched on for the whole process.
        wide = np.ndim(self.scale) and np.dtype(self.dtype).itemsize == 8
        dtype = "float64" if wide and keras.backend.backend() != "jax" else "float32"
        return self._rescale(ops.cast(outputs, dtype), ops, dtype)

    def _rescale(self, values: Any, library: Any, dtype: str) -> Any:
        values = library.reshape(values, (-1, *self.shape))
        values = values * library.array(self.scale, dtype) + library.array(self.offset, dtype)
        return values if self.data_range is None else library.clip(values, *self.data_range)

    @property
    def _working_dtype(self) -> str:
        # float32 cannot hold a column near 1e9, but is exact enough for pixels and twice as fast.
        return "float32" if self.inferred else "float64"

    def _check_dtype(self, examples: np.ndarray) -> None:
        both_float = examples.dtype.kind == np.dtype(self.dtype).kind == "f"
        mapped_images = self.data_range is not None and is_image(self.shape)
        if mapped_images and examples.dtype != self.dtype and not both_float:
            raise ValueError(
                f"The model was fitted to {self.dtype} data in the range {self.data_range}. "
                f"Received {examples.dtype}. Convert it to the same dtype and scale."
            )

    def _check_range(self, low: float, high: float) -> None:
        if self.data_range is not None and not within(low, high, self.data_range):
            raise ValueError(
                f"Values from {low:g} to {high:g} lie outside the model's range "
                f"{self.data_range}. Rescale them, or create the model with a wider `data_range`."
            )

    def get_config(self) -> dict[str, Any]:
        config = dataclasses.asdict(self)
        return config | {name: np.asarray(config[name]).tolist() for name in ("scale", "offset")}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Units":
        arrays = {name: np.asarray(config[name]) for name in ("scale", "offset")}
        tuples = {name: tuple(value) for name, value in config.items() if isinstance(value, list)}
        fields: dict[str, Any] = {**config, **tuples, **arrays}
        return cls(**fields)


def _integer_limits(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up as floats, and would then wrap around.
    return limits.min, limits.max - (2048 if limits.bits == 64 else 0)
