"""Brings the sides of a comparison to one size, one set of channels and known ranges."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Sequence

import numpy as np

from keras_calgan.data.codecs.images import MASK_LEVELS
from keras_calgan.data.ranges import infer_range, parse_range, within
from keras_calgan.data.resizing import Size, as_size, check_channels_last
from keras_calgan.evaluation.example_sets import (
    ExampleSet,
    FileExamples,
    ModelSamples,
    Summarized,
)
from keras_calgan.evaluation.extractors import Extractor
from keras_calgan.evaluation.extractors.base import ImageNetwork
from keras_calgan.types import DataRange, Range, Shape

# Files keep their size up to the first. Where they must be resized anyway, the second saves disk.
LARGEST_KEPT_SIDE, LARGEST_RESIZED_SIDE = 1024, 512


def align(
    real: ExampleSet,
    others: Sequence[ExampleSet],
    extractor: Extractor | None,
    data_range: DataRange,
    image_size: int | Size | None,
) -> None:
    """Settles `shape`, `is_image` and `data_range` of every side, or says why they cannot meet.

    `others` starts with the generated side. `extractor` is `None` if it is still to be chosen.
    """
    sides, given = [*others, real], parse_range(data_range)
    _read_files(sides, image_size)
    for side in sides:
        # Statistics from other tools do not say what shape their images had.
        side.shape = (sides[0].own_shape or ()) if side.own_shape is None else side.own_shape
    stated = given if isinstance(given, tuple) else None
    _choose_ranges(real, sides, stated)
    asked = stated is not None or (extractor is not None and extractor.input_range is not None)
    is_image = given is not None and _are_images(real, sides, asked)
    for side in sides:
        side.is_image, side.data_range = is_image, side.data_range if is_image else None
    if is_image:
        _share_channels(sides)
    for side in others:
        _check_comparable(side, real, extractor)


def _are_images(real: ExampleSet, sides: Sequence[ExampleSet], asked: bool) -> bool:
    """The one test of whether examples are images. `asked` says that an argument implies so."""
    if len(real.shape) not in (2, 3):
        return False
    if asked or any(isinstance(side, FileExamples) and side.are_pictures for side in sides):
        return True
    for side in sides:
        if isinstance(side, ModelSamples) and side.has_units:
            # A model that passes its data on unchanged states no range, even for images.
            return side.looks_like_images and bool(side.stated_range or real.data_range)
    if isinstance(real, Summarized):
        return real.data_range is not None
    has_range = len(real.shape) == 3 or real.data_range is not None
    return real.looks_like_images and len(real.shape) <= 3 and has_range


def _read_files(sides: Sequence[ExampleSet], image_size: int | Size | None) -> None:
    files = [side for side in sides if isinstance(side, FileExamples)]
    size: Shape | None = None if image_size is None else as_size(image_size)
    for side in sides:
        if (
            isinstance(side, ModelSamples)
            and side.stated_range
            and len(side.own_shape or ()) in (2, 3)
        ):
            size = size or (side.own_shape or ())[:2]
    if size is None:
        files = [side for side in files if side.are_pictures]
        shapes = (side.own_shape or () for side in sides if side not in files)
        size = next((shape[:2] for shape in shapes if len(shape) > 1), None)
    for side in files:
        side.read_at(size or _natural_size(files))


def _natural_size(files: Sequence[FileExamples]) -> Shape:
    """Returns the size of the first side that has only one, or else a typical square."""
    size = next((side.sizes[0] for side in files if len(set(side.sizes)) == 1), None)
    if size is not None and max(size) <= LARGEST_KEPT_SIDE:
        return size
    size = size or (statistics.median_low(map(min, files[-1].sizes)),) * 2
    factor = min(1, LARGEST_RESIZED_SIDE / max(size))
    return tuple(max(1, round(length * factor)) for length in size)


def _choose_ranges(real: ExampleSet, sides: Sequence[ExampleSet], given: Range | None) -> None:
    for side in sides:
        side.data_range = side.stated_range or given or _inferred(side.extremes, side.dtype)
    for dtype in ("uint8", "uint16"):
        # The same level must mean the same brightness on every side.
        if group := [side for side in sides if side.dtype == dtype]:
            common = _common_range(group, real, given)
            for side in group:
                side.data_range = common
    for side in sides:
        if side.dtype not in ("uint8", "uint16") and not (side.stated_range or given):
            side.data_range = _range_beside(side, sides[0] if side is real else real)


def _inferred(extremes: Range | None, dtype: np.dtype) -> Range | None:
    with contextlib.suppress(ValueError):
        return None if extremes is None else infer_range(np.array(extremes).astype(dtype))
    return None


def _common_range(group: Sequence[ExampleSet], real: ExampleSet, given: Range | None) -> Range:
    """Returns one range for sides of the same unsigned dtype."""
    dtype = group[0].dtype
    values = [value for side in group for value in side.extremes or ()] or [np.iinfo(dtype).max]
    low, high = min(values), max(values)
    # Statistics cannot be read again in another range, so theirs comes first.
    saved = real.stated_range if real in group and isinstance(real, Summarized) else None
    for candidate in (saved, given, *(side.stated_range for side in group)):
        if candidate and within(low, high, candidate):
            return candidate
    if dtype == np.uint16:
        return infer_range(np.array([min(high, np.iinfo(dtype).max)], dtype))
    # Samples alone may be this dark because the generator has failed.
    return (0.0, max(high, 1.0) if high < MASK_LEVELS and real in group else 255.0)


def _range_beside(side: ExampleSet, partner: ExampleSet) -> Range | None:
    """Returns a side's range, with its partner's as a hint where its values leave a doubt."""
    own, hint = side.data_range, partner.data_range
    if side.extremes is None:
        return hint if isinstance(side, ModelSamples) and side.has_units else None
    if hint is None or partner.dtype.kind != side.dtype.kind:
        return own
    if own == (-1, 1) and hint == (0, 1) and side.extremes[0] > -0.5:
        # More likely an overshoot of 0..1 than pale images in -1..1. The extraction refuses it.
        return None
    # Values up to 1 fit inside nearly any range, where they would be read as black.
    return hint if within(*side.extremes, hint) and not (own and own[1] == 1) else own


def _share_channels(sides: Sequence[ExampleSet]) -> None:
    """Widens grey images to colour, and opaque ones to RGBA. Narrowing would hide differences."""
    channels = [(*side.shape, 1)[2] for side in sides]
    if set(channels) <= {1, 3, 4} and all(len(side.shape) <= 3 for side in sides):
        for side, count in zip(sides, channels, strict=True):
            if count < max(channels):
                side.shape = (*side.shape[:2], max(channels))


def _check_comparable(side: ExampleSet, real: ExampleSet, extractor: Extractor | None) -> None:
    if side.shape not in (real.shape, (*real.shape, 1)) and (*side.shape, 1) != real.shape:
        for shape in (side.shape, real.shape) if real.is_image else ():
            check_channels_last(shape)
        raise ValueError(
            f"The {side.name} examples have shape {side.own_shape}, but the real examples have "
            f"shape {real.own_shape}. Both need one width or size; `image_size` resizes images "
            "in files, for `compute_statistics` too."
        )
    if extractor is None:
        return
    if isinstance(real, Summarized) and real.own_shape and real.is_image:
        widened = real.shape != real.own_shape and not isinstance(extractor, ImageNetwork)
        if widened or real.data_range != (real.stated_range or real.data_range):
            raise ValueError(
                f"The real statistics are of images of shape {real.own_shape} in "
                f"{real.stated_range}, but the {side.name} images need shape {real.shape} and the "
                f"range {real.data_range}. Pass the real images themselves."
            )
    unmapped = extractor.input_range is None
    if (
        unmapped
        and side.data_range
        and real.data_range
        and side.data_range[1] != real.data_range[1]
    ):
        raise ValueError(
            f"The {side.name} images are in {side.data_range} and the real ones in "
            f"{real.data_range}, but the extractor {extractor.name!r} takes them as they are. "
            "Say what it expects, with `Extractor(network, input_range=(low, high))`."
        )
