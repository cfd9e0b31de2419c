"""Bringing the colours of a picture to sRGB, which screens assume of untagged samples."""

import functools
import io
import itertools

import numpy as np
from PIL import Image, ImageCms

_MODES = {"GRAY": "L", "RGB ": "RGB", "CMYK": "CMYK"}
_LEVELS = np.linspace(0, 255, 9).round().astype("uint8")
_TEST_COLOURS = np.array([list(itertools.product(_LEVELS, repeat=3))])
# The x and y of daylight and of the primaries of Display P3, each with a luminance of 1.
_D65 = (0.3127, 0.3290, 1.0)
_P3 = (0.680, 0.320, 1.0, 0.265, 0.690, 1.0, 0.150, 0.060, 1.0)


def from_cmyk(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Returns a CMYK picture as sRGB: by its profile, or else by subtracting the inks."""
    transform = _transform(profile) if profile else None
    if transform is None or transform.input_mode != "CMYK":
        return image.convert("RGB")
    return transform.apply(image)


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Converts uint8 pixels of one or three channels. Grey stays grey.

    A profile that is broken, or meant for other channels, is ignored, as viewers do.
    """
    transform = _transform(profile) if profile else None
    is_grey = pixels.shape[2] == 1
    if transform is None or transform.input_mode not in (("L", "RGB") if is_grey else ("RGB",)):
        return pixels
    converted = _apply(transform, pixels[..., 0] if is_grey else pixels)
    return converted[..., 1:2] if is_grey else converted


@functools.cache
def adobe_rgb() -> bytes:
    """The profile that cameras name in their EXIF data, and do not embed."""
    import imagecodecs

    return imagecodecs.cms_profile("adobergb")


@functools.cache
def display_p3() -> bytes:
    """The profile that a HEIC file may name by a number, and not embed."""
    import imagecodecs

    levels = np.linspace(0, 1, 1024, dtype="float32")
    srgb_curve = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return imagecodecs.cms_profile(
        "rgb", whitepoint=_D65, primaries=_P3, transferfunction=srgb_curve
    )


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """Returns the conversion to sRGB, or `None` if there is none or none is needed."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = _MODES[source.profile.xcolor_space]
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, KeyError, TypeError, ValueError, ImageCms.PyCMSError):
        return None
    if mode == "CMYK":
        return transform
    # sRGB has many profiles under many names. Converting between them only adds rounding.
    colours = _TEST_COLOURS if mode == "RGB" else _TEST_COLOURS[..., 0]
    change = _apply(transform, colours).astype(int) - np.atleast_3d(colours)
    return None if np.abs(change).mean() < 1 else transform


def _apply(transform: ImageCms.ImageCmsTransform, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(transform.apply(Image.fromarray(pixels).convert(transform.input_mode)))
