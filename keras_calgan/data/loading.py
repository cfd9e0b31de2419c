"""`load`: from the name of some data to batches of it."""

import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.data import mixture, table_files
from keras_calgan.data.image_store import ImageStore
from keras_calgan.data.pictures import open_pictures
from keras_calgan.data.resizing import Size, as_size, check_channels_last, default_size, resize
from keras_calgan.data.sources import ArraySource, Rows, as_source, select_fields
from keras_calgan.types import Batch, Config, FilePath

_EXAMPLE_AND_LABEL_KEYS = {
    "x_train": "y_train",
    "x": "y",
    "images": "labels",
    "data": "labels",
    "arr_0": "arr_1",
}
_TFDS_NAME = re.compile(r"[a-z]\w*(/[\w.-]+)?(:[\d.*]+)?")


def load(
    source: FilePath,
    image_size: int | tuple[int, int] | None = None,
    batch_size: int | None = None,
    table_options: Config | None = None,
) -> ArraySource:
    """Loads data for `fit`, in its own units.

    Example:
        ```python
        data = kc.data.load("photos", image_size=8)
        print(data.examples.shape, data.class_names)
        image_model.fit(data, verbose=0)
        ```

    Args:
        source: A folder or a `.zip` of images, a `.csv`, `.tsv` or `.parquet` table, an `.npy`
            or `.npz` file, the name of a TensorFlow Datasets data set, or `"mixture"`.
        image_size: A side, or `(height, width)`. Images are cropped to the centre and resized.
        batch_size: Examples per batch. By default 32 images or 64 vectors.
        table_options: For a table, arguments of `read_table`.

    Returns:
        A `keras.utils.PyDataset` of examples, with `labels` and `class_names` where it has them.
    """
    if batch_size is not None:
        whole_number("batch_size", batch_size)
    size = None if image_size is None else as_size(image_size)
    path = Path(source).expanduser()
    if table_files.is_table_file(path):
        table = as_source(table_files.read_table(path, **table_options or {}), batch_size)
        assert isinstance(table, ArraySource)
        return _resized(table, size)
    if table_options:
        raise ValueError(f"{source} is no table, so leave out the options that are for tables.")
    if source == "mixture":
        data = _resized(ArraySource(mixture.sample()), size)
    elif path.is_dir() or (path.suffix.lower() == ".zip" and path.exists()):
        data = open_pictures(path).read(size)
    elif path.exists():
        data = _resized(_read_arrays(path), size)
    elif isinstance(source, str) and _is_tfds_name(source):
        data = _read_tfds(source, size)
    else:
        raise FileNotFoundError(f"There is no file or folder named {path}. Check the path.")
    return ArraySource(data.examples, data.labels, data.class_names, batch_size)


def _resized(data: ArraySource, size: Size | None) -> ArraySource:
    if size is None:
        return data
    if len(data.examples.shape) not in (3, 4):
        raise ValueError(
            f"`image_size` applies to images, but the data has shape {data.examples.shape}. "
            "Leave it out."
        )
    check_channels_last(data.examples.shape[1:])
    if data.examples.shape[1:3] == size:
        return data
    return ArraySource(
        ImageStore.of(resize(x, size) for batch, _ in data.batches() for x in batch), data.labels
    )


def _read_arrays(path: Path) -> ArraySource:
    if path.suffix.lower() not in (".npy", ".npz"):
        raise ValueError(
            f"Cannot read {path}. Give a folder or a .zip of images, an .npy or .npz file, or a "
            'table as .csv, .tsv or .parquet. From a spreadsheet, save it as "CSV UTF-8".'
        )
    arrays: Batch
    try:
        contents = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(contents, np.ndarray):
            arrays = (contents, None)
        else:
            with contents:
                arrays = _select_arrays(contents)
        source = as_source(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        pickled = "it does not hold plain arrays. Save numbers, and names with `.astype(str)`."
        reason = pickled if "pickle" in str(error) else error
        raise ValueError(f"Cannot read {path}: {reason}") from None
    assert isinstance(source, ArraySource)
    return source


def _select_arrays(archive: Mapping[str, np.ndarray]) -> Batch:
    keys = {key.lower(): key for key in archive}
    if len(keys) == 1:
        return archive[next(iter(archive))], None
    for examples, labels in _EXAMPLE_AND_LABEL_KEYS.items():
        if examples in keys:
            found = archive[keys[labels]] if labels in keys else None
            # An unnamed second array may as well be more examples.
            if labels == "arr_1" and found is not None and found.ndim > 2:
                break
            return archive[keys[examples]], found
    if {"mu", "sigma"} <= keys.keys():
        raise ValueError(
            "it holds Frechet statistics (`mu` and `sigma`), not examples. Pass it as `real` to "
            "`evaluate`, and train on the data that it was computed from."
        )
    raise ValueError(
        f"cannot tell which of {list(archive)} holds the examples. Save them under the key `x`, "
        "and any labels under `y`."
    )


def _is_tfds_name(source: str) -> bool:
    looks_like_a_path = source.endswith((".npy", ".npz")) or Path(source.split("/")[0]).exists()
    return not looks_like_a_path and _TFDS_NAME.fullmatch(source) is not None


def _read_tfds(name: str, size: Size | None) -> ArraySource:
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

    examples: Rows
    if len(feature.shape) < 2:
        examples = _resized(ArraySource(np.stack(list(rows()))), size).examples
    else:
        if size is None and None in feature.shape[:2]:
            size = default_size([row.shape[:2] for row in rows()])
            labels.clear()
        examples = ImageStore.of(row if size is None else resize(row, size) for row in rows())
    if not isinstance(label_feature, tfds.features.ClassLabel):
        return ArraySource(examples)
    return ArraySource(examples, np.array(labels), label_feature.names)
