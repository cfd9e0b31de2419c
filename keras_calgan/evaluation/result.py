"""Scores together with the protocol that produced them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence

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
        protocol: The extractor, weights, resize, sample counts and other settings.
        notes: Reasons to read a score with care.
    """

    def __init__(
        self,
        scores: Mapping[str, Score],
        reported_name: Callable[[str], str],
        protocol: Config,
        notes: Sequence[str] = (),
    ) -> None:
        self._general = dict(scores)
        self._reported = {reported_name(name): score for name, score in scores.items()}
        self.protocol = protocol
        self.notes = list(notes)

    def __getitem__(self, name: str) -> Score:
        return (self._general | self._reported)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._reported)

    def __len__(self) -> int:
        return len(self._reported)

    def to_dict(self) -> Config:
        """Returns the scores, their standard errors, the protocol and the notes as plain values."""
        errors = {name: score.standard_error for name, score in self.items()}
        return {
            "scores": {name: score.value for name, score in self.items()},
            "standard_errors": {name: error for name, error in errors.items() if error is not None},
            "biased": [name for name, score in self.items() if score.biased],
            "protocol": self.protocol,
            "notes": self.notes,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        scores = {name: _describe(score) for name, score in self.items()}
        protocol = {name: value for name, value in self.protocol.items() if value is not None}
        return "\n".join([table(scores, protocol), *self.notes])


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
