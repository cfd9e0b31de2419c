"""Networks for photographs: a light generator, judged on the features of a pretrained network.

The discriminator follows Projected GAN (Sauer et al., 2021).
"""

import itertools
import math

import keras
import numpy as np
from keras import layers, ops

from keras_calgan.layers import GroupDeviation
from keras_calgan.networks import calling, resnet18
from keras_calgan.networks.blocks import Blocks, channels, doublings, first_map_shape
from keras_calgan.networks.split import SplitDiscriminator
from keras_calgan.types import Tensor

ImageShape = tuple[int, int, int]
_PROJECTED_CHANNELS = 64
_PROJECTION = "projection-{}"
# Smaller pictures are doubled for the pretrained network, whose last map would be too coarse.
_SMALLEST_FRONT = 48
# Adam moves every weight at one pace, and this lets the class matter within a short run.
_CLASS_GAIN = 5.0
_LAST = {"data_format": "channels_last"}


def generator(
    shape: ImageShape, width: int, depth: int, latent_size: int, num_classes: int | None, seed: int
) -> keras.Model:
    """`width` channels at half resolution, and `depth` extra convolutions at each smaller size.

    The first `latent_size` numbers of the noise decide the picture. The rest are grain, one for
    each position of the first three maps, from which textures such as grass are made.
    """
    levels = doublings(shape, 7)
    first = first_map_shape(shape, levels, channels(width, levels - 1))
    grain_shapes = [(first[0] << n, first[1] << n, 1) for n in range(1, min(levels, 4))]
    ends = np.cumsum([latent_size, *map(math.prod, grain_shapes)]).tolist()
    blocks = Blocks((ends[-1],), num_classes, "batch", seed)

    def activated(
        layer: type[keras.Layer], x: Tensor, *sizes: int, grain: Tensor | None = None
    ) -> Tensor:
        x = blocks.apply(layer, x, *sizes, use_bias=False)
        if grain is not None:
            spread = layers.Dense(sizes[0], None, False, blocks.initializer(0.1))
            x = layers.Add()([x, spread(grain)])
        return layers.ReLU()(blocks.normalize(x))

    x = blocks.inputs[:, :latent_size]
    grains = (
        layers.Reshape(form)(blocks.inputs[:, begin:end])
        for form, (begin, end) in zip(grain_shapes, itertools.pairwise(ends), strict=True)
    )
    if num_classes:
        # It starts at zero: a class that outweighs the noise ends as one picture for each class.
        classes = layers.Embedding(num_classes, latent_size, "zeros")(blocks.labels)
        x = layers.Add()([x, _CLASS_GAIN * classes])
    # Before batch norm, large weights learn slowly. A fast first layer sorts noise into a few bins.
    for units, deviation in ((8 * width, 0.5), (math.prod(first), 0.02)):
        x = layers.Dense(units, None, False, blocks.initializer(deviation))(x)
        x = layers.ReLU()(blocks.normalize(x))
    x = layers.Reshape(first)(x)
    for level in reversed(range(levels - 1)):
        size = channels(width, level)
        x = activated(layers.Conv2DTranspose, x, size, 4, 2, grain=next(grains, None))
        for _ in range(depth if level else 0):
            x = activated(layers.Conv2D, x, size, 3)
    x = blocks.apply(layers.Conv2DTranspose, x, shape[2], 4, 2)
    return blocks.generator(x, shape, "photo_generator")


def discriminator(
    shape: ImageShape, largest_front: int, num_classes: int | None, outputs: int, seed: int
) -> SplitDiscriminator:
    """Heads on three frozen maps, on the pixels and on the batch. `start` loads the front."""
    front = _front(shape, largest_front, seed)
    blocks = Blocks(shape, num_classes, "spectral", seed, deviation=None)
    fine, middle, coarse, pixels = maps = [keras.Input(x.shape[1:]) for x in front.outputs]
    # Only the coarsest head sees the class, so the others ask for the variety of all classes.
    logits = [_feature_head(blocks, x, outputs, x is coarse) for x in (fine, middle, coarse)]
    logits.append(_pixel_head(blocks, pixels, outputs))
    views = [(coarse, 1), (coarse, 4), (middle, 8), (pixels, 8)]
    # One head for each view, so that variety weighs as much as realism.
    logits += [blocks.likeness_head([view], outputs) for view in views]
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
        return layers.LeakyReLU(0.2)(layers.GroupNormalization(8)(x))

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
    for level in range(doublings(x.shape[1:], 4)):
        x = layers.LeakyReLU(0.2)(blocks.apply(layers.Conv2D, x, channels(16, level), 4, 2))
    x = layers.Flatten(dtype="float32", **_LAST)(x)
    return layers.Dense(outputs, kernel_initializer=blocks.initializer(0.02), dtype="float32")(x)
