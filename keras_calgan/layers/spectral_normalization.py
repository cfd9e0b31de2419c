"""Spectral normalisation, as Miyato et al. (2018) define it."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_calgan.arguments import whole_number
from keras_calgan.configurable import register
from keras_calgan.layers.kernel_wrapper import KernelWrapper

_INITIAL_ITERATIONS = 15
_TINY = 1e-30


def _direction(vector: Any) -> Any:
    return vector * ops.rsqrt(ops.sum(ops.square(vector)) + _TINY)


@register
class SpectralNormalization(KernelWrapper):
    """Divides a layer's kernel by its largest singular value, in training and in inference.

    Unlike Keras' layer of this name, it keeps the stored kernel and differentiates the quotient.

    Example:
        ```python
        layer = keras_calgan.layers.SpectralNormalization(keras.layers.Conv2D(64, 3))
        ```

    Args:
        layer: A layer with one kernel, such as `Dense`, `Conv2D` or `Embedding`.
        power_iterations: Steps of the power method in each call.
    """

    def __init__(self, layer: keras.Layer, power_iterations: int = 1, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.power_iterations = whole_number("power_iterations", power_iterations)

    def build(self, input_shape: Any = None) -> None:
        super().build(input_shape)
        self.singular_vector = self.add_weight(
            name="singular_vector",
            shape=(1, self.kernel.shape[self.output_axis]),
            initializer=self._initial_vector,
            trainable=False,
            autocast=False,
        )

    def _initial_vector(self, shape: tuple[int, ...], dtype: str | None = None) -> Any:
        # Starting near the answer normalises the very first calls too.
        start = ops.convert_to_tensor(np.random.default_rng(0).normal(size=shape), dtype)
        return self._iterate(start, _INITIAL_ITERATIONS)[0]

    def _iterate(self, vector: Any, iterations: int) -> tuple[Any, Any]:
        matrix = self.kernel_matrix()
        for _ in range(iterations):
            left = ops.stop_gradient(_direction(ops.sum(matrix * vector, axis=1, keepdims=True)))
            image = ops.sum(matrix * left, axis=0, keepdims=True)
            right = ops.stop_gradient(_direction(image))
            sigma = ops.sum(image * right)
            # A zero kernel would zero the vector, and the power method never recovers from that.
            vector = ops.where(sigma > 0, right, vector)
        return vector, ops.where(ops.equal(sigma, 0), 1.0, sigma)

    def call(self, inputs: Any, training: bool | None = False) -> Any:
        vector, sigma = self._iterate(self.singular_vector.value, self.power_iterations)
        if training and self.trainable:
            self.singular_vector.assign(vector)
        return self.call_with_kernel(inputs, self.kernel.value / sigma)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"power_iterations": self.power_iterations}
