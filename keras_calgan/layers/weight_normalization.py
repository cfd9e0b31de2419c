"""Weight normalisation and its data-dependent initialisation (Salimans and Kingma, 2016)."""

from typing import Any

import keras
from keras import ops

from keras_calgan.configurable import register
from keras_calgan.keras_internals import all_layers
from keras_calgan.layers.kernel_wrapper import KernelWrapper


@register
class WeightNormalization(KernelWrapper):
    """Gives each output channel's weights a length of their own: `scale * kernel / norm`.

    Scales start at 1; `initialize_from_data` sets them from a batch.

    Args:
        layer: A layer with one kernel, such as `Dense` or `Conv2D`.
        train_scale: Whether the scales are trained, or keep their initial values.
    """

    def __init__(self, layer: keras.Layer, train_scale: bool = True, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.train_scale = train_scale
        self.initializing = False

    def build(self, input_shape: Any = None) -> None:
        super().build(input_shape)
        self.scale = self.add_weight(
            name="scale",
            shape=(self.kernel.shape[self.output_axis],),
            initializer="ones",
            trainable=self.train_scale,
            autocast=False,
        )

    def _normalized_kernel(self) -> Any:
        scale = self.scale.value
        if not self.train_scale:  # Setting `trainable` on a model would thaw the variable.
            scale = ops.stop_gradient(scale)
        factor = scale * ops.rsqrt(ops.sum(ops.square(self.kernel_matrix()), axis=0) + 1e-12)
        return ops.multiply(self.kernel, factor if self.output_axis == -1 else factor[:, None])

    def call(self, inputs: Any) -> Any:
        if self.initializing:
            self._standardize(inputs)
        return self.call_with_kernel(inputs, self._normalized_kernel())

    def _standardize(self, inputs: Any) -> None:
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

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"train_scale": self.train_scale}


def initialize_from_data(network: keras.Layer, inputs: Any) -> None:
    """Sets each `WeightNormalization` so that its pre-activations have mean 0 and deviation 1.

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
