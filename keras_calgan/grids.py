"""Examples as pixels that a screen or a PNG file can hold."""

import math

import numpy as np
from PIL import Image

from keras_calgan.data.codecs.images import is_picture
from keras_calgan.data.ranges import infer_range
from keras_calgan.types import Range


def to_uint8(images: np.ndarray, data_range: Range | None = None) -> np.ndarray:
    """Returns a batch as `(count, height, width, channels)` in 0..255."""
    if not is_picture(images.shape[1:]):
        raise ValueError(
            f"Expected a batch of grey, RGB or RGBA images. Received shape {images.shape}."
        )
    low, high = data_range or infer_range(images)
    scaled = (images.astype("float32") - low) * (255 / (high - low))
    return scaled.round().clip(0, 255).astype("uint8").reshape(*images.shape[:3], -1)


def tile(
    images: np.ndarray, columns: int | None = None, data_range: Range | None = None
) -> np.ndarray:
    """Returns one uint8 picture with the images in rows, a white or transparent pixel apart."""
    images = to_uint8(images, data_range)
    columns = columns or math.ceil(math.sqrt(len(images)))
    margins = ((0, -len(images) % columns), (0, 1), (0, 1), (0, 0))
    padded = np.pad(images, margins, constant_values=0 if images.shape[3] == 4 else 255)
    _, height, width, channels = padded.shape
    rows = padded.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    grid = rows.reshape(-1, columns * width, channels)[:-1, :-1]
    return grid[..., 0] if channels == 1 else grid


def opaque(image: Image.Image) -> Image.Image:
    """Lays an RGBA image on a grey checkerboard. A plain ground would hide shapes of its colour."""
    if image.mode != "RGBA":
        return image
    rows, columns = (np.arange(side) // 4 % 2 for side in (image.height, image.width))
    greys = np.where(rows[:, None] == columns, np.uint8(120), np.uint8(160))
    ground = Image.fromarray(greys).convert("RGB")
    ground.paste(image, mask=image)
    return ground
