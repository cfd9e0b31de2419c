"""The arguments of `fit` and `evaluate` that describe data."""

import warnings
from typing import Any

import numpy as np

from keras_calgan.data.sources import ArraySource, Source, to_numpy


def check_targets(y: Any, num_classes: int | None, **weights: Any) -> None:
    """Refuses what an ordinary model would take as targets and weights."""
    for name, value in weights.items():
        if value is not None:
            raise ValueError(f"`{name}` is not supported. Resample the data to weight it.")
    if y is None or num_classes is not None:
        return
    if to_numpy(y).dtype.kind == "f":
        raise ValueError(
            "Received a float `y`, but a GAN has no targets: only class labels can condition "
            "the model. Leave `y` out, or pass integer labels to a model with `num_classes`."
        )
    warnings.warn(
        "`y` is ignored. To condition on it, create the model with `num_classes`.", stacklevel=3
    )


def split_off_validation(source: Source, share: float) -> tuple[ArraySource, ArraySource]:
    """Returns the first examples for training, and the last `share` for validation."""
    if not isinstance(source, ArraySource):
        raise ValueError("`validation_split` needs an array. For a dataset, use `validation_data`.")
    cut = int(source.size * (1 - share))
    if not 0 < cut < source.size:
        raise ValueError(
            f"validation_split={share} leaves no example on one side of {source.size}. "
            "Choose a share between 0 and 1, or use `validation_data`."
        )
    return source.subset(np.arange(cut)), source.subset(np.arange(cut, source.size))


def is_due(epoch: int, frequency: int | list[int]) -> bool:
    """Whether `validation_freq` asks for validation after this epoch, counted from 0."""
    return (epoch + 1) % frequency == 0 if isinstance(frequency, int) else epoch + 1 in frequency
