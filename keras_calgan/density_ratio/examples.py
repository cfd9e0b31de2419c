"""Sets of examples in the networks' range, read and held within a budget of bytes."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterator

import numpy as np

from keras_calgan.data.sources import ArraySource, join
from keras_calgan.types import Batch, Shape, Source

FEWEST_EXAMPLES = 50
_MOST_EXAMPLES = 100_000
_SET_BYTES = 2**28
_CHUNK_BYTES = 2**25


class TooFewExamples(ValueError):
    """There are too few examples to hold some out."""


@dataclasses.dataclass
class Examples:
    """Float32 examples, with class indices if the model is conditional."""

    values: np.ndarray
    labels: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Examples":
        return Examples(self.values[rows], None if self.labels is None else self.labels[rows])

    @property
    def shape(self) -> Shape:
        """The shape of one example."""
        return self.values.shape[1:]

    @property
    def rows(self) -> np.ndarray:
        """The examples as flat vectors."""
        return self.values.reshape(len(self), math.prod(self.shape))

    @classmethod
    def join(cls, parts: list["Examples"]) -> "Examples":
        return cls(*join([(part.values, part.labels) for part in parts]))

    def chunks(self) -> Iterator["Examples"]:
        """Yields the examples in order, few enough at a time to copy."""
        size = chunk_size(self.shape)
        return (self[start : start + size] for start in range(0, len(self), size))

    def choice(self, count: int, rng: np.random.Generator) -> "Examples":
        """Returns `count` of the examples at random, or all if there are no more."""
        return self if len(self) <= count else self[rng.permutation(len(self))[:count]]

    def fingerprints(self) -> np.ndarray:
        """One number for each example, the same for copies of it."""
        digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in self.values)
        return np.frombuffer(b"".join(digests), "uint64")


# Real examples, and generated ones.
Sides = tuple[Examples, Examples]
# `draw(count, labels, rng)` returns what `sample` would, in the networks' range.
Draw = Callable[[int, np.ndarray | None, np.random.Generator], Examples]
# `convert(examples, labels)` brings a batch from the data's units to the networks' range.
Convert = Callable[[np.ndarray, np.ndarray | None], Batch]


def _fitting(budget: int, shape: Shape) -> int:
    return budget // (4 * max(1, math.prod(shape)))


def chunk_size(shape: Shape) -> int:
    """How many examples of this shape to work on at a time."""
    return max(1, _fitting(_CHUNK_BYTES, shape))


def capacity(shape: Shape) -> int:
    """The most examples of this shape that are held for one side."""
    # A classifier learns little from under 500, so large examples may take twice the budget.
    least = max(2 * FEWEST_EXAMPLES, min(500, _fitting(2 * _SET_BYTES, shape)))
    return max(least, min(_MOST_EXAMPLES, _fitting(_SET_BYTES, shape)))


def chunked(source: Source) -> Iterator[Batch]:
    """Yields one pass over a source, with batches that are too large to convert cut up."""
    for batch in source.batches():
        for chunk in Examples(*batch).chunks():
            yield chunk.values, chunk.labels


def collect(source: Source, convert: Convert, shape: Shape) -> Examples:
    """Reads up to `capacity` examples, which have `shape` once they are converted.

    They are a fixed random choice, because data is often sorted. A stream of unknown length may
    never end, so it gives its start.
    """
    limit, rng = capacity(shape), np.random.default_rng(0)
    if isinstance(source, ArraySource) and source.size > limit:
        source = source.subset(np.sort(rng.permutation(source.size)[:limit]))
    # Pages that are never written take no memory, and joining the parts would take it twice.
    values, classes = np.empty((limit, *shape), "float32"), np.empty(limit, "int32")
    count, labelled = 0, False
    for examples, labels in chunked(source):
        places = count + np.arange(len(examples))
        count += len(examples)
        if source.batch_count is not None:
            # Reservoir sampling: the nth example takes a place with a chance of limit / n.
            places = np.where(places < limit, places, rng.integers(places + 1))
        if (kept := places < limit).any():
            part, labels = convert(examples[kept], None if labels is None else labels[kept])
            values[places[kept]] = part.reshape(-1, *shape)
            if labelled := labels is not None:
                classes[places[kept]] = labels
        if source.batch_count is None and count >= limit:
            break
    return Examples(values, classes if labelled else None)[:count]
