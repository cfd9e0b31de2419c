"""Batch normalisation with a scale and an offset for each class."""

from collections.abc import Sequence

import keras
from keras import ops

from keras_calgan.configurable import register
from keras_calgan.types import Config, Shape, Tensor


@register
class ConditionalBatchNormalization(keras.Layer):
    """Normalises over the batch, then applies the scale and offset of each example's class.

    Call it as `layer([features, labels])`, with channels last and one integer label per example.

    Example:
        ```python
        layer = kc.layers.ConditionalBatchNormalization(num_classes=3)
        outputs = layer([points[:4], np.array([0, 2, 1, 0])], training=True)
        ```

    Args:
        num_classes: The number of classes.
        momentum: The momentum of the moving statistics.
        epsilon: Added to the variance.
    """

    def __init__(
        self, num_classes: int, momentum: float = 0.9, epsilon: float = 2e-5, **kwargs: object
    ) -> None:
        super().__init__(**kwargs)
        self.num_classes, self.momentum, self.epsilon = num_classes, momentum, epsilon
        self.normalization = keras.layers.BatchNormalization(
            momentum=momentum, epsilon=epsilon, center=False, scale=False, dtype=self.dtype_policy
        )

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.normalization.build(input_shape[0])
        shape = (self.num_classes, input_shape[0][-1])
        self.scale = self.add_weight(name="scale", shape=shape, initializer="ones")
        self.offset = self.add_weight(name="offset", shape=shape, initializer="zeros")

    def call(self, inputs: Sequence[Tensor], training: bool | None = False) -> Tensor:
        features, labels = inputs
        chosen = ops.one_hot(ops.reshape(labels, (-1,)), self.num_classes, dtype=self.compute_dtype)
        shape = (-1, *[1] * (len(features.shape) - 2), features.shape[-1])
        scale = ops.reshape(ops.matmul(chosen, self.scale), shape)
        offset = ops.reshape(ops.matmul(chosen, self.offset), shape)
        return self.normalization(features, training=training) * scale + offset

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def get_config(self) -> Config:
        names = ("num_classes", "momentum", "epsilon")
        return super().get_config() | {name: getattr(self, name) for name in names}
