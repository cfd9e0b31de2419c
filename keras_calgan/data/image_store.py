"""Decoded images, kept on disk so that each is decoded once and memory stays flat."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from keras_calgan.files import cache_folder
from keras_calgan.types import Shape


class Record(NamedTuple):
    """Where a `Spool` holds one image, and in what form."""

    position: int
    shape: Shape
    dtype: np.dtype


class Spool:
    """A temporary file of arrays, which threads may write and read in any order."""

    def __init__(self) -> None:
        # The system's temporary folder is often held in memory; the cache folder is not.
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._end = 0
        self._at_end = True

    def write(self, image: np.ndarray) -> Record:
        contents = image.tobytes()
        with self._lock:
            if not self._at_end:
                self._file.seek(self._end)
            record = Record(self._end, image.shape, image.dtype)
            self._end += self._file.write(contents)
            self._at_end = True
        return record

    def read_into(self, image: np.ndarray, record: Record) -> None:
        with self._lock:
            self._at_end = False
            self._file.seek(record.position)
            self._file.readinto(image.data)


class ImageStore:
    """A read-only array of same-sized images in a temporary file.

    Grey, RGB and RGBA, 8-bit and 16-bit images may be mixed. They are read back in one form: with
    the most channels that any has, and in 16 bits if any that has so many is.

    Args:
        spool: The file.
        records: Its images, in order.
        bits: How many bits the 16-bit images use, and so which of their values is white.
    """

    ndim = 4

    def __init__(self, spool: Spool, records: Sequence[Record], bits: int = 16) -> None:
        self._spool, self._records = spool, records
        self._whites = {np.dtype("uint8"): 255, np.dtype("uint16"): 2**bits - 1}
        self.shape = (len(records), *max(record.shape for record in records))
        self.dtype = np.result_type(*{r.dtype for r in records if r.shape == self.shape[1:]})

    @classmethod
    def of(cls, images: Iterable[np.ndarray]) -> "ImageStore":
        """Stores images one after another."""
        spool = Spool()
        return cls(spool, [spool.write(image) for image in images])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice | np.ndarray) -> np.ndarray:
        indices = range(len(self))[rows] if isinstance(rows, slice) else np.atleast_1d(rows)
        images = np.empty((len(indices), *self.shape[1:]), self.dtype)
        for image, index in zip(images, indices, strict=True):
            record = self._records[index]
            if record.shape == image.shape and record.dtype == self.dtype:
                self._spool.read_into(image, record)
            else:
                self._convert_into(image, record)
        return images[0] if np.isscalar(rows) else images

    def _convert_into(self, image: np.ndarray, record: Record) -> None:
        stored = np.empty(record.shape, record.dtype)
        self._spool.read_into(stored, record)
        if self.dtype in self._whites:
            white = self._whites[self.dtype]
            stored = np.round(stored * (white / self._whites[record.dtype]))
            if image.shape[-1] == 4 != stored.shape[-1]:
                image[..., 3] = white
                image = image[..., :3]
        image[...] = stored

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
