"""Running any layer with a function of its kernel in place of the kernel."""

from typing import Any

import keras
from keras import ops

_TRANSPOSED = (
    keras.layers.Conv1DTranspose,
    keras.layers.Conv2DTranspose,
    keras.layers.Conv3DTranspose,
)


class KernelWrapper(keras.layers.Wrapper):
    """Base of the layers that reparameterise one kernel, and never overwrite it."""

    def __init__(self, layer: keras.Layer, **kwargs: Any) -> None:
        # Norms are taken in the variables' precision. The wrapped layer does its own casting.
        kwargs |= {"autocast": False, "dtype": getattr(layer, "variable_dtype", None)}
        super().__init__(layer, **kwargs)
        self.supports_masking = layer.supports_masking

    def build(self, input_shape: Any = None) -> None:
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

    def kernel_matrix(self) -> Any:
        """The stored kernel, with one column for each output channel."""
        kernel = ops.convert_to_tensor(self.kernel)
        if self.output_axis != -1:
            kernel = ops.swapaxes(kernel, self.output_axis, -1)
        return ops.reshape(kernel, (-1, kernel.shape[-1]))

    def call_with_kernel(self, inputs: Any, kernel: Any) -> Any:
        """Calls the wrapped layer as if its kernel were `kernel`."""
        # A scope hides the one around it, so the bias is mapped too, or it would get no gradient.
        mapping = [
            (weight, kernel if weight is self.kernel else weight.value)
            for weight in self.layer.weights
        ]
        with keras.StatelessScope(mapping):
            return self.layer(inputs)

    def compute_output_spec(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self.layer.compute_output_spec(inputs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.layer.compute_output_shape(input_shape)
