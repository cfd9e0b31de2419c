"""Networks for photographs: a light generator, judged on the features of a pretrained network.

The generator follows FastGAN (Liu et al., 2021), and the discriminator Projected GAN (Sauer et
al., 2021).
"""

import math
import os

import keras
import numpy as np
from keras import layers, ops

from keras_calgan.layers import BatchLikeness, GroupDeviation
from keras_calgan.networks import calling, resnet18
from keras_calgan.networks.blocks import Blocks, channels, doublings, first_map_shape
from keras_calgan.networks.split import SplitDiscriminator
from keras_calgan.types import Tensor

X = lambda name, default: type(default)(os.environ.get(name, default))
ImageShape = tuple[int, int, int]
_PROJECTED_CHANNELS = 64
_PROJECTION = "projection-{}"
# Smaller pictures are doubled for the pretrained network, whose last map would be too coarse.
_SMALLEST_FRONT = 48
_LAST = {"data_format": "channels_last"}


def generator(
    shape: ImageShape, width: int, depth: int, latent_size: int, num_classes: int | None, seed: int
) -> keras.Model:
    """`width` channels at half resolution, and `depth` extra convolutions at each size below."""
    levels = doublings(shape, 7)
    first = first_map_shape(shape, levels, channels(width, levels - 1))
    grains = [(first[0] << n, first[1] << n, 1) for n in range(1, min(levels, 4))][: X("NOISE", 3)]
    sizes = [latent_size, *map(math.prod, grains)]
    blocks = Blocks((sum(sizes),), num_classes, "batch", seed)
    x, *noises = (
        ops.split(blocks.inputs, np.cumsum(sizes)[:-1].tolist(), axis=1)
        if grains
        else [blocks.inputs]
    )
    if num_classes:
        # It starts at zero: a class that outweighs the noise ends as one picture for each class.
        x = x + layers.Embedding(num_classes, latent_size, "zeros")(blocks.labels)
    for units in (8 * width, math.prod(first)):
        x = layers.ReLU()(blocks.normalize(blocks.apply(layers.Dense, x, units, use_bias=False)))
        style = x if units == 8 * width else style
    x = layers.Reshape(first)(x)
    if X("FIRSTCONV", 0):
        x = layers.ReLU()(
            blocks.normalize(blocks.apply(layers.Conv2D, x, first[2], 3, use_bias=False))
        )
    for level in reversed(range(levels - 1)):
        x = blocks.apply(layers.Conv2DTranspose, x, channels(width, level), 4, 2, use_bias=False)
        if noises:
            grain = layers.Reshape(grains.pop(0))(noises.pop(0))
            x = layers.Add()(
                [
                    x,
                    layers.Dense(
                        x.shape[-1], use_bias=False, kernel_initializer=blocks.initializer(0.1)
                    )(grain),
                ]
            )
        x = layers.ReLU()(blocks.normalize(x))
        for _ in range(depth if level >= X("DMIN", 1) else 0):
            x = blocks.apply(layers.Conv2D, x, channels(width, level), 3, use_bias=False)
            x = layers.ReLU()(blocks.normalize(x))
        if X("SLE", 0):
            # The noise scales each channel, so colour and texture need not pass through every layer.
            gate = blocks.apply(layers.Dense, style, x.shape[-1], activation="sigmoid")
            x = layers.Multiply()([x, layers.Reshape((1, 1, -1))(2 * gate)])
    x = blocks.apply(layers.Conv2DTranspose, x, shape[2], 4, 2)
    return blocks.generator(x, shape, "photo_generator")


def discriminator(
    shape: ImageShape, largest_front: int, num_classes: int | None, outputs: int, seed: int
) -> SplitDiscriminator:
    """Heads on three frozen maps and on the pixels. `start` gives the front its weights."""
    front = _front(shape, largest_front, seed)
    blocks = Blocks(shape, num_classes, "spectral", seed, deviation=None)
    maps = [keras.Input(output.shape[1:]) for output in front.outputs]
    logits = [
        _feature_head(blocks, x, outputs, x is maps[2] or bool(X("ALLC", 0))) for x in maps[:3]
    ]
    if X("PIX", 1):
        logits.append(_pixel_head(blocks, maps[3], outputs))
    else:
        logits[0] = logits[0] + 0 * ops.mean(maps[3][:, :1, :1], keepdims=True, axis=3)
    if X("LIKE", 1):
        logits.append(_likeness_head(blocks, maps, outputs))
    heads = keras.Model([*maps, *([blocks.labels] if num_classes else [])], logits, name="heads")
    return SplitDiscriminator(front, heads, "photo_discriminator")


def start(front: keras.Model, arrays: dict[str, np.ndarray], images: np.ndarray) -> None:
    """Loads the pretrained weights, and standardises each projection on real images."""
    resnet18.load(front, arrays)
    projections = [front.get_layer(_PROJECTION.format(index)) for index in range(3)]
    projected = keras.Model(front.input, [layer.output for layer in projections])

    def moments(batch: Tensor, labels: Tensor | None) -> Tensor:
        maps = calling.heads(projected, batch)
        return ops.stack([ops.mean(ops.stack([x, x * x], 1), axis=(2, 3)) for x in maps], 1)

    measured = calling.BatchedFunction(moments, projected)(images).mean(axis=0, dtype="float64")
    for layer, (mean, square) in zip(projections, measured, strict=True):
        kernel, bias = layer.get_weights()
        deviation = np.sqrt((square - mean**2).clip(min=1e-6))
        layer.set_weights([kernel / deviation, (bias - mean) / deviation])


def pooled_features(front: keras.Model) -> keras.Model:
    """Returns a network from images to the means of the front's three maps."""
    images = keras.Input(front.inputs[0].shape[1:])
    means = [layers.GlobalAveragePooling2D(dtype="float32", **_LAST)(x) for x in front(images)[:3]]
    return keras.Model(images, layers.Concatenate(dtype="float32")(means))


def _front(shape: ImageShape, largest: int, seed: int) -> keras.Model:
    blocks = Blocks(shape, None, None, seed, deviation=None)
    x = pixels = blocks.inputs
    if shape[2] == 4:  # On grey. The pixel head sees the alpha itself.
        x = x[..., :3] * (x[..., 3:] + 1) / 2
    elif shape[2] == 1:
        x = layers.Concatenate()([x] * 3)
    if (shrink := math.ceil(math.sqrt(shape[0] * shape[1]) / largest - 0.25)) > 1:
        x = layers.AveragePooling2D(shrink, padding="same", **_LAST)(x)
    elif math.sqrt(shape[0] * shape[1]) < _SMALLEST_FRONT:
        x = layers.UpSampling2D(interpolation="bilinear", **_LAST)(x)
    maps = [
        blocks.apply(layers.Conv2D, stage, _PROJECTED_CHANNELS, 1, name=_PROJECTION.format(index))
        for index, stage in enumerate(resnet18.stages(x))
    ]
    for index in (1, 0):
        height, width = maps[index].shape[1:3]
        coarser = layers.UpSampling2D(**_LAST)(maps[index + 1])[:, :height, :width]
        maps[index] = layers.Add()([maps[index], coarser])
    return keras.Model(pixels, [*maps, layers.Identity()(pixels)], name="front")


def _feature_head(blocks: Blocks, x: Tensor, outputs: int, sees_class: bool) -> Tensor:
    def convolve(x: Tensor, width: int, kernel: int, stride: int) -> Tensor:
        x = blocks.apply(layers.Conv2D, x, width, kernel, stride)
        return layers.LeakyReLU(0.2)(layers.GroupNormalization(X("GN", 8))(x))

    if max(x.shape[1:3]) <= 4:
        x = convolve(x, 128, 3, 1)
    while max(x.shape[1:3]) > 4:
        x = convolve(x, 128 if max(x.shape[1:3]) <= 8 else 64, 4, 2)
    logits = blocks.apply(layers.Conv2D, GroupDeviation()(x), outputs, 3, dtype="float32")
    if not (blocks.num_classes and sees_class):
        return logits
    classes = layers.Embedding(blocks.num_classes, x.shape[-1], "zeros", dtype="float32")
    pooled = layers.GlobalAveragePooling2D(keepdims=True, dtype="float32", **_LAST)(x)
    return logits + ops.sum(pooled * classes(blocks.labels)[:, None, None], axis=-1, keepdims=True)


def _pixel_head(blocks: Blocks, x: Tensor, outputs: int) -> Tensor:
    for level in range(doublings((*x.shape[1:3], 1), 4)):
        x = layers.LeakyReLU(0.2)(
            blocks.apply(layers.Conv2D, x, channels(X("PW", 16), level), 4, 2)
        )
    x = layers.Flatten(dtype="float32", **_LAST)(x)
    return layers.Dense(outputs, kernel_initializer=blocks.initializer(0.02), dtype="float32")(x)


def _likeness_head(blocks: Blocks, maps: list[Tensor], outputs: int) -> Tensor:
    def likeness(x: Tensor, side: int) -> Tensor:
        pool = [math.ceil(length / side) for length in x.shape[1:3]]
        coarse = layers.AveragePooling2D(pool, padding="same", dtype="float32", **_LAST)(x)
        return BatchLikeness(dtype="float32")(coarse)

    views = [likeness(maps[2], 1), likeness(maps[2], 4), likeness(maps[1], 8), likeness(maps[3], 8)]
    x = layers.Rescaling(8, -2, dtype="float32")(layers.Concatenate(dtype="float32")(views))
    for units in (32, outputs):
        x = layers.Dense(
            units,
            "leaky_relu" if units == 32 else None,
            kernel_initializer=blocks.initializer(),
            dtype="float32",
        )(x)
    return x
