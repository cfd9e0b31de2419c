"""Which scores there are, what each needs, and how each follows from two sides' statistics."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.evaluation import tfgan
from keras_calgan.evaluation.extractors import Extractor, Identity
from keras_calgan.evaluation.scores.classifier import RunningClassifierScore
from keras_calgan.evaluation.scores.frechet import gaussian_distance
from keras_calgan.evaluation.scores.kernel import kernel_distance
from keras_calgan.evaluation.scores.modes import MODE_SCORES, mode_scores
from keras_calgan.evaluation.scores.neighbors import NEIGHBOR_SCORES, neighbor_scores
from keras_calgan.evaluation.scores.score import Score
from keras_calgan.evaluation.scores.wasserstein import sliced_wasserstein

SCORES = (*Identity.default_scores, *MODE_SCORES)
ENGINES = ("builtin", "tfgan")


def parse_scores(scores: str | Iterable[str] | None) -> list[str] | None:
    """Checks the `scores` argument."""
    if scores is None:
        return None
    names = [scores] if isinstance(scores, str) else list(scores)
    if not names or not set(names) <= set(SCORES):
        raise ValueError(f"Expected `scores` from {', '.join(SCORES)}, but received {scores!r}.")
    return names


def missing_logits(extractor: Extractor) -> ValueError:
    return ValueError(
        f"The classifier score needs logits, but the extractor {extractor.name!r} gives none. "
        "Use one that returns `(features, logits)`, or leave the score out."
    )


class Scoring:
    """One computation of scores. `add_logits` receives the generated side's logits on the way."""

    def __init__(
        self,
        names: Iterable[str],
        engine: str = "builtin",
        splits: int = 1,
        neighbors: int = 5,
        seed: int = 0,
    ) -> None:
        if engine not in ENGINES:
            raise ValueError(f"Expected `engine` to be one of {ENGINES}, but received {engine!r}.")
        self.names, self._seed = list(names), seed
        self._neighbors = whole_number("neighbors", neighbors)
        self._classifier = RunningClassifierScore(splits, seed)
        self._logits: list[np.ndarray] = []
        self._tfgan = engine == "tfgan"
        if self._tfgan:
            if splits != 1:
                raise ValueError("TF-GAN's classifier score has no splits. Leave `splits` out.")
            tfgan.classifier_metrics()

    @property
    def parts(self) -> set[str]:
        """What must be kept of each side."""
        streamed = {} if self._tfgan else {"frechet_distance": "gaussian"}
        return {streamed.get(name, "features") for name in self.names if name != "classifier_score"}

    def check(self, extractor: Extractor) -> None:
        if set(self.names) & set(MODE_SCORES) and not isinstance(extractor, Identity):
            raise ValueError(
                f"{' and '.join(MODE_SCORES)} are for points of the mixture, not for features of "
                f"the extractor {extractor.name!r}. Leave them out."
            )

    def add_logits(self, logits: np.ndarray) -> None:
        self._classifier.update(logits)
        if self._tfgan:
            self._logits.append(logits)

    def compute(self, generated: Any, real: Any) -> dict[str, Score]:
        """Returns the scores. The classifier score is left out if no logits came."""

        @functools.cache
        def group(names: tuple[str, ...]) -> dict[str, Score]:
            if names == MODE_SCORES:
                return mode_scores(generated.features, seed=self._seed)
            return neighbor_scores(generated.features, real.features, self._neighbors)

        scores = {}
        for name in self.names:
            if name in (*NEIGHBOR_SCORES, *MODE_SCORES):
                scores[name] = group(MODE_SCORES if name in MODE_SCORES else NEIGHBOR_SCORES)[name]
            elif name != "classifier_score":
                scores[name] = self._distance(name, generated, real)
            elif self._logits:
                scores[name] = tfgan.classifier_score(np.concatenate(self._logits))
            elif self._classifier.count:
                scores[name] = self._classifier.result()
        return scores

    def _distance(self, name: str, generated: Any, real: Any) -> Score:
        features = generated.features, real.features
        if name == "sliced_wasserstein":
            return sliced_wasserstein(*features, seed=self._seed)
        if name == "kernel_distance":
            function = tfgan.kernel_distance if self._tfgan else kernel_distance
            return function(*features, seed=self._seed)
        if self._tfgan:
            return tfgan.frechet_distance(*features)
        return gaussian_distance(generated.gaussian, real.gaussian)
