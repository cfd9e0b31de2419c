"""Turning one picture into pixels of a fixed size."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

MAX_PIXELS = 80_000_000
# Naming the formats keeps a disguised file away from Pillow's other decoders, such as EPS.
FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "PPM": (".ppm", ".pgm", ".pbm"),
    "AVIF": (".avif",),
}
SUFFIXES = frozenset(suffix for suffixes in FORMATS.values() for suffix in suffixes)
_QUARTER_TURNS = (5, 6, 7, 8)

Size = tuple[int, int]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=list(FORMATS)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise ValueError(
            f"{path} has more than {MAX_PIXELS:,} pixels, the limit. Shrink or remove it."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError(f"Cannot read the image {path}: {error}. Replace or remove it.") from None


def upright_size(path: Path) -> Size:
    """Returns a file's `(height, width)` once it is upright, from its header alone."""
    with _opened(path) as image:
        has_exif = "exif" in image.info
        turned = has_exif and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (image.width, image.height) if turned else (image.height, image.width)


def decode(path: Path, size: Size) -> np.ndarray:
    """Returns a file's pixels: upright, cropped to the centre and resized to `size`."""
    with _opened(path) as image:
        # JPEG can decode at a fraction of its size. Twice the target leaves room to antialias.
        image.draft(None, (2 * max(size), 2 * max(size)))
        ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image, size)


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Crops and resizes an array exactly as `decode` does a file, keeping its dtype."""
    pixels = np.atleast_3d(pixels)
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(_fit(Image.fromarray(pixels), size))
    planes = [Image.fromarray(plane.astype("float32")) for plane in np.moveaxis(pixels, 2, 0)]
    resized = np.stack([np.asarray(_fit(plane, size)) for plane in planes], axis=2)
    # Lanczos overshoots at edges, which would widen the data's range.
    resized = resized.clip(pixels.min(), pixels.max())
    return (resized if pixels.dtype.kind == "f" else resized.round()).astype(pixels.dtype)


def _fit(image: Image.Image, size: Size) -> Image.Image:
    if (image.height, image.width) == size:
        return image
    return ImageOps.fit(image, size[::-1], Image.Resampling.LANCZOS)


def _pixels(image: Image.Image, size: Size) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        levels = np.asarray(image)
        if image.mode == "F" or levels.min() < 0 or levels.max() > 65535:
            raise ValueError("only 8-bit and unsigned 16-bit images are supported")
        return resize(levels.astype("uint16"), size)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    pixels = np.atleast_3d(np.asarray(_fit(image, size)))
    # Many programs save grey pictures with three equal channels.
    is_grey = pixels[..., 0].tobytes() == pixels[..., -1].tobytes() and (
        np.array_equal(pixels[..., 0], pixels[..., pixels.shape[2] // 2])
    )
    return pixels[..., :1] if is_grey else pixels
