"""From a picture as it is stored to upright sRGB pixels of one size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_calgan.data import colour_profiles, picture_formats, resizing
from keras_calgan.data.folders import File
from keras_calgan.data.picture_formats import Stored, upright
from keras_calgan.data.resizing import Size

# Lossy formats and some editors leave opaque pixels a little below 255.
_NEARLY_OPAQUE = 250


class Traits(NamedTuple):
    """What the other pictures in a folder have a say in.

    Attributes:
        transparency: The share of its pixels that can be seen through.
        peak: The largest value in a 16-bit file, which may use fewer bits. Otherwise `None`.
        mean: The mean value in a 16-bit file.
        is_animated: Whether further frames were left out.
    """

    transparency: float = 0.0
    peak: int | None = None
    mean: float = 0.0
    is_animated: bool = False


def decode(
    file: File, size: Size, on_white: bool = False, colour_bits: int = 16
) -> Iterator[tuple[np.ndarray, Traits]]:
    """Yields each picture in a file as `(height, width, channels)`, with its traits.

    Colour comes as uint8, with one channel if it is all grey and four if any of it is transparent.
    16-bit grey, signed and float pictures keep their values.

    Args:
        file: A picture file.
        size: What to crop and resize to.
        on_white: Whether to lay transparent pictures on white.
        colour_bits: How many bits of 16-bit colour are in use.
    """
    with picture_formats.naming(file), file.open() as stream:
        for page in picture_formats.pages(stream):
            stored = page.load(size)
            traits = Traits(is_animated=stored.is_animated)
            if isinstance(stored.pixels, np.ndarray):
                levels = _as_uint16_if_possible(np.atleast_3d(stored.pixels))
                if levels.dtype == np.uint16:
                    colour = levels[..., : 3 if levels.shape[2] > 2 else 1]
                    traits = traits._replace(peak=int(colour.max()), mean=float(colour.mean()))
                if levels.dtype != np.uint16 or levels.shape[2] == 1:
                    yield resizing.resize(upright(levels, stored.orientation), size), traits
                    continue
                image = _to_8_bits(levels, colour_bits)
            else:
                image = stored.pixels
            pixels, transparency = _colours(image, stored, size, on_white)
            yield pixels, traits._replace(transparency=transparency) if transparency else traits


def _as_uint16_if_possible(levels: np.ndarray) -> np.ndarray:
    """Many programs write 16-bit grey as signed or 32-bit numbers."""
    is_grey = levels.shape[2] == 1 and levels.dtype.kind in "iu"
    fits = is_grey and levels.min() >= 0 and levels.max() <= 65535
    return levels.astype("uint16", copy=False) if fits else levels


def _to_8_bits(levels: np.ndarray, bits: int) -> Image.Image:
    shifts = np.full(levels.shape[2], bits - 8, "uint16")
    if levels.shape[2] in (2, 4) and int(levels[..., -1].max()) >> bits:
        shifts[-1] = 8  # The opacity may fill all 16 bits although the colours do not.
    return Image.fromarray((levels >> shifts).astype("uint8"))


def _colours(
    image: Image.Image, stored: Stored, size: Size, on_white: bool
) -> tuple[np.ndarray, float]:
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode == "CMYK":
        image = colour_profiles.from_cmyk(image, stored.profile)
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    if stored.orientation != 1:
        image = Image.fromarray(upright(np.asarray(image), stored.orientation))
    if image.mode == "RGBA":
        opacities = image.getchannel("A").histogram()
        if on_white:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        elif any(opacities[:255]):
            share = sum(opacities[:_NEARLY_OPAQUE]) / sum(opacities)
            return _transparent(np.asarray(image), stored.profile, size), share
        image = image.convert("RGB")
    return _srgb(np.atleast_3d(np.asarray(resizing.fit(image, size))), stored.profile), 0.0


def _transparent(rgba: np.ndarray, profile: bytes | None, size: Size) -> np.ndarray:
    # What lies under fully transparent pixels is an editor's leftovers, which must not be learned.
    rgba = resizing.resize_transparent(rgba, size)
    visible = rgba[..., 3:] > 0
    pixels = np.array(rgba)
    pixels[..., :3] = _srgb(rgba[..., :3] * visible, profile) * visible
    return pixels


def _srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    # Many programs save grey pictures with three equal channels.
    first = pixels[..., 0].tobytes()
    is_grey = all(first == pixels[..., i].tobytes() for i in range(1, pixels.shape[2]))
    return colour_profiles.to_srgb(pixels[..., :1] if is_grey else pixels, profile)
