"""The one pass of an extractor over a side's examples."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from keras_calgan.data import sources
from keras_calgan.data.ranges import within
from keras_calgan.evaluation import extractors
from keras_calgan.evaluation.column_scale import ColumnScale
from keras_calgan.evaluation.example_sets import ExampleSet
from keras_calgan.evaluation.extractors import Extractor, ExtractorLike
from keras_calgan.evaluation.extractors.base import ImageNetwork, check_channels_last
from keras_calgan.evaluation.progress import Progress
from keras_calgan.evaluation.scores.base import as_features, check_finite, rows_per_chunk
from keras_calgan.types import Range

MOST_ROWS_FOR_SCALE = 100_000


def named_extractor(identifier: ExtractorLike) -> Extractor | None:
    """Loads the extractor, unless it is `"auto"`."""
    return None if identifier == "auto" else extractors.get(identifier)


def default_extractor(side: ExampleSet, weightless: bool) -> str:
    """Resolves `"auto"` from the examples alone, whatever is installed or cached."""
    if not side.is_image:
        return "identity"
    check_channels_last(side.shape)
    if weightless:
        return "pixels"
    return "digits" if side.shape in ((28, 28), (28, 28, 1)) else "inception"


def column_scale(extractor: Extractor, real: ExampleSet) -> ColumnScale | None:
    """Measures the real columns, where vectors are their own features."""
    if real.is_image or not isinstance(extractor, extractors.Identity):
        return None
    count = min(MOST_ROWS_FOR_SCALE, max(2, rows_per_chunk(8 * math.prod(real.shape))))
    rows = np.concatenate(list(rebatch(real.batches(preview=count), count)))
    check_finite(rows, real.name, "examples")
    return ColumnScale.fit(rows)


def extract(
    extractor: Extractor, side: ExampleSet, batches: Iterable[np.ndarray], progress: Progress
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """Yields `(examples, features, logits)` for the side's batches, checked and re-batched."""
    size = min(extractor.batch_size, rows_per_chunk(4 * math.prod(side.shape)))
    progress.begin(f"{side.name.capitalize()} examples")
    for examples in rebatch(batches, size):
        yield examples, *outputs(extractor, side, examples)
        progress.advance(len(examples))


def outputs(
    extractor: Extractor, side: ExampleSet, examples: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the checked features and logits of one batch in the side's units."""
    features, logits = extractor(_to_input_range(extractor, side, examples))
    if logits is not None:
        logits = as_features(logits, side.name, kind="logits")
    return as_features(features, side.name), logits


def probe(extractor: Extractor, side: ExampleSet) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the extractor's outputs for four fixed examples of noise in the side's units."""
    low, high = side.data_range or (0.0, 2.0)
    noise = np.random.default_rng(0).uniform(low, high, (4, *side.shape)).astype(side.dtype)
    return extractor(_to_input_range(extractor, side, noise))


def describe_resizes(extractor: Extractor, sides: Iterable[ExampleSet]) -> str:
    """Names all that happens to the images' size and background before they are features."""
    sides = list(sides)
    steps = [f"{side.name} files: {side.resize}" for side in sides if side.resize]
    if isinstance(extractor, ImageNetwork) and sides[0].shape[2:] == (4,):
        steps.append("laid on a grey chequerboard")
    return "; ".join(steps if steps and extractor.resize == "none" else [*steps, extractor.resize])


def _to_input_range(extractor: Extractor, side: ExampleSet, examples: np.ndarray) -> np.ndarray:
    check_finite(examples, side.name, "examples")
    if extractor.input_range is None:
        return examples
    if not side.is_image:
        raise ValueError(
            f"The extractor {extractor.name!r} reads images, but the {side.name} examples have "
            f"shape {side.shape} and no range. Use extractor='identity' or a network of your own."
        )
    low, high = float(examples.min()), float(examples.max())
    if side.data_range is None or not within(low, high, side.data_range):
        expected = "in no clear range" if side.data_range is None else f"outside {side.data_range}"
        raise ValueError(
            f"The {side.name} images have values from {low:g} to {high:g}, {expected}. "
            "Pass `data_range=(low, high)`, or `data_range=None` for other data."
        )
    return rescale(examples, side.data_range, extractor.input_range)


def rescale(images: np.ndarray, source: Range, target: Range) -> np.ndarray:
    """Maps images from one range to another, as float32."""
    scale = (target[1] - target[0]) / (source[1] - source[0])
    return ((images.astype("float32") - source[0]) * scale + target[0]).clip(*target)


def rebatch(batches: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Yields the same rows in batches of `size`, and then the rest."""
    # Copies, since an extractor may refill its buffer before a batch is complete.
    copies = ((batch.copy(), None) for batch in batches)
    return (rows for rows, _ in sources.rebatch(copies, size))
