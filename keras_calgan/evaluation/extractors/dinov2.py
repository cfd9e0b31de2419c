"""DINOv2, a vision transformer that was trained without labels, for every backend."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping

import keras
import numpy as np
from keras import layers, ops
from PIL import Image

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation.extractors.base import FLOAT, ImageNetwork, apply_with, digest
from keras_calgan.networks.pretrained_weights import read_weights
from keras_calgan.types import FilePath, Tensor

REPOSITORY = "facebook/dinov2-small"
HOW_TO_SUPPLY = "Give that file's path as `DINOv2(weights=...)` or `--weights`."
PATCH, HEAD_WIDTH, LAYER_NORM_EPSILON = 14, 64, 1e-6
IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], "float32")
IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], "float32")


class DINOv2(ImageNetwork):
    """The class token of DINOv2, after its last layer norm. It has no logits.

    Example:
        ```py
        kc.evaluation.evaluate(image_model, images, kc.evaluation.DINOv2(size=224))
        ```

    Args:
        weights: The path of `model.safetensors` from `facebook/dinov2-small`. By default it is
            downloaded once from Hugging Face.
        size: The side that images are resized to, a multiple of 14. Papers use 224, which takes
            about four times as long as the default.
        batch_size: The number of images in one call.
    """

    def __init__(
        self, weights: FilePath | None = None, size: int = 112, batch_size: int = 32
    ) -> None:
        if whole_number("size", size) % PATCH:
            raise ValueError(
                f"Expected `size` to be a multiple of {PATCH}, such as 112 or 224, but received "
                f"{size}."
            )
        arrays = read_weights(REPOSITORY, weights, HOW_TO_SUPPLY)
        try:
            network = build_dinov2(arrays, size)
        except KeyError as error:
            raise ValueError(
                f"{weights} does not hold DINOv2: it lacks {error}. Get model.safetensors from "
                f"{REPOSITORY} on Hugging Face. {HOW_TO_SUPPLY}"
            ) from error
        fingerprint = digest(arrays[name] for name in sorted(arrays))
        super().__init__(network, "dinov2", fingerprint, batch_size)
        self.size = size
        self.resize = f"bicubic with antialiasing, {size}x{size}"

    def prepare(self, batch: np.ndarray) -> np.ndarray:
        # Resized here, since each backend has a bicubic filter of its own.
        planes = super().prepare(batch).transpose(0, 3, 1, 2)
        rows, columns = (_picture_resampling(side, self.size) for side in planes.shape[2:])
        resized = (rows @ np.ascontiguousarray(planes) @ columns.T).transpose(0, 2, 3, 1)
        return (resized - IMAGENET_MEAN) / IMAGENET_DEVIATION


def build_dinov2(weights: Mapping[str, np.ndarray], size: int) -> keras.Model:
    """Returns a model from normalised RGB images of this size to their class token."""
    blocks = _Blocks(weights)
    images = keras.Input((size, size, 3), dtype="float32")
    x = blocks.embed(images)
    depth = next(n for n in itertools.count(1) if f"encoder.layer.{n}.norm1.bias" not in weights)
    for index in range(depth):
        name = f"encoder.layer.{index}"
        queries = context = blocks.normalize(x, f"{name}.norm1")
        if index == depth - 1:
            # Nothing reads the patches after the last layer.
            x, queries = x[:, :1], queries[:, :1]
        attended = blocks.attend(queries, context, f"{name}.attention.attention")
        x += blocks.dense(attended, f"{name}.attention.output.dense", f"{name}.layer_scale1")
        hidden = blocks.dense(blocks.normalize(x, f"{name}.norm2"), f"{name}.mlp.fc1")
        hidden = ops.gelu(hidden, approximate=False)
        x += blocks.dense(hidden, f"{name}.mlp.fc2", f"{name}.layer_scale2")
    return keras.Model(images, blocks.normalize(x[:, 0], "layernorm"), name="dinov2")


class _Blocks:
    """Builds the transformer's parts, reading each one's size from its weights."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = weights

    def embed(self, images: Tensor) -> Tensor:
        """Returns the class token, then a token for each patch, all with their positions."""
        side = images.shape[1] // PATCH
        patches = ops.reshape(images, (-1, side, PATCH, side, PATCH, 3))
        patches = ops.transpose(patches, (0, 1, 3, 5, 2, 4))
        patches = ops.reshape(patches, (-1, side**2, 3 * PATCH**2))
        tokens = self.dense(patches, "embeddings.patch_embeddings.projection")
        positions = self.weights["embeddings.position_embeddings"][0]
        trained_side, width = math.isqrt(len(positions) - 1), positions.shape[1]
        resampling = _position_resampling(trained_side, side)
        grid = np.kron(resampling, resampling) @ positions[1:]
        first = self.weights["embeddings.cls_token"][0] + positions[:1]
        offsets = np.concatenate([first, grid]).reshape(1, -1, width).astype("float32")
        return ops.pad(tokens, ((0, 0), (1, 0), (0, 0))) + offsets

    def attend(self, queries: Tensor, context: Tensor, name: str) -> Tensor:
        def heads(x: Tensor, part: str) -> Tensor:
            shape = (-1, x.shape[1], x.shape[2] // HEAD_WIDTH, HEAD_WIDTH)
            return ops.transpose(ops.reshape(self.dense(x, f"{name}.{part}"), shape), (0, 2, 1, 3))

        keys = ops.swapaxes(heads(context, "key"), 2, 3)
        shares = ops.softmax(ops.matmul(heads(queries, "query") * HEAD_WIDTH**-0.5, keys))
        mixed = ops.transpose(ops.matmul(shares, heads(context, "value")), (0, 2, 1, 3))
        return ops.reshape(mixed, (-1, *queries.shape[1:]))

    def dense(self, x: Tensor, name: str, layer_scale: str | None = None) -> Tensor:
        """Applies a linear map, with the layer scale that follows it folded in."""
        bias = self.weights[f"{name}.bias"]
        kernel = self.weights[f"{name}.weight"].reshape(len(bias), -1).T
        scale = self.weights[f"{layer_scale}.lambda1"] if layer_scale else 1
        layer = layers.Dense(len(bias), kernel_initializer="zeros", **FLOAT)
        return apply_with(layer, x, kernel * scale, bias * scale)

    def normalize(self, x: Tensor, name: str) -> Tensor:
        layer = layers.LayerNormalization(epsilon=LAYER_NORM_EPSILON, **FLOAT)
        return apply_with(layer, x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])


@functools.lru_cache(maxsize=8)
def _picture_resampling(old: int, new: int) -> np.ndarray:
    """Returns the `(new, old)` matrix of Pillow's bicubic filter, which antialiases."""
    identity = Image.fromarray(np.eye(old, dtype="float32"))
    return np.asarray(identity.resize((old, new), Image.Resampling.BICUBIC))


def _position_resampling(old: int, new: int) -> np.ndarray:
    """Returns the same for PyTorch's plain bicubic filter, which the reference uses on positions.

    Unlike Pillow's, it does not widen, has a slope of -0.75 at 1, and repeats the border.
    """
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t, slope = np.abs(taps - centres), -0.75
    near, far = ((slope + 2) * t - slope - 3) * t**2 + 1, slope * (t - 1) * (t - 2) ** 2
    return np.einsum("nt,nto->no", np.where(t <= 1, near, far), np.eye(old)[taps.clip(0, old - 1)])
