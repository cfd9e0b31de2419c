"""Samples as files: an array, a folder of images, one picture or an animation."""

import os
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops
from PIL import Image

from keras_calgan import pictures, plots
from keras_calgan.arguments import whole_number
from keras_calgan.files import atomic_path
from keras_calgan.model import CalibratedGAN

MOST_IN_ONE_PICTURE = 4096
MOST_IN_AN_ANIMATION = 256


def write_samples(
    model: CalibratedGAN,
    path: str | os.PathLike[str],
    count: int,
    seed: int | None = None,
    label: int | str | None = None,
    refine: bool | int = False,
    overwrite: bool = False,
) -> None:
    """Writes samples in flat memory. Nothing appears at `path` until all of it is there.

    Args:
        model: A trained model.
        path: An `.npy` file, a `.png` grid or scatter plot, or a folder for PNG files. A
            conditional model's classes take turns, and each gets a subfolder.
        count: How many samples.
        seed: As in `sample`.
        label: One class for all of them.
        refine: As in `sample`.
        overwrite: Whether an existing file may be replaced. A folder's contents never are.
    """
    path, suffix = _target(path, overwrite, (".npy", ".png", ""))
    labels = _labels(model, whole_number("count", count), label)
    batches = model.sample_batches(count, seed, labels, refine)
    units = _units(model, needs_pictures=suffix == "")
    if suffix == ".png" and pictures.is_picture(units.shape):
        _check_count(count, MOST_IN_ONE_PICTURE)
    with atomic_path(path) as partial:
        if suffix == ".npy":
            with partial.open("wb") as file:
                descr = np.lib.format.dtype_to_descr(np.dtype(units.dtype))
                header = {"descr": descr, "fortran_order": False, "shape": (count, *units.shape)}
                np.lib.format.write_array_header_1_0(file, header)
                file.writelines(batch.tobytes() for batch in batches)
        elif suffix == "":
            _write_folder(partial, batches, labels, model, count)
        elif pictures.is_picture(units.shape):
            grid = pictures.tile(np.concatenate(list(batches)), None, units.data_range)
            Image.fromarray(grid).save(partial)
        else:
            plots.scatter(next(batches)).savefig(partial)


def write_interpolation(
    model: CalibratedGAN,
    path: str | os.PathLike[str],
    count: int = 16,
    seed: int | None = None,
    label: int | str | None = None,
    overwrite: bool = False,
) -> None:
    """Writes a looping `.gif` of `count` images that walk between four points of noise each."""
    path, _ = _target(path, overwrite, (".gif",))
    units = _units(model, needs_pictures=True)
    _check_count(whole_number("count", count), MOST_IN_AN_ANIMATION)
    shape = (4 * count, *model.latent_shape)
    noise_seed = int(np.random.default_rng(seed).integers(2**31))
    stops = np.split(ops.convert_to_numpy(model.prior.sample(shape, noise_seed)), 4)
    labels, frames = _labels(model, count, label), []
    for start, end in zip(stops, [*stops[1:], stops[0]], strict=True):
        # A straight line would pass through noise that is shorter than any seen in training.
        for angle in np.linspace(0, np.pi / 2, 15, endpoint=False):
            images = model.generate(np.cos(angle) * start + np.sin(angle) * end, labels)
            frames.append(Image.fromarray(pictures.tile(images, None, units.data_range)))
    with atomic_path(path) as partial:
        frames[0].save(partial, save_all=True, append_images=frames[1:], duration=80, loop=0)


def _target(path: Any, overwrite: bool, suffixes: tuple[str, ...]) -> tuple[Path, str]:
    path = Path(path).expanduser().resolve()
    is_folder = path.is_dir() or not path.suffix[1:].isalpha()
    suffix = "" if is_folder else path.suffix.lower()
    if suffix not in suffixes:
        kinds = ", ".join(suffix or "a folder" for suffix in suffixes)
        raise ValueError(f"Cannot write {path.name}. Choose one of: {kinds}.")
    if path.is_dir() and (any(path.iterdir()) or path == Path.cwd()):
        raise FileExistsError(f"{path} is in use. Choose a new folder.")
    if path.is_file() and (is_folder or not overwrite):
        raise FileExistsError(f"{path} exists. Choose another name, or ask to overwrite it.")
    return path, suffix


def _units(model: CalibratedGAN, needs_pictures: bool) -> Any:
    if model.units is None:
        raise ValueError("The model has not been trained. Call `model.fit(data)` first.")
    if needs_pictures and not pictures.is_picture(model.units.shape):
        raise ValueError(
            f"Samples of shape {model.units.shape} are not images. Write an .npy or a .png plot."
        )
    return model.units


def _check_count(count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"One picture holds at most {limit} samples. Write a folder or an .npy.")


def _labels(model: CalibratedGAN, count: int, label: Any) -> Any:
    if label is not None or not model.num_classes:
        return label
    return np.arange(count, dtype="int32") % model.num_classes


def _write_folder(
    folder: Path, batches: Iterator[np.ndarray], labels: Any, model: CalibratedGAN, count: int
) -> None:
    units = _units(model, needs_pictures=True)
    names = model.class_names or [str(index) for index in range(model.num_classes or 0)]
    digits, index = len(str(count - 1)), 0
    for batch in batches:
        keeps_16_bits = batch.dtype == np.uint16 and batch.shape[3:] in ((), (1,))
        for pixels in batch if keeps_16_bits else pictures.to_uint8(batch, units.data_range):
            label = labels[index] if np.ndim(labels) else labels
            name = label if label is None or isinstance(label, str) else names[label]
            parent = folder if name is None else folder / _folder_name(name)
            parent.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
            image.save(parent / f"{index:0{digits}d}.png")
            index += 1


def _folder_name(name: str) -> str:
    """Escapes a class name so that it names one visible folder, on any system."""
    escaped = "".join(
        urllib.parse.quote(c, safe="") if c in '%/\\:*?"<>|' or c < " " else c for c in name
    )
    return "%2E" + escaped[1:] if escaped.startswith(".") else escaped or "%"
