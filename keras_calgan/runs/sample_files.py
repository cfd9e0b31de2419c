"""Samples as files: an array, a table, a folder of images, one picture or an animation."""

import itertools
import math
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from keras import ops
from PIL import GifImagePlugin, Image

from keras_calgan import files, grids, plots
from keras_calgan.arguments import whole_number
from keras_calgan.data import Tables, table_files
from keras_calgan.data.ranges import infer_range
from keras_calgan.data.schema import Name
from keras_calgan.data.table_writing import write_table
from keras_calgan.model import CalibratedGAN
from keras_calgan.types import FilePath, Range, Shape

MOST_IN_ONE_PICTURE = 4096
MOST_IN_AN_ANIMATION = 256
# Pillow warns of any larger picture when it is opened.
MOST_PIXELS = 89_000_000
_MOST_POINTS = 5000
_PIXELS_AT_ONCE = 2**22
_FRAMES_BETWEEN_STOPS = 15

# One class for all samples, one for each, or none.
_Classes = int | str | np.ndarray | None


def write_samples(
    model: CalibratedGAN,
    path: FilePath,
    count: int,
    seed: int | None = None,
    label: int | str | None = None,
    refine: bool | int = False,
    overwrite: bool = False,
    truncation: float = 1.0,
    where: Mapping[Name, object] | None = None,
) -> None:
    """Writes samples in flat memory. Nothing appears at `path` until all of it is written.

    Example:
        ```python
        kc.runs.write_samples(image_model, "pictures", 100, seed=0)
        kc.runs.write_samples(image_model, "grid.png", 16, seed=0)
        ```

    Args:
        model: A trained model.
        path: An `.npy` file, a `.png` grid or scatter plot, or a new or empty folder for PNG
            files. A conditional model's classes take turns, and each gets a subfolder. A table
            goes to a `.csv`, `.tsv` or `.parquet` file, or to a `.png` of its columns.
        count: How many samples. A grid holds at most 4,096 of them and 89 million pixels, and a
            scatter plot shows the first 5,000.
        seed: As in `sample`.
        label: One class for all of them.
        refine: As in `sample`.
        overwrite: Whether an existing file may be replaced. A folder's contents never are.
        truncation: As in `sample`.
        where: As in `sample`.
    """
    table = model.codec if isinstance(model.codec, Tables) else None
    endings = (*table_files.ENDINGS, ".png") if table else (".npy", ".png", "")
    path, ending = _target(path, overwrite, endings)
    shape = _example_shape(model, needs_pictures=ending == "")
    count = whole_number("count", count)
    is_grid = ending == ".png" and _makes_pictures(model)
    if is_grid:
        _check_count(count, shape, MOST_IN_ONE_PICTURE)
    labels = _labels(model, count, label)
    batches = model.sample_batches(count, seed, labels, refine, truncation, where)
    with files.atomic_path(path) as partial:
        if table and ending == ".png":
            plots.table(pd.concat(itertools.islice(batches, 2))).savefig(partial)
        elif table:
            write_table(partial, batches, ending, table.whole_days)
        elif ending == ".npy":
            _write_array(partial, batches, count)
        elif ending == "":
            _write_folder(partial, _Painter(model).images(batches), labels, model, count)
        elif is_grid:
            _grid(_Painter(model).images(batches, deep=False), count).save(partial)
        else:
            rows = itertools.islice(itertools.chain.from_iterable(batches), _MOST_POINTS)
            plots.samples(np.stack(list(rows)), codec=model.codec).savefig(partial)


def write_interpolation(
    model: CalibratedGAN,
    path: FilePath,
    count: int = 16,
    seed: int | None = None,
    label: int | str | None = None,
    overwrite: bool = False,
) -> None:
    """Writes a looping `.gif` of `count` images that walk between four points of noise each.

    A GIF has no partial transparency, so RGBA images are shown on a chequered ground. The
    arguments are those of `write_samples`, and `count` is at most 256.

    Example:
        ```python
        kc.runs.write_interpolation(image_model, "walk.gif", count=4, seed=0)
        ```
    """
    path, _ = _target(path, overwrite, (".gif",))
    shape = _example_shape(model, needs_pictures=True)
    _check_count(whole_number("count", count), shape, MOST_IN_AN_ANIMATION)
    rng = np.random.default_rng(None if seed is None else whole_number("seed", seed, 0))
    noise = model.prior.sample((4 * count, *model.latent_shape), int(rng.integers(2**31)))
    stops = np.split(ops.convert_to_numpy(noise), 4)
    labels, painter = _labels(model, count, label), _Painter(model)
    size = max(1, _PIXELS_AT_ONCE // math.prod(shape[:2]))
    parts = [slice(start, start + size) for start in range(0, count, size)]

    def frame(noise: np.ndarray) -> Image.Image:
        batches = (
            model.generate(noise[part], labels[part] if isinstance(labels, np.ndarray) else labels)
            for part in parts
        )
        return grids.opaque(_grid(painter.images(batches, deep=False), count))

    # A straight line would pass through noise that is shorter than any seen in training.
    frames = (
        frame(np.cos(angle) * start + np.sin(angle) * end)
        for start, end in itertools.pairwise([*stops, stops[0]])
        for angle in np.linspace(0, np.pi / 2, _FRAMES_BETWEEN_STOPS, endpoint=False)
    )
    with files.atomic_path(path) as partial:
        _write_animation(partial, frames)


def _target(given: FilePath, overwrite: bool, endings: tuple[str, ...]) -> tuple[Path, str]:
    path = Path(given).expanduser().resolve()
    ending = files.ending(path)
    if ending not in endings:
        kinds = ", ".join(ending or "a folder" for ending in endings)
        raise ValueError(f"Cannot write {path.name}. Choose one of: {kinds}.")
    if ending == "" and not files.is_vacant(path):
        raise FileExistsError(f"{path} is in use. Choose a new or empty folder.")
    if path.is_file() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or ask to overwrite it.")
    return path, ending


def _makes_pictures(model: CalibratedGAN) -> bool:
    return model.codec is not None and model.codec.plot == "image_grid"


def _example_shape(model: CalibratedGAN, needs_pictures: bool) -> Shape:
    if model.units is None:
        raise ValueError("The model has not been trained. Call `model.fit(data)` first.")
    if needs_pictures and not _makes_pictures(model):
        raise ValueError(
            f"Samples of shape {model.units.shape} are not images. Write an .npy or a .png plot."
        )
    return model.units.shape


def _check_count(count: int, shape: Shape, most: int) -> None:
    height, width = shape[:2]
    most = max(1, min(most, MOST_PIXELS // ((height + 1) * (width + 1))))
    if count > most:
        raise ValueError(
            f"One picture holds at most {most} samples of this size. Write a folder or an .npy."
        )


def _labels(model: CalibratedGAN, count: int, label: int | str | None) -> _Classes:
    return model.condition.in_turns(count) if label is None else label


class _Painter:
    """Turns samples into images, all on one scale: the model's, or else the first batch's."""

    def __init__(self, model: CalibratedGAN) -> None:
        self._range: Range | None = model.units.data_range if model.units else None

    def images(self, batches: Iterable[np.ndarray], deep: bool = True) -> Iterator[Image.Image]:
        """Yields grey, RGB or RGBA images. With `deep`, uint16 grey ones keep their 16 bits."""
        for batch in batches:
            keeps_bits = deep and batch.dtype == np.uint16 and batch.shape[3:] in ((), (1,))
            self._range = self._range or infer_range(batch)
            # One at a time, since scaling makes several float copies.
            for sample in batch:
                pixels = sample if keeps_bits else grids.to_uint8(sample[None], self._range)[0]
                yield Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _grid(images: Iterator[Image.Image], count: int) -> Image.Image:
    """Pastes images in rows, a pixel apart, on white or, if they have alpha, on nothing."""
    first, columns = next(images), math.ceil(math.sqrt(count))
    width, height = first.width + 1, first.height + 1
    size = (columns * width - 1, math.ceil(count / columns) * height - 1)
    grid = Image.new(first.mode, size, 0 if first.mode == "RGBA" else "white")
    for index, image in enumerate(itertools.chain([first], images)):
        grid.paste(image, (index % columns * width, index // columns * height))
    return grid


def _write_animation(path: Path, frames: Iterator[Image.Image]) -> None:
    """Encodes a frame at a time. `Image.save` would hold them all."""
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            indexed = frame.convert("P", palette=Image.Palette.ADAPTIVE)
            if index == 0:
                file.writelines(GifImagePlugin.getheader(indexed, info={"loop": 0})[0])
            chunks = GifImagePlugin.getdata(indexed, duration=80, include_color_table=True)
            file.writelines(chunks)
            chunks.clear()  # Pillow keeps the list in a reference cycle.
        file.write(b";")


def _write_array(path: Path, batches: Iterator[np.ndarray], count: int) -> None:
    with path.open("wb") as file:
        for index, batch in enumerate(map(np.ascontiguousarray, batches)):
            if index == 0:
                header = np.lib.format.header_data_from_array_1_0(batch)
                shape = (count, *batch.shape[1:])
                np.lib.format.write_array_header_1_0(file, header | {"shape": shape})
            file.write(batch.data)


def _write_folder(
    folder: Path, images: Iterator[Image.Image], labels: _Classes, model: CalibratedGAN, count: int
) -> None:
    digits = len(str(count - 1))
    for index, image in enumerate(images):
        label = labels[index] if isinstance(labels, np.ndarray) else labels
        name = model.condition.name(label)
        parent = folder if name is None else folder / _folder_name(name)
        parent.mkdir(parents=True, exist_ok=True)
        image.save(parent / f"{index:0{digits}d}.png")


def _folder_name(name: str) -> str:
    """Escapes a class name so that it names one visible folder, on any system."""
    escaped = "".join(
        urllib.parse.quote(c, safe="") if c in '%/\\:*?"<>|' or c < " " else c for c in name
    )
    return "%2E" + escaped[1:] if escaped.startswith(".") else escaped or "%"
