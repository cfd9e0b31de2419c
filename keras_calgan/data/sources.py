"""One view of everything that `fit` accepts: batches of NumPy examples and labels."""

import itertools
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Protocol

import keras
import numpy as np
import pandas as pd

from keras_calgan.arguments import whole_number
from keras_calgan.data.schema import Schema
from keras_calgan.keras_internals import dataset_stages
from keras_calgan.types import Batch, Data, Labels, Samples, Shape, Source

if TYPE_CHECKING:
    import tensorflow as tf


class Rows(Protocol):
    """What an `ArraySource` needs of an array."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice | np.ndarray, /) -> np.ndarray: ...


def default_batch_size(shape: Shape) -> int:
    """The batch size for data that has none. Large examples learn sooner from more, small steps."""
    return 32 if len(shape) >= 2 else 64


class ArraySource(keras.utils.PyDataset):
    """Examples that can be read in any order. `data.load` returns one.

    Iterating gives batches of examples in their stored order. `fit` shuffles them itself, and a
    conditional model reads `labels`.

    Example:
        ```python
        data = kc.data.ArraySource(images, np.arange(len(images)) % 2, ["cat", "dog"])
        first_batch = data[0]
        ```

    Attributes:
        examples: An array, or an object with an array's `shape`, `dtype` and indexing.
        labels: One label per example, or `None`.
        class_names: The name of each class, or `None`.
        batch_size: Examples per batch. If you leave it out, `fit` takes its recipe's.
        schema: For a table, the columns that `examples` holds as numbers.
    """

    def __init__(
        self,
        examples: Rows,
        labels: np.ndarray | None = None,
        class_names: Sequence[str] | None = None,
        batch_size: int | None = None,
        schema: Schema | None = None,
    ) -> None:
        super().__init__()
        if labels is not None and len(labels) != len(examples):
            raise ValueError(
                f"There are {len(examples)} examples but {len(labels)} labels. "
                "Give one label for each example."
            )
        _refuse_gaps(examples)
        self.examples = examples
        self.labels = labels
        self.class_names = class_names
        self.schema = schema
        self.has_own_batches = batch_size is not None
        self.batch_size = whole_number(
            "batch_size",
            default_batch_size(examples.shape[1:]) if batch_size is None else batch_size,
        )
        self.size: int = len(examples)
        self.batch_count = math.ceil(self.size / self.batch_size)

    def __len__(self) -> int:
        return self.batch_count

    def __getitem__(self, index: int) -> np.ndarray:
        start = range(0, self.size, self.batch_size)[index]
        return self.take(slice(start, start + self.batch_size))[0]

    def take(self, rows: slice | np.ndarray) -> Batch:
        """Returns the examples and labels at `rows`."""
        return np.asarray(self.examples[rows]), None if self.labels is None else self.labels[rows]

    def batches(self, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        """Yields one pass of `(examples, labels)`, in order."""
        for start in range(0, self.size, self.batch_size):
            yield self.take(slice(start, start + self.batch_size))

    def preview(self) -> Iterator[Batch]:
        return self.batches()

    def subset(self, rows: np.ndarray) -> "ArraySource":
        """Returns the examples at `rows` as a source of their own, without copying them."""
        labels = None if self.labels is None else self.labels[rows]
        return self.holding(_Subset(self.examples, rows), labels, self.schema)

    def holding(
        self, examples: Rows, labels: np.ndarray | None, schema: Schema | None
    ) -> "ArraySource":
        """Returns other examples with the same class names and batch size."""
        batch_size = self.batch_size if self.has_own_batches else None
        return ArraySource(examples, labels, self.class_names, batch_size, schema)

    def present(self, examples: np.ndarray) -> Samples:
        """Returns some of its examples as they were given: a table's as a DataFrame."""
        return examples if self.schema is None else self.schema.frame(examples)

    def in_batches_of(self, size: int) -> "ArraySource":
        """Returns the same examples with another batch size."""
        return ArraySource(self.examples, self.labels, self.class_names, size, self.schema)


class _Subset:
    def __init__(self, examples: Rows, rows: np.ndarray) -> None:
        self._examples, self._rows = examples, rows
        self.shape, self.dtype = (len(rows), *examples.shape[1:]), examples.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._examples[self._rows[rows]]


class _Adopted:
    def __init__(self, examples: Rows, theirs: Schema, ours: Schema) -> None:
        self._examples, self._theirs, self._ours = examples, theirs, ours
        self.shape, self.dtype = (len(examples), len(ours)), examples.dtype

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._ours.adopt(self._theirs, self._examples[rows])


def under_schema(table: ArraySource, schema: Schema) -> ArraySource:
    """Returns a table with the columns and the categories of `schema`, without copying it."""
    assert table.schema is not None
    return table.holding(_Adopted(table.examples, table.schema, schema), table.labels, schema)


def schema_of(source: Source) -> Schema | None:
    """Returns the columns of a table, and `None` for any other data."""
    return source.schema if isinstance(source, ArraySource) else None


def without_schema(source: Source) -> Source:
    """Returns a table of numbers as plain vectors, and any other data as it is."""
    if not isinstance(source, ArraySource) or source.schema is None:
        return source
    if others := [column.name for column in source.schema if column.kind != "number"]:
        raise ValueError(
            f"Column {others[0]!r} does not hold numbers, so the table cannot be taken for plain "
            "vectors. Drop that column, or leave the codec, range and networks to the model."
        )
    return source.holding(source.examples, source.labels, None)


class StreamSource:
    """Batches that can only be read one after another, possibly without end."""

    def __init__(
        self,
        read: Callable[[np.random.Generator | None], Iterable[object]],
        batch_count: int | None = None,
        class_names: Sequence[str] | None = None,
    ) -> None:
        self._read = read
        self.batch_count = batch_count
        self.class_names = class_names
        self.size: int | None = None
        self.has_own_batches = True

    def batches(self, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        """Yields one pass of `(examples, labels)`. `rng` shuffles batches, where that can be."""
        return map(_copy, self._read(rng))

    def preview(self) -> Iterator[Batch]:
        """Yields batches in random order where it can, since the data may be sorted."""
        return self.batches(np.random.default_rng(0))


class IteratorSource(StreamSource):
    """A Python iterator, which has one pass only."""

    def __init__(self, iterator: Iterator[object]) -> None:
        super().__init__(lambda rng: iterator)
        self._batches = super().batches()

    def batches(self, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        return self._batches

    def preview(self) -> Iterator[Batch]:
        self._batches, ahead = itertools.tee(self._batches)
        return ahead


def as_source(
    data: Data,
    batch_size: int | None = None,
    labels: Labels | None = None,
    example_shape: Shape | None = None,
) -> Source:
    """Wraps an array, an `(examples, labels)` pair, a dataset or an iterator of batches.

    `batch_size` applies to data that is not yet in batches. `example_shape`, when it is known,
    tells whether a `tf.data.Dataset` is. One label stands for all examples of an array.
    """
    if data is None or isinstance(data, str | os.PathLike):
        raise ValueError(
            f"Expected an array or a dataset. Received: {data!r}. "
            "To read a folder, a file or a named data set, pass `keras_calgan.data.load(source)`."
        )
    if batch_size is not None:
        whole_number("batch_size", batch_size)
    if isinstance(data, pd.DataFrame):
        schema, labels = Schema.of(data), None if labels is None else to_numpy(labels)
        return ArraySource(schema.matrix(data), labels, None, batch_size, schema)
    if isinstance(data, tuple | Mapping):
        data, found = select_fields(data)
        labels = found if labels is None else labels
        data = _examples(data)
    if isinstance(data, list) or hasattr(data, "__array__"):
        examples = _examples(data)
        if labels is None:
            return ArraySource(examples, None, None, batch_size)
        labels = to_numpy(labels)
        labels = labels if labels.ndim else np.full(len(examples), labels)
        return ArraySource(examples, labels, None, batch_size)
    if labels is not None:
        raise ValueError("Labels go beside an array only. Let a dataset yield `(x, label)` pairs.")
    if isinstance(data, ArraySource):
        return data.in_batches_of(batch_size) if batch_size else data
    if isinstance(data, StreamSource):
        return data
    if isinstance(data, keras.utils.PyDataset):
        return StreamSource(lambda rng: _read_py_dataset(data, rng), data.num_batches)
    # Data cannot be a tf.data.Dataset unless someone has imported TensorFlow.
    if "tensorflow" in sys.modules and isinstance(data, sys.modules["tensorflow"].data.Dataset):
        return _from_tf_dataset(data, batch_size, example_shape)
    if isinstance(data, Iterator):
        return IteratorSource(data)
    if isinstance(data, Iterable):
        batches = data
        return StreamSource(lambda rng: batches, len(data) if isinstance(data, Sized) else None)
    raise ValueError(
        "Expected an array, a `tf.data.Dataset`, a `keras.utils.PyDataset` or an iterator of "
        f"batches. Received: {type(data).__name__}"
    )


def split_off(source: Source, share: float) -> tuple[ArraySource, ArraySource]:
    """Returns the first examples for training, and the last `share` for validation."""
    if not isinstance(source, ArraySource):
        raise ValueError("`validation_split` needs an array. For a dataset, use `validation_data`.")
    cut = int(source.size * (1 - share))
    if not 0 < cut < source.size:
        raise ValueError(
            f"validation_split={share} leaves no example on one side of {source.size}. "
            "Choose a share between 0 and 1, or use `validation_data`."
        )
    return source.subset(np.arange(cut)), source.subset(np.arange(cut, source.size))


def head(data: Data, count: int) -> Batch:
    """Returns up to `count` examples: a fixed choice from an array, or the first of a stream."""
    source = as_source(data)
    if isinstance(source, ArraySource):
        rows = np.random.default_rng(0).choice(source.size, min(count, source.size), replace=False)
        return source.take(np.sort(rows))
    batches: list[Batch] = []
    for batch in source.preview():
        batches.append(batch)
        if sum(len(examples) for examples, _ in batches) >= count:
            break
    return pick(join(batches), slice(count))


def head_as_given(data: Data, count: int) -> tuple[Samples, np.ndarray | None]:
    """Like `head`, but a table's rows are a DataFrame."""
    source = as_source(data)
    examples, labels = head(source, count)
    return source.present(examples) if isinstance(source, ArraySource) else examples, labels


def join(batches: Sequence[Batch]) -> Batch:
    """Concatenates batches."""
    if len(batches) == 1:
        return batches[0]
    labels = [labels for _, labels in batches if labels is not None]
    return np.concatenate([x for x, _ in batches]), np.concatenate(labels) if labels else None


def pick(batch: Batch, rows: slice | np.ndarray) -> Batch:
    """Returns some rows of a batch."""
    return batch[0][rows], None if batch[1] is None else batch[1][rows]


def rebatch(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Yields the same examples in batches of `size`, and then the rest."""
    pending: list[Batch] = []
    count = 0
    for batch in batches:
        pending.append(batch)
        count += len(batch[0])
        if count >= size:
            whole, full = join(pending), count - count % size
            yield from (pick(whole, slice(start, start + size)) for start in range(0, full, size))
            count -= full
            pending = [pick(whole, slice(full, None))] if count else []
    if count:
        yield join(pending)


def to_numpy(value: object) -> np.ndarray:
    """Returns an array-like or a tensor of any device as a NumPy array, keeping its dtype."""
    _refuse_gaps(value)
    return keras.ops.convert_to_numpy(value) if keras.ops.is_tensor(value) else np.asarray(value)


def select_fields(element: object) -> tuple[Any, Any]:
    """Returns the examples and the labels, or `None`, of a dataset's element."""
    if isinstance(element, Mapping):
        fields = ["image"] if "image" in element else [key for key in element if key != "label"]
        if len(fields) != 1:
            raise ValueError(
                f"Cannot tell which of {sorted(element)} holds the examples. "
                "Select it, for example with `dataset.map(lambda row: row[key])`."
            )
        return element[fields[0]], element.get("label")
    if not isinstance(element, tuple | list):
        return element, None
    if len(element) not in (1, 2):
        raise ValueError(
            f"Expected `x` or `(x, label)`. Received {len(element)} parts. "
            "Sample weights are not supported: drop them, or resample the data."
        )
    return element[0], element[1] if len(element) == 2 else None


def _copy(element: object) -> Batch:
    # Batches are held while later ones are read, and a reader may refill one buffer.
    examples, labels = select_fields(element)
    return _examples(examples).copy(), None if labels is None else to_numpy(labels).copy()


def _refuse_gaps(value: object) -> None:
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
        raise ValueError(
            "The array has masked values, which cannot be learned. Drop those examples, for "
            "instance with `numpy.ma.compress_rows`, or fill them in with `array.filled(value)`."
        )


def _examples(value: object) -> np.ndarray:
    examples = to_numpy(value)
    if examples.dtype.kind not in "buif":
        raise ValueError(
            f"Examples must be real numbers of one shape. Received dtype {examples.dtype}. "
            "Encode or drop the other columns."
        )
    if examples.ndim == 0:
        raise ValueError("Expected a batch of examples. Received a single number.")
    return examples


def _read_py_dataset(
    dataset: keras.utils.PyDataset, rng: np.random.Generator | None
) -> Iterator[object]:
    count = dataset.num_batches
    order: Iterator[int] = itertools.count()
    if count is not None:
        order = iter(range(count) if rng is None else rng.permutation(count).tolist())
    dataset.on_epoch_begin()
    if dataset.workers > 1:
        with ThreadPoolExecutor(dataset.workers) as pool:
            while indices := list(itertools.islice(order, dataset.max_queue_size)):
                yield from pool.map(lambda index: _copy(dataset[index]), indices)
    else:
        yield from map(dataset.__getitem__, order)
    dataset.on_epoch_end()


def _from_tf_dataset(
    dataset: "tf.data.Dataset", batch_size: int | None, example_shape: Shape | None
) -> StreamSource:
    def known_length() -> int | None:
        return count if (count := int(dataset.cardinality())) >= 0 else None

    class_names, size = getattr(dataset, "class_names", None), None
    batched = _is_batched(dataset, batch_size, example_shape)
    if not batched:
        shape, size = select_fields(dataset.element_spec)[0].shape, known_length()
        dataset = dataset.batch(batch_size or default_batch_size(shape))
    source = StreamSource(lambda rng: dataset.as_numpy_iterator(), known_length(), class_names)
    source.size, source.has_own_batches = size, batched or batch_size is not None
    return source


def _is_batched(
    dataset: "tf.data.Dataset", batch_size: int | None, example_shape: Shape | None
) -> bool:
    examples, labels = select_fields(dataset.element_spec)
    if examples.shape.rank is None:
        return True
    shape = tuple(examples.shape)
    if len(shape) == 3 and shape[:2] == (None, None) and shape[2] in (1, 3, 4):
        raise ValueError(
            f"The dataset's images have no fixed size: {shape}. Resize and batch them, "
            "or use `keras_calgan.data.load(name, image_size=64)`."
        )
    if not shape or (labels is not None and getattr(labels, "shape", None) == ()):
        return False
    if shape[0] is None or len(shape) >= 4:
        return shape != example_shape
    if example_shape is not None:
        return shape not in (example_shape, example_shape[:-1], (*example_shape, 1))
    # The first axis has a fixed size, which an example's has and so does `drop_remainder`'s.
    for stage in dataset_stages(dataset):
        if "Batch" in stage:
            return True
        if stage in ("Unbatch", "TensorSlice"):
            return False
    if batch_size is not None and len(shape) >= 2:
        return shape[0] == batch_size
    if len(shape) == 2 and (shape[0] == shape[1] or examples.dtype.is_unsigned):
        raise ValueError(
            f"Cannot tell whether an element of shape {shape} is one example or a batch of "
            "vectors. Pass `batch_size`, or batch the dataset with `dataset.batch(64)`."
        )
    return len(shape) == 2 or (len(shape) == 3 and shape[-1] not in (1, 3, 4))
