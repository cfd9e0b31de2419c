"""The paper's divergences, in closed forms that stay accurate for any logit."""

from keras import ops

from keras_calgan.configurable import register
from keras_calgan.divergences.base import DEFAULT_LOGIT_LIMIT, Divergence, as_float
from keras_calgan.types import Tensor, TensorLike


def bounded_exp(logits: TensorLike, rate: float, limit: float | None) -> Tensor:
    """`exp(rate * logits)`, followed along its tangent once it has grown past the limit."""
    exponent = rate * as_float(logits)
    if limit is None:
        return ops.exp(exponent)
    # `where`, because the gradient of `minimum` is halved on some backends at a tie.
    capped = ops.where(exponent > abs(rate) * limit, abs(rate) * limit, exponent)
    return ops.exp(capped) * (1 + (exponent - capped))


@register
class MixedKL(Divergence):
    """`(1 - alpha) KL + alpha reverse KL`. Its generator gradient is stable for `alpha > 0`.

    Example:
        ```python
        model.compile(divergence=kc.divergences.MixedKL(alpha=0.25))
        ```

    Args:
        alpha: The share of reverse KL. More gives sharper samples, less covers more modes.
        logit_limit: See `Divergence`.
    """

    def __init__(self, alpha: float = 0.5, logit_limit: float | None = DEFAULT_LOGIT_LIMIT) -> None:
        super().__init__(logit_limit)
        if not 0 <= alpha <= 1:
            raise ValueError(f"`alpha` must be between 0 and 1. Received: alpha={alpha}")
        self.alpha = float(alpha)

    def f(self, u: Tensor) -> Tensor:
        return ((1 - self.alpha) * u - self.alpha) * ops.log(u)

    def generator_loss(self, logits: TensorLike) -> Tensor:
        loss = self.alpha * (1 - as_float(logits))
        if self.alpha == 1:  # An unused exponential could still overflow, and 0 * inf is NaN.
            return loss
        return loss - (1 - self.alpha) * bounded_exp(logits, 1, self.logit_limit)

    def derivative(self, logits: TensorLike) -> Tensor:
        slope = (1 - self.alpha) * (1 + as_float(logits))
        if self.alpha == 0:
            return slope
        return slope - self.alpha * bounded_exp(logits, -1, self.logit_limit)


@register
class ReverseKL(MixedKL):
    """KL(generator || data), the default. Every generated example pulls equally hard.

    Example:
        ```python
        kc.divergences.ReverseKL().weight([-4.0, 0.0, 4.0])  # 1, 1, 1
        ```
    """

    def __init__(self, logit_limit: float | None = DEFAULT_LOGIT_LIMIT) -> None:
        super().__init__(1.0, logit_limit)


@register
class SymmetricKL(MixedKL):
    """The mean of KL and reverse KL.

    Example:
        ```python
        model.compile(divergence=kc.divergences.SymmetricKL())
        ```
    """

    def __init__(self, logit_limit: float | None = DEFAULT_LOGIT_LIMIT) -> None:
        super().__init__(0.5, logit_limit)


@register
class KL(MixedKL):
    """KL(data || generator), as in maximum likelihood. Its generator gradient vanishes.

    Example:
        ```python
        kc.divergences.KL().weight([-4.0, 0.0])  # 0.018, 1
        ```
    """

    def __init__(self, logit_limit: float | None = DEFAULT_LOGIT_LIMIT) -> None:
        super().__init__(0.0, logit_limit)

    def _variational_logits(self, outputs: Tensor) -> Tensor:
        return outputs - 1


@register
class GAN2(Divergence):
    """The divergence behind the usual "non-saturating" GAN loss. Its gradient is stable.

    Example:
        ```python
        model.compile(divergence=kc.divergences.GAN2())
        ```
    """

    def f(self, u: Tensor) -> Tensor:
        return (u + 1) * ops.log1p(1 / u)

    def generator_loss(self, logits: TensorLike) -> Tensor:
        return 1 + ops.softplus(-as_float(logits))

    def derivative(self, logits: TensorLike) -> Tensor:
        return ops.softplus(-as_float(logits)) - bounded_exp(logits, -1, self.logit_limit)


@register
class JensenShannon(Divergence):
    """Twice the Jensen-Shannon divergence: the original GAN. Its generator gradient vanishes.

    Example:
        ```python
        kc.divergences.JensenShannon().gradient_behavior()  # "vanishes"
        ```
    """

    def f(self, u: Tensor) -> Tensor:
        return -u * ops.log1p(1 / u) - ops.log1p(u)

    def generator_loss(self, logits: TensorLike) -> Tensor:
        return -ops.softplus(as_float(logits))

    def derivative(self, logits: TensorLike) -> Tensor:
        return -ops.softplus(-as_float(logits))


@register
class Hellinger(Divergence):
    """The squared Hellinger distance, from 0 to 2. Its generator gradient vanishes.

    Example:
        ```python
        model.compile(divergence=kc.divergences.Hellinger())
        ```
    """

    def f(self, u: Tensor) -> Tensor:
        return (ops.sqrt(u) - 1) ** 2

    def generator_loss(self, logits: TensorLike) -> Tensor:
        return 1 - bounded_exp(logits, 0.5, self.logit_limit)

    def derivative(self, logits: TensorLike) -> Tensor:
        return 1 - bounded_exp(logits, -0.5, self.logit_limit)

    def _variational_logits(self, outputs: Tensor) -> Tensor:
        return 2 * outputs


@register
class Pearson(Divergence):
    """Pearson's chi-square, `(u - 1)^2`. Its generator gradient vanishes.

    Example:
        ```python
        model.compile(divergence=kc.divergences.Pearson(logit_limit=2))
        ```
    """

    def f(self, u: Tensor) -> Tensor:
        return (u - 1) ** 2

    def generator_loss(self, logits: TensorLike) -> Tensor:
        return 1 - bounded_exp(logits, 2, self.logit_limit)

    def derivative(self, logits: TensorLike) -> Tensor:
        return 2 * bounded_exp(logits, 1, self.logit_limit) - 2

    def conjugate(self, t: TensorLike) -> Tensor:
        return as_float(t) ** 2 / 4 + as_float(t)

    def variational_terms(self, outputs: TensorLike) -> tuple[Tensor, Tensor]:
        # f-GAN takes this f on the whole line, so T is unbounded and no logit matches it.
        return as_float(outputs), self.conjugate(outputs)


@register
class Neyman(Divergence):
    """Neyman's chi-square, which the paper calls Pearson's. Its generator gradient explodes.

    Example:
        ```python
        kc.divergences.Neyman().weight([-4.0, 0.0])  # 109, 2
        ```
    """

    def f(self, u: Tensor) -> Tensor:
        return (u - 1) ** 2 / u

    def generator_loss(self, logits: TensorLike) -> Tensor:
        return 2 * bounded_exp(logits, -1, self.logit_limit) - 2

    def derivative(self, logits: TensorLike) -> Tensor:
        return 1 - bounded_exp(logits, -2, self.logit_limit)

    def _variational_logits(self, outputs: Tensor) -> Tensor:
        return outputs / 2
