"""Distributions of the generator's noise."""

import keras
import numpy as np
from scipy.special import ndtri

from keras_calgan.configurable import Configurable, Identifier, register, resolve
from keras_calgan.types import Shape, Tensor

__all__ = ["Normal", "Prior", "Uniform", "get"]


class Prior(Configurable):
    """A distribution of noise. Subclass it, and register the subclass to save it with a model.

    Example:
        ```python
        @keras.saving.register_keras_serializable("mine")
        class Truncated(kc.priors.Prior):
            def sample(self, shape, seed):
                return keras.random.truncated_normal(shape, seed=seed)


        model = kc.CalibratedGAN(prior=Truncated())
        ```
    """

    def sample(self, shape: Shape, seed: int | keras.random.SeedGenerator) -> Tensor:
        """Returns a tensor of `shape`. Pass `seed` on to the functions of `keras.random`."""
        raise NotImplementedError(f"{type(self).__name__} must define `sample(self, shape, seed)`.")

    def quantiles(self, levels: np.ndarray, latent_shape: Shape) -> np.ndarray:
        """Returns the quantiles of the noise's first coordinate."""
        if type(self) is Normal:
            return ndtri(levels)
        draws = (self.sample((2**14, *latent_shape), seed) for seed in range(16))
        firsts = [keras.ops.convert_to_numpy(draw)[:, 0].copy() for draw in draws]
        return np.quantile(firsts, levels)


@register
class Normal(Prior):
    """Independent standard normal noise.

    Example:
        ```python
        noise = kc.priors.Normal().sample((4, *model.latent_shape), seed=0)
        samples = model.generate(noise)
        ```
    """

    def sample(self, shape: Shape, seed: int | keras.random.SeedGenerator) -> Tensor:
        return keras.random.normal(shape, dtype="float32", seed=seed)


@register
class Uniform(Prior):
    """Independent uniform noise between `low` and `high`.

    Example:
        ```python
        model = kc.CalibratedGAN(prior=kc.priors.Uniform(0, 1))
        ```
    """

    def __init__(self, low: float = -1.0, high: float = 1.0) -> None:
        if not low < high:
            raise ValueError(f"`low` must be below `high`. Received: low={low}, high={high}")
        self.low, self.high = low, high

    def sample(self, shape: Shape, seed: int | keras.random.SeedGenerator) -> Tensor:
        return keras.random.uniform(shape, self.low, self.high, dtype="float32", seed=seed)


def get(identifier: Identifier[Prior]) -> Prior:
    """Returns the `Prior` for `"normal"`, `"uniform"`, a config or an instance.

    Example:
        ```python
        assert kc.priors.get("uniform").high == 1
        ```
    """
    return resolve(identifier, Prior, {"normal": Normal, "uniform": Uniform})
