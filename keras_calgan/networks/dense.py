"""Fully connected networks for vectors."""

import math
from collections.abc import Sequence

import keras
from keras import layers, ops

from keras_calgan.arguments import whole_number
from keras_calgan.layers import FourierFeatures
from keras_calgan.networks.anchors import Anchors
from keras_calgan.networks.blocks import Blocks
from keras_calgan.types import Tensor


def mlp(
    shape: int | Sequence[int],
    *,
    normalization: str | None = None,
    width: int | None = None,
    depth: int = 3,
    latent_size: int | None = None,
    num_classes: int | None = None,
    outputs: int = 1,
    seed: int | None = None,
) -> tuple[keras.Model, keras.Model]:
    """The default for vectors: `depth` hidden layers of `width` units in each network.

    A continuous generator must leave a trail of samples between any two clusters. This one jumps:
    the first noise coordinate picks one of 512 learned anchors, and the layers add an offset.

    `shape` is the shape of one example, and `width` grows with it from 64 to 256 by default. See
    `standard_cnn` for the other arguments.

    Example:
        ```python
        model = kc.CalibratedGAN(*kc.networks.mlp(2, width=32))
        ```
    """
    sides = [shape] if isinstance(shape, int) else shape
    shape = tuple(whole_number("shape", side) for side in sides)
    size = math.prod(shape)
    width = width or min(256, max(64, 2 * size))

    def hidden(blocks: Blocks, x: Tensor) -> Tensor:
        for _ in range(depth):
            x = layers.LeakyReLU(0.2)(blocks.normalize(blocks.apply(layers.Dense, x, width)))
        return x

    latent_size = whole_number("latent_size", latent_size or min(128, 2 * size + 4), 2)
    blocks = Blocks((latent_size,), num_classes, None, seed, None)
    anchors = Anchors(size, num_classes or 1, blocks.next_seed(), dtype="float32")
    position, code = anchors(blocks.inputs, blocks.labels)
    noise = blocks.noise_and_class()[:, 1:]
    features = hidden(blocks, layers.Concatenate()([noise, code]))
    # Offsets start small, so each anchor first settles on the data that is nearest to it.
    offset = 0.1 * blocks.apply(layers.Dense, features, size, dtype="float32") + _from_zero(
        noise, size
    )
    # A learned log scale lets tails grow faster than the noise does.
    stretch = ops.exp(0.5 * _from_zero(layers.Concatenate()([features, noise]), 1))
    x = (position + offset) * stretch
    generator = blocks.model(layers.Reshape(shape, dtype="float32")(x), "mlp_generator")

    blocks = Blocks(shape, num_classes, normalization, seed, None)
    x = layers.Flatten(dtype="float32")(blocks.inputs)
    x = hidden(blocks, FourierFeatures(seed=blocks.next_seed(), dtype="float32")(x))
    return generator, blocks.discriminator(x, outputs, "mlp_discriminator")


def _from_zero(x: Tensor, units: int) -> Tensor:
    return layers.Dense(units, kernel_initializer="zeros", use_bias=units == 1, dtype="float32")(x)
