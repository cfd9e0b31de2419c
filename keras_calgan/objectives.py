"""What each player minimises: Cal-GAN, and the methods that the paper compares it with."""

from collections.abc import Sequence

from keras import ops

from keras_calgan.configurable import Configurable, Identifier, register, resolve
from keras_calgan.divergences import KL, Divergence, MixedKL, ReverseKL
from keras_calgan.penalties import GradientPenalty, Penalty
from keras_calgan.types import Tensor


class Objective(Configurable):
    """A pair of losses, each with one value per example.

    `real` and `fake` are the discriminator's float32 outputs, of shape `(batch,)`, or
    `(batch, outputs)` when there are several.

    Example:
        ```python
        class LeastSquares(kc.objectives.Objective):
            def discriminator_loss(self, real, fake, divergence):
                return (real - 1) ** 2 + fake**2

            def generator_loss(self, fake, divergence):
                return (fake - 1) ** 2

        model.compile(objective=LeastSquares())
        ```

    Attributes:
        outputs: How many numbers the discriminator gives for an example.
        is_log_ratio: Whether its optimal output is log p_data / p_generator.
        penalties: Penalties that are part of the method.
        weight_limit: If set, the discriminator's weights are clipped to this size after a step.
    """

    outputs = 1
    is_log_ratio = False
    penalties: Sequence[Penalty] = ()
    weight_limit: float | None = None

    def discriminator_loss(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        """The discriminator's loss for each pair of a real and a generated example."""
        raise NotImplementedError(f"{type(self).__name__} must define `discriminator_loss`.")

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        """The generator's loss for each generated example."""
        raise NotImplementedError(f"{type(self).__name__} must define `generator_loss`.")

    def estimate(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        """Terms whose mean is logged as `divergence`."""
        if self.is_log_ratio:
            return (divergence.pooled_terms(real) + divergence.pooled_terms(fake)) / 2
        return real - fake

    def check(self, divergence: Divergence) -> None:
        """Raises a `ValueError` if the method cannot work with this divergence."""


def logistic_loss(real: Tensor, fake: Tensor) -> Tensor:
    """The negative log-likelihood of calling `real` real and `fake` generated."""
    return ops.softplus(-real) + ops.softplus(fake)


@register
class Calibrated(Objective):
    """Cal-GAN, Algorithm 2: a maximum-likelihood discriminator, and any f-divergence.

    Example:
        ```python
        model.compile(objective=kc.objectives.Calibrated(), divergence="mkl")
        ```
    """

    is_log_ratio = True

    def discriminator_loss(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return logistic_loss(real, fake)

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return divergence.generator_loss(fake)


@register
class LogitFGAN(Calibrated):
    """Logit f-GAN, Algorithm 1: both players play on the divergence's own bound.

    Example:
        ```python
        model.compile(objective=kc.objectives.LogitFGAN(), divergence="kl")
        ```
    """

    def discriminator_loss(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return -divergence.derivative(real) - divergence.generator_loss(fake)


@register
class FGAN(Objective):
    """Variational f-GAN, equation (6), with the output activations of Nowozin et al. (2016).

    Example:
        ```python
        model.compile(objective=kc.objectives.FGAN(), divergence="js")
        ```
    """

    def discriminator_loss(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return divergence.variational_terms(fake)[1] - divergence.variational_terms(real)[0]

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return -divergence.variational_terms(fake)[1]

    def estimate(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return -self.discriminator_loss(real, fake, divergence) - divergence.f(ops.ones_like(real))


@register
class D2GAN(Objective):
    """D2GAN, equation (A4): one output estimates the log ratio for KL, the other for reverse KL.

    The share of reverse KL is the `alpha` of a `MixedKL` divergence, and 0.5 by default.

    Example:
        ```python
        gan = kc.CalibratedGAN()  # It will choose a discriminator with two outputs.
        gan.compile(objective=kc.objectives.D2GAN(), divergence=kc.divergences.MixedKL(0.25))
        ```
    """

    outputs = 2
    is_log_ratio = True

    def _mix(self, divergence: Divergence) -> MixedKL:
        own = isinstance(divergence, MixedKL) and 0 < divergence.alpha < 1
        return divergence if own else MixedKL(0.5, divergence.logit_limit)  # type: ignore[return-value]

    def _combine(self, method: str, outputs: Tensor, divergence: Divergence) -> Tensor:
        alpha, limit = self._mix(divergence).alpha, divergence.logit_limit
        forward = getattr(KL(limit), method)(outputs[:, 0])
        return (1 - alpha) * forward + alpha * getattr(ReverseKL(limit), method)(outputs[:, 1])

    def discriminator_loss(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return -self._combine("derivative", real, divergence) - self.generator_loss(
            fake, divergence
        )

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return self._combine("generator_loss", fake, divergence)

    def estimate(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        first, second = (self._combine("pooled_terms", side, divergence) for side in (real, fake))
        return (first + second) / 2

    def check(self, divergence: Divergence) -> None:
        if not isinstance(divergence, MixedKL) or divergence.alpha == 0:
            raise ValueError(
                f"D2GAN minimises a mixed KL, not {divergence!r}. Pass `MixedKL(alpha)` or nothing."
            )


class _Critic(Objective):
    """A method with a distance of its own, whose discriminator outputs a score."""

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return -fake

    def check(self, divergence: Divergence) -> None:
        if not isinstance(divergence, ReverseKL):
            raise ValueError(
                f"{type(self).__name__} has a distance of its own, and would ignore "
                f"{divergence!r}. Leave `divergence` out."
            )


@register
class Hinge(_Critic):
    """Hinge GAN, program (B14). It minimises total variation, logged from 0 to 2.

    Example:
        ```python
        model.compile(objective=kc.objectives.Hinge())
        ```
    """

    def discriminator_loss(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return ops.relu(1 - real) + ops.relu(1 + fake)

    def estimate(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return 2 - self.discriminator_loss(real, fake, divergence)


@register
class Energy(_Critic):
    """Energy-based GAN, with the energy `softplus(-output)`. It also minimises total variation.

    Example:
        ```python
        model.compile(objective=kc.objectives.Energy(margin=2.0))
        ```

    Args:
        margin: The energy up to which generated examples are pushed.
    """

    def __init__(self, margin: float = 1.0) -> None:
        if not margin > 0:
            raise ValueError(f"`margin` must be positive. Received: margin={margin}")
        self.margin = margin

    def discriminator_loss(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return ops.softplus(-real) + ops.relu(self.margin - ops.softplus(-fake))

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return ops.softplus(-fake)

    def estimate(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return 2 - 2 * self.discriminator_loss(real, fake, divergence) / self.margin


class _Wasserstein(_Critic):
    def discriminator_loss(self, real: Tensor, fake: Tensor, divergence: Divergence) -> Tensor:
        return fake - real


@register
class WGAN(_Wasserstein):
    """Wasserstein GAN, with the discriminator's weights clipped to `[-clip, clip]`.

    Example:
        ```python
        model.compile(objective=kc.objectives.WGAN(clip=0.05), discriminator_steps=5)
        ```
    """

    def __init__(self, clip: float = 0.01) -> None:
        if not clip > 0:
            raise ValueError(f"`clip` must be positive. Received: clip={clip}")
        self.weight_limit = clip


@register
class WGANGP(_Wasserstein):
    """Wasserstein GAN with a gradient penalty of this `weight`.

    Example:
        ```python
        model.compile(objective=kc.objectives.WGANGP(weight=1.0), discriminator_steps=5)
        ```
    """

    def __init__(self, weight: float = 10.0) -> None:
        self.penalties = (GradientPenalty(weight),)


@register
class ProgramB2(LogitFGAN):
    """Program (B2). In general it minimises another divergence: the one with `f''(u) / u`.

    Example:
        ```python
        model.compile(objective=kc.objectives.ProgramB2(), divergence="js")
        ```
    """

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return -divergence.derivative(fake)


@register
class ProgramB3(LogitFGAN):
    """Program (B3). In general it does not minimise the divergence that it is given.

    Example:
        ```python
        model.compile(objective=kc.objectives.ProgramB3(), divergence="js")
        ```
    """

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return divergence.value(fake)


@register
class ProgramB4(LogitFGAN):
    """Program (B4). In general it does not minimise the divergence that it is given.

    Example:
        ```python
        model.compile(objective=kc.objectives.ProgramB4(), divergence="kl")
        ```
    """

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return divergence.value(fake) - divergence.generator_loss(fake)

    def check(self, divergence: Divergence) -> None:
        if isinstance(divergence, MixedKL) and divergence.alpha == 1:
            raise ValueError(
                "With reverse KL, program (B4) has a constant generator loss and no gradient. "
                'Pass another divergence, such as `divergence="kl"`.'
            )


@register
class ProgramB8(Calibrated):
    """Program (B8). In general it does not minimise the divergence that it is given.

    Example:
        ```python
        model.compile(objective=kc.objectives.ProgramB8(), divergence="js")
        ```
    """

    def generator_loss(self, fake: Tensor, divergence: Divergence) -> Tensor:
        return divergence.value(fake)


NAMES: dict[str, type[Objective]] = {
    "calibrated": Calibrated,
    "logit_fgan": LogitFGAN,
    "fgan": FGAN,
    "hinge": Hinge,
    "energy": Energy,
    "wgan": WGAN,
    "wgan_gp": WGANGP,
    "d2gan": D2GAN,
    "b2": ProgramB2,
    "b3": ProgramB3,
    "b4": ProgramB4,
    "b8": ProgramB8,
}


def get(identifier: Identifier[Objective]) -> Objective:
    """Returns the `Objective` for a name, a config or an instance.

    Example:
        ```python
        objective = kc.objectives.get({"class_name": "wgan", "config": {"clip": 0.05}})
        ```
    """
    return resolve(identifier, Objective, NAMES)


__all__ = [
    "Calibrated",
    "D2GAN",
    "Energy",
    "FGAN",
    "Hinge",
    "LogitFGAN",
    "NAMES",
    "Objective",
    "ProgramB2",
    "ProgramB3",
    "ProgramB4",
    "ProgramB8",
    "WGAN",
    "WGANGP",
    "get",
]
