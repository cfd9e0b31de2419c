"""`Divergence`: everything that follows from f."""

from collections.abc import Callable
from typing import Literal

from keras import ops

from keras_calgan import backend
from keras_calgan.configurable import Configurable
from keras_calgan.types import Tensor, TensorLike

DEFAULT_LOGIT_LIMIT = 5.0
# Beyond these logits, float32 loses the derivatives of a typical f to cancellation.
_TRUSTED_LOGITS = (-15.0, 8.0)
# The square of e^40 still fits in float32.
_LARGEST_LOGIT = 40.0


def as_float(values: TensorLike) -> Tensor:
    """Returns a float32 tensor: half precision overflows at a logit of 11."""
    return ops.cast(ops.convert_to_tensor(values), "float32")


class Divergence(Configurable):
    """An f-divergence: the mean of `f(p_data / p_generator)` over generated examples.

    A subclass needs only `f`, written with `keras.ops`. The rest follows by differentiation.
    Methods take logits, `h = log u`, and return one value for each.

    Example:
        ```python
        @keras.saving.register_keras_serializable()
        class Triangular(kc.divergences.Divergence):
            def f(self, u):
                return (u - 1) ** 2 / (u + 1)

        model.compile(divergence=Triangular())
        ```

    Args:
        logit_limit: Where a loss grows exponentially, it is exact up to this size of logit and
            follows its tangent beyond, since one huge gradient ruins Adam's moments. `None` turns
            that off.
    """

    logit_limit: float | None = DEFAULT_LOGIT_LIMIT

    def __init__(self, logit_limit: float | None = DEFAULT_LOGIT_LIMIT) -> None:
        if logit_limit is not None and not logit_limit > 0:
            raise ValueError(f"`logit_limit` must be positive or None. Received: {logit_limit}")
        self.logit_limit = logit_limit

    def f(self, u: Tensor) -> Tensor:
        """The convex function of the density ratio `u` that defines the divergence."""
        raise NotImplementedError(f"{type(self).__name__} must define `f(self, u)`.")

    def generator_loss(self, logits: TensorLike) -> Tensor:
        """`f(u) - u f'(u)`, whose mean has the divergence's gradient in the generator."""
        return self.continued(
            lambda u: self.f(u) - u * self._f_prime(u),
            lambda u: -(u**2) * self._f_second(u),
            logits,
        )

    def derivative(self, logits: TensorLike) -> Tensor:
        """`f'(u)`: the variational function of logit f-GAN."""
        return self.continued(self._f_prime, lambda u: u * self._f_second(u), logits)

    def value(self, logits: TensorLike) -> Tensor:
        """`f(u)`, continued like a loss."""
        return self.continued(self.f, lambda u: u * self._f_prime(u), logits)

    def weight(self, logits: TensorLike) -> Tensor:
        """`u^2 f''(u)`: how hard the loss pulls on a generated example with this logit."""
        return -backend.input_gradient(self.generator_loss, as_float(logits))

    def gradient_behavior(self) -> Literal["vanishes", "stable", "explodes"]:
        """What becomes of the generator's gradient when the discriminator is confident."""
        u = ops.exp(as_float([-6.0, -12.0]))
        confident, more_confident = ops.convert_to_numpy(u**2 * self._f_second(u))
        if more_confident <= confident / 1.5:
            return "vanishes"
        return "explodes" if more_confident > confident * 1.5 else "stable"

    def variational_terms(self, outputs: TensorLike) -> tuple[Tensor, Tensor]:
        """Returns f-GAN's `T = activation(outputs)` and `f*(T)`.

        The pair is computed together because `f*` is ill-conditioned at the edge of its domain.
        """
        logits = self._variational_logits(as_float(outputs))
        return self.derivative(logits), -self.generator_loss(logits)

    def conjugate(self, t: TensorLike) -> Tensor:
        """The Fenchel conjugate `f*(t)`, for `t` in the range of `f'`, found by bisection."""
        t = as_float(t)
        low, high = (ops.full_like(t, bound) for bound in _TRUSTED_LOGITS)
        for _ in range(24):
            middle = (low + high) / 2
            below = self._f_prime(ops.exp(middle)) < t
            low, high = ops.where(below, middle, low), ops.where(below, high, middle)
        return t * ops.exp(low) - self.f(ops.exp(low))

    def pooled_terms(self, logits: TensorLike) -> Tensor:
        """Terms whose mean, over equally many real and generated examples, is the divergence.

        They are `2 f(u) / (1 + u)`, after removing f's tangent at 1. That makes the divergence 0
        for equal distributions, and every term non-negative.
        """
        u = ops.exp(ops.clip(as_float(logits), -_LARGEST_LOGIT, _LARGEST_LOGIT))
        one = ops.ones((1,), "float32")
        return 2 * (self.f(u) - self.f(one) - self._f_prime(one) * (u - 1)) / (1 + u)

    def continued(
        self,
        value: Callable[[Tensor], Tensor],
        slope: Callable[[Tensor], Tensor],
        logits: TensorLike,
    ) -> Tensor:
        """Evaluates `value(e^h)` on a bounded range of h, and follows its tangent outside.

        `slope(e^h)` is the derivative in h. A side on which it grows ends at `logit_limit`; any
        other side goes as far as float32 allows, so that a vanishing gradient still vanishes.
        """
        logits = as_float(logits)
        limit = self.logit_limit or _LARGEST_LOGIT
        slopes = ops.abs(slope(ops.exp(as_float([-4.0, -2.0, 4.0, 2.0]))))
        low = ops.where(slopes[0] > 1.5 * slopes[1], -limit, _TRUSTED_LOGITS[0])
        high = ops.where(slopes[2] > 1.5 * slopes[3], limit, _TRUSTED_LOGITS[1])
        anchor = ops.stop_gradient(ops.minimum(ops.maximum(logits, low), high))
        u = ops.exp(anchor)
        return ops.stop_gradient(value(u)) + ops.stop_gradient(slope(u)) * (logits - anchor)

    def _variational_logits(self, outputs: Tensor) -> Tensor:
        """The logit h at which `f'(e^h)` equals f-GAN's output activation."""
        return outputs

    def _f_prime(self, u: Tensor) -> Tensor:
        return backend.input_gradient(self.f, u)

    def _f_second(self, u: Tensor) -> Tensor:
        return backend.input_gradient(self._f_prime, u)
