"""Plain convolutional networks for images."""

import math
from collections.abc import Sequence

import keras
from keras import layers

from keras_calgan.networks.blocks import Blocks, channels, doublings, first_map_shape, image_shape


def standard_cnn(
    shape: Sequence[int],
    *,
    normalization: str | None = "spectral",
    width: int = 64,
    latent_size: int = 128,
    num_classes: int | None = None,
    outputs: int = 1,
    seed: int | None = None,
) -> tuple[keras.Model, keras.Model]:
    """The standard CNN of Miyato et al. (2018), which the paper uses on CIFAR-10.

    At 32x32 it is exactly theirs. Other sizes get more or fewer levels.

    Example:
        ```python
        model = kc.CalibratedGAN(*kc.networks.standard_cnn((32, 32, 3), width=8))
        ```

    Args:
        shape: `(height, width, channels)` of one image.
        normalization: `"spectral"`, `"batch"` or `None`, for the discriminator.
        width: Channels at full resolution.
        latent_size: Noise dimensions.
        num_classes: If set, both networks take `[inputs, labels]`.
        outputs: The discriminator's outputs: 2 for D2GAN.
        seed: Seeds the initial weights.
    """
    shape = image_shape(shape)
    levels = doublings(shape, 4)

    blocks = Blocks((latent_size,), num_classes, "batch", seed)
    x = blocks.activate(blocks.first_map(shape, levels, channels(width, levels)))
    for level in reversed(range(levels)):
        x = blocks.apply(layers.Conv2DTranspose, x, channels(width, level), 4, 2, use_bias=False)
        x = blocks.activate(x)
    x = blocks.apply(layers.Conv2D, x, shape[2], 3)
    generator = blocks.generator(x, shape, "standard_cnn_generator")

    blocks = Blocks(shape, num_classes, normalization, seed)
    x = blocks.inputs
    for index in range(2 * levels + 1):
        kernel, stride = (4, 2) if index % 2 else (3, 1)
        x = blocks.apply(layers.Conv2D, x, channels(width, index // 2), kernel, stride)
        x = layers.LeakyReLU(0.1)(blocks.normalize(x) if index else x)
    return generator, blocks.discriminator(x, outputs, "standard_cnn_discriminator")


def small_cnn(
    shape: Sequence[int],
    *,
    normalization: str | None = "spectral",
    width: int | None = None,
    latent_size: int | None = None,
    num_classes: int | None = None,
    outputs: int = 1,
    seed: int | None = None,
) -> tuple[keras.Model, keras.Model]:
    """The default for images: strided convolutions only, light enough for a CPU.

    `width` is the number of channels at half resolution: by default 16 for grey images and 24 for
    colour, with 16 and 32 noise dimensions. Spectral norm leaves the discriminator's last layer
    free. See `standard_cnn` for the rest.

    Example:
        ```python
        model = kc.CalibratedGAN(*kc.networks.small_cnn((28, 28, 1)))
        ```
    """
    shape = image_shape(shape)
    width = width or (16 if shape[2] == 1 else 24)
    latent_size = latent_size or (16 if shape[2] == 1 else 32)
    levels = doublings(shape, 7)

    blocks = Blocks((latent_size,), num_classes, "batch", seed)
    x, first = blocks.noise_and_class(), first_map_shape(shape, levels, channels(width, levels - 1))
    # A hidden layer gives the picture its overall shape for almost no arithmetic. Each unit needs
    # its own batch norm: with one for each channel, training collapses.
    for units in (8 * width, math.prod(first)):
        x = blocks.activate(blocks.apply(layers.Dense, x, units, use_bias=False))
    x = layers.Reshape(first)(x)
    for level in reversed(range(levels - 1)):
        x = blocks.apply(layers.Conv2DTranspose, x, channels(width, level), 4, 2, use_bias=False)
        x = blocks.activate(x)
    x = blocks.apply(layers.Conv2DTranspose, x, shape[2], 4, 2)
    generator = blocks.generator(x, shape, "small_cnn_generator")

    blocks = Blocks(shape, num_classes, normalization, seed)
    x = blocks.inputs
    for level in range(doublings(shape, 4)):
        x = blocks.apply(layers.Conv2D, x, channels(width, level), 4, 2)
        x = layers.LeakyReLU(0.2)(blocks.normalize(x) if level else x)
    # With every layer bounded, so few of them could not reach the logits of the true ratio.
    blocks.normalization = None
    return generator, blocks.discriminator(x, outputs, "small_cnn_discriminator")
