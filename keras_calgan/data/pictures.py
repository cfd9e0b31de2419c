"""A folder or a .zip of pictures, read as one data set."""

import collections
import functools
import os
import statistics
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from keras_calgan.data import folders, picture_formats, picture_pixels
from keras_calgan.data.folders import File
from keras_calgan.data.image_store import ImageStore, Record, Spool
from keras_calgan.data.resizing import Size, as_size, default_size
from keras_calgan.data.sources import ArraySource
from keras_calgan.types import FilePath

# Alpha is kept if this share of the pictures each have this share of transparent pixels.
TRANSPARENT_PICTURES, TRANSPARENT_PIXELS = 0.1, 0.01
# What scanners and cameras put in a 16-bit file.
_DEPTHS = (8, 10, 12, 14, 16)
_FILES_PER_TASK = 16

Result = TypeVar("Result")


def open_pictures(path: FilePath) -> "Pictures":
    """Lists the pictures in a folder or a .zip, and warns of the files that it skips.

    Example:
        ```python
        from keras_calgan.data.pictures import open_pictures

        pictures = open_pictures("photos")
        print(len(pictures), set(pictures.sizes))
        ```
    """
    path = Path(path).expanduser()
    pictures: list[File] = []
    others: list[File] = []
    for file in folders.list_files(path):
        (pictures if file.suffix in picture_formats.SUFFIXES else others).append(file)
    if not pictures:
        raise ValueError(
            f"There are no images in {path}{', only ' + _by_type(others) if others else ''}. "
            f"Expected files that end in {', '.join(sorted(picture_formats.SUFFIXES))}."
        )
    listing = folders.find_listing(others, pictures)
    folders.check_unpacked_size(path, [*pictures, listing] if listing else pictures)
    labels, class_names = None, None
    if listing and (listed := folders.listed_labels(listing)) is not None:
        others.remove(listing)
        labels = folders.listed_classes(listed, pictures)
    elif classes := folders.folder_classes(pictures):
        names, labels = np.unique(classes, return_inverse=True)
        class_names = names.tolist()
    if others:
        warnings.warn(
            f"Skipped what is not a known kind of picture in {path}: {_by_type(others)}.",
            stacklevel=2,
        )
    return Pictures(pictures, labels, class_names)


class Pictures:
    """Picture files that are not decoded yet. Each page of a TIFF counts as a picture.

    Example:
        ```python
        from keras_calgan.data.pictures import open_pictures

        pictures = open_pictures("photos")
        data = pictures.read(pictures.sizes[0])
        print(data.examples.shape, data.class_names)
        ```
    """

    def __init__(
        self, files: Sequence[File], labels: np.ndarray | None, class_names: list[str] | None
    ) -> None:
        self._files, self._labels, self._class_names = files, labels, class_names

    def __len__(self) -> int:
        return len(self.sizes)

    @functools.cached_property
    def sizes(self) -> list[Size]:
        """Each picture's `(height, width)` once it is upright, from its header alone."""
        return [size for sizes in _in_parallel(_page_sizes, self._files) for size in sizes]

    def read(self, size: int | Size | None = None) -> ArraySource:
        """Decodes all pictures into a temporary file, cropped to the centre and resized.

        Args:
            size: A side, or `(height, width)`. By default, what `data.load` would choose.
        """
        size = default_size(self.sizes) if size is None else as_size(size)
        spool = Spool()
        pages = _decode(self._files, size, spool)
        first = [picture for file in self._files for picture in pages[file]]
        _check_one_kind(first)
        grey_bits = _bits_in_use([p for p in first if p.record.dtype == np.uint16])
        colour_bits = _bits_in_use([p for p in first if p.is_16_bit_colour])
        transparent = sum(p.traits.transparency >= TRANSPARENT_PIXELS for p in first)
        on_white = transparent < TRANSPARENT_PICTURES * len(first)
        # Only now is it known how these few should have been read.
        again = {
            p.file: None
            for p in first
            if (on_white and p.has_alpha) or (colour_bits < 16 and p.is_16_bit_colour)
        }
        pages |= _decode(list(again), size, spool, on_white, colour_bits)
        if animations := sum(p.traits.is_animated for p in first):
            warnings.warn(
                f"Read only the first frame of {animations:,} animated file(s).", stacklevel=2
            )

        store = ImageStore(spool, [p.record for f in self._files for p in pages[f]], grey_bits)
        counts = [len(pages[file]) for file in self._files]
        labels = None if self._labels is None else np.repeat(self._labels, counts)
        return ArraySource(store, labels, self._class_names)


class _Decoded(NamedTuple):
    file: File
    record: Record
    traits: picture_pixels.Traits

    @property
    def has_alpha(self) -> bool:
        return self.record.shape[2] == 4 and self.record.dtype == np.uint8

    @property
    def is_16_bit_colour(self) -> bool:
        return self.traits.peak is not None and self.record.dtype == np.uint8

    @property
    def kind(self) -> str:
        """Pictures of one kind can be put on one scale."""
        if self.record.dtype == np.uint8 or self.traits.peak is not None:
            return "8-bit or 16-bit pixels"
        numbers = "floats" if self.record.dtype.kind == "f" else "signed or wide integers"
        return f"{numbers} in {self.record.shape[2]} channel(s)"


def _page_sizes(file: File) -> list[Size]:
    with picture_formats.naming(file), file.open() as stream:
        return [page.size for page in picture_formats.pages(stream)]


def _decode(
    files: Sequence[File], size: Size, spool: Spool, on_white: bool = False, colour_bits: int = 16
) -> dict[File, list[_Decoded]]:
    def decode(file: File) -> list[_Decoded]:
        pictures = picture_pixels.decode(file, size, on_white, colour_bits)
        return [_Decoded(file, spool.write(pixels), traits) for pixels, traits in pictures]

    return dict(zip(files, _in_parallel(decode, files), strict=True))


def _check_one_kind(pictures: Sequence[_Decoded]) -> None:
    """Refuses values that have no stated white, such as floats, beside any others."""
    # A slice of a signed scan may happen to have no negative value, and so look unsigned.
    if all(p.record.dtype.kind in "iu" and p.record.dtype != np.uint8 for p in pictures) and (
        len({p.record.shape for p in pictures}) == 1
    ):
        return
    usual = statistics.mode(p.kind for p in pictures)
    for picture in pictures:
        if picture.kind != usual:
            raise ValueError(
                f"{picture.file.location} holds {picture.kind}, but others hold {usual}, so they "
                "have no common scale. Convert or remove it."
            )


def _bits_in_use(pictures: Sequence[_Decoded]) -> int:
    """The depth of 16-bit files. It is shared, or a dark picture would be brightened."""
    depths = [next(d for d in _DEPTHS if not (p.traits.peak or 0) >> d) for p in pictures]
    usual = statistics.median_low(depths or [16])
    for picture, depth in zip(pictures, depths, strict=True):
        # By the mean, since a few hot pixels or stars do not make another kind of file.
        if depth >= usual + 4 and picture.traits.mean >= 2**usual:
            raise ValueError(
                f"{picture.file.location} has values up to {picture.traits.peak:,}, but most "
                f"16-bit pictures beside it use only {usual} bits, and would be nearly black. "
                "Rescale or remove it. To keep all values as they are, save them in an .npy file."
            )
    return max(depths, default=16)


def _by_type(files: Sequence[File]) -> str:
    counts = collections.Counter(file.suffix or "without an ending" for file in files)
    listed = [f"{count:,} {suffix}" for suffix, count in counts.most_common(10)]
    rest = sum(count for _, count in counts.most_common()[10:])
    return ", ".join(listed + [f"{rest:,} of other types"] * (rest > 0))


def _in_parallel(function: Callable[[File], Result], files: Sequence[File]) -> list[Result]:
    workers = os.cpu_count() or 1
    step = max(1, min(_FILES_PER_TASK, len(files) // workers))
    tasks = [files[start : start + step] for start in range(0, len(files), step)]
    with warnings.catch_warnings(), ThreadPoolExecutor(workers) as pool:
        # Pillow warns of broken notes in sound files, without naming the file.
        warnings.filterwarnings("ignore", module="PIL")
        # On an error, `map` cancels the tasks that have not started.
        return [x for done in pool.map(lambda task: [*map(function, task)], tasks) for x in done]
