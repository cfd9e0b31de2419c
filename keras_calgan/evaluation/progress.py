"""A progress bar over all the examples that go through an extractor."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

SECONDS_BETWEEN_UPDATES, SECONDS_BETWEEN_UPDATES_IN_LOGS = 0.2, 15


class Progress:
    """Counts examples on a bar, or does nothing if there is no bar."""

    def __init__(self, bar: tqdm | None = None) -> None:
        self._bar = bar

    def expect(self, counts: Iterable[int | None]) -> None:
        """Restarts the clock for passes of these lengths. One `None` leaves the end unknown."""
        if self._bar is not None:
            counts = list(counts)
            self._bar.total = None if None in counts else sum(filter(None, counts))
            self._bar.reset()

    def begin(self, stage: str) -> None:
        if self._bar is not None:
            self._bar.set_description_str(stage)

    def advance(self, count: int) -> None:
        if self._bar is not None:
            self._bar.update(count)

    def skip(self, count: int) -> None:
        """Takes examples out of the total. To count them as done would overstate the speed."""
        if self._bar is not None and self._bar.total:
            self._bar.total -= count
            self._bar.unpause()


SILENT = Progress()


@contextlib.contextmanager
def show_progress(verbose: bool) -> Iterator[Progress]:
    """Yields a bar on stderr if `verbose`, and ends its line whatever happens."""
    if not verbose:
        yield SILENT
        return
    from tqdm import tqdm

    interval = SECONDS_BETWEEN_UPDATES if sys.stderr.isatty() else SECONDS_BETWEEN_UPDATES_IN_LOGS
    options = {"mininterval": interval, "maxinterval": 2 * interval, "miniters": 1}
    with tqdm(desc="Loading", unit=" examples", file=sys.stderr, **options) as bar:
        yield Progress(bar)
