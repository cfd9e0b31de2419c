"""Networks for tables: residual dense layers, beside a linear path from end to end."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers, ops

from keras_calgan.configurable import register
from keras_calgan.networks.blocks import Blocks
from keras_calgan.types import Config, Shape, Tensor

_TEMPERATURE = 0.5
# The exponential of this still fits in float32.
_LARGEST_LOGIT = 70.0
# A group's largest log chance is above -7, so ten times that has an exponential too.
_SHARPENING = 10.0
_FEWEST_FREE_NOISES, _PAIRS = 16, 64


@register
class Choices(keras.Layer):
    """Passes the first `scores` inputs on, and takes a softmax over each group of the others.

    In training each group is one-hot, as in the data, and has the softmax's gradient. A
    discriminator that saw softer choices would drive the logits so far apart that they stop
    learning.
    """

    def __init__(self, scores: int, sizes: Sequence[int], **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.scores, self.sizes = scores, list(sizes)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        groups = np.repeat(np.eye(len(self.sizes), dtype="float32"), self.sizes, axis=0)
        members = ops.convert_to_tensor(groups)

        def normalized(logits: Tensor) -> Tensor:
            logits = ops.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT)
            totals = ops.log(ops.matmul(ops.exp(logits), members))
            return logits - ops.matmul(totals, ops.transpose(members))

        logs = normalized(inputs[:, self.scores :] / _TEMPERATURE)
        chances = ops.exp(logs)
        if training:
            sharp = normalized(_SHARPENING * normalized(_SHARPENING * ops.stop_gradient(logs)))
            # Rounded, since the tiny chances that are left would be slow to multiply.
            chances = chances + ops.stop_gradient(ops.round(ops.exp(sharp)) - chances)
        return ops.concatenate([inputs[:, : self.scores], chances], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> Config:
        return super().get_config() | {"scores": self.scores, "sizes": self.sizes}


def generator(
    scores: int, groups: list[np.ndarray], width: int, depth: int, seed: int
) -> keras.Model:
    """It starts with independent normal scores, and each state about as common as in `groups`."""
    free, states = max(_FEWEST_FREE_NOISES, 2 * len(groups)), sum(map(len, groups))
    blocks = Blocks((scores + free,), None, None, seed, deviation=None)
    direct = layers.Dense(scores + states)
    change = layers.Dense(scores + states, None, False, blocks.initializer(0.1 / width**0.5))
    x = layers.Add()([direct(blocks.inputs), change(_residual_layers(blocks, width, depth))])
    kernel = np.eye(scores + free, scores + states)
    rng = np.random.default_rng(blocks.next_seed())
    kernel[scores:, scores:] = rng.normal(0, free**-0.5, (free, states))
    direct.set_weights([kernel, np.concatenate([np.zeros(scores), *map(np.log, groups)])])
    last = (
        Choices(scores, [*map(len, groups)], dtype="float32")
        if groups
        else layers.Identity(dtype="float32")
    )
    return blocks.model(last(x), "table_generator")


def discriminator(size: int, width: int, depth: int, outputs: int, seed: int) -> keras.Model:
    """Logits for rows of `size` numbers.

    Beside the layers it has linear terms and products of pairs. Their slopes say exactly what
    changing one category would do, which the generator needs and the layers' slopes do not.
    """
    blocks = Blocks((size,), None, None, seed + 1, deviation=None)
    factors = [
        layers.Dense(_PAIRS, None, False, blocks.initializer(scale / size**0.5))(blocks.inputs)
        for scale in (1.0, 0.1)
    ]
    pairs = ops.sum(ops.cast(factors[0] * factors[1], "float32"), axis=1, keepdims=True)
    direct = layers.Dense(outputs, None, False, "zeros", dtype="float32")(blocks.inputs)
    last = layers.Dense(outputs, None, True, blocks.initializer(0.3 / width**0.5), dtype="float32")
    logits = direct + pairs + last(_residual_layers(blocks, width, depth))
    return blocks.model(logits, "table_discriminator")


def _residual_layers(blocks: Blocks, width: int, depth: int) -> Tensor:
    x = layers.LeakyReLU(0.1)(blocks.apply(layers.Dense, blocks.inputs, width))
    for _ in range(depth - 1):
        x = layers.Add()([x, layers.LeakyReLU(0.1)(blocks.apply(layers.Dense, x, width))])
    return x
