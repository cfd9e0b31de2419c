"""`load`: from the name of some data to batches of it."""

import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.data import images, mixture
from keras_calgan.data.folders import default_size, read_folder
from keras_calgan.data.image_store import ImageStore
from keras_calgan.data.sources import DEFAULT_BATCH_SIZE, ArraySource, as_source, select_fields

_EXAMPLE_AND_LABEL_KEYS = {"x_train": "y_train", "x": "y", "images": "labels", "data": "labels"}
_TFDS_NAME = re.compile(r"[a-z]\w*(/[\w.-]+)?(:[\d.*]+)?")


def load(
    source: str | os.PathLike[str],
    image_size: int | tuple[int, int] | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
) -> ArraySource:
    """Loads data for `fit`, in its own units.

    Example:
        ```python
        model.fit(keras_calgan.data.load("photos", image_size=64), epochs=100)
        ```

    Args:
        source: A folder of images, an `.npy` or `.npz` file, the name of a TensorFlow Datasets
            data set, or `"mixture"`.
        image_size: A side, or `(height, width)`. Images are cropped to the centre and resized.
        batch_size: Examples per batch.

    Returns:
        A `keras.utils.PyDataset` of examples, with `labels` and `class_names` where it has them.
    """
    whole_number("batch_size", batch_size)
    size = _as_size(image_size)
    path = Path(source).expanduser()
    if source == "mixture":
        data = _resized(ArraySource(mixture.sample()), size)
    elif path.is_dir():
        data = read_folder(path, size)
    elif path.exists():
        data = _resized(_read_arrays(path), size)
    elif isinstance(source, str) and _is_tfds_name(source):
        data = _read_tfds(source, size)
    else:
        raise FileNotFoundError(f"There is no file or folder named {path}. Check the path.")
    return ArraySource(data.examples, data.labels, data.class_names, batch_size)


def _as_size(image_size: Any) -> images.Size | None:
    if image_size is None:
        return None
    sides = [image_size] * 2 if np.isscalar(image_size) else list(image_size)
    if len(sides) != 2:
        raise ValueError(f"`image_size` is a side or `(height, width)`. Received: {image_size}")
    height, width = (whole_number("image_size", side) for side in sides)
    if height * width > images.MAX_PIXELS:
        raise ValueError(f"`image_size` may have at most {images.MAX_PIXELS:,} pixels.")
    return (height, width)


def _resized(data: ArraySource, size: images.Size | None) -> ArraySource:
    if size is None or data.examples.shape[1:3] == size:
        return data
    if data.examples.ndim not in (3, 4):
        raise ValueError(
            f"`image_size` applies to images, but the data has shape {data.examples.shape}. "
            "Leave it out."
        )
    return ArraySource(ImageStore(images.resize(x, size) for x in data.examples), data.labels)


def _read_arrays(path: Path) -> ArraySource:
    if path.suffix.lower() not in (".npy", ".npz"):
        raise ValueError(f"Cannot read {path}. Give a folder of images, an .npy or an .npz file.")
    arrays: tuple[np.ndarray, np.ndarray | None]
    try:
        contents = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(contents, np.ndarray):
            arrays = (contents, None)
        else:
            with contents:
                arrays = _select_arrays(contents)
        source = as_source(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        reason = "it does not hold plain numeric arrays" if "pickle" in str(error) else error
        raise ValueError(f"Cannot read {path}: {reason}") from None
    assert isinstance(source, ArraySource)
    return source


def _select_arrays(archive: Any) -> tuple[np.ndarray, np.ndarray | None]:
    keys = {key.lower(): key for key in archive.files}
    if len(keys) == 1:
        return archive[archive.files[0]], None
    for examples, labels in _EXAMPLE_AND_LABEL_KEYS.items():
        if examples in keys:
            return archive[keys[examples]], archive[keys[labels]] if labels in keys else None
    raise ValueError(
        f"cannot tell which of {archive.files} holds the examples. "
        f"Save them under one of the keys {', '.join(_EXAMPLE_AND_LABEL_KEYS)}."
    )


def _is_tfds_name(source: str) -> bool:
    looks_like_a_path = source.endswith((".npy", ".npz")) or Path(source.split("/")[0]).exists()
    return not looks_like_a_path and _TFDS_NAME.fullmatch(source) is not None


def _read_tfds(name: str, size: images.Size | None) -> ArraySource:
    missing = f"There is no file or folder named {name}"
    try:
        import tensorflow_datasets as tfds
    except ImportError:
        raise FileNotFoundError(
            f"{missing}. To read a TensorFlow Datasets name, install this package's `tfds` extra."
        ) from None
    try:
        # TensorFlow Datasets reads this variable only when it is first imported.
        splits, info = tfds.load(name, data_dir=os.environ.get("TFDS_DATA_DIR"), with_info=True)
    except tfds.core.registered.DatasetNotFoundError:
        raise FileNotFoundError(f"{missing}, and TensorFlow Datasets has no such name.") from None
    dataset = splits["train"] if "train" in splits else next(iter(splits.values()))
    feature, label_feature = select_fields(dict(info.features.items()))
    labels = []

    def rows() -> Iterator[np.ndarray]:
        for element in dataset.as_numpy_iterator():
            example, label = select_fields(element)
            labels.append(label)
            yield example

    examples: Any
    if len(feature.shape) < 2:
        examples = _resized(ArraySource(np.stack(list(rows()))), size).examples
    else:
        if size is None and None in feature.shape[:2]:
            size = default_size([row.shape[:2] for row in rows()])
            labels.clear()
        examples = ImageStore(row if size is None else images.resize(row, size) for row in rows())
    if not isinstance(label_feature, tfds.features.ClassLabel):
        return ArraySource(examples)
    return ArraySource(examples, np.array(labels), label_feature.names)
