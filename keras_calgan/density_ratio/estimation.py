"""Estimating an f-divergence from a classifier's logits on held-out examples."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from keras import ops

from keras_calgan import divergences
from keras_calgan.data.sources import as_source
from keras_calgan.data.survey import check_shape, survey
from keras_calgan.data.units import Units
from keras_calgan.density_ratio import examples as sets
from keras_calgan.density_ratio import logistic
from keras_calgan.density_ratio.classifier import Classifier
from keras_calgan.divergences import Divergence

_FOLDS = 4
_RESAMPLES = 40
_LEAST_OVERLAP = 0.1
_FEWEST_OVERLAPPING = 5


@dataclasses.dataclass(frozen=True)
class DivergenceEstimate:
    """An estimate of a divergence. A classifier that misses a difference makes it too low.

    Attributes:
        value: The estimate, which is 0 for equal distributions.
        standard_error: Its uncertainty.
        overlap: 1 for equal distributions, and 0 for ones that can always be told apart.
        reliable: `False` if they overlap too little for `value` to mean anything.
    """

    value: float
    standard_error: float
    overlap: float
    reliable: bool

    def __float__(self) -> float:
        return self.value


def _plug_in(real: np.ndarray, fake: np.ndarray, divergence: Divergence) -> tuple[float, float]:
    """Corrects the logits on these examples. Returns the divergence and the overlap."""
    correction = logistic.fit(real, fake)
    sides = [logistic.predict(side, correction) for side in (real, fake)]
    terms = [ops.convert_to_numpy(divergence.pooled_terms(side)) for side in sides]
    value = np.mean([side.mean(dtype="float64") for side in terms])
    return float(value), float(np.mean([np.mean(1 - np.tanh(side / 2) ** 2) for side in sides]))


def estimate_from_logits(
    real: np.ndarray, fake: np.ndarray, divergence: Divergence, rng: np.random.Generator
) -> DivergenceEstimate:
    """Estimates from held-out logits. The bootstrap refits their correction each time."""
    value, overlap = _plug_in(real, fake, divergence)
    resampled = [
        _plug_in(rng.choice(real, len(real)), rng.choice(fake, len(fake)), divergence)[0]
        for _ in range(_RESAMPLES)
    ]
    overlapping = overlap * min(len(real), len(fake))
    reliable = overlap >= _LEAST_OVERLAP and overlapping >= _FEWEST_OVERLAPPING
    if not reliable:
        warnings.warn(
            f"The two distributions overlap too little ({overlap:.1%}) for this estimate to mean "
            "anything. The true divergence may be far larger.",
            stacklevel=3,
        )
    return DivergenceEstimate(value, float(np.std(resampled, ddof=1)), overlap, reliable)


def estimate_divergence(
    real: Any, generated: Any, divergence: Any = "kl", seed: int = 0, steps: int | None = None
) -> Any:
    """Estimates a divergence between two sets of examples, such as KL(real || generated).

    Four classifiers are fitted, so that each example is scored by one that never saw it. The
    standard error includes an allowance for what they failed to learn.

    Args:
        real: An array or a dataset.
        generated: Another, in the same shape and units.
        divergence: A name, a config or a `Divergence`; or a list of them, to share the fits.
        seed: Seeds the splits and the classifiers.
        steps: The most training steps for each classifier.

    Returns:
        A `DivergenceEstimate`, or a list with one for each divergence.
    """
    several = isinstance(divergence, list | tuple)
    wanted = [divergences.get(each) for each in (divergence if several else [divergence])]
    rng = np.random.default_rng(seed)
    sides = _in_common_units(real, generated)
    names = ("real", "generated")
    places = [sets.positions(side, rng, name) for side, name in zip(sides, names, strict=True)]
    held_out: list[list[np.ndarray]] = [[], []]
    fitted: list[list[np.ndarray]] = [[], []]
    for fold in range(_FOLDS):
        edges = [1 / _FOLDS, 1 / _FOLDS + 0.1]
        parts = [np.digitize((place - fold / _FOLDS) % 1, edges) for place in places]
        test, stopping, training = (
            (sides[0][parts[0] == i], sides[1][parts[1] == i]) for i in range(3)
        )
        classifier = Classifier.fit(training, stopping, None, steps, rng)
        for side in range(2):
            held_out[side].append(classifier(test[side]))
            fitted[side].append(classifier(training[side]))
    real_logits, fake_logits = map(np.concatenate, held_out)
    estimates = []
    for each in wanted:
        estimate = estimate_from_logits(real_logits, fake_logits, each, rng)
        # Held-out logits understate the divergence by about as much as fitted ones overstate it.
        optimistic = np.mean([_plug_in(x, y, each)[0] for x, y in zip(*fitted, strict=True)])
        error = np.hypot(estimate.standard_error, (optimistic - estimate.value) / 2)
        estimates.append(dataclasses.replace(estimate, standard_error=float(error)))
    return estimates if several else estimates[0]


def _in_common_units(real: Any, generated: Any) -> list[sets.Examples]:
    sources = [as_source(side, 1024) for side in (real, generated)]
    first, second = map(survey, sources)
    check_shape(np.empty((0, *second.shape)), first.shape)
    # Centring comes before the cast to float32. The classifier does the scaling.
    units = Units(first.shape, "float64", first.shape or (1,), offset=first.mean)
    if first.shape[1:] and (first.dtype.kind == "f") != (second.dtype.kind == "f"):
        raise ValueError(
            f"The real images are {first.dtype} and the generated ones {second.dtype}. "
            "Convert them to the same dtype and scale."
        )
    return [sets.collect(x, lambda x, _: (units.to_network(x), None), first.shape) for x in sources]
