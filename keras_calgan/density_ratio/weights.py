"""Reading the ratio example by example."""

import dataclasses
from typing import Any

import numpy as np

from keras_calgan.arguments import whole_number
from keras_calgan.data.sources import as_source


@dataclasses.dataclass(frozen=True)
class ImportanceWeights:
    """Weights under which generated examples stand in for the data.

    Attributes:
        weights: One for each example, with a mean of 1.
        effective_sample_size: How many real examples the weighted ones are worth.
    """

    weights: np.ndarray
    effective_sample_size: float


def importance_weights(model: Any, samples: Any, labels: Any = None) -> ImportanceWeights:
    """Weights a calibrated model's unrefined samples by the density ratio."""
    log_ratios = model.log_density_ratio(samples, labels).astype("float64")
    weights = np.exp(log_ratios - log_ratios.max())
    weights /= weights.mean()
    return ImportanceWeights(weights, float(len(weights) / np.mean(weights**2)))


def missed_examples(model: Any, data: Any, count: int = 64) -> tuple[np.ndarray, np.ndarray]:
    """Returns the real examples that a calibrated model makes too rarely, and their log ratios.

    Args:
        model: A calibrated `CalibratedGAN`.
        data: An array or a finite dataset, with labels if the model is conditional.
        count: How many to return, the most missed first.
    """
    whole_number("count", count)
    kept: list[np.ndarray] = []
    log_ratios = np.zeros(0)
    for examples, labels in as_source(data, 1024).batches():
        found = model.log_density_ratio(examples, labels if model.num_classes else None)
        log_ratios, pool = np.concatenate([log_ratios, found]), np.concatenate([*kept, examples])
        top = np.argsort(-log_ratios, kind="stable")[:count]
        kept, log_ratios = [pool[top]], log_ratios[top]
    if not kept:
        raise ValueError("The data has no examples.")
    return kept[0], log_ratios
