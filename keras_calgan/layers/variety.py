"""Layers that show a discriminator how varied its batch is."""

import math

import keras
from keras import ops

from keras_calgan.configurable import register
from keras_calgan.types import Config, Shape, Tensor


@register
class GroupDeviation(keras.Layer):
    """Appends a channel that holds the mean deviation of the features within a group of examples.

    A generator that repeats itself has a low deviation, which the discriminator can then punish
    (Karras et al., 2018).

    Example:
        ```python
        maps = kc.layers.GroupDeviation()(np.ones((8, 4, 4, 16), "float32"))
        assert tuple(maps.shape) == (8, 4, 4, 17)
        ```

    Args:
        size: How many consecutive examples form a group, if that divides the batch.
    """

    def __init__(self, size: int = 4, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.size = size

    def call(self, inputs: Tensor) -> Tensor:
        size = math.gcd(inputs.shape[0] or 1, self.size)
        groups = ops.reshape(ops.cast(inputs, "float32"), (-1, size, math.prod(inputs.shape[1:])))
        centered = groups - ops.mean(groups, axis=1, keepdims=True)
        deviation = ops.sqrt(ops.mean(ops.square(centered), axis=1, keepdims=True) + 1e-6)
        positions = ops.ones((1, size, math.prod(inputs.shape[1:-1])), "float32")
        channel = ops.mean(deviation, axis=2, keepdims=True) * positions
        channel = ops.reshape(ops.cast(channel, inputs.dtype), (-1, *inputs.shape[1:-1], 1))
        return ops.concatenate([inputs, channel], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], input_shape[-1] + 1)

    def get_config(self) -> Config:
        return super().get_config() | {"size": self.size}


@register
class BatchLikeness(keras.Layer):
    """Tells how like the rest of its batch each example is: at most, and on average.

    A generator that repeats a few pictures has close pairs in every batch, which real data lacks.

    Example:
        ```python
        likeness = kc.layers.BatchLikeness()(np.random.normal(size=(8, 4, 4, 16)))
        assert tuple(likeness.shape) == (8, 2)
        ```
    """

    def call(self, inputs: Tensor) -> Tensor:
        rows = ops.reshape(inputs, (-1, math.prod(inputs.shape[1:])))
        rows = rows * ops.rsqrt(ops.sum(ops.square(rows), axis=1, keepdims=True) + 1e-6)
        count = ops.shape(rows)[0]
        cosines = ops.matmul(rows, ops.transpose(rows)) * (1 - ops.eye(count, dtype=rows.dtype))
        return ops.stack([ops.max(cosines, axis=1), ops.mean(cosines, axis=1)], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], 2)
