"""A first look at the data: what the codec, the condition and the recipe are chosen from."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from keras_calgan.data.schema import Schema
from keras_calgan.data.sources import ArraySource, head, join, pick
from keras_calgan.types import Batch, Shape, Source

# A stream may be endless or slow, so only this much of it is read.
STREAM_BATCHES = 500
STREAM_BYTES = 2**26
_SAMPLE_VALUES, _SAMPLE_EXAMPLES, _FEWEST_SAMPLED = 2**22, 100_000, 32
_TABLE_ROWS_CHECKED = 2000


@dataclasses.dataclass(frozen=True)
class Survey:
    """What a codec learns from: the data's form, its extremes and a random sample of it.

    Example:
        ```python
        class Centred(kc.data.Codec):
            def learn(self, data: kc.data.Survey):
                self.center = data.sample.mean(axis=0)
        ```

    Attributes:
        sample: Up to 100,000 examples or 4 million values, drawn from all that was read. Of a
            table it is all rows, as numbers.
        sample_labels: Their labels, or `None`.
        minimum: The least value that was read.
        maximum: The greatest.
        labels: The labels of all that was read, or `None`.
        size: The number of examples in the data, or `None` if it may be endless.
        batch_size: The size of the data's own batches.
        schema: The columns of a table, or `None`.
    """

    sample: np.ndarray
    sample_labels: np.ndarray | None
    minimum: float
    maximum: float
    labels: np.ndarray | None
    size: int | None
    batch_size: int
    schema: Schema | None = None

    @property
    def shape(self) -> Shape:
        """The shape of one example."""
        return self.sample.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the examples."""
        return self.sample.dtype

    @property
    def extremes(self) -> np.ndarray:
        """The minimum and the maximum, in the data's dtype."""
        return np.array([self.minimum, self.maximum], self.dtype)


class Reservoir:
    """Keeps `capacity` of the examples that it is shown, each with the same chance."""

    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self._capacity, self._rng = capacity, rng
        self._batches: list[Batch] = []
        self._keys: list[np.ndarray] = []
        self._held, self._threshold = 0, 1.0

    def add(self, batch: Batch) -> None:
        keys = self._rng.random(len(batch[0]))
        if len(rows := np.flatnonzero(keys < self._threshold)):
            self._batches.append(pick(batch, rows))
            self._keys.append(keys[rows])
            self._held += len(rows)
        if self._held > 2 * self._capacity:
            self.sample()

    def sample(self) -> Batch:
        """Returns the examples that it keeps, in random order."""
        keys = np.concatenate(self._keys)
        kept = np.argsort(keys)[: self._capacity]
        self._batches, self._keys = [pick(join(self._batches), kept)], [keys[kept]]
        self._held = len(kept)
        if self._held == self._capacity:
            self._threshold = keys[kept[-1]]
        return self._batches[0]


def survey(source: Source, brief: bool = False, sampled: int = _SAMPLE_EXAMPLES) -> Survey:
    """Reads all of an array, or a part of a stream, and refuses NaN and empty data.

    A `brief` survey is enough to check the data's form, but not to choose units for it. Its
    sample has at most `sampled` examples.
    """
    preview = (batch for batch in source.preview() if len(batch[0]))
    first = next(preview, None)
    if first is None or first[0].size == 0:
        raise ValueError(
            "The data has no examples. If it is a dataset batched with `drop_remainder=True`, "
            "it may be smaller than one batch: use a smaller batch, or keep the remainder."
        )
    capacity = max(_FEWEST_SAMPLED, min(sampled, _SAMPLE_VALUES // first[0][0].size))
    if isinstance(source, ArraySource):
        return _survey_array(source, capacity, brief)
    count = 2 if brief else min(STREAM_BATCHES, 2 + STREAM_BYTES // first[0].nbytes)
    return _survey_stream(source, itertools.chain([first], preview), count, capacity)


def _survey_array(source: ArraySource, capacity: int, brief: bool) -> Survey:
    if source.schema is not None:  # Only all of its rows show its rarest categories.
        rows = head(source, _TABLE_ROWS_CHECKED) if brief else source.take(slice(None))
        sizes = source.size, source.batch_size
        return Survey(*rows, -math.inf, math.inf, source.labels, *sizes, source.schema)
    sample = head(source, capacity)
    low, high = _extremes(sample[0])
    # Bytes cannot be NaN, and their range is known once they pass the values that masks use.
    if not (brief or source.size <= capacity or (sample[0].dtype == np.uint8 and high > 127)):
        chunks = source.in_batches_of(1 + _SAMPLE_VALUES // sample[0][0].size)
        ends = [_extremes(chunk) for chunk, _ in chunks.batches()]
        low, high = min(end[0] for end in ends), max(end[1] for end in ends)
    return Survey(*sample, low, high, source.labels, source.size, source.batch_size)


def _survey_stream(source: Source, batches: Iterator[Batch], count: int, capacity: int) -> Survey:
    reservoir = Reservoir(capacity, np.random.default_rng(0))
    sizes, lows, highs, labels = [], [], [], []
    shape = None
    for batch in itertools.islice(batches, count):
        shape = batch[0].shape[1:] if shape is None else shape
        check_shape(batch[0], shape)
        low, high = _extremes(batch[0])
        sizes.append(len(batch[0]))
        lows.append(low)
        highs.append(high)
        labels += [] if batch[1] is None else [batch[1]]
        reservoir.add(batch)
    size = source.size or (source.batch_count and source.batch_count * max(sizes))
    return Survey(
        *reservoir.sample(),
        min(lows),
        max(highs),
        np.concatenate(labels) if labels else None,
        sum(sizes) if len(sizes) < count else size,
        max(sizes),
    )


def _extremes(examples: np.ndarray) -> tuple[float, float]:
    low, high = examples.min().item(), examples.max().item()
    if not (math.isfinite(low) and math.isfinite(high)):
        check_finite(examples)
    return low, high


def same_shape(first: Shape, second: Shape) -> bool:
    """Whether two shapes of one example agree, give or take one grey channel."""
    return first in (second, (*second, 1)) or second == (*first, 1)


def check_shape(examples: np.ndarray, shape: Shape) -> None:
    """Refuses a batch whose examples do not have `shape`."""
    if not same_shape(examples.shape[1:], shape):
        raise ValueError(
            f"Expected a batch of examples of shape {shape}. Received an array of shape "
            f"{examples.shape}. Resize the examples, or add the missing batch axis."
        )


def check_finite(examples: np.ndarray) -> None:
    """Refuses NaN and infinity, and names the columns that hold them."""
    if examples.dtype.kind != "f" or np.isfinite(examples).all():
        return
    place = "The data has"
    if examples.ndim == 2:
        columns = np.flatnonzero(~np.isfinite(examples).all(axis=0))
        place = f"The data's column {', column '.join(map(str, columns[:10]))} has"
    raise ValueError(f"{place} NaN or infinite values. Drop those examples, or fill them in.")
