"""The real side of a comparison, and the extractor and scores that suit it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from keras_calgan.evaluation import extractors
from keras_calgan.evaluation.extraction import check_comparable, extractor_for
from keras_calgan.evaluation.scores.modes import MODE_SCORES
from keras_calgan.evaluation.scoring import Scoring, parse_scores
from keras_calgan.evaluation.sides import Side
from keras_calgan.evaluation.statistics import Statistics, holds_statistics, summarize
from keras_calgan.evaluation.statistics_cache import real_statistics


class Reference:
    """Real examples or their statistics, to compare the side `generated` with.

    Attributes:
        extractor: The extractor, loaded.
        names: The scores that were asked for, or else the default ones.
    """

    def __init__(
        self,
        real: Any,
        generated: Side | None,
        extractor: Any,
        scores: str | Iterable[str] | None,
        count: int | None,
        seed: int,
        data_range: Any,
    ) -> None:
        requested = parse_scores(scores)
        self._real: Statistics | Side
        if isinstance(real, Statistics) or holds_statistics(real):
            self._real = real if isinstance(real, Statistics) else Statistics.load(real)
            self.extractor = _extractor_behind(self._real, extractor)
        else:
            self._real = Side(real, "real", count, seed, data_range, other=generated)
            weightless = requested == ["sliced_wasserstein"]
            self.extractor = extractor_for(extractor, self._real, weightless)
        if generated is not None:
            generated.borrow_range(self._real.data_range)
            check_comparable(self.extractor, generated, self._real.shape, self._real.data_range)
        self.names = requested or self._default_scores(isinstance(real, str) and real == "mixture")

    def _default_scores(self, mixture: bool) -> list[str]:
        names = list(self.extractor.default_scores)
        if isinstance(self._real, Statistics):
            return [name for name in names if Scoring([name]).parts <= self._real.parts]
        if mixture and isinstance(self.extractor, extractors.Identity):
            names += MODE_SCORES
        return names

    def statistics(self, parts: set[str], cache: bool) -> Statistics:
        """Returns statistics that hold `parts`."""
        if isinstance(self._real, Side):
            if not parts:
                return summarize(self.extractor, self._real)
            return real_statistics(self.extractor, self._real, parts, cache)
        if missing := parts - self._real.parts:
            raise ValueError(
                f"These scores need the real {' and '.join(sorted(missing))}, which the statistics "
                "do not hold. Compute the statistics again with the same `scores`."
            )
        return self._real


def _extractor_behind(statistics: Statistics, identifier: Any) -> extractors.Extractor:
    if isinstance(identifier, str) and identifier == "auto":
        identifier = statistics.protocol["extractor"]
        if identifier not in extractors.BY_NAME:
            raise ValueError(
                f"The real statistics came from {identifier!r}. Pass that network as `extractor`."
            )
    extractor = extractors.get(identifier)
    protocol = extractor.protocol()
    # Keras numbers its models as they are made, so a name counts only where there are no weights.
    compared = [field for field in protocol if field != "extractor" or not protocol["weights"]]
    if any(protocol[field] != statistics.protocol[field] for field in compared):
        raise ValueError(
            f"The real statistics came from {statistics.protocol}, but this extractor is "
            f"{protocol}. Use the same extractor, or compute the statistics again."
        )
    return extractor
