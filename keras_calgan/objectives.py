"""What each player minimises: Cal-GAN, and the methods that the paper compares it with."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_calgan.configurable import Configurable, register, resolve
from keras_calgan.divergences import KL, Divergence, MixedKL, ReverseKL
from keras_calgan.penalties import GradientPenalty, Penalty


class Objective(Configurable):
    """A pair of losses, each with one value per example.

    `real` and `fake` are the discriminator's float32 outputs, of shape `(batch,)`, or
    `(batch, outputs)` when there are several.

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

    def discriminator_loss(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        """The discriminator's loss for each pair of a real and a generated example."""
        raise NotImplementedError(f"{type(self).__name__} must define `discriminator_loss`.")

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        """The generator's loss for each generated example."""
        raise NotImplementedError(f"{type(self).__name__} must define `generator_loss`.")

    def estimate(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        """Terms whose mean is logged as `divergence`."""
        if self.is_log_ratio:
            return (divergence.pooled_terms(real) + divergence.pooled_terms(fake)) / 2
        return real - fake

    def check(self, divergence: Divergence) -> None:
        """Raises a `ValueError` if the method cannot work with this divergence."""


def logistic_loss(real: Any, fake: Any) -> Any:
    """The negative log-likelihood of calling `real` real and `fake` generated."""
    return ops.softplus(-real) + ops.softplus(fake)


@register
class Calibrated(Objective):
    """Cal-GAN, Algorithm 2: a maximum-likelihood discriminator, and any f-divergence."""

    is_log_ratio = True

    def discriminator_loss(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return logistic_loss(real, fake)

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        return divergence.generator_loss(fake)


@register
class LogitFGAN(Calibrated):
    """Logit f-GAN, Algorithm 1: both players play on the divergence's own bound."""

    def discriminator_loss(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return -divergence.derivative(real) - divergence.generator_loss(fake)


@register
class FGAN(Objective):
    """Variational f-GAN, equation (6), with the output activations of Nowozin et al. (2016)."""

    def discriminator_loss(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return divergence.variational_terms(fake)[1] - divergence.variational_terms(real)[0]

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        return -divergence.variational_terms(fake)[1]

    def estimate(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return -self.discriminator_loss(real, fake, divergence) - divergence.f(ops.ones_like(real))


@register
class D2GAN(Objective):
    """D2GAN, equation (A4): one output estimates the log ratio for KL, the other for reverse KL.

    The share of reverse KL is the `alpha` of a `MixedKL` divergence, and 0.5 by default.
    """

    outputs = 2
    is_log_ratio = True

    def _mix(self, divergence: Divergence) -> MixedKL:
        own = isinstance(divergence, MixedKL) and 0 < divergence.alpha < 1
        return divergence if own else MixedKL(0.5, divergence.logit_limit)  # type: ignore[return-value]

    def _combine(self, method: str, outputs: Any, divergence: Divergence) -> Any:
        alpha, limit = self._mix(divergence).alpha, divergence.logit_limit
        forward = getattr(KL(limit), method)(outputs[:, 0])
        return (1 - alpha) * forward + alpha * getattr(ReverseKL(limit), method)(outputs[:, 1])

    def discriminator_loss(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return -self._combine("derivative", real, divergence) - self.generator_loss(
            fake, divergence
        )

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        return self._combine("generator_loss", fake, divergence)

    def estimate(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return sum(self._combine("pooled_terms", side, divergence) for side in (real, fake)) / 2

    def check(self, divergence: Divergence) -> None:
        if not isinstance(divergence, MixedKL) or divergence.alpha == 0:
            raise ValueError(
                f"D2GAN minimises a mixed KL, not {divergence!r}. Pass `MixedKL(alpha)` or nothing."
            )


class _Critic(Objective):
    """A method with a distance of its own, whose discriminator outputs a score."""

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        return -fake

    def check(self, divergence: Divergence) -> None:
        if not isinstance(divergence, ReverseKL):
            raise ValueError(
                f"{type(self).__name__} has a distance of its own, and would ignore "
                f"{divergence!r}. Leave `divergence` out."
            )


@register
class Hinge(_Critic):
    """Hinge GAN, program (B14). It minimises total variation, logged from 0 to 2."""

    def discriminator_loss(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return ops.relu(1 - real) + ops.relu(1 + fake)

    def estimate(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return 2 - self.discriminator_loss(real, fake, divergence)


@register
class Energy(_Critic):
    """Energy-based GAN, with the energy `softplus(-output)`. It also minimises total variation.

    Args:
        margin: The energy up to which generated examples are pushed.
    """

    def __init__(self, margin: float = 1.0) -> None:
        if not margin > 0:
            raise ValueError(f"`margin` must be positive. Received: margin={margin}")
        self.margin = margin

    def discriminator_loss(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return ops.softplus(-real) + ops.relu(self.margin - ops.softplus(-fake))

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        return ops.softplus(-fake)

    def estimate(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return 2 - 2 * self.discriminator_loss(real, fake, divergence) / self.margin


class _Wasserstein(_Critic):
    def discriminator_loss(self, real: Any, fake: Any, divergence: Divergence) -> Any:
        return fake - real


@register
class WGAN(_Wasserstein):
    """Wasserstein GAN, with the discriminator's weights clipped to `[-clip, clip]`."""

    def __init__(self, clip: float = 0.01) -> None:
        if not clip > 0:
            raise ValueError(f"`clip` must be positive. Received: clip={clip}")
        self.weight_limit = clip


@register
class WGANGP(_Wasserstein):
    """Wasserstein GAN with a gradient penalty of this `weight`."""

    def __init__(self, weight: float = 10.0) -> None:
        self.penalties = (GradientPenalty(weight),)


@register
class ProgramB2(LogitFGAN):
    """Program (B2). In general it minimises another divergence: the one with `f''(u) / u`."""

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        return -divergence.derivative(fake)


@register
class ProgramB3(LogitFGAN):
    """Program (B3). In general it does not minimise the divergence that it is given."""

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        return divergence.value(fake)


@register
class ProgramB4(LogitFGAN):
    """Program (B4). In general it does not minimise the divergence that it is given."""

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
        return divergence.value(fake) - divergence.generator_loss(fake)

    def check(self, divergence: Divergence) -> None:
        if isinstance(divergence, MixedKL) and divergence.alpha == 1:
            raise ValueError(
                "With reverse KL, program (B4) has a constant generator loss and no gradient. "
                'Pass another divergence, such as `divergence="kl"`.'
            )


@register
class ProgramB8(Calibrated):
    """Program (B8). In general it does not minimise the divergence that it is given."""

    def generator_loss(self, fake: Any, divergence: Divergence) -> Any:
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


def get(identifier: Any) -> Objective:
    """Returns the `Objective` for a name, a config or an instance."""
    return resolve(identifier, Objective, NAMES)
