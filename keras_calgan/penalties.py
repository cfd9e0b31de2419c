"""Penalties on the discriminator's gradient, added to its loss."""

from collections.abc import Callable
from typing import Any

from keras import ops

from keras_calgan.configurable import Configurable, register, resolve


class Penalty(Configurable):
    """A penalty on the discriminator's gradient in its input.

    Args:
        weight: What the penalty is multiplied by.
    """

    def __init__(self, weight: float = 1.0) -> None:
        if not weight >= 0:
            raise ValueError(f"`weight` must not be negative. Received: weight={weight}")
        self.weight = weight

    def __call__(
        self, gradient: Callable[[Any], Any], real: Any, fake: Any, uniform: Callable[..., Any]
    ) -> Any:
        """Returns one penalty per example.

        Args:
            gradient: Maps examples to the discriminator's gradient at each.
            real: A batch of real examples, as the discriminator sees them.
            fake: A batch of generated examples.
            uniform: `uniform(*shape)` draws numbers in [0, 1) of that shape for each example.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `__call__`.")


def _squared_norm(gradients: Any) -> Any:
    return ops.sum(ops.square(gradients), axis=tuple(range(1, len(gradients.shape))))


@register
class R1(Penalty):
    """`weight / 2` times the squared gradient at real examples (Mescheder et al., 2018)."""

    def __call__(self, gradient: Any, real: Any, fake: Any, uniform: Any) -> Any:
        return self.weight / 2 * _squared_norm(gradient(real))


@register
class R2(Penalty):
    """`weight / 2` times the squared gradient at generated examples."""

    def __call__(self, gradient: Any, real: Any, fake: Any, uniform: Any) -> Any:
        return self.weight / 2 * _squared_norm(gradient(fake))


@register
class GradientPenalty(Penalty):
    """Pulls the gradient's norm to 1 between real and generated examples, as WGAN-GP does."""

    def __init__(self, weight: float = 10.0) -> None:
        super().__init__(weight)

    def __call__(self, gradient: Any, real: Any, fake: Any, uniform: Any) -> Any:
        between = real + uniform(*[1] * (len(real.shape) - 1)) * (fake - real)
        # The square root has no derivative at 0, which a constant discriminator reaches.
        norm = ops.sqrt(_squared_norm(gradient(between)) + 1e-12)
        return self.weight * ops.square(norm - 1)


NAMES: dict[str, type[Penalty]] = {"r1": R1, "r2": R2, "gradient_penalty": GradientPenalty}


def get(identifier: Any) -> Penalty:
    """Returns the `Penalty` for a name, a config or an instance."""
    return resolve(identifier, Penalty, NAMES)
