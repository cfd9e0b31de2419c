"""Batches of one fixed size, so that the step is compiled once and examples weigh the same."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

import numpy as np

from keras_calgan.data.sources import ArraySource, join, pick, rebatch
from keras_calgan.data.survey import Reservoir
from keras_calgan.training.progress import BATCH_ORDER, EXAMPLE_ORDER, Position
from keras_calgan.types import Batch, Source

Item = TypeVar("Item")


class Feed(Protocol):
    """Hands out the examples for `steps` steps in each epoch, or for an unknown number."""

    @property
    def steps(self) -> int | None: ...

    def epoch(self, start: Position, steps_per_call: int) -> Iterator[tuple[Position, Batch]]:
        """Yields the examples for up to so many steps at a time, with the first one's position."""


class ShuffledFeed:
    """An endless run of shuffled passes. The step alone sets the position, so resuming is exact."""

    def __init__(self, source: ArraySource, rows: int, steps: int | None) -> None:
        self._source, self._rows = source, rows
        self.steps = steps or math.ceil(source.size / rows)
        self._order = functools.lru_cache(1)(self._permutation)

    def _permutation(self, key: int, number: int) -> np.ndarray:
        return Position(key, 0).rng(EXAMPLE_ORDER, number).permutation(self._source.size)

    def epoch(self, start: Position, steps_per_call: int) -> Iterator[tuple[Position, Batch]]:
        size, end = self._source.size, start.step + self.steps
        for step in range(start.step, end, steps_per_call):
            first, stop = step * self._rows, min(step + steps_per_call, end) * self._rows
            indices = [
                self._order(start.key, number)[max(0, first - number * size) : stop - number * size]
                for number in range(first // size, math.ceil(stop / size))
            ]
            yield start._replace(step=step), self._source.take(np.concatenate(indices))


class OrderedFeed:
    """A source's own order. The last batch of a pass is filled at random from all of the pass."""

    def __init__(
        self, source: Source, size: int | None, rows: int, steps: int | None, shuffle: bool
    ) -> None:
        self._source, self._rows, self._fixed_steps, self._shuffle = source, rows, steps, shuffle
        self.steps = steps or (size and math.ceil(size / rows))
        self._endless = itertools.chain.from_iterable(self._pass() for _ in itertools.count())

    def _pass(self) -> Iterator[Batch]:
        rng = self._position.rng(BATCH_ORDER, self._position.step)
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

    def epoch(self, start: Position, steps_per_call: int) -> Iterator[tuple[Position, Batch]]:
        self._position, fixed = start, self._fixed_steps
        remaining = itertools.islice(self._endless, fixed) if fixed else self._pass()
        while batches := list(itertools.islice(remaining, steps_per_call)):
            yield self._position, join(batches)
            self._position = start._replace(step=self._position.step + len(batches))


@contextlib.contextmanager
def prefetched(items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """Gives the same items, of which a thread makes the next while the caller uses one."""

    def ahead(thread: ThreadPoolExecutor) -> Iterator[Item]:
        following = thread.submit(next, items, None)
        while (item := following.result()) is not None:
            following = thread.submit(next, items, None)
            yield item

    with ThreadPoolExecutor(1) as thread:
        yield ahead(thread)
