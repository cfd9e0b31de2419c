"""Opening one picture file, whatever its format: its pages, their sizes and their tags."""

import contextlib
import functools
import struct
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from keras_calgan.data import colour_profiles
from keras_calgan.data.folders import File
from keras_calgan.data.resizing import MAX_PIXELS, Size

if TYPE_CHECKING:
    import tifffile

# Naming the formats keeps a disguised file away from Pillow's other decoders, such as EPS.
_PILLOW_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
    "AVIF": (".avif",),
}
SUFFIXES = frozenset(
    [".tif", ".tiff", ".heic", ".heif", ".hif"]
    + [suffix for suffixes in _PILLOW_FORMATS.values() for suffix in suffixes]
)
_TIFF_HEADS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# A PNG file's bytes 24 and 25, if it has 16 bits in each of several channels.
_DEEP_PNG_TYPES = (b"\x10\x02", b"\x10\x04", b"\x10\x06")
_DISPLAY_P3_PRIMARIES = 12

# Pillow refuses a PNG whose profile or notes pass 1 MiB, which a printer's profile does.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**24)


class Stored(NamedTuple):
    """A picture as its file holds it.

    Attributes:
        pixels: An array if a channel has more than 8 bits, which Pillow would cut off.
        orientation: The EXIF code of the turn that it still needs.
        profile: Its ICC colour profile.
        is_animated: Whether it is only the first of several frames.
    """

    pixels: Image.Image | np.ndarray
    orientation: int = 1
    profile: bytes | None = None
    is_animated: bool = False


class Page(NamedTuple):
    """One picture in an open file: its upright size, and how to decode it for use at some size."""

    size: Size
    load: Callable[[Size], Stored]


class MissingDecoder(ValueError):
    """A sound file needs a package that is not installed."""


@contextlib.contextmanager
def naming(file: File) -> Iterator[None]:
    """Turns whatever a decoder raises into one error that names the file."""
    try:
        yield
    except Image.DecompressionBombError:
        raise ValueError(
            f"{file.location} has more than {MAX_PIXELS:,} pixels, the limit. Shrink or remove it."
        ) from None
    except MissingDecoder as error:
        raise ValueError(f"Cannot read the image {file.location}: {error}") from None
    except Exception as error:
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "its format is not known" if unknown else " ".join(str(error).split())
        raise ValueError(
            f"Cannot read the image {file.location}: {reason}. Replace or remove it."
        ) from error


def pages(stream: BinaryIO) -> Iterator[Page]:
    """Yields a file's pictures from its headers. Its contents tell its format, not its name."""
    head = stream.read(40)
    stream.seek(0)
    if head.startswith(_TIFF_HEADS):
        yield from _tiff_pages(stream)
        return
    is_heic = head[4:8] == b"ftyp" and b"avi" not in head
    image = _open_heic(stream) if is_heic else Image.open(stream, formats=list(_PILLOW_FORMATS))
    size = _upright_size(image.height, image.width, _orientation(image))
    if image.format == "PNG" and head[24:26] in _DEEP_PNG_TYPES:
        yield Page(size, lambda _: _load_deep_png(image, stream))
    else:
        yield Page(size, functools.partial(_load, image))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turns and mirrors pixels as their EXIF orientation says."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::rows, ::columns]


def _upright_size(height: int, width: int, orientation: int) -> Size:
    if height * width > MAX_PIXELS:
        raise Image.DecompressionBombError
    return (width, height) if orientation > 4 else (height, width)


def _load(image: Image.Image, size: Size) -> Stored:
    # JPEG can decode at a fraction of its size. Twice the target leaves room to antialias.
    if image.format in ("JPEG", "MPO"):
        image.draft(None, (2 * max(size), 2 * max(size)))
    image.load()
    pixels = np.asarray(image) if image.mode.startswith(("I", "F")) else image
    # Looking for a GIF's second frame discards its first.
    pixels = image.copy() if image.format == "GIF" else pixels
    return Stored(pixels, _orientation(image), _profile(image), _is_animated(image))


def _is_animated(image: Image.Image) -> bool:
    # The other frames of a camera's JPEG are previews and depth maps.
    try:
        return image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False)
    except (OSError, ValueError, IndexError, struct.error):  # Its second frame is cut short.
        return True


def _load_deep_png(image: Image.Image, stream: BinaryIO) -> Stored:
    import imagecodecs

    stream.seek(0)
    return Stored(imagecodecs.png_decode(stream.read()), _orientation(image), _profile(image))


def _open_heic(stream: BinaryIO) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise MissingDecoder("HEIC needs a decoder. Run `pip install pillow-heif`.") from None
    return HeifImageFile(stream)


def _tiff_pages(stream: BinaryIO) -> Iterator[Page]:
    import tifffile

    # Pillow knows palettes, inks and fax pages. It opens only the pages that it is asked for.
    @functools.cache
    def opened() -> Image.Image:
        return Image.open(stream, formats=["TIFF"])

    def load(page: tifffile.TiffPage, index: int, orientation: int, size: Size) -> Stored:
        plain = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        straight = page.extrasamples in ((), (tifffile.EXTRASAMPLE.UNASSALPHA,))
        if page.bitspersample <= 8 or not plain or (page.dtype == np.uint16 and not straight):
            opened().seek(index)
            return _load(opened(), size)._replace(profile=page.iccprofile)
        if page.size > 4 * MAX_PIXELS:
            raise Image.DecompressionBombError
        pixels = page.asarray(maxworkers=1)
        pixels = np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
        return Stored(pixels, orientation, page.iccprofile)

    with tifffile.TiffFile(stream, name="picture.tif") as tiff:
        _check_all_pages_listed(tiff)
        for index, frame in enumerate(tiff.pages):
            page = frame.aspage()
            if index == 0 or not (page.is_reduced or page.is_mask):
                orientation = _valid(page.tags.valueof(ExifTags.Base.Orientation))
                size = _upright_size(page.imagelength, page.imagewidth, orientation)
                yield Page(size, functools.partial(load, page, index, orientation))


def _check_all_pages_listed(tiff: "tifffile.TiffFile") -> None:
    """Refuses a stack of which `tifffile` would give only the start, without an error."""
    count, end = len(tiff.pages), tiff.pages.next_page_offset
    if not count or end is None:
        raise ValueError("it has no pages")
    tiff.filehandle.seek(end)
    (following,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    if following >= tiff.filehandle.size:
        raise ValueError(f"it breaks off after page {count}")
    if count == 1 and (tiff.is_imagej or tiff.is_shaped) and tiff.series[0].is_truncated:
        raise ValueError(
            "it lists only its first page, as ImageJ's stacks over 4 GB do, so it must be saved "
            "as a sequence of files"
        )


def _orientation(image: Image.Image) -> int:
    return _valid(_exif_tag(image, ExifTags.Base.Orientation))


def _valid(orientation: object) -> int:
    return next((code for code in range(1, 9) if code == orientation), 1)


def _profile(image: Image.Image) -> bytes | None:
    if profile := image.info.get("icc_profile"):
        return profile
    if image.info.get("nclx_profile", {}).get("color_primaries") == _DISPLAY_P3_PRIMARIES:
        return colour_profiles.display_p3()
    # How a camera marks Adobe RGB. An editor that converts to sRGB changes only the first tag.
    uncalibrated = _exif_tag(image, ExifTags.Base.ColorSpace, ExifTags.IFD.Exif) == 0xFFFF
    if uncalibrated and _exif_tag(image, ExifTags.Base.InteropIndex, ExifTags.IFD.Interop) == "R03":
        return colour_profiles.adobe_rgb()
    return None


def _exif_tag(image: Image.Image, tag: int, group: int | None = None) -> object:
    """Reads one tag, or gives `None`: broken notes do not spoil sound pixels."""
    if image.info.keys().isdisjoint(("exif", "xmp", "Raw profile type exif")):
        return None
    try:
        # A PNG's own `getexif` decodes the whole picture, to look behind it.
        exif = Image.Image.getexif(image)
        return (exif if group is None else exif.get_ifd(group)).get(tag)
    except (SyntaxError, ValueError, TypeError, KeyError, OSError, struct.error):
        return None
