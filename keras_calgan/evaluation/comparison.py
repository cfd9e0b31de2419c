"""Which scores there are, what each needs, and how each follows from two sides' statistics."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from keras_calgan.evaluation import tfgan
from keras_calgan.evaluation.extractors import Identity
from keras_calgan.evaluation.scores.base import Score
from keras_calgan.evaluation.scores.classifier import RunningClassifierScore
from keras_calgan.evaluation.scores.frechet import gaussian_distance
from keras_calgan.evaluation.scores.kernel import kernel_distance
from keras_calgan.evaluation.scores.modes import MODE_SCORES, mode_scores
from keras_calgan.evaluation.scores.neighbors import NEIGHBOR_SCORES, neighbor_scores
from keras_calgan.evaluation.scores.tables import TABLE_SCORES
from keras_calgan.evaluation.scores.wasserstein import sliced_wasserstein
from keras_calgan.evaluation.statistics import Statistics

SCORES = (*Identity.default_scores, *MODE_SCORES, *TABLE_SCORES)
LOWER_IS_BETTER = (
    "frechet_distance",
    "kernel_distance",
    "sliced_wasserstein",
    *(name for name in TABLE_SCORES if name != "utility"),
)
ENGINES = ("builtin", "tfgan")


def parse_scores(scores: str | Iterable[str] | None) -> list[str] | None:
    """Checks the `scores` argument."""
    if scores is None:
        return None
    names = [scores] if isinstance(scores, str) else list(scores)
    if not names or not set(names) <= set(SCORES):
        raise ValueError(f"Expected `scores` from {', '.join(SCORES)}, but received {scores!r}.")
    return names


def check_engine(engine: str, splits: int) -> str:
    if engine not in ENGINES:
        raise ValueError(f"Expected `engine` to be one of {ENGINES}, but received {engine!r}.")
    if engine == "tfgan":
        if splits != 1:
            raise ValueError("TF-GAN's classifier score has no splits. Leave `splits` out.")
        tfgan.classifier_metrics()
    return engine


def parts_for(names: Iterable[str], engine: str) -> set[str]:
    """Returns what these scores need kept of each side."""
    streamed = {} if engine == "tfgan" else {"frechet_distance": "gaussian"}
    one_sided = ("classifier_score", *MODE_SCORES)
    return {streamed.get(name, "features") for name in names if name not in one_sided}


class Comparison:
    """One computation of scores. `observe` receives the generated side's outputs on the way."""

    def __init__(
        self, names: list[str], engine: str, splits: int, neighbors: int, seed: int
    ) -> None:
        self._names, self._neighbors, self._seed = names, neighbors, seed
        self._tfgan = engine == "tfgan"
        self._classifier = RunningClassifierScore(splits, seed)
        self._logits: list[np.ndarray] = []
        self._points: list[np.ndarray] = []

    def observe(self, features: np.ndarray, logits: np.ndarray | None) -> None:
        # Modes have their place and radius in the data's units, not on the columns' scale.
        if set(self._names) & set(MODE_SCORES):
            self._points.append(features)
        if logits is not None and self._tfgan:
            self._logits.append(logits)
        elif logits is not None:
            self._classifier.update(logits)

    def compute(self, generated: Statistics, real: Statistics) -> dict[str, Score]:
        """Returns the scores. The classifier score is left out if no logits came."""
        found: dict[str, Score] = {}
        for name in self._names:
            if name not in found:
                found |= self._with_its_kin(name, generated, real)
        return {name: found[name] for name in self._names if name in found}

    def _with_its_kin(self, name: str, generated: Statistics, real: Statistics) -> dict[str, Score]:
        if name in MODE_SCORES:
            return mode_scores(np.concatenate(self._points), seed=self._seed)
        if name == "classifier_score" and self._logits:
            return {name: tfgan.classifier_score(np.concatenate(self._logits))}
        if name == "classifier_score":
            return {name: self._classifier.result()} if self._classifier.count else {}
        if name == "frechet_distance" and not self._tfgan:
            assert generated.gaussian is not None and real.gaussian is not None
            return {name: gaussian_distance(generated.gaussian, real.gaussian)}
        assert generated.features is not None and real.features is not None
        features = generated.features, real.features
        if name in NEIGHBOR_SCORES:
            return neighbor_scores(*features, self._neighbors)
        if name == "sliced_wasserstein":
            return {name: sliced_wasserstein(*features, seed=self._seed)}
        if name == "kernel_distance":
            function = tfgan.kernel_distance if self._tfgan else kernel_distance
            return {name: function(*features, seed=self._seed)}
        return {name: tfgan.frechet_distance(*features)}
