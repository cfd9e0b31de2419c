"""`Codec`: all that depends on the kind of data."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from keras import ops

from keras_calgan import backend
from keras_calgan.configurable import Configurable
from keras_calgan.data.ranges import parse_range, within
from keras_calgan.data.schema import Name
from keras_calgan.data.sources import without_schema
from keras_calgan.data.survey import Survey, check_finite, check_shape, same_shape
from keras_calgan.types import DataRange, Range, Samples, Shape, Source, State, Tensor

Array = TypeVar("Array", np.ndarray, Tensor)


class Units(NamedTuple):
    """The form that a model's data and samples have."""

    shape: Shape
    dtype: str
    data_range: Range | None


class Outputs(NamedTuple):
    """What a generator makes: its shape, any bounds, and whether it expects standardised data."""

    shape: Shape
    bounds: Range | None
    standardized: bool


class Codec(Configurable):
    """Turns one kind of data into what networks learn well, and their outputs back into data.

    A subclass defines `encode` and `decode`, and `learn` if those depend on the data. Its public
    attributes, which are arrays or what JSON can hold, are saved with the model.

    Example:
        ```python
        @keras.saving.register_keras_serializable("mine")
        class Angles(kc.data.Codec):
            def learn(self, data):
                self.network_shape = (2,)

            def encode(self, examples, rng):
                return np.column_stack([np.cos(examples), np.sin(examples)])

            def decode(self, outputs):
                return np.arctan2(outputs[:, 1], outputs[:, 0])


        model = kc.CalibratedGAN(codec=Angles())
        model.adapt(np.random.default_rng(0).vonmises(3, 1, 500))
        ```

    Attributes:
        shape: The shape of one example in the data.
        dtype: The name of its dtype.
        network_shape: The shape of one example in the networks. It starts as `shape`.
        data_range: The bounds that all values share, if there are such.
        is_image: Whether it is scored, augmented and calibrated as images are.
    """

    shape: Shape
    dtype: str
    network_shape: Shape
    data_range: Range | None = None
    is_image = False

    def learn(self, data: Survey) -> None:
        """Learns the data's units. `shape` and `dtype` are set already."""

    def encode(self, examples: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Returns a batch as the networks see it.

        `rng` is given in training only. Draw one `rng.random` number for each value, and a
        resumed run will draw the same.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `encode`.")

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Returns the generator's outputs in the data's units. Integers are rounded for you."""
        raise NotImplementedError(f"{type(self).__name__} must define `decode`.")

    def decode_tensor(self, outputs: Tensor) -> Tensor:
        """`decode` in `keras.ops`, without rounding. `model(z)`, `predict` and `export` need it."""
        raise NotImplementedError

    def check_tensors(self) -> None:
        """Says why there is no `decode_tensor`, if there is none."""
        if type(self).decode_tensor is Codec.decode_tensor:
            raise ValueError(
                f"{type(self).__name__} decodes in NumPy only. Use `model.generate(noise)`, or "
                "give the codec a `decode_tensor`."
            )

    @property
    def default_recipe(self) -> str:
        """The name of the recipe that suits the data."""
        return "mlp"

    @property
    def plot(self) -> Literal["image_grid", "series", "scatter", "table"]:
        """The function of `plots` that shows the data."""
        return "series" if len(self.shape) == 2 else "scatter"

    @property
    def units(self) -> Units:
        """The shape, dtype and range of the data."""
        return Units(self.shape, self.dtype, self.data_range)

    def adapt(self, data: Survey) -> None:
        """Takes the data's form, and calls `learn`."""
        self.shape, self.dtype, self.network_shape = data.shape, data.dtype.name, data.shape or (1,)
        self.learn(data)

    def match(self, data: Survey, generator: Outputs) -> None:
        """Fits the encoding to what the generator can make, or refuses the generator."""
        if not same_shape(generator.shape, self.network_shape):
            raise ValueError(
                f"The generator makes examples of shape {generator.shape}, but the data's have "
                f"shape {self.network_shape}. Resize the data, or change the generator."
            )
        self.network_shape = generator.shape

    def accept(self, source: Source) -> Source:
        """Returns data in the form that `to_network` takes."""
        return without_schema(source)

    def check(self, data: Survey) -> None:
        """Refuses later data that is not of the kind that it learned."""
        check_shape(data.sample, self.shape)

    def observe(self, examples: np.ndarray) -> None:
        """Sees later training data. It may change `decode`, but never `encode`."""

    def follow(self, step: int, generate: Callable[[int], np.ndarray]) -> None:
        """Lets `decode` adjust to the generator as it is at `step`. `generate` takes a count."""

    def selector(self, where: Mapping[Name, object]) -> Callable[[np.ndarray], np.ndarray]:
        """Returns a function that tells which examples meet the `where` of `sample`."""
        raise ValueError("`where` needs a model of a table. For classes, use `labels`.")

    def present(self, examples: np.ndarray) -> Samples:
        """Returns what `from_network` gave in the form that users get."""
        return examples

    def to_network(
        self, examples: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Checks and encodes a batch."""
        check_shape(examples, self.shape)
        check_finite(examples)
        encoded = self.encode(examples.reshape(len(examples), *self.shape), rng)
        return encoded.astype("float32", copy=False).reshape(len(examples), *self.network_shape)

    def from_network(self, outputs: np.ndarray) -> np.ndarray:
        """Decodes a batch, and gives it the data's shape and dtype."""
        values = self.decode(outputs).reshape(len(outputs), *self.shape)
        if np.dtype(self.dtype).kind != "f" and values.dtype.kind == "f":
            values = np.clip(values.round(), *_integer_limits(self.dtype))
        return values.astype(self.dtype, copy=False)

    def get_state(self) -> State:
        """Returns what it learned."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def set_state(self, state: State) -> None:
        """Takes back what `get_state` returned."""
        vars(self).update(state)


class Scaled(Codec):
    """What the built-in codecs share: `data = network_value * scale + offset`."""

    scale: float | np.ndarray
    offset: float | np.ndarray

    def __init__(self, data_range: DataRange = "auto") -> None:
        self._stated = parse_range(data_range)

    def learn(self, data: Survey) -> None:
        self.scale, self.offset = 1.0, 0.0
        self.data_range = self._stated if isinstance(self._stated, tuple) else None

    def match(self, data: Survey, generator: Outputs) -> None:
        super().match(data, generator)
        if self.data_range is not None:
            self._map_onto(*self.data_range, generator.bounds or (-1.0, 1.0))
        elif generator.bounds and not within(data.minimum, data.maximum, generator.bounds):
            raise ValueError(
                f"The generator's output is bounded to {generator.bounds}, so it cannot reach "
                f"data that runs from {data.minimum:g} to {data.maximum:g}. Pass "
                "`data_range=(low, high)`, or remove the generator's last activation."
            )

    def encode(self, examples: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if self.data_range is not None and examples.size:
            self._check_range(float(examples.min()), float(examples.max()))
        centered = np.subtract(examples, self.offset, dtype=self._working_dtype)
        centered /= np.asarray(self.scale, centered.dtype)
        return centered

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return self._rescale(outputs.astype(self._working_dtype), np, self._working_dtype)

    def decode_tensor(self, outputs: Tensor) -> Tensor:
        return self._rescale(ops.cast(outputs, self._tensor_dtype), ops, self._tensor_dtype)

    @property
    def _tensor_dtype(self) -> str:
        wide = np.ndim(self.scale) and np.dtype(self.dtype).itemsize == 8
        return "float64" if wide and backend.supports_float64() else "float32"

    @property
    def _working_dtype(self) -> str:
        return "float64"  # float32 cannot hold a column near 1e9.

    def _map_onto(self, low: float | np.ndarray, high: float | np.ndarray, bounds: Range) -> None:
        self.scale = (high - low) / (bounds[1] - bounds[0])
        self.offset = low - bounds[0] * self.scale

    def _rescale(self, values: Array, library: ModuleType, dtype: str) -> Array:
        values = library.reshape(values, (-1, *self.shape))
        values = values * library.array(self.scale, dtype) + library.array(self.offset, dtype)
        return library.clip(values, *self.data_range) if self.data_range else values

    def _check_range(self, low: float, high: float) -> None:
        if self.data_range is not None and not within(low, high, self.data_range):
            raise ValueError(
                f"Values from {low:g} to {high:g} lie outside the model's range "
                f"{self.data_range}. Rescale them, or create the model with a wider `data_range`."
            )


def _integer_limits(dtype: str) -> Range:
    if dtype == "bool":
        return 0, 1
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up as floats, and would then wrap around.
    return float(limits.min), float(limits.max - (2048 if limits.bits == 64 else 0))
