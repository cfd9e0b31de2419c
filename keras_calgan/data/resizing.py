"""The size that pictures are given, and how they are cropped and resized to it."""

import statistics
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps

from keras_calgan.arguments import whole_number
from keras_calgan.types import Shape

MAX_PIXELS = 80_000_000
LARGEST_KEPT_SIDE = 128
DEFAULT_SIDE = 64

# Height and width.
Size: TypeAlias = tuple[int, int]


def as_size(image_size: int | Sequence[int]) -> Size:
    """Checks the `image_size` argument."""
    sides = np.repeat(image_size, 2).tolist() if np.ndim(image_size) == 0 else image_size
    if np.shape(sides) != (2,):
        raise ValueError(f"`image_size` is a side or `(height, width)`. Received: {image_size}")
    height, width = (whole_number("image_size", side) for side in np.asarray(sides).tolist())
    if height * width > MAX_PIXELS:
        raise ValueError(f"`image_size` may have at most {MAX_PIXELS:,} pixels.")
    return (height, width)


def default_size(sizes: Sequence[Size]) -> Size:
    """Keeps a small common size, shrinks a large one, and makes mixed sizes square."""
    if len(set(sizes)) > 1:
        side = min(DEFAULT_SIDE, statistics.median_low(map(min, sizes)))
        return (side, side)
    height, width = sizes[0]
    factor = 1 if max(height, width) <= LARGEST_KEPT_SIDE else DEFAULT_SIDE / max(height, width)
    return (max(1, round(height * factor)), max(1, round(width * factor)))


def check_channels_last(shape: Shape) -> None:
    """Refuses the shape of one image, such as `(3, 32, 32)`, if its channels come first."""
    if len(shape) == 3 and shape[0] <= 4 < min(shape[1:]):
        raise ValueError(
            f"Images of shape {shape} seem to have their channels first. Move them last, "
            "with `numpy.moveaxis(images, 1, -1)`."
        )


def fit(image: Image.Image, size: Size) -> Image.Image:
    """Crops a picture to the centre and resizes it with antialiasing."""
    if (image.height, image.width) == size:
        return image
    return ImageOps.fit(image, size[::-1], Image.Resampling.LANCZOS)


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    """`fit` for one array of any dtype, which it keeps. The result has a channel axis."""
    pixels = np.atleast_3d(pixels)
    if pixels.shape[:2] == size:
        return pixels
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(fit(Image.fromarray(pixels), size))
    resized = np.dstack([_fit_plane(plane, size) for plane in np.moveaxis(pixels, 2, 0)])
    # Lanczos overshoots at edges, which would widen the data's range.
    resized = resized.clip(pixels.min(), pixels.max())
    return (resized if pixels.dtype.kind == "f" else resized.round()).astype(pixels.dtype)


def resize_transparent(rgba: np.ndarray, size: Size) -> np.ndarray:
    """Resizes uint8 RGBA with each colour weighted by its opacity, so that edges get no fringe.

    Pillow weights in 8 bits, which discolours faint pixels, and clips the overshoot of the
    opacity but not of the colour, which brightens edges.
    """
    if rgba.shape[:2] == size:
        return rgba
    *colours, alpha = np.moveaxis(rgba, 2, 0)
    weights = alpha.astype("float32")
    resized = _fit_plane(weights, size)
    planes = [_fit_plane(plane * weights, size) / np.maximum(resized, 1e-3) for plane in colours]
    return np.dstack([*planes, resized]).round().clip(0, 255).astype("uint8")


def _fit_plane(plane: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(fit(Image.fromarray(plane.astype("float32", copy=False)), size))
