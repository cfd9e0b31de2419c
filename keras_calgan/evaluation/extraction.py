"""The one pass of an extractor over a side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from keras_calgan.evaluation import extractors
from keras_calgan.evaluation.extractors import Extractor
from keras_calgan.evaluation.ranges import fits, rescale
from keras_calgan.evaluation.scores.checks import as_features, check_finite
from keras_calgan.evaluation.sides import Side


def extractor_for(identifier: Any, side: Side, weightless: bool = False) -> Extractor:
    """Resolves `"auto"` from the examples alone, whatever is installed or cached."""
    if not (isinstance(identifier, str) and identifier == "auto"):
        return extractors.get(identifier)
    if not side.is_image:
        return extractors.Identity()
    if weightless:
        return extractors.Pixels()
    return extractors.get("digits" if side.shape in ((28, 28), (28, 28, 1)) else "inception")


def extract(
    extractor: Extractor, side: Side, batches: Iterable[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """Yields `(examples, features, logits)` for the side's batches, checked and re-batched."""
    for examples in rebatch(batches, extractor.batch_size):
        features, logits = extractor(_to_input_range(extractor, side, examples))
        if logits is not None:
            logits = as_features(logits, side.name, kind="logits")
        yield examples, as_features(features, side.name), logits


def probe(extractor: Extractor, side: Side) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the extractor's outputs for four fixed examples of noise in the side's units."""
    low, high = side.data_range or (0.0, 2.0)
    noise = np.random.default_rng(0).uniform(low, high, (4, *side.shape)).astype(side.dtype)
    return extractor(_to_input_range(extractor, side, noise))


def _to_input_range(extractor: Extractor, side: Side, examples: np.ndarray) -> np.ndarray:
    check_finite(examples, side.name, "examples")
    if extractor.input_range is None:
        return examples
    if not side.is_image or examples.ndim > 4:
        raise ValueError(
            f"The extractor {extractor.name!r} reads images, but the {side.name} examples have "
            f"shape {side.shape} and no range. Use extractor='identity' or a network of your own."
        )
    if side.data_range is None or not fits(examples, side.data_range):
        expected = "in no clear range" if side.data_range is None else f"outside {side.data_range}"
        raise ValueError(
            f"The {side.name} images have values from {examples.min():g} to {examples.max():g}, "
            f"{expected}. Pass `data_range=(low, high)`, or `data_range=None` for other data."
        )
    return rescale(examples, side.data_range, extractor.input_range)


def rebatch(batches: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Yields the same rows in batches of `size`, and then the rest."""
    pending: list[np.ndarray] = []
    count = 0
    for batch in batches:
        pending.append(batch)
        count += len(batch)
        if count >= size:
            rows = np.concatenate(pending)
            count %= size
            yield from np.split(rows[: len(rows) - count], len(rows) // size)
            pending = [rows[len(rows) - count :]]
    if count:
        yield np.concatenate(pending)


def check_comparable(extractor: Extractor, side: Side, shape: Any, data_range: Any) -> None:
    """Refuses a side that differs in shape or scale from real examples of this shape and range."""
    if side.shape not in (tuple(shape), (*shape, 1)) and (*side.shape, 1) != tuple(shape):
        raise ValueError(
            f"The {side.name} examples have shape {side.shape}, but the real examples have shape "
            f"{tuple(shape)}. Both need one width or size; `data.load(source, image_size=...)` "
            "resizes images."
        )
    unmapped = extractor.input_range is None
    if unmapped and side.data_range and data_range and side.data_range[1] != data_range[1]:
        raise ValueError(
            f"The {side.name} images are in {side.data_range} and the real ones in "
            f"{tuple(data_range)}, but the extractor {extractor.name!r} takes them as they are. "
            "Say what it expects, with `Extractor(network, input_range=(low, high))`."
        )
