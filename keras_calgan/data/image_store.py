"""Decoded images, kept on disk so that each is decoded once and memory stays flat."""

import tempfile
import threading
import weakref
from collections.abc import Iterable

import numpy as np

from keras_calgan.cache import cache_folder


class ImageStore:
    """A read-only array of same-sized images in a temporary file.

    Grey and colour, 8-bit and 16-bit images may be mixed. They are read back in one format: colour
    if any is colour, and 16-bit if any is 16-bit and none is colour.
    """

    ndim = 4

    def __init__(self, images: Iterable[np.ndarray]) -> None:
        # The system's temporary folder is often held in memory; the cache folder is not.
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._records: list[tuple[int, tuple[int, ...], np.dtype]] = []
        position = 0
        for image in images:
            self._records.append((position, image.shape, image.dtype))
            position += self._file.write(image.tobytes())
        self._file.flush()
        self.shape = (len(self._records), *max(shape for _, shape, _ in self._records))
        dtypes = {dtype for _, shape, dtype in self._records if shape == self.shape[1:]}
        self.dtype = np.result_type(*dtypes)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice | np.ndarray) -> np.ndarray:
        indices = range(len(self))[rows] if isinstance(rows, slice) else np.atleast_1d(rows)
        images = np.empty((len(indices), *self.shape[1:]), self.dtype)
        with self._lock:
            for image, index in zip(images, indices, strict=True):
                position, shape, dtype = self._records[index]
                self._file.seek(position)
                if shape == image.shape and dtype == self.dtype:
                    self._file.readinto(image)
                    continue
                stored = np.empty(shape, dtype)
                self._file.readinto(stored.data)
                image[...] = np.round(stored * (np.iinfo(self.dtype).max / np.iinfo(dtype).max))
        return images[0] if np.isscalar(rows) else images

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
