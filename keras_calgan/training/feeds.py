"""Batches of one fixed size, so that the step is compiled once."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from keras_calgan.data.sources import ArraySource, Batch, Source, join
from keras_calgan.training.progress import Progress

_ORDER, _BATCH_ORDER = 0, 1


class ShuffledFeed:
    """An endless run of shuffled passes. The step alone sets the position, so resuming is exact."""

    def __init__(
        self, source: ArraySource, rows: int, steps: int | None, progress: Progress
    ) -> None:
        self._source, self._rows, self._progress = source, rows, progress
        self.steps = steps or math.ceil(source.size / rows)
        self._order = functools.lru_cache(1)(self._permutation)

    def _permutation(self, number: int) -> np.ndarray:
        return self._progress.rng(_ORDER, number).permutation(self._source.size)

    def start_epoch(self) -> None:
        self._left = self.steps

    def take(self, steps: int) -> Batch | None:
        """Returns the examples for up to `steps` steps, or `None` once the epoch is over."""
        steps = min(steps, self._left)
        if not steps:
            return None
        self._left -= steps
        start, size = self._progress.steps_done * self._rows, self._source.size
        stop = start + steps * self._rows
        indices = [
            self._order(number)[max(0, start - number * size) : stop - number * size]
            for number in range(start // size, math.ceil(stop / size))
        ]
        return self._source.take(np.concatenate(indices))


class OrderedFeed:
    """A source's own batches. A short one is filled by repeating its examples."""

    def __init__(
        self,
        source: Source,
        batch_size: int,
        batches_per_step: int,
        steps: int | None,
        progress: Progress | None,
    ) -> None:
        self._source, self._batch_size, self._per_step = source, batch_size, batches_per_step
        self._progress, self._fixed_steps = progress, steps
        known = source.batch_count and math.ceil(source.batch_count / batches_per_step)
        self.steps = steps or known
        self._endless = itertools.chain.from_iterable(self._pass() for _ in itertools.count())

    def _pass(self) -> Iterator[Batch]:
        rng = self._progress and self._progress.rng(_BATCH_ORDER, self._progress.steps_done)
        empty = True
        for batch, _ in fixed_size(self._source.batches(rng), self._batch_size):
            empty = False
            yield batch
        if empty:
            raise ValueError(
                "The data ran out. An iterator can be read only once: pass a dataset, make the "
                "iterator endless, or ask for fewer epochs and steps."
            )

    def start_epoch(self) -> None:
        if self._fixed_steps:
            self._epoch: Iterator[Batch] = itertools.islice(
                self._endless, self._fixed_steps * self._per_step
            )
        else:
            self._epoch = self._pass()

    def take(self, steps: int) -> Batch | None:
        """Returns the examples for up to `steps` steps, or `None` once the epoch is over."""
        batches = list(itertools.islice(self._epoch, steps * self._per_step))
        if not batches:
            return None
        return join(batches + batches[-1:] * (-len(batches) % self._per_step))


def fixed_size(batches: Iterator[Batch], size: int) -> Iterator[tuple[Batch, int]]:
    """Yields batches of exactly `size` examples, each with the number that are not repeats."""
    for examples, labels in batches:
        if len(examples) == size:
            yield (examples, labels), size
            continue
        for start in range(0, len(examples), size):
            count = min(size, len(examples) - start)
            rows = start + np.arange(size) % count
            yield (examples[rows], None if labels is None else labels[rows]), count
