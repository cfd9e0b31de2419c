"""One view of everything that can be scored: a model, an array, a dataset or a named source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.data import load
from keras_calgan.data.ranges import parse_range
from keras_calgan.data.sources import ArraySource, IteratorSource, as_source, is_image
from keras_calgan.data.survey import survey
from keras_calgan.evaluation.ranges import choose_range
from keras_calgan.model import CalibratedGAN
from keras_calgan.types import Range

DEFAULT_SAMPLES = 10_000
# A stream of unknown length that gets this far is taken to be endless.
LONGEST_STREAM = 2_000_000


class Side:
    """The examples on one side of a comparison.

    Args:
        data: A `CalibratedGAN`, or anything that `fit` or `data.load` takes.
        name: What errors call this side.
        count: The most examples to use. They are chosen at random where the length is known.
        seed: Seeds the samples, or the choice of examples.
        data_range: `"auto"`, `(low, high)`, or `None` if the examples are not images.
        other: The side that this one is compared with, if it is open already.

    Attributes:
        shape: The shape of one example.
        data_range: The range of the images, or `None` if it is unknown or they are not images.
        repeatable: Whether `batches` can be called more than once.
    """

    def __init__(
        self,
        data: Any,
        name: str,
        count: int | None = None,
        seed: int = 0,
        data_range: Any = "auto",
        other: Side | None = None,
    ) -> None:
        self.name, self._seed = name, whole_number("seed", seed, 0)
        self._count = None if count is None else whole_number(f"{name} count", count)
        self.model = data if isinstance(data, CalibratedGAN) else None
        given = parse_range(data_range)
        self.data_range: Range | None = None
        if self.model is None:
            extremes = self._open(data, other)
        else:
            units = self.model.units
            # Only a model that has never seen data has to be asked for a sample.
            example = np.empty(units.shape, units.dtype) if units else self.model.sample(1, seed)[0]
            self.shape, self.dtype, self.repeatable = example.shape, example.dtype, True
        self.is_image = is_image(self.shape) and given is not None
        if given is None or not self.is_image:
            return
        if self.model is None:
            alike = other is not None and other.dtype.kind == self.dtype.kind
            hint = other.data_range if other and alike and self.dtype != np.uint8 else None
            self.data_range = choose_range(extremes, given, hint)
        else:
            stated = units.data_range if units else None
            self.data_range = stated or (given if isinstance(given, tuple) else None)

    def borrow_range(self, real_range: Any) -> None:
        """Takes the real images' range where this side's own values cannot show it."""
        if real_range is None or not self.is_image:
            return
        unstated = self.model is not None and self.model.units and self.data_range is None
        # Samples of 12-bit scans may well stay below 2,048, and would be read as 11-bit.
        dim = self.model is None and self.dtype == np.uint16 and real_range[1] > 255
        if unstated or (dim and self.data_range and self.data_range[1] < real_range[1]):
            self.data_range = tuple(real_range)

    def _open(self, data: Any, other: Side | None) -> np.ndarray:
        if isinstance(data, keras.Model):
            raise ValueError(
                f"The {self.name} side is a plain Keras model, whose noise and units are unknown. "
                "Pass a `CalibratedGAN`, or the model's samples."
            )
        if isinstance(data, str | os.PathLike):
            # Files are read at the size that a model makes, as they were for training.
            sized = other is not None and other.model is not None and other.data_range is not None
            data = load(
                data, image_size=(other.shape[0], other.shape[1]) if other and sized else None
            )
        if self._count is None and _is_endless(data):
            raise self._endless_error()
        try:
            self._source = as_source(data)
            facts = survey(self._source)
        except ValueError as error:
            raise ValueError(f"On the {self.name} side: {error}") from error
        self.shape, self.dtype = facts.shape, facts.dtype
        self.repeatable = not isinstance(self._source, IteratorSource)
        return np.array([facts.minimum.min(), facts.maximum.max()])

    def batches(self) -> Iterator[np.ndarray]:
        """Yields the examples in their own units."""
        if self.model is not None:
            return self.model.sample_batches(self._count or DEFAULT_SAMPLES, seed=self._seed)
        source = self._source
        if source.batch_count is None:
            return self._first(examples for examples, _ in source.batches())
        if self._count is None:
            return (examples for examples, _ in source.batches())
        # The first examples of sorted data would all be of one class.
        size = source.size or sum(len(examples) for examples, _ in source.batches())
        chosen = np.random.default_rng(self._seed).permutation(size) < self._count
        if isinstance(source, ArraySource):
            return (examples for examples, _ in source.subset(np.flatnonzero(chosen)).batches())
        return _selected((examples for examples, _ in source.batches()), chosen)

    def _first(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        left = self._count or LONGEST_STREAM
        for batch in batches:
            yield batch[:left]
            left -= len(batch)
            if left <= 0 and self._count is None:
                raise self._endless_error()
            if left <= 0:
                return

    def _endless_error(self) -> ValueError:
        return ValueError(
            f"The {self.name} data seems to have no end. Say how many examples to use, with "
            "`count` or `real_count`, or pass data that does not repeat."
        )


def _is_endless(data: Any) -> bool:
    if isinstance(data, keras.utils.PyDataset):
        return data.num_batches is None
    # This is `tf.data.INFINITE_CARDINALITY`, without importing TensorFlow.
    return hasattr(data, "cardinality") and int(data.cardinality()) == -1


def _selected(batches: Iterable[np.ndarray], chosen: np.ndarray) -> Iterator[np.ndarray]:
    for batch in batches:
        yield batch[chosen[: len(batch)]]
        chosen = chosen[len(batch) :]
