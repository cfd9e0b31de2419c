"""Weighing examples by the ratio: importance weights, missed examples and refined samples."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.data.sources import ArraySource, as_source, join
from keras_calgan.density_ratio.examples import chunk_size, chunked
from keras_calgan.types import Batch, Data, Labels, Samples, Source

DEFAULT_CANDIDATES = 20
_MOST_EXAMPLES_PER_CALL = 4096


class CalibratedModel(Protocol):
    """What these functions use of a `CalibratedGAN`."""

    @property
    def num_classes(self) -> int | None: ...
    def log_density_ratio(self, x: Data, labels: Labels | None = None) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True)
class ImportanceWeights:
    """Weights under which generated examples stand in for the data.

    Example:
        ```python
        found = kc.density_ratio.importance_weights(model, model.sample(500, seed=0))
        print(found.weights.max(), found.effective_sample_size)
        ```

    Attributes:
        weights: One for each example, with a mean of 1.
        effective_sample_size: How many real examples the weighted ones are worth.
    """

    weights: np.ndarray
    effective_sample_size: float


def importance_weights(
    model: CalibratedModel, samples: Data, labels: Labels | None = None
) -> ImportanceWeights:
    """Weights a calibrated model's unrefined samples by the density ratio.

    Example:
        ```python
        samples = model.sample(500, seed=0)
        weights = kc.density_ratio.importance_weights(model, samples).weights
        mean_of_the_data = np.average(samples, axis=0, weights=weights)
        ```

    Args:
        model: A calibrated `CalibratedGAN`.
        samples: What its `sample` returned.
        labels: Their classes, if the model is conditional.
    """
    log_ratios = model.log_density_ratio(samples, labels).astype("float64")
    weights = np.exp(log_ratios - log_ratios.max())
    weights /= weights.mean()
    return ImportanceWeights(weights, float(len(weights) / np.mean(weights**2)))


def missed_examples(
    model: CalibratedModel, data: Data, count: int = 64
) -> tuple[Samples, np.ndarray]:
    """Returns the real examples that a calibrated model makes too rarely, and their log ratios.

    Example:
        ```python
        missed, log_ratios = kc.density_ratio.missed_examples(model, points, count=10)
        ```

    Args:
        model: A calibrated `CalibratedGAN`.
        data: An array, a table or a finite dataset, with labels if the model is conditional.
        count: How many to return, the most missed first.
    """
    whole_number("count", count)
    source = as_source(data)
    schema = getattr(source, "schema", None)
    kept: list[np.ndarray] = []
    log_ratios = np.zeros(0)
    for examples, labels in _large_batches(source):
        # As a source, so that the model sees what the data calls its classes.
        labels = labels if model.num_classes else None
        batch = ArraySource(examples, labels, source.class_names, schema=schema)
        log_ratios = np.concatenate([log_ratios, model.log_density_ratio(batch)])
        top = np.argsort(-log_ratios, kind="stable")[:count]
        kept, log_ratios = [np.concatenate([*kept, examples])[top]], log_ratios[top]
    if not kept:
        raise ValueError("The data has no examples.")
    return (schema.frame(kept[0]) if schema else kept[0]), log_ratios


def _large_batches(source: Source) -> Iterator[Batch]:
    """Joins batches, because each call of the model checks its data anew."""
    waiting: list[Batch] = []
    count = 0
    for examples, labels in chunked(source):
        # An iterator may refill one buffer.
        waiting.append((examples.copy(), None if labels is None else labels.copy()))
        count += len(examples)
        if count >= min(_MOST_EXAMPLES_PER_CALL, chunk_size(examples.shape[1:])):
            yield join(waiting)
            waiting, count = [], 0
    if waiting:
        yield join(waiting)


def candidate_count(refine: bool | int) -> int:
    """Reads the `refine` argument: `False`, `True` or a number of candidates."""
    if isinstance(refine, bool | np.bool_):
        return DEFAULT_CANDIDATES if refine else 1
    return whole_number("refine", refine)


def resample(
    draw: Callable[[], np.ndarray],
    log_ratio: Callable[[np.ndarray], np.ndarray],
    candidates: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Keeps, for each row, one of `candidates` draws, with chances in proportion to the ratio.

    Each row has candidates of its own, so no example can be chosen twice.
    """
    best = draw()
    # The largest of log weight plus Gumbel noise is a draw by weight, and needs no normalising.
    highest = log_ratio(best) + rng.gumbel(size=len(best))
    for _ in range(candidates - 1):
        other = draw()
        keys = log_ratio(other) + rng.gumbel(size=len(best))
        best[keys > highest] = other[keys > highest]
        highest = np.maximum(highest, keys)
    return best
