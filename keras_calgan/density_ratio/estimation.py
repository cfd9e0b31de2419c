"""Estimating an f-divergence from a classifier's logits on held-out examples."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias, overload

import numpy as np
from keras import ops

from keras_calgan import backend, divergences
from keras_calgan.data.codecs import look_like_images
from keras_calgan.data.sources import as_source
from keras_calgan.data.survey import check_finite, check_shape
from keras_calgan.density_ratio import logistic, views
from keras_calgan.density_ratio.classifier import Classifier, Options, pooled_scaling
from keras_calgan.density_ratio.examples import Examples, chunk_size, collect
from keras_calgan.density_ratio.splitting import HELD_OUT, STOPPING, TRAINING, Draws, folds
from keras_calgan.divergences import Divergence
from keras_calgan.types import Batch, Config, Data, Source

_RESAMPLES = 40
_LEAST_OVERLAP = 0.1
_FEWEST_OVERLAPPING = 5

DivergenceLike: TypeAlias = str | Config | Divergence
# Fits the coefficients that turn real and generated logits into log ratios.
Correct: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True)
class DivergenceEstimate:
    """An estimate of a divergence. A classifier that misses a difference makes it too low.

    Example:
        ```python
        estimate = model.estimate_divergence(points, "hellinger")
        print(float(estimate), estimate.standard_error, estimate.reliable)
        ```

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


def _plug_in(
    real: np.ndarray, fake: np.ndarray, divergence: Divergence, correct: Correct
) -> tuple[float, float]:
    """Corrects the logits on these examples. Returns the divergence and the overlap."""
    correction = correct(real, fake)
    sides = [logistic.predict(side, correction) for side in (real, fake)]
    terms = [ops.convert_to_numpy(divergence.pooled_terms(side)) for side in sides]
    value = np.mean([side.mean(dtype="float64") for side in terms])
    return float(value), float(np.mean([np.mean(1 - np.tanh(side / 2) ** 2) for side in sides]))


def estimate_from_logits(
    real: np.ndarray,
    fake: np.ndarray,
    divergence: Divergence,
    rng: np.random.Generator,
    correct: Correct = logistic.fit,
) -> DivergenceEstimate:
    """Estimates from held-out logits. The bootstrap refits their correction each time."""
    value, overlap = _plug_in(real, fake, divergence, correct)
    resampled = [
        _plug_in(rng.choice(real, len(real)), rng.choice(fake, len(fake)), divergence, correct)[0]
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
    The standard error includes an allowance for what they failed to learn.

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
    jit = backend.can_use_xla()
    options, scaling = Options(images, None, steps, jit), pooled_scaling(sides, images, rng)
    held_out, fitted = [], []
    for parts in folds(Draws.of(sides[0], images), Draws.of(sides[1], images), rng):
        training, stopping, test = (
            (sides[0][parts[0] == part], sides[1][parts[1] == part])
            for part in (TRAINING, STOPPING, HELD_OUT)
        )
        classifier = Classifier.fit(training, stopping, scaling, options, rng)
        held_out.append([classifier(side) for side in test])
        fitted.append([classifier(side) for side in training])
    real_logits, fake_logits = map(np.concatenate, zip(*held_out, strict=True))
    # A classifier that learned an example on one side is wrong about its near copy on the other.
    # A negative weight would turn that into a divergence.
    correct = logistic.fit_nonnegative
    estimates = []
    for each in wanted:
        estimate = estimate_from_logits(real_logits, fake_logits, each, rng, correct)
        # Held-out logits understate the divergence by about as much as fitted ones overstate it.
        optimistic = np.mean([_plug_in(x, y, each, correct)[0] for x, y in fitted])
        error = np.hypot(estimate.standard_error, (optimistic - estimate.value) / 2)
        estimates.append(dataclasses.replace(estimate, standard_error=float(error)))
    return estimates if names is divergence else estimates[0]


def _read(real: Source, generated: Source) -> tuple[tuple[Examples, Examples], bool]:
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
    offset = np.median(first.astype("float64"), axis=axis)
    scale = np.abs(first - offset).max(axis=axis)
    block = views.block_size(shape) if images else 1

    def convert(examples: np.ndarray, labels: np.ndarray | None) -> Batch:
        check_shape(examples, shape)
        check_finite(examples)
        values = (examples.reshape(-1, *shape) - offset) / np.where(scale > 0, scale, 1)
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
