"""Wrappers that run a layer with a normalised kernel.

Spectral normalisation is that of Miyato et al. (2018). Weight normalisation and its data-dependent
initialisation are those of Salimans and Kingma (2016).
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_calgan.arguments import whole_number
from keras_calgan.configurable import register
from keras_calgan.keras_internals import all_layers
from keras_calgan.types import Config, Tensor, TensorLike

BatchShape = tuple[int | None, ...]

_INITIAL_ITERATIONS = 15
_TINY = 1e-30
_TRANSPOSED = (
    keras.layers.Conv1DTranspose,
    keras.layers.Conv2DTranspose,
    keras.layers.Conv3DTranspose,
)


class KernelWrapper(keras.layers.Wrapper):
    """Base of the layers that reparameterise one kernel, and never overwrite it."""

    def __init__(self, layer: keras.Layer, **kwargs: object) -> None:
        # Norms are taken in the variables' precision. The wrapped layer does its own casting.
        kwargs |= {"autocast": False, "dtype": getattr(layer, "variable_dtype", None)}
        super().__init__(layer, **kwargs)
        self.supports_masking = layer.supports_masking

    def build(self, input_shape: BatchShape | None = None) -> None:
        super().build(input_shape)
        kernels = [weight for weight in self.layer.weights if len(weight.shape) >= 2]
        has_state = len(self.layer.variables) > len(self.layer.weights) or (
            self.layer.trainable and self.layer.non_trainable_weights
        )
        if len(kernels) != 1 or has_state or self.layer.activity_regularizer is not None:
            raise ValueError(
                f"{type(self).__name__} wraps a layer with exactly one kernel, no state and no "
                "activity regulariser, such as Dense, Conv2D or Embedding. Received: "
                f"{self.layer.name}, with {len(kernels)} kernels. Wrap such layers one by one."
            )
        # The output channels are the last axis, except in a transposed convolution.
        self.output_axis = -2 if isinstance(self.layer, _TRANSPOSED) else -1

    @property
    def kernel(self) -> keras.Variable:
        """The stored kernel, before normalisation."""
        return next(weight for weight in self.layer.weights if len(weight.shape) >= 2)

    def kernel_matrix(self) -> Tensor:
        """The stored kernel, with one column for each output channel."""
        kernel = ops.convert_to_tensor(self.kernel)
        if self.output_axis != -1:
            kernel = ops.swapaxes(kernel, self.output_axis, -1)
        return ops.reshape(kernel, (-1, kernel.shape[-1]))

    def call_with_kernel(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        """Calls the wrapped layer as if its kernel were `kernel`."""
        # A scope hides the one around it, so the bias is mapped too, or it would get no gradient.
        mapping = [
            (weight, kernel if weight is self.kernel else weight.value)
            for weight in self.layer.weights
        ]
        with keras.StatelessScope(mapping):
            return self.layer(inputs)

    def compute_output_spec(
        self, inputs: keras.KerasTensor, *args: object, **kwargs: object
    ) -> keras.KerasTensor:
        return self.layer.compute_output_spec(inputs)

    def compute_output_shape(self, input_shape: BatchShape) -> BatchShape:
        return self.layer.compute_output_shape(input_shape)


def _direction(vector: Tensor) -> Tensor:
    return vector * ops.rsqrt(ops.sum(ops.square(vector)) + _TINY)


@register
class SpectralNormalization(KernelWrapper):
    """Divides a layer's kernel by its largest singular value, in training and in inference.

    Unlike Keras' layer of this name, it keeps the stored kernel and differentiates the quotient.

    Example:
        ```python
        layer = kc.layers.SpectralNormalization(keras.layers.Conv2D(64, 3))
        ```

    Args:
        layer: A layer with one kernel, such as `Dense`, `Conv2D` or `Embedding`.
        power_iterations: Steps of the power method in each call.
    """

    def __init__(self, layer: keras.Layer, power_iterations: int = 1, **kwargs: object) -> None:
        super().__init__(layer, **kwargs)
        self.power_iterations = whole_number("power_iterations", power_iterations)

    def build(self, input_shape: BatchShape | None = None) -> None:
        super().build(input_shape)
        self.singular_vector = self.add_weight(
            name="singular_vector",
            shape=(1, self.kernel.shape[self.output_axis]),
            initializer=self._initial_vector,
            trainable=False,
            autocast=False,
        )

    def _initial_vector(self, shape: tuple[int, ...], dtype: str | None = None) -> Tensor:
        # Starting near the answer normalises the very first calls too.
        start = ops.convert_to_tensor(np.random.default_rng(0).normal(size=shape), dtype)
        return self._iterate(start, _INITIAL_ITERATIONS)[0]

    def _iterate(self, vector: Tensor, iterations: int) -> tuple[Tensor, Tensor]:
        matrix = self.kernel_matrix()
        for _ in range(iterations):
            left = ops.stop_gradient(_direction(ops.sum(matrix * vector, axis=1, keepdims=True)))
            image = ops.sum(matrix * left, axis=0, keepdims=True)
            right = ops.stop_gradient(_direction(image))
            sigma = ops.sum(image * right)
            # A zero kernel would zero the vector, and the power method never recovers from that.
            vector = ops.where(sigma > 0, right, vector)
        return vector, ops.where(ops.equal(sigma, 0), 1.0, sigma)

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        vector, sigma = self._iterate(self.singular_vector.value, self.power_iterations)
        if training and self.trainable:
            self.singular_vector.assign(vector)
        return self.call_with_kernel(inputs, self.kernel.value / sigma)

    def get_config(self) -> Config:
        return super().get_config() | {"power_iterations": self.power_iterations}


@register
class WeightNormalization(KernelWrapper):
    """Gives each output channel's weights a length of their own: `scale * kernel / norm`.

    Scales start at 1; `initialize_from_data` sets them from a batch.

    Example:
        ```python
        layer = kc.layers.WeightNormalization(keras.layers.Dense(64, "relu"))
        ```

    Args:
        layer: A layer with one kernel, such as `Dense` or `Conv2D`.
        train_scale: Whether the scales are trained, or keep their initial values.
    """

    def __init__(self, layer: keras.Layer, train_scale: bool = True, **kwargs: object) -> None:
        super().__init__(layer, **kwargs)
        self.train_scale = train_scale
        self.initializing = False

    def build(self, input_shape: BatchShape | None = None) -> None:
        super().build(input_shape)
        self.scale = self.add_weight(
            name="scale",
            shape=(self.kernel.shape[self.output_axis],),
            initializer="ones",
            trainable=self.train_scale,
            autocast=False,
        )

    def _normalized_kernel(self) -> Tensor:
        scale = self.scale.value
        if not self.train_scale:  # Setting `trainable` on a model would thaw the variable.
            scale = ops.stop_gradient(scale)
        factor = scale * ops.rsqrt(ops.sum(ops.square(self.kernel_matrix()), axis=0) + 1e-12)
        return ops.multiply(self.kernel, factor if self.output_axis == -1 else factor[:, None])

    def call(self, inputs: Tensor) -> Tensor:
        if self.initializing:
            self._standardize(inputs)
        return self.call_with_kernel(inputs, self._normalized_kernel())

    def _standardize(self, inputs: Tensor) -> None:
        activation = getattr(self.layer, "activation", None)
        self.layer.activation = None
        try:
            outputs = ops.cast(self.call_with_kernel(inputs, self._normalized_kernel()), "float32")
        finally:
            self.layer.activation = activation
        outputs = ops.reshape(outputs, (-1, outputs.shape[-1]))
        deviation = ops.std(outputs, axis=0)
        deviation = ops.where(deviation > 0, deviation, 1.0)
        self.scale.assign(self.scale / deviation)
        if (bias := getattr(self.layer, "bias", None)) is not None:
            bias.assign((ops.cast(bias, "float32") - ops.mean(outputs, axis=0)) / deviation)

    def get_config(self) -> Config:
        return super().get_config() | {"train_scale": self.train_scale}


def initialize_from_data(network: keras.Layer, inputs: TensorLike | Sequence[TensorLike]) -> None:
    """Sets each `WeightNormalization` so that its pre-activations have mean 0 and deviation 1.

    Example:
        ```python
        layer = kc.layers.WeightNormalization(keras.layers.Dense(8))
        kc.layers.initialize_from_data(layer, points)
        ```

    Args:
        network: A model or a layer, which is changed in place.
        inputs: A batch, as the network will see it in training.
    """
    layers = [layer for layer in all_layers(network) if isinstance(layer, WeightNormalization)]
    if not layers:
        raise ValueError(f"{network.name} has no WeightNormalization layer to initialise.")
    network(inputs)  # Builds it, which may trace `call`.
    try:
        for layer in layers:
            layer.initializing = True
        network(inputs)
    finally:
        for layer in layers:
            layer.initializing = False
