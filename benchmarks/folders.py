"""Times `data.load` on folders beside `keras.utils.image_dataset_from_directory`."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
from PIL import Image
from timing import peak_memory, race

import keras_calgan as kc


def write_folder(folder, count, size, suffix):
    """Writes smooth random pictures with some grain, which compress about as photos do."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for index in range(min(count, 50)):
        coarse = Image.fromarray(rng.integers(20, 236, (8, 8, 3), "uint8")).resize(
            size, Image.Resampling.BICUBIC
        )
        grain = rng.integers(-8, 9, (size[1], size[0], 3))
        Image.fromarray((np.asarray(coarse) + grain).clip(0, 255).astype("uint8")).save(
            folder / f"{index}{suffix}"
        )
    for index in range(50, count):
        (folder / f"{index}{suffix}").hardlink_to(folder / f"{index % 50}{suffix}")
    return folder


def read(batches):
    for _ in batches:
        pass


def compare(folder, side, title):
    def theirs():
        return keras.utils.image_dataset_from_directory(
            folder,
            None,
            batch_size=64,
            image_size=(side, side),
            crop_to_aspect_ratio=True,
            verbose=False,
        )

    first = {
        "image_dataset_from_directory": lambda: read(theirs()),
        "data.load": lambda: read(kc.data.load(folder, side, 64)),
    }
    race(f"{title}: first pass", first, unit="pass", rounds=3)
    dataset, source = theirs(), kc.data.load(folder, side, 64)
    batches = np.array_split(np.random.default_rng(0).permutation(source.size), len(source))
    later = {
        "image_dataset_from_directory": lambda: read(dataset),
        "data.load": lambda: read(map(source.take, batches)),
    }
    race(f"{title}: later passes, shuffled", later, unit="pass", rounds=3)


def growth(folder):
    start = time.perf_counter()
    read(source := kc.data.load(folder, 64))
    print(f"{source.size:,} files: {time.perf_counter() - start:.1f} s", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for files in (count, 10 * count):
            folder = write_folder(root / str(files), files, (96, 96), ".jpg")
            code = "import sys, folders; folders.growth(sys.argv[1])"
            print(f"  peak memory {peak_memory('-c', code, folder):.0f} MiB")
        compare(
            write_folder(root / "photos", count // 4, (1024, 768), ".jpg"),
            64,
            "1024x768 JPEG to 64x64",
        )
        compare(
            write_folder(root / "medium", count, (178, 218), ".jpg"), 64, "178x218 JPEG to 64x64"
        )
        compare(write_folder(root / "tiny", count, (32, 32), ".png"), 32, "32x32 PNG")
