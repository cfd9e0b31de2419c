"""One view of everything that can be scored: a model's samples, data in memory, or files."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

import keras
import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.data import load
from keras_calgan.data.codecs import look_like_images
from keras_calgan.data.folders import list_files
from keras_calgan.data.picture_formats import SUFFIXES
from keras_calgan.data.pictures import Pictures, open_pictures
from keras_calgan.data.resizing import Size
from keras_calgan.data.sources import ArraySource, IteratorSource, as_source
from keras_calgan.data.survey import survey
from keras_calgan.model import CalibratedGAN
from keras_calgan.types import Data, FilePath, Range, Shape

Scorable: TypeAlias = CalibratedGAN | Data | FilePath
Reader: TypeAlias = Callable[[Size | None], ArraySource]

DEFAULT_SAMPLES = 10_000
# A stream of unknown length that gets this far is taken to be endless.
LONGEST_STREAM = 2_000_000


class ExampleSet:
    """The examples on one side of a comparison.

    Attributes:
        name: What errors call this side.
        count: How many examples `batches` gives, or `None` if that is not known.
        own_shape: The shape of one example as it comes, or `None` if that is not known.
        extremes: The least and the greatest value, as far as they are known.
        stated_range: The range that a model or saved statistics give for their images.
        resize: How the examples were resized on the way in, if they were.
        repeatable: Whether `batches` can be called more than once.
        looks_like_images: What a codec takes, or would take, the examples for.
        shape: The shape that `batches` gives. `align` sets this and the next two.
        is_image: Whether the examples are scored as images.
        data_range: The range of the images, or `None` if it is unknown or they are not images.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.count: int | None = None
        self.own_shape: Shape | None = None
        self.dtype: np.dtype = np.dtype("float32")
        self.extremes: Range | None = None
        self.stated_range: Range | None = None
        self.resize: str | None = None
        self.repeatable = True
        self.looks_like_images = False
        self.shape: Shape = ()
        self.is_image = False
        self.data_range: Range | None = None

    def batches(self, preview: int | None = None) -> Iterator[np.ndarray]:
        """Yields the examples in their own units, or a `preview` of so many that uses none up."""
        return map(self._with_all_channels, self._read(preview))

    def _read(self, preview: int | None) -> Iterator[np.ndarray]:
        raise NotImplementedError

    def _with_all_channels(self, batch: np.ndarray) -> np.ndarray:
        if self.shape == self.own_shape:
            return batch
        pictures = batch.reshape(*batch.shape[:3], -1)
        opaque = self.data_range[1] if self.data_range else 1
        widened = np.full((len(batch), *self.shape), opaque, batch.dtype)
        widened[..., :3] = pictures
        return widened


def open_examples(data: Scorable, name: str, count: int | None, seed: int) -> ExampleSet:
    """Opens one side. `count` is the most examples to use, chosen at random where that can be."""
    whole_number("seed", seed, 0)
    count = None if count is None else whole_number(f"{name} count", count)
    if isinstance(data, CalibratedGAN):
        return ModelSamples(data, name, count or DEFAULT_SAMPLES, seed)
    if isinstance(data, keras.Model):
        raise ValueError(
            f"The {name} side is a plain Keras model, whose noise and units are unknown. "
            "Pass a `CalibratedGAN`, or the model's samples."
        )
    if isinstance(data, str | os.PathLike):
        return FileExamples(data, name, count, seed)
    examples = DataExamples(name, count, seed)
    examples.open(data)
    return examples


class Summarized(ExampleSet):
    """Examples of which only statistics are left, so that they cannot be read."""

    def __init__(self, shape: Shape | None, dtype: str, data_range: Range | None) -> None:
        super().__init__("real")
        self.own_shape, self.dtype = shape, np.dtype(dtype)
        self.stated_range = self.extremes = data_range


class ModelSamples(ExampleSet):
    """A model's samples for one seed."""

    def __init__(self, model: CalibratedGAN, name: str, count: int, seed: int) -> None:
        super().__init__(name)
        self._model, self._count, self._seed = model, count, seed
        self.count = count
        units = model.units
        self.has_units = units is not None
        self.looks_like_images = model.codec is not None and model.codec.is_image
        # Only a model that has never seen data has to be asked for a sample.
        example = np.empty(units.shape, units.dtype) if units else model.sample(1, seed)[0]
        self.own_shape, self.dtype = example.shape, example.dtype
        self.stated_range = self.extremes = units.data_range if units else None

    def _read(self, preview: int | None) -> Iterator[np.ndarray]:
        return self._model.sample_batches(min(self._count, preview or self._count), seed=self._seed)


class DataExamples(ExampleSet):
    """An array, a dataset or an iterator of batches."""

    def __init__(self, name: str, count: int | None, seed: int) -> None:
        super().__init__(name)
        self._count, self._seed = count, seed

    def open(self, data: Data) -> None:
        if self._count is None and _is_endless(data):
            raise self._endless_error()
        try:
            self._source = as_source(data)
            facts = survey(self._source, sampled=256)
        except ValueError as error:
            raise ValueError(f"On the {self.name} side: {error}") from error
        self.own_shape, self.dtype = facts.shape, facts.dtype
        self.count = min(filter(None, (self._count, self._source.size)), default=None)
        self.repeatable = not isinstance(self._source, IteratorSource)
        self.looks_like_images = look_like_images(facts.sample)
        self.extremes = (float(facts.minimum), float(facts.maximum))

    def _read(self, preview: int | None) -> Iterator[np.ndarray]:
        source = self._source
        count = min(filter(None, (self._count, preview)), default=None)
        if source.batch_count is None:
            stream = source.preview() if preview else source.batches()
            return self._first((examples for examples, _ in stream), count)
        if count is None:
            return (examples for examples, _ in source.batches())
        # The first examples of sorted data would all be of one class.
        size = source.size or sum(len(examples) for examples, _ in source.batches())
        chosen = _choose(count, size, self._seed)
        if isinstance(source, ArraySource):
            return (examples for examples, _ in source.subset(np.flatnonzero(chosen)).batches())
        return _selected((examples for examples, _ in source.batches()), chosen)

    def _first(self, batches: Iterable[np.ndarray], count: int | None) -> Iterator[np.ndarray]:
        left = count or LONGEST_STREAM
        for batch in batches:
            yield batch[:left]
            left -= len(batch)
            if left <= 0 and count is None:
                raise self._endless_error()
            if left <= 0:
                return

    def _endless_error(self) -> ValueError:
        return ValueError(
            f"The {self.name} data seems to have no end. Say how many examples to use, with "
            "`count` or `real_count`, or pass data that does not repeat."
        )


class FileExamples(DataExamples):
    """A source that `data.load` takes. Picture files are decoded only once `read_at` has a size.

    Attributes:
        sizes: The sizes that the examples have on disk.
        are_pictures: Whether they are picture files, and not arrays.
    """

    def __init__(self, source: FilePath, name: str, count: int | None, seed: int) -> None:
        super().__init__(name, count, seed)
        pictures = _open_pictures(Path(source).expanduser(), count, seed)
        self.are_pictures = pictures is not None
        self.sizes: list[Shape]
        self._load: Reader
        self.sizes, self._load = pictures or ([], functools.partial(load, source))
        if not self.sizes:
            self.open(self._load(None))
            self.sizes = [(self.own_shape or ())[:2]]

    def read_at(self, size: Shape) -> None:
        """Reads the images at `(height, width)`, cropped and resized as they are for training."""
        if self.own_shape is not None and self.own_shape[:2] == size:
            return
        self.open(self._load((size[0], size[1])))
        distinct = set(self.sizes)
        before = f"{len(distinct)} sizes" if len(distinct) > 1 else _spelled(self.sizes[0])
        text = f"centre crop and Lanczos, {before} to {_spelled(size)}"
        self.resize = None if distinct == {size} else text


def _choose(count: int, size: int, seed: int) -> np.ndarray:
    """Returns a mask that keeps `count` of `size` examples at random."""
    return np.random.default_rng(seed).permutation(size) < count


def _open_pictures(path: Path, count: int | None, seed: int) -> tuple[list[Shape], Reader] | None:
    """Returns the sizes of the picture files at `path` and a reader of them, if it holds such."""
    if not (path.is_dir() or (path.suffix.lower() == ".zip" and path.exists())):
        return None
    pictures = open_pictures(path)
    wanted = pictures
    if count is not None and count < len(pictures):
        files = [file for file in list_files(path) if file.suffix in SUFFIXES]
        # A file of several pages is decoded whole, so the choice among pages comes afterwards.
        if len(files) == len(pictures):
            chosen = itertools.compress(files, _choose(count, len(files), seed))
            wanted = Pictures(list(chosen), None, None)
    return [*pictures.sizes], wanted.read


def _spelled(size: Shape) -> str:
    return "x".join(map(str, size))


def _is_endless(data: Data) -> bool:
    if isinstance(data, keras.utils.PyDataset):
        return data.num_batches is None
    # This is `tf.data.INFINITE_CARDINALITY`, without importing TensorFlow.
    return hasattr(data, "cardinality") and int(data.cardinality()) == -1


def _selected(batches: Iterable[np.ndarray], chosen: np.ndarray) -> Iterator[np.ndarray]:
    for batch in batches:
        yield batch[chosen[: len(batch)]]
        chosen = chosen[len(batch) :]
