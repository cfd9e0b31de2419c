"""Scores together with the protocol that produced them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence

from keras_calgan.evaluation.baseline import Baseline
from keras_calgan.evaluation.comparison import LOWER_IS_BETTER
from keras_calgan.evaluation.scores.base import Score
from keras_calgan.types import Config


class Result(Mapping[str, Score]):
    """A mapping from names to scores, which prints as a table.

    Its keys are the names that the extractor reports, such as `"fid"`. The general names, such as
    `"frechet_distance"`, can be looked up as well.

    Example:
        ```python
        result = kc.evaluation.evaluate(points + 0.1, points)
        print(result["precision"], result.protocol["real_count"], result.to_json())
        ```

    Attributes:
        better: `"lower"` or `"higher"`, for each score.
        real_data: What real examples get in the place of the samples, for each score that the real
            side allows. It is empty unless `baseline` was on.
        protocol: The extractor, weights, resize, sample counts and other settings.
        notes: Reasons to read a score with care.
    """

    def __init__(
        self,
        scores: Mapping[str, Score],
        reported_name: Callable[[str], str],
        protocol: Config,
        notes: Sequence[str] = (),
        baseline: Baseline | None = None,
    ) -> None:
        self._general = dict(scores)
        self._reported = {reported_name(name): score for name, score in scores.items()}
        self._baseline = baseline
        self.better = {
            reported_name(name): "lower" if name in LOWER_IS_BETTER else "higher" for name in scores
        }
        real = baseline.scores if baseline else {}
        self.real_data = {reported_name(name): real[name] for name in scores if name in real}
        self.protocol = protocol
        self.notes = list(notes)

    def __getitem__(self, name: str) -> Score:
        return (self._general | self._reported)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._reported)

    def __len__(self) -> int:
        return len(self._reported)

    def to_dict(self) -> Config:
        """Returns all that the table shows as plain values."""
        errors = {name: score.standard_error for name, score in self.items()}
        real_data = self._baseline and {
            "scores": {name: score.value for name, score in self.real_data.items()},
            "counts": self._baseline.counts and list(self._baseline.counts),
            "note": self._baseline.note,
        }
        return {
            "scores": {name: score.value for name, score in self.items()},
            "standard_errors": {name: error for name, error in errors.items() if error is not None},
            "biased": [name for name, score in self.items() if score.biased],
            "better": self.better,
            "real_data": real_data,
            "protocol": self.protocol,
            "notes": self.notes,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        values = {name: _describe(score) for name, score in self.items()}
        width = max(map(len, values.values()), default=0)
        scores = {}
        for name, value in values.items():
            real = f"real data: {self.real_data[name]:.5g}" if name in self.real_data else ""
            direction = f"{self.better[name]} is better"
            scores[name] = f"{value:<{width}}  {direction:<16}  {real}".rstrip()
        notes = [self._baseline.note, *self.notes] if self._baseline else self.notes
        protocol = {name: value for name, value in self.protocol.items() if value is not None}
        return "\n".join([table(scores, protocol), *notes])


def table(*sections: Mapping[str, object]) -> str:
    """Lays out names and values in two columns, with a blank line between sections."""
    width = max(len(name) for section in sections for name in section)
    return "\n\n".join(
        "\n".join(f"{name:<{width}}  {value}" for name, value in section.items())
        for section in sections
    )


def _describe(score: Score) -> str:
    error = "" if score.standard_error is None else f" +- {score.standard_error:.2g}"
    return f"{score:.5g}{error}{' (biased)' if score.biased else ''}"
