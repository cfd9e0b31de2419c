"""Estimating an f-divergence from a classifier's logits on held-out examples."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Self, TypeAlias, overload

import numpy as np
from keras import ops

from keras_calgan import backend, divergences
from keras_calgan.data.codecs import look_like_images
from keras_calgan.data.sources import as_source
from keras_calgan.data.survey import check_finite, check_shape
from keras_calgan.density_ratio import logistic, views
from keras_calgan.density_ratio.classifier import Options
from keras_calgan.density_ratio.examples import Examples, Sides, chunk_size, collect
from keras_calgan.density_ratio.ratio import Logits, fit_classifier, fit_lesser
from keras_calgan.density_ratio.splitting import HELD_OUT, STOPPING, TRAINING, Draws, folds
from keras_calgan.divergences import Divergence
from keras_calgan.types import Batch, Config, Data, Source

_RESAMPLES = 40
_FARTHEST = 1e15  # Its square fits in float32.
_LEAST_OVERLAP = 0.1
_FEWEST_OVERLAPPING = 5
# If a classifier's shortfall went with 1 / examples, it would be a third of what a quarter of them
# loses. It may fall more slowly, and the more so the larger that loss.
_SHORTFALL, _STEEPEST_GROWTH = 0.33, 0.8
# So few training examples leave the whole estimate in doubt.
_TOO_FEW = 25
# The KL divergence that goes unnoticed, in columns for each training example.
_UNNOTICED = 2.0
# A reliable estimate's doubt is within this share of it, or within this much KL divergence.
_MOST_RELATIVE_DOUBT, _MOST_DOUBT = 0.33, 0.02

DivergenceLike: TypeAlias = str | Config | Divergence


@dataclasses.dataclass(frozen=True)
class DivergenceEstimate:
    """An estimate of a divergence.

    Example:
        ```python
        estimate = model.estimate_divergence(points, "hellinger")
        print(float(estimate), estimate.interval, estimate.reliable)
        ```

    Attributes:
        value: The estimate, which is 0 for equal distributions.
        standard_error: Its uncertainty, from chance and from what the classifier may have missed.
        overlap: 1 for equal distributions, and 0 for ones that can always be told apart.
        reliable: `False` if they overlap too little, or if the classifier is too weak or the
            examples too few to support the figure. The true divergence may then be far larger.
    """

    value: float
    standard_error: float
    overlap: float
    reliable: bool

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval. Its upper end holds only if `reliable` does."""
        reach = 1.96 * self.standard_error
        return max(0.0, self.value - reach), self.value + reach

    def __float__(self) -> float:
        return self.value


@dataclasses.dataclass(frozen=True)
class Limits:
    """Signs of how much a classifier misses.

    Attributes:
        growth: The share of its estimate that a quarter of the examples and steps did not find.
        examples: The harmonic mean of the two sides' numbers of training examples.
        columns: The number of values in an example.
    """

    growth: float
    examples: float
    columns: int

    @classmethod
    def measure(cls, full: Logits, lesser: Logits, divergence: Divergence, training: Sides) -> Self:
        """Compares the held-out logits of a classifier and of `fit_lesser`'s."""
        found, less = (_plug_in(logits, divergence)[0] for logits in (full, lesser))
        growth = 1 - less / found if found > less else 0.0
        return cls(growth, 2 / sum(1 / len(side) for side in training), training[0].rows.shape[1])

    def allow_for(self, found: float, unit: float) -> tuple[float, float]:
        """Returns an estimate with its likely shortfall, and the standard deviation of that.

        `unit` is the divergence for each unit of KL divergence between nearly equal distributions.
        """
        shortfall = _SHORTFALL * self.growth * found
        doubt = math.hypot(
            shortfall / (1 - min(self.growth, _STEEPEST_GROWTH)),
            found * math.sqrt(_TOO_FEW / self.examples),
            unit * _UNNOTICED * self.columns / self.examples,
        )
        return found + shortfall, doubt


def _plug_in(logits: Logits, divergence: Divergence) -> tuple[float, float]:
    """Corrects the logits on these examples. Returns the divergence and the overlap."""
    # A classifier that learned an example on one side is wrong about its near copy on the other.
    # A negative weight would turn that into a divergence.
    correction = logistic.fit_nonnegative(*logits)
    sides = [logistic.predict(side, correction) for side in logits]
    terms = [ops.convert_to_numpy(divergence.pooled_terms(side)) for side in sides]
    value = np.mean([side.mean(dtype="float64") for side in terms])
    return float(value), float(np.mean([np.mean(1 - np.tanh(side / 2) ** 2) for side in sides]))


def estimate_from_logits(
    logits: Logits, divergence: Divergence, limits: Limits | None, rng: np.random.Generator
) -> DivergenceEstimate:
    """Estimates from held-out logits. Without `limits`, that only gives a lower bound."""
    found, overlap = _plug_in(logits, divergence)
    real, fake = logits
    resampled = [
        _plug_in((rng.choice(real, len(real)), rng.choice(fake, len(fake))), divergence)[0]
        for _ in range(_RESAMPLES)
    ]
    # Near equal distributions, every divergence is a multiple of KL.
    unit = float(np.mean(ops.convert_to_numpy(divergence.pooled_terms([-0.1, 0.1])))) / 0.005
    value, doubt = limits.allow_for(found, unit) if limits else (found, 0.0)
    if overlap < _LEAST_OVERLAP or overlap * min(map(len, logits)) < _FEWEST_OVERLAPPING:
        problem = f"The two distributions overlap too little ({overlap:.1%})"
    elif limits is None:
        problem = "With pictures, or a ratio from an earlier release, too much may go unseen"
    elif doubt > max(_MOST_RELATIVE_DOUBT * value, _MOST_DOUBT * unit):
        problem = "The classifier had too few examples or `steps`"
    else:
        problem = None
    if problem:
        warnings.warn(
            f"{problem} for this estimate to be reliable. The true divergence may be far larger.",
            stacklevel=3,
        )
    error = float(np.hypot(np.std(resampled, ddof=1), doubt))
    return DivergenceEstimate(value, error, overlap, problem is None)


@overload
def estimate_divergence(  # type: ignore[overload-overlap]  # A name is a sequence too.
    real: Data,
    generated: Data,
    divergence: DivergenceLike = "kl",
    seed: int = 0,
    steps: int | None = None,
) -> DivergenceEstimate: ...
@overload
def estimate_divergence(
    real: Data,
    generated: Data,
    divergence: Sequence[DivergenceLike],
    seed: int = 0,
    steps: int | None = None,
) -> list[DivergenceEstimate]: ...
def estimate_divergence(
    real: Data,
    generated: Data,
    divergence: DivergenceLike | Sequence[DivergenceLike] = "kl",
    seed: int = 0,
    steps: int | None = None,
) -> DivergenceEstimate | list[DivergenceEstimate]:
    """Estimates a divergence between two sets of examples, such as KL(real || generated).

    Four classifiers are fitted, so that each example is scored by one that saw it on neither side.
    Four more get a quarter of the examples, which shows how much the first still miss.

    Example:
        ```python
        estimate = kc.density_ratio.estimate_divergence(points, points + 1, "kl", steps=20)
        print(estimate.value, estimate.standard_error)
        ```

    Args:
        real: An array or a dataset.
        generated: Another, in the same shape and units.
        divergence: A name, a config or a `Divergence`; or a list of them, to share the fits.
        seed: Seeds the splits and the classifiers.
        steps: The most training steps for each classifier.

    Returns:
        A `DivergenceEstimate`, or a list with one for each divergence.
    """
    names: Sequence = divergence if isinstance(divergence, list | tuple) else [divergence]
    wanted = [divergences.get(each) for each in names]
    rng = np.random.default_rng(seed)
    sides, images = _read(as_source(real), as_source(generated))
    options = Options(images, None, steps, backend.can_use_xla())
    full, lesser = [], []
    for parts in folds(Draws.of(sides[0], images), Draws.of(sides[1], images), rng):
        training, stopping, test = (
            (sides[0][parts[0] == part], sides[1][parts[1] == part])
            for part in (TRAINING, STOPPING, HELD_OUT)
        )
        full.append([*map(fit_classifier(training, stopping, options, rng), test)])
        if not images:
            lesser.append([*map(fit_lesser(training, stopping, options, rng), test)])
    estimates, logits = [], _joined(full)
    for each in wanted:
        limits = None if images else Limits.measure(logits, _joined(lesser), each, training)
        estimates.append(estimate_from_logits(logits, each, limits, rng))
    return estimates if names is divergence else estimates[0]


def _joined(by_fold: list[list[np.ndarray]]) -> Logits:
    real, fake = map(np.concatenate, zip(*by_fold, strict=True))
    return real, fake


def _read(real: Source, generated: Source) -> tuple[Sides, bool]:
    """Returns both sides in common units, and whether they are pictures."""
    first, other = _first_batch(real), _first_batch(generated)
    shape = first.shape[1:]
    check_shape(other, shape)
    images = len(shape) <= 3 and look_like_images(first)
    same_kind = first.dtype == other.dtype or first.dtype.kind == other.dtype.kind == "f"
    if images and not same_kind:
        raise ValueError(
            f"The real images are {first.dtype} and the generated ones {other.dtype}. "
            "Convert them to the same dtype and scale."
        )
    # float32 can hold neither a column near 1e9 nor one of any scale. The classifier does the rest.
    axis = None if images else 0
    middle = np.median(first.astype("float64"), axis=axis)
    gaps = np.ma.masked_equal(np.abs(first - middle), 0)
    scale = np.ma.filled(np.ma.median(gaps, axis=axis), 1)
    # Only where it is needed: it would round away the small values of a skewed column.
    offset = np.where(np.abs(middle) > 10 * scale, middle, 0)
    block = views.block_size(shape) if images else 1

    def convert(examples: np.ndarray, labels: np.ndarray | None) -> Batch:
        check_shape(examples, shape)
        check_finite(examples)
        values = ((examples.reshape(-1, *shape) - offset) / scale).clip(-_FARTHEST, _FARTHEST)
        # Adding 0 makes -0.0 the copy of 0.0 that it is.
        return views.shrink(Examples(values.astype("float32") + 0), block).values, None

    seen_shape = views.shrunk_shape(shape, block) or (1,)
    return (collect(real, convert, seen_shape), collect(generated, convert, seen_shape)), images


def _first_batch(source: Source) -> np.ndarray:
    for examples, _ in source.preview():
        if examples.size:
            check_finite(examples)
            return examples[: chunk_size(examples.shape[1:])]
    raise ValueError("The data has no examples.")
