"""Inception v3 with torchvision's weights, for every backend."""

from __future__ import annotations

from collections.abc import Mapping

import keras
import numpy as np
from keras import layers

from keras_calgan.evaluation.extractors.base import FLOAT, IMAGE, ImageNetwork, apply_with, digest
from keras_calgan.networks.pretrained_weights import read_weights
from keras_calgan.types import FilePath, Tensor

BATCH_NORM_EPSILON = 1e-3
REPOSITORY = "timm/inception_v3.tv_in1k"
HOW_TO_SUPPLY = "Give that file's path as `InceptionV3(weights=...)` or `--weights`."


class InceptionV3(ImageNetwork):
    """Inception v3 in Keras. Its scores do not compare with those of the 2015 graph.

    Example:
        ```py
        kc.evaluation.evaluate(image_model, images, kc.evaluation.InceptionV3())
        ```

    Args:
        weights: The path of `model.safetensors` from `timm/inception_v3.tv_in1k`. By default it
            is downloaded once from Hugging Face.
        batch_size: The number of images in one call.
    """

    resize = "bilinear, 299x299"

    def __init__(self, weights: FilePath | None = None, batch_size: int = 32) -> None:
        arrays = read_weights(REPOSITORY, weights, HOW_TO_SUPPLY)
        if "Mixed_7c.branch_pool.conv.weight" not in arrays:
            raise ValueError(
                f"{weights} does not hold Inception v3. Get model.safetensors from {REPOSITORY} "
                f"on Hugging Face. {HOW_TO_SUPPLY}"
            )
        fingerprint = digest(arrays[name] for name in sorted(arrays))
        network = build_inception_v3(arrays)
        super().__init__(network, "inception_v3", fingerprint, batch_size)


def build_inception_v3(weights: Mapping[str, np.ndarray]) -> keras.Model:
    """Returns a model from RGB images in 0..255 to 2,048 features and 1,000 logits."""
    blocks = _Blocks(weights)
    images = keras.Input((None, None, 3), dtype="float32")
    x = layers.Resizing(299, 299, **IMAGE)(images)
    x = layers.Rescaling(1 / 127.5, offset=-1, **FLOAT)(x)
    x = blocks.convolve(x, "Conv2d_1a_3x3", strides=2)
    x = blocks.convolve(x, "Conv2d_2a_3x3", padding="valid")
    x = _max_pool(blocks.convolve(x, "Conv2d_2b_3x3"))
    x = blocks.convolve(x, "Conv2d_3b_1x1")
    x = _max_pool(blocks.convolve(x, "Conv2d_4a_3x3", padding="valid"))
    for name in ("Mixed_5b", "Mixed_5c", "Mixed_5d"):
        x = blocks.mix(x, name, ["1x1", "5x5", "3x3dbl"])
    x = blocks.reduce(x, "Mixed_6a", ["3x3", "3x3dbl"])
    for name in ("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"):
        x = blocks.mix(x, name, ["1x1", "7x7", "7x7dbl"])
    x = blocks.reduce(x, "Mixed_7a", ["3x3", "7x7x3"])
    for name in ("Mixed_7b", "Mixed_7c"):
        x = blocks.mix(x, name, ["1x1", "3x3", "3x3dbl"])
    features = layers.GlobalAveragePooling2D(**IMAGE)(x)
    head = layers.Dense(len(weights["fc.bias"]), kernel_initializer="zeros", **FLOAT)
    logits = apply_with(head, features, weights["fc.weight"].T, weights["fc.bias"])
    return keras.Model(images, (features, logits), name="inception_v3")


class _Blocks:
    """Builds Inception's blocks, reading each convolution's size from its weights."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = weights

    def mix(self, x: Tensor, block: str, branches: list[str]) -> Tensor:
        outputs = [y for name in branches for y in self.branch(x, f"{block}.branch{name}")]
        return _join([*outputs, self.pool_branch(x, f"{block}.branch_pool")])

    def reduce(self, x: Tensor, block: str, branches: list[str]) -> Tensor:
        outputs = [y for name in branches for y in self.branch(x, f"{block}.branch{name}", 2)]
        return _join([*outputs, _max_pool(x)])

    def branch(self, x: Tensor, branch: str, last_strides: int = 1) -> list[Tensor]:
        """Chains the branch's numbered convolutions. Last ones named "a" and "b" are a fork."""
        names = [
            key.removesuffix(".conv.weight") for key in sorted(self.weights) if ".conv." in key
        ]
        names = [name for name in names if name == branch or name.startswith(f"{branch}_")]
        ends = 2 if names[-1].endswith("b") else 1
        for name in names[:-ends]:
            x = self.convolve(x, name)
        return [self.convolve(x, name, last_strides) for name in names[-ends:]]

    def pool_branch(self, x: Tensor, name: str) -> Tensor:
        # A 1x1 convolution commutes with the average, which is cheaper on its fewer channels.
        # Keras' pooling leaves the padding out of the average, and PyTorch's counts it.
        kernel, bias = self.folded(name)
        narrow = layers.Conv2D(len(bias), 1, use_bias=False, kernel_initializer="zeros", **IMAGE)
        average = layers.DepthwiseConv2D(
            3, padding="same", activation="relu", depthwise_initializer="zeros", **IMAGE
        )
        return apply_with(
            average, apply_with(narrow, x, kernel), np.full((3, 3, len(bias), 1), 1 / 9), bias
        )

    def convolve(self, x: Tensor, name: str, strides: int = 1, padding: str = "same") -> Tensor:
        kernel, bias = self.folded(name)
        layer = layers.Conv2D(
            len(bias),
            kernel.shape[:2],
            strides,
            padding if strides == 1 else "valid",
            activation="relu",
            kernel_initializer="zeros",
            **IMAGE,
        )
        return apply_with(layer, x, kernel, bias)

    def folded(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Returns a convolution's kernel and bias with its batch norm folded in."""
        gamma, beta, mean, variance = (
            self.weights[f"{name}.bn.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = self.weights[f"{name}.conv.weight"].transpose(2, 3, 1, 0)
        return kernel * scale, beta - mean * scale


def _max_pool(x: Tensor) -> Tensor:
    return layers.MaxPooling2D(3, strides=2, **IMAGE)(x)


def _join(branches: list[Tensor]) -> Tensor:
    return layers.Concatenate(**FLOAT)(branches)
