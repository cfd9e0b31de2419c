"""The files in a folder or a .zip, and the classes that their places give them."""

import functools
import io
import json
import os
import re
import threading
import warnings
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

import numpy as np

# A folder with this file holds a run's own pictures, which must never become training data.
RUN_MARKER = "calgan-run.json"
# StyleGAN's data sets keep their labels here, and their subfolders mean nothing.
LABELS_FILE = "dataset.json"
# What a .zip may unpack to: in one file, and in all unless that is a modest multiple of its size.
MAX_UNPACKED_BYTES = 2**29
MAX_UNPACKED_RATIO = 100

_SMALL_FILE_BYTES = 2**18
_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")
_SPLIT = re.compile(
    r"(.*[ _-])?(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval)([ _-]?(\d+|set|data|images))?",
    re.IGNORECASE,
)


class File(NamedTuple):
    """A file in a folder or a .zip.

    Attributes:
        parts: The names of the subfolders that lead to it, and then its own.
        location: Where a person would look for it.
        open: Returns its contents as a stream.
        unpacked_bytes: The memory that opening it takes.
    """

    parts: tuple[str, ...]
    location: str
    open: Callable[[], BinaryIO]
    unpacked_bytes: int = 0

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.parts[-1])[1].lower()


def list_files(path: Path) -> list[File]:
    """Returns the files in a folder or a .zip, in order, without hidden ones and those of runs."""
    files = _walk(str(path), (), frozenset()) if path.is_dir() else _Archive(path).files()
    return sorted(files, key=lambda file: [*map(os.path.normcase, file.parts)])


def check_unpacked_size(path: Path, files: Sequence[File]) -> None:
    """Refuses, from its index alone, a .zip whose `files` would unpack to too much."""
    sizes = [file.unpacked_bytes for file in files]
    limit = max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * path.stat().st_size)
    if max(sizes) > MAX_UNPACKED_BYTES or sum(sizes) > limit:
        raise ValueError(
            f"{path} unpacks to {sum(sizes):,} bytes, with {max(sizes):,} in one file. The limits "
            f"are {limit:,} and {MAX_UNPACKED_BYTES:,}. If you trust it, unpack it and pass the "
            "folder."
        )


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_NAMES


def _walk(folder: str, parts: tuple[str, ...], ancestors: frozenset[str]) -> Iterator[File]:
    real = os.path.realpath(folder)
    if real in ancestors:  # A symbolic link that points back up.
        return
    for entry in list(os.scandir(folder)):
        if _is_hidden(entry.name):
            continue
        if not entry.is_dir():
            yield File((*parts, entry.name), entry.path, functools.partial(_open, entry.path))
        elif not os.path.exists(os.path.join(entry.path, RUN_MARKER)):
            yield from _walk(entry.path, (*parts, entry.name), ancestors | {real})


def _open(path: str) -> BinaryIO:
    # Each call to the system makes the threads take turns, so a small file is read at once.
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size <= _SMALL_FILE_BYTES:
            return io.BytesIO(file.readall())
    return open(path, "rb")


class _Archive:
    """A .zip that is read in place, and stays open while any of its files is held."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        try:
            try:
                # macOS writes names in UTF-8 without saying so.
                self._zip = zipfile.ZipFile(path, metadata_encoding="utf-8")
            except UnicodeDecodeError:
                self._zip = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
            raise ValueError(
                f"Cannot read {path}: {error}. Give a folder or a whole .zip."
            ) from None
        weakref.finalize(self, self._zip.close)

    def files(self) -> Iterator[File]:
        # Some Windows tools write backslashes.
        names = {member.filename.replace("\\", "/"): member for member in self._zip.infolist()}
        places = {
            PurePosixPath(name.lstrip("/")).parts: member
            for name, member in names.items()
            if name and not name.endswith("/")
        }
        visible = [parts for parts in places if parts and not any(map(_is_hidden, parts))]
        # Zipping a folder puts everything below that folder's name.
        top = int(len({parts[0] for parts in visible}) == 1 and len(visible[0]) > 1)
        runs = {parts[:-1] for parts in visible if parts[-1] == RUN_MARKER}
        for parts in visible:
            if not any(parts[:depth] in runs for depth in range(top + 1, len(parts))):
                member = places[parts]
                read = functools.partial(self._read, member)
                yield File(parts[top:], "/".join([str(self._path), *parts]), read, member.file_size)

    def _read(self, member: zipfile.ZipInfo) -> BinaryIO:
        # Only with these two methods does `zipfile` stop at the size that the index states.
        plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not plain or member.flag_bits & 1:
            raise ValueError("it has a password or an unusual compression, so unpack the .zip")
        with self._lock, self._zip.open(member) as stream:
            return io.BytesIO(stream.read(member.file_size))


def folder_classes(files: Sequence[File]) -> list[str] | None:
    """Returns the subfolder that is each file's class, or `None` if some file has none.

    Levels that only wrap the data, or split it into parts such as `train` and `val`, are passed.
    """
    only_class = None
    for depth in range(min(len(file.parts) for file in files) - 1):
        classes = [file.parts[depth] for file in files]
        names = set(classes)
        if all(map(_SPLIT.fullmatch, names)):
            only_class = None
        elif len(names) > 1:
            return classes
        else:
            only_class = only_class or classes
    return only_class


def find_listing(others: Sequence[File], pictures: Sequence[File]) -> File | None:
    """Returns the `dataset.json` among `others` that has all `pictures` below its folder."""
    for file in others:
        folder = file.parts[:-1]
        if file.parts[-1] == LABELS_FILE and all(
            picture.parts[: len(folder)] == folder for picture in pictures
        ):
            return file
    return None


def listed_labels(listing: File) -> dict[str, object] | None:
    """Returns the labels by path in StyleGAN's `dataset.json`, or `None` for another file."""
    try:
        with listing.open() as stream:
            pairs = json.load(stream)["labels"] or ()
        return {"/".join([*listing.parts[:-1], name]): label for name, label in pairs}
    except (ValueError, TypeError, KeyError, zipfile.BadZipFile, zlib.error):
        return None


def listed_classes(labels: dict[str, object], files: Sequence[File]) -> np.ndarray | None:
    """Returns each file's class in `labels`, or `None` if they do not give all files one."""
    classes = [labels.get("/".join(file.parts)) for file in files]
    for file, label in zip(files, classes, strict=True):
        if not isinstance(label, int | str):
            if labels:
                warnings.warn(
                    f"The pictures have no labels: {LABELS_FILE} gives {file.location} no class.",
                    stacklevel=2,
                )
            return None
    return np.array(classes)
