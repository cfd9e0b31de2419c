"""Batches of one fixed size, so that the step is compiled once and examples weigh the same."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from keras_calgan.data.sources import ArraySource, join, pick, rebatch
from keras_calgan.data.survey import Reservoir
from keras_calgan.training.progress import BATCH_ORDER, EXAMPLE_ORDER, Progress
from keras_calgan.types import Batch, Source


class Feed(Protocol):
    """Hands out the examples for `steps` steps in each epoch, or for an unknown number."""

    @property
    def steps(self) -> int | None: ...

    def start_epoch(self) -> None: ...

    def take(self, steps: int) -> Batch | None:
        """Returns the examples for up to `steps` steps, or `None` once the epoch is over."""


class ShuffledFeed:
    """An endless run of shuffled passes. The step alone sets the position, so resuming is exact."""

    def __init__(
        self, source: ArraySource, rows: int, steps: int | None, progress: Progress
    ) -> None:
        self._source, self._rows, self._progress = source, rows, progress
        self.steps = steps or math.ceil(source.size / rows)
        self._order = functools.lru_cache(1)(self._permutation)

    def _permutation(self, number: int) -> np.ndarray:
        return self._progress.rng(EXAMPLE_ORDER, number).permutation(self._source.size)

    def start_epoch(self) -> None:
        self._left = self.steps

    def take(self, steps: int) -> Batch | None:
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
    """A source's own order. The last batch of a pass is filled at random from all of the pass."""

    def __init__(
        self,
        source: Source,
        size: int | None,
        rows: int,
        steps: int | None,
        progress: Progress,
        shuffle: bool,
    ) -> None:
        self._source, self._rows, self._fixed_steps = source, rows, steps
        self._progress, self._shuffle = progress, shuffle
        self.steps = steps or (size and math.ceil(size / rows))
        self._endless = itertools.chain.from_iterable(self._pass() for _ in itertools.count())

    def _pass(self) -> Iterator[Batch]:
        rng = self._progress.rng(BATCH_ORDER, self._progress.steps_done)
        spare, empty = Reservoir(self._rows, rng), True
        for batch in rebatch(self._source.batches(rng if self._shuffle else None), self._rows):
            empty = False
            spare.add(batch)
            if missing := self._rows - len(batch[0]):
                filling = spare.sample()
                batch = join([batch, pick(filling, np.arange(missing) % len(filling[0]))])
            yield batch
        if empty:
            raise ValueError(
                "The data ran out. An iterator can be read only once: pass a dataset, make the "
                "iterator endless, or ask for fewer epochs and steps."
            )

    def start_epoch(self) -> None:
        fixed = self._fixed_steps
        self._epoch = itertools.islice(self._endless, fixed) if fixed else self._pass()

    def take(self, steps: int) -> Batch | None:
        batches = list(itertools.islice(self._epoch, steps))
        return join(batches) if batches else None
