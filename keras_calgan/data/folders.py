"""Reading a folder of pictures."""

import os
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from keras_calgan.data import images
from keras_calgan.data.image_store import ImageStore
from keras_calgan.data.sources import ArraySource

LARGEST_KEPT_SIDE = 128
DEFAULT_SIDE = 64
# A folder with this file holds a run's own pictures, which must never become training data.
RUN_MARKER = "calgan-run.json"
_FILES_PER_TASK = 16

Result = TypeVar("Result")


def read_folder(folder: Path, size: images.Size | None) -> ArraySource:
    """Decodes every image below `folder`. Its subfolders are the classes, if they hold all."""
    paths = sorted(_image_paths(folder, frozenset()))
    if not paths:
        raise ValueError(
            f"There are no images in {folder}. Expected files that end in "
            f"{', '.join(sorted(images.SUFFIXES))}."
        )
    size = size or default_size(list(_in_parallel(images.upright_size, paths)))
    store = ImageStore(_in_parallel(lambda path: images.decode(path, size), paths))
    parts = [path.parts[len(folder.parts) :] for path in paths]
    if any(len(part) == 1 for part in parts):
        return ArraySource(store)
    names, labels = np.unique([part[0] for part in parts], return_inverse=True)
    return ArraySource(store, labels, names.tolist())


def default_size(sizes: list[images.Size]) -> images.Size:
    """Keeps a small common size, shrinks a large one, and makes mixed sizes square."""
    if len(set(sizes)) > 1:
        side = min(DEFAULT_SIDE, statistics.median_low(map(min, sizes)))
        return (side, side)
    height, width = sizes[0]
    factor = 1 if max(height, width) <= LARGEST_KEPT_SIDE else DEFAULT_SIDE / max(height, width)
    return (max(1, round(height * factor)), max(1, round(width * factor)))


def _image_paths(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if folder.resolve() in ancestors:  # A symbolic link that points back up.
        return
    ancestors |= {folder.resolve()}
    for entry in os.scandir(folder):
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
            continue
        path = folder / entry.name
        if entry.is_dir():
            if not (path / RUN_MARKER).exists():
                yield from _image_paths(path, ancestors)
        elif path.suffix.lower() in images.SUFFIXES:
            yield path


def _in_parallel(function: Callable[[Path], Result], paths: list[Path]) -> Iterator[Result]:
    workers = os.cpu_count() or 1
    tasks = [paths[i : i + _FILES_PER_TASK] for i in range(0, len(paths), _FILES_PER_TASK)]
    # A window at a time bounds the memory, and the wait before a bad file is reported.
    window = 8 * workers
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(tasks), window):
            for done in pool.map(
                lambda task: [*map(function, task)], tasks[start : start + window]
            ):
                yield from done
