"""Fully connected networks for vectors."""

import math
from collections.abc import Sequence

import keras
from keras import layers

from keras_calgan.arguments import whole_number
from keras_calgan.networks.blocks import Blocks

# The model standardises vectors for a generator of this name.
GENERATOR_NAME = "mlp_generator"


def mlp(
    shape: int | Sequence[int],
    *,
    normalization: str | None = None,
    width: int = 128,
    depth: int = 3,
    latent_size: int | None = None,
    num_classes: int | None = None,
    outputs: int = 1,
    seed: int | None = None,
) -> tuple[keras.Model, keras.Model]:
    """The default for vectors: `depth` hidden layers of `width` units in each network.

    `shape` is the shape of one example. See `standard_cnn` for the other arguments.
    """
    sides = [shape] if isinstance(shape, int) else shape
    shape = tuple(whole_number("shape", side) for side in sides)
    size = math.prod(shape)

    blocks = Blocks((latent_size or min(128, 2 * size + 4),), num_classes, None, seed, None)
    x = blocks.noise_and_class()
    for _ in range(depth):
        x = layers.LeakyReLU(0.2)(blocks.apply(layers.Dense, x, width))
    x = blocks.apply(layers.Dense, x, size, dtype="float32")
    generator = blocks.model(layers.Reshape(shape, dtype="float32")(x), GENERATOR_NAME)

    blocks = Blocks(shape, num_classes, normalization, seed, None)
    x = layers.Flatten()(blocks.inputs)
    for _ in range(depth):
        x = layers.LeakyReLU(0.2)(blocks.normalize(blocks.apply(layers.Dense, x, width)))
    return generator, blocks.discriminator(x, outputs, "mlp_discriminator")
