"""A classifier that is corrected on held-out examples, and the weights that it refines by."""

import dataclasses
from typing import Self

import numpy as np

from keras_calgan.density_ratio import logistic, raking
from keras_calgan.density_ratio.classifier import Classifier, Options
from keras_calgan.density_ratio.ensemble import DEFAULT_STEPS, Ensemble
from keras_calgan.density_ratio.examples import Draw, Examples, Sides, chunk_size
from keras_calgan.types import State

# The logits of real examples, and of generated ones.
Logits = tuple[np.ndarray, np.ndarray]
# The chance that a perfect generator is refined all the same.
_FALSE_ALARMS = 0.005


def fit_classifier(
    training: Sides, stopping: Sides, options: Options, rng: np.random.Generator
) -> Classifier | Ensemble:
    """Fits `training`, for as long as that helps on `stopping`."""
    if options.images:
        return Classifier.fit(training, stopping, options, rng)
    return Ensemble.fit(training, stopping, options.num_classes, options.steps, rng)


def fit_lesser(
    training: Sides, stopping: Sides, options: Options, rng: np.random.Generator
) -> Ensemble:
    """Fits with a quarter of the examples and steps. What that loses tells what more would gain."""
    real, fake = (side.choice(len(side) // 4, rng) for side in training)
    steps = -(-(options.steps or DEFAULT_STEPS) // 4)
    return Ensemble.fit((real, fake), stopping, options.num_classes, steps, rng)


@dataclasses.dataclass
class Ratio:
    """A log density ratio.

    Attributes:
        classifier: It gives logits.
        correction: The coefficients that turn those into the log ratio.
        strength: The share of the log ratio that refining uses.
        offsets: What refining adds to that, as `raking` fits them.
    """

    classifier: Classifier | Ensemble
    correction: np.ndarray
    strength: float = 1.0
    offsets: np.ndarray | None = None

    @classmethod
    def fit(
        cls, sets: list[Sides], options: Options, rng: np.random.Generator
    ) -> tuple[Self, Logits]:
        """Fits the training, stopping and held-out sets. Also returns the last's log ratios."""
        classifier = fit_classifier(sets[0], sets[1], options, rng)
        logits = [classifier(side) for side in sets[2]]
        correction = logistic.fit_nonnegative(*logits)
        real, fake = (logistic.predict(side, correction) for side in logits)
        return cls(classifier, correction, _strength(real, fake, len(correction) - 1)), (real, fake)

    def rake(self, real: Examples, draw: Draw, count: int, rng: np.random.Generator) -> None:
        """Makes refining keep the columns' distributions, by up to `count` new examples."""
        if not self.strength or not isinstance(self.classifier, Ensemble):
            return
        real_bins, shares = self.classifier.bins(real)
        if not len(shares):
            return
        groups, seen = min(count, raking.most_examples(shares)) // raking.GROUP, []
        at_once = max(1, min(chunk_size(real.shape), 16_384) // raking.GROUP)
        # Evenly spaced among the sorted classes, so that each has its share of the groups.
        places = (np.arange(groups) + 0.5) * len(real) / groups
        classes = None if real.labels is None else np.sort(real.labels)[places.astype(int)]
        for start in range(0, groups, at_once):
            size = min(at_once, groups - start)
            labels = None if classes is None else classes[start:][:size].repeat(raking.GROUP)
            seen.append(self.classifier.look(draw(size * raking.GROUP, labels, rng)))
        logits, bins = zip(*seen, strict=True)
        self.offsets = raking.fit(
            self.strength * logistic.predict(np.concatenate(logits), self.correction),
            np.hstack(bins),
            real_bins,
            shares,
        )

    def __call__(self, examples: Examples) -> np.ndarray:
        return logistic.predict(self.classifier(examples), self.correction)

    def log_weights(self, examples: Examples, candidates: int) -> np.ndarray:
        """The log of the weights by which to choose among this many candidates."""
        if self.offsets is None or not isinstance(self.classifier, Ensemble):
            return self.strength * self(examples)
        logits, bins = self.classifier.look(examples)
        offsets = raking.total(self.offsets, bins, candidates)
        return self.strength * logistic.predict(logits, self.correction) + offsets

    def get_state(self) -> State:
        return vars(self) | {"classifier": self.classifier.get_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        kind = Classifier if "network" in state["classifier"] else Ensemble
        objects: State = {"classifier": kind.from_state(state["classifier"])}
        return cls(**(state | objects))


def _strength(real: np.ndarray, fake: np.ndarray, coefficients: int) -> float:
    """The share of the held-out evidence for these log ratios that chance could not give."""
    from scipy.special import chdtri

    gain = 2 * np.log(2) - np.logaddexp(0, -real).mean() - np.logaddexp(0, fake).mean()
    # For equal distributions this is a chi-square.
    evidence = 4 * gain / (1 / len(real) + 1 / len(fake))
    chance = chdtri(coefficients, _FALSE_ALARMS)
    return float(1 - chance / max(evidence, chance))
