"""Penalties on the discriminator's gradient, added to its loss."""

from collections.abc import Callable, Sequence
from typing import Literal

from keras import ops

from keras_calgan.augmentation import Uniform
from keras_calgan.configurable import Configurable, Identifier, register, resolve
from keras_calgan.types import Tensor

Gradient = Callable[[Tensor], Tensor]

__all__ = ["NAMES", "R1", "R2", "GradientPenalty", "Penalty", "get"]


class Penalty(Configurable):
    """A penalty on the discriminator's gradient in its input.

    Example:
        ```python
        class AbsoluteGradient(kc.penalties.Penalty):
            def __call__(self, gradient, real, fake, uniform):
                return self.weight * keras.ops.sum(keras.ops.abs(gradient(real)), axis=1)

        model.compile(penalties=[AbsoluteGradient(0.1)])
        ```

    Args:
        weight: What the penalty is multiplied by.
    """

    def __init__(self, weight: float = 1.0) -> None:
        if not weight >= 0:
            raise ValueError(f"`weight` must not be negative. Received: weight={weight}")
        self.weight = weight

    def __call__(self, gradient: Gradient, real: Tensor, fake: Tensor, uniform: Uniform) -> Tensor:
        """Returns one penalty per example.

        Args:
            gradient: Maps examples to the discriminator's gradient at each.
            real: A batch of real examples, as the discriminator sees them.
            fake: A batch of generated examples.
            uniform: `uniform(*shape)` draws numbers in [0, 1) of that shape for each example.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `__call__`.")


def _squared_norm(gradients: Tensor) -> Tensor:
    return ops.sum(ops.square(gradients), axis=tuple(range(1, len(gradients.shape))))


@register
class R1(Penalty):
    """`weight / 2` times the squared gradient at real examples (Mescheder et al., 2018).

    Example:
        ```python
        model.compile(penalties=[kc.penalties.R1(weight=0.1)])
        ```
    """

    def __call__(self, gradient: Gradient, real: Tensor, fake: Tensor, uniform: Uniform) -> Tensor:
        return self.weight / 2 * _squared_norm(gradient(real))


@register
class R2(Penalty):
    """`weight / 2` times the squared gradient at generated examples.

    Example:
        ```python
        model.compile(penalties=[kc.penalties.R1(0.1), kc.penalties.R2(0.1)])
        ```
    """

    def __call__(self, gradient: Gradient, real: Tensor, fake: Tensor, uniform: Uniform) -> Tensor:
        return self.weight / 2 * _squared_norm(gradient(fake))


@register
class GradientPenalty(Penalty):
    """Pulls the gradient's norm to 1 between real and generated examples, as WGAN-GP does.

    Example:
        ```python
        model.compile(objective="hinge", penalties=[kc.penalties.GradientPenalty(weight=1.0)])
        ```
    """

    def __init__(self, weight: float = 10.0) -> None:
        super().__init__(weight)

    def __call__(self, gradient: Gradient, real: Tensor, fake: Tensor, uniform: Uniform) -> Tensor:
        between = real + uniform(*[1] * (len(real.shape) - 1)) * (fake - real)
        # The square root has no derivative at 0, which a constant discriminator reaches.
        norm = ops.sqrt(_squared_norm(gradient(between)) + 1e-12)
        return self.weight * ops.square(norm - 1)


NAMES: dict[str, type[Penalty]] = {"r1": R1, "r2": R2, "gradient_penalty": GradientPenalty}


def get(identifier: Identifier[Penalty]) -> Penalty:
    """Returns the `Penalty` for a name, a config or an instance.

    Example:
        ```python
        penalty = kc.penalties.get({"class_name": "r1", "config": {"weight": 0.1}})
        ```
    """
    return resolve(identifier, Penalty, NAMES)


Penalties = Identifier[Penalty] | Sequence[Identifier[Penalty]] | None


def parse(given: Penalties) -> Literal["auto"] | list[Penalty]:
    """Reads the `penalties` argument of `compile` and of a recipe."""
    if given == "auto":
        return "auto"
    listed = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    return [get(penalty) for penalty in listed if penalty]
