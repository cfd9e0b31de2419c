"""The first three stages of ResNet-18, with the ImageNet weights that timm publishes."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import layers

from keras_calgan.types import Tensor

REPOSITORY = "timm/resnet18.a1_in1k"
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_BATCH_NORM_EPSILON = 1e-5
_PREFIX = "resnet18-"


def stages(images: Tensor) -> list[Tensor]:
    """Returns the maps at 1/4, 1/8 and 1/16 of the size of RGB images in -1..1."""
    scale, offset = 0.5 / _DEVIATION, (0.5 - _MEAN) / _DEVIATION
    x = layers.Rescaling(scale.tolist(), offset.tolist())(images)
    x = layers.ReLU()(_convolve(x, "conv1", 64, 7, 2))
    x = layers.MaxPooling2D(3, 2, data_format="channels_last")(_pad(x, 1))
    maps = []
    for stage, width in enumerate((64, 128, 256), 1):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            residual = layers.ReLU()(_convolve(x, f"{name}.conv1", width, 3, stride))
            residual = _convolve(residual, f"{name}.conv2", width, 3, 1)
            skip = x if stride == 1 else _convolve(x, f"{name}.downsample.0", width, 1, stride)
            x = layers.ReLU()(layers.Add()([residual, skip]))
        maps.append(x)
    return maps


def is_in(arrays: Mapping[str, np.ndarray]) -> bool:
    """Whether a file's arrays are ResNet-18's, and not a deeper ResNet's or another network's."""
    last = arrays.get("layer3.1.conv2.weight")
    deeper = "layer1.2.conv1.weight" in arrays
    return last is not None and last.shape == (256, 256, 3, 3) and not deeper


def load(network: keras.Model, arrays: Mapping[str, np.ndarray]) -> None:
    """Sets the layers that `stages` put in a network. Each batch norm is folded into its kernel."""
    for layer in network.layers:
        if layer.name.startswith(_PREFIX):
            name = layer.name.removeprefix(_PREFIX).replace("-", ".")
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain, shift, mean, variance = (
                arrays[f"{norm}.{part}"]
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            gain = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
            kernel = arrays[f"{name}.weight"].transpose(2, 3, 1, 0)
            layer.set_weights([kernel * gain, shift - mean * gain])


def _convolve(x: Tensor, name: str, width: int, kernel: int, stride: int) -> Tensor:
    # Keras' "same" pads a strided convolution unevenly, where PyTorch pads both sides alike.
    padded = _pad(x, kernel // 2) if stride > 1 and kernel > 1 else x
    return layers.Conv2D(
        width,
        kernel,
        stride,
        "valid" if stride > 1 else "same",
        "channels_last",
        kernel_initializer="zeros",
        name=_PREFIX + name.replace(".", "-"),
    )(padded)


def _pad(x: Tensor, margin: int) -> Tensor:
    return layers.ZeroPadding2D(margin, data_format="channels_last")(x)
