"""f-divergences, and the generator loss that descends each one."""

from keras_calgan.configurable import Identifier, resolve
from keras_calgan.divergences.base import Divergence
from keras_calgan.divergences.built_in import (
    GAN2,
    KL,
    Hellinger,
    JensenShannon,
    MixedKL,
    Neyman,
    Pearson,
    ReverseKL,
    SymmetricKL,
)

NAMES: dict[str, type[Divergence]] = {
    "rkl": ReverseKL,
    "mkl": MixedKL,
    "symmetric_kl": SymmetricKL,
    "gan2": GAN2,
    "kl": KL,
    "js": JensenShannon,
    "hellinger": Hellinger,
    "pearson": Pearson,
    "neyman": Neyman,
}


def get(identifier: Identifier[Divergence]) -> Divergence:
    """Returns the `Divergence` for a name, a config or an instance.

    Example:
        ```python
        by_name = kc.divergences.get("js")
        by_config = kc.divergences.get({"class_name": "mkl", "config": {"alpha": 0.25}})
        ```
    """
    return resolve(identifier, Divergence, NAMES)


__all__ = [
    "GAN2",
    "KL",
    "NAMES",
    "Divergence",
    "Hellinger",
    "JensenShannon",
    "MixedKL",
    "Neyman",
    "Pearson",
    "ReverseKL",
    "SymmetricKL",
    "get",
]
