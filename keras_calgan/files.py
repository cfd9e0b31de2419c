"""Our files: where the cache is, and writing so that no crash or other program loses any."""

import contextlib
import glob
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from keras_calgan.types import FilePath

PARTIAL_PREFIX = ".keras-calgan-partial-"
# Our own hidden files, and those that file managers leave in any folder that they show.
_CLUTTER = (".keras-calgan-", ".DS_Store", "Thumbs.db", "desktop.ini")
_ENDINGS_WITH_DIGITS = (".7z", ".h5", ".hdf5", ".jp2", ".mp4", ".pt2")


def cache_folder() -> Path:
    """Returns `$KERAS_CALGAN_CACHE`, or else the user's cache folder, and creates it."""
    folder = Path(
        os.environ.get("KERAS_CALGAN_CACHE") or platformdirs.user_cache_dir("keras_calgan")
    ).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def ending(path: Path) -> str:
    """Returns the ending that names a kind of file, or "" for a folder, such as `out.v2`."""
    suffix = path.suffix.lower()
    names_a_kind = suffix[1:].isalpha() or suffix in _ENDINGS_WITH_DIGITS
    return suffix if names_a_kind and not path.is_dir() else ""


def is_vacant(path: Path) -> bool:
    """Whether nothing is at `path`, or only a folder that its owner would call empty."""
    if path.is_dir():
        return all(entry.name.startswith(_CLUTTER) for entry in path.iterdir())
    return not path.exists()


@contextlib.contextmanager
def provisional_folder(path: Path) -> Iterator[None]:
    """Creates a folder and its parents, and afterwards removes the new ones that are empty."""
    new = list(itertools.takewhile(lambda folder: not folder.exists(), [path, *path.parents]))
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            for folder in new:
                folder.rmdir()


@contextlib.contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """Yields a temporary path with the same name, and moves it to `path` on success.

    A folder that is already at `path` stays, and receives the contents of the temporary one:
    Windows renames nothing onto a folder, and no system onto a mount point.
    """
    path = Path(path)
    with _scratch(path) as partial:
        yield partial
        _flush(partial)
        _move(partial, path)


@contextlib.contextmanager
def patient_path(path: Path) -> Iterator[Path]:
    """Like `atomic_path`, for a file that another program may hold open.

    Windows cannot replace such a file. The new version then waits beside it, as
    `name.pending-1.ending`, where `newest` finds it, until `catch_up` can move it in.
    """
    with _scratch(path) as partial:
        yield partial
        _flush(partial)
        pending = _pending(path)
        if not pending:
            with contextlib.suppress(PermissionError):
                _move(partial, path)
        if partial.exists():
            _move(partial, path.with_stem(f"{path.stem}.pending-{max(pending, default=0) + 1}"))
            catch_up(path)


def newest(path: Path) -> Path:
    """Returns where the latest version that `patient_path` wrote is."""
    pending = _pending(path)
    return pending[max(pending)] if pending else path


def catch_up(path: Path) -> None:
    """Moves the latest version of a file to `path`, unless that is still held open."""
    pending = _pending(path)
    # In this order, whatever is left still has the latest version under the highest number.
    with contextlib.suppress(PermissionError):
        for number in sorted(pending)[:-1]:
            pending[number].unlink()
        if pending:
            pending[max(pending)].replace(path)


def _pending(path: Path) -> dict[int, Path]:
    files = path.parent.glob(f"{glob.escape(path.stem)}.pending-*{path.suffix}")
    numbered = {file.stem.rpartition(".pending-")[2]: file for file in files}
    return {int(number): file for number, file in numbered.items() if number.isdecimal()}


@contextlib.contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    home = path if path.is_dir() else path.parent
    with provisional_folder(home):
        folder = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=home))
        try:
            yield folder / (path.name or "contents")
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _flush(path: Path) -> None:
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for name in os.listdir(source):
            _move(source / name, target / name)
    else:
        source.replace(target)
