"""Residual networks for images."""

from collections.abc import Sequence

import keras
from keras import layers, ops

from keras_calgan.networks.blocks import Blocks, doublings, image_shape
from keras_calgan.types import Tensor


def resnet(
    shape: Sequence[int],
    *,
    normalization: str | None = "spectral",
    width: int = 128,
    latent_size: int = 128,
    num_classes: int | None = None,
    outputs: int = 1,
    seed: int | None = None,
) -> tuple[keras.Model, keras.Model]:
    """The ResNet of Miyato et al. (2018). It is meant for a GPU.

    The discriminator has `width` channels throughout, and the generator twice as many. See
    `standard_cnn` for the other arguments.

    Example:
        ```python
        model = kc.CalibratedGAN(*kc.networks.resnet((32, 32, 3), width=8))
        ```
    """
    shape = image_shape(shape)
    levels = doublings(shape, 4)

    blocks = Blocks((latent_size,), num_classes, "batch", seed, deviation=None)
    x = blocks.first_map(shape, levels, 2 * width)
    for _ in range(levels):
        x = _grow(blocks, x)
    x = blocks.apply(layers.Conv2D, layers.ReLU()(blocks.normalize(x)), shape[2], 3)
    generator = blocks.generator(x, shape, "resnet_generator")

    blocks = Blocks(shape, num_classes, normalization, seed, deviation=None)
    x = blocks.inputs
    for index in range(levels + 1):
        x = _shrink(blocks, x, width, halve=index < levels - 1)
    features = ops.sum(layers.ReLU()(x), axis=(1, 2))
    return generator, blocks.discriminator(features, outputs, "resnet_discriminator")


def _grow(blocks: Blocks, x: Tensor) -> Tensor:
    def double(x: Tensor) -> Tensor:
        return layers.UpSampling2D(data_format="channels_last")(x)

    width = x.shape[-1]
    residual = blocks.apply(layers.Conv2D, double(blocks.activate(x)), width, 3)
    residual = blocks.apply(layers.Conv2D, blocks.activate(residual), width, 3)
    return layers.Add()([residual, double(blocks.apply(layers.Conv2D, x, width, 1))])


def _shrink(blocks: Blocks, x: Tensor, width: int, halve: bool) -> Tensor:
    is_image = x is blocks.inputs
    residual = x if is_image else layers.ReLU()(blocks.normalize(x))
    residual = blocks.apply(layers.Conv2D, residual, width, 3)
    residual = blocks.apply(layers.Conv2D, layers.ReLU()(blocks.normalize(residual)), width, 3)
    if halve or is_image:
        x = blocks.apply(layers.Conv2D, x, width, 1)
    x = layers.Add()([residual, x])
    if halve:
        return layers.AveragePooling2D(2, padding="same", data_format="channels_last")(x)
    return x
