"""Distributions of the generator's noise."""

from typing import Any

import keras

from keras_calgan.configurable import Configurable, register, resolve


class Prior(Configurable):
    """A distribution of noise. Subclass it, and register the subclass to save it with a model."""

    def sample(self, shape: tuple[int, ...], seed: Any) -> Any:
        """Returns a tensor of `shape`. Pass `seed` on to the functions of `keras.random`."""
        raise NotImplementedError(f"{type(self).__name__} must define `sample(self, shape, seed)`.")


@register
class Normal(Prior):
    """Independent standard normal noise."""

    def sample(self, shape: tuple[int, ...], seed: Any) -> Any:
        return keras.random.normal(shape, dtype="float32", seed=seed)


@register
class Uniform(Prior):
    """Independent uniform noise between `low` and `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0) -> None:
        if not low < high:
            raise ValueError(f"`low` must be below `high`. Received: low={low}, high={high}")
        self.low, self.high = low, high

    def sample(self, shape: tuple[int, ...], seed: Any) -> Any:
        return keras.random.uniform(shape, self.low, self.high, dtype="float32", seed=seed)


def get(identifier: Any) -> Prior:
    """Returns the `Prior` for `"normal"`, `"uniform"`, a config or an instance."""
    return resolve(identifier, Prior, {"normal": Normal, "uniform": Uniform})
