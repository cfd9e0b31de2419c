"""Keeps real statistics on disk, under a key made of everything that they depend on."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator

import numpy as np

from keras_calgan.cache import cache_folder
from keras_calgan.evaluation.extraction import probe
from keras_calgan.evaluation.extractors import Extractor
from keras_calgan.evaluation.extractors.extractor import ImageNetwork, digest
from keras_calgan.evaluation.sides import Side
from keras_calgan.evaluation.statistics import Statistics, collect


def real_statistics(extractor: Extractor, side: Side, parts: set[str], cache: bool) -> Statistics:
    """Returns the side's statistics, from the cache if these very examples were seen before."""
    if not (cache and side.repeatable and extractor.weights):
        return collect(extractor, side, side.batches(), parts)
    before, during = _Contents(), _Contents()
    for _ in before.watch(side.batches()):
        pass
    facts = [before.total, side.dtype.str, side.shape, side.data_range, extractor.protocol()]
    key = hashlib.sha256(json.dumps([*facts, _behavior(extractor, side)]).encode()).hexdigest()
    path = cache_folder() / "statistics" / f"{key[:32]}.npz"
    with contextlib.suppress(FileNotFoundError, ValueError):
        cached = Statistics.load(path)
        if parts <= cached.parts:
            return cached
        parts = parts | cached.parts
    statistics = collect(extractor, side, during.watch(side.batches()), parts)
    # Randomly augmented data never comes again, and would only fill the disk.
    if during.total == before.total:
        statistics.save(path)
    return statistics


class _Contents:
    """Sums the digests of examples, so that neither order nor batch size changes the total."""

    def __init__(self) -> None:
        self.total = 0

    def watch(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for batch in batches:
            for example in batch:
                self.total += int.from_bytes(hashlib.sha256(example.tobytes()).digest())
            yield batch


def _behavior(extractor: Extractor, side: Side) -> str | None:
    """Tells apart a user's models that have the same weights but, say, another activation."""
    if isinstance(extractor, ImageNetwork):
        return None
    return digest([probe(extractor, side)[0]])
