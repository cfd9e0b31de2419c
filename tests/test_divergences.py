import keras
import numpy as np
import pytest
from formulas import WEIGHT, F, f_prime
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import Triangular, numpy

from keras_calgan import divergences

LOGITS = np.linspace(-3, 3, 13)
every = pytest.mark.parametrize("name", divergences.NAMES)


def from_f_alone(name):
    return type(
        "Plain", (divergences.Divergence,), {"f": lambda _, u: divergences.get(name).f(u)}
    )()


@every
@pytest.mark.parametrize("make", [divergences.get, from_f_alone])
def test_loss_weight_and_derivative_follow_from_f(name, make):
    divergence, u = make(name), np.exp(LOGITS)
    close = {"rtol": 2e-4, "atol": 2e-4}
    np.testing.assert_allclose(numpy(divergence.value(LOGITS)), F[name](u), **close)
    np.testing.assert_allclose(numpy(divergence.derivative(LOGITS)), f_prime(name, u), **close)
    loss = F[name](u) - u * f_prime(name, u)
    np.testing.assert_allclose(numpy(divergence.generator_loss(LOGITS)), loss, **close)
    np.testing.assert_allclose(numpy(divergence.weight(LOGITS)), WEIGHT[name](u), **close)


@every
@pytest.mark.parametrize("make", [divergences.get, from_f_alone])
def test_extreme_logits_are_finite_in_every_precision(name, make):
    divergence = make(name)
    for dtype in ("float32", "float16", "bfloat16"):
        logits = keras.ops.cast(np.float32([0, 30, -30, 100, -100, 1e4, -1e4]), dtype)
        for method in ("generator_loss", "weight", "derivative", "value", "pooled_terms"):
            assert np.isfinite(numpy(getattr(divergence, method)(logits))).all(), (dtype, method)


@pytest.mark.parametrize("make", [divergences.get, from_f_alone])
def test_only_the_growing_side_is_continued(make):
    weights = numpy(make("kl").weight([-14.0, 5.0, 50.0]))
    np.testing.assert_allclose(weights, np.exp([-14, 5, 5]), rtol=1e-3)
    weights = numpy(make("neyman").weight([-50.0, 7.0]))
    np.testing.assert_allclose(weights, 2 * np.exp([5, -7]), rtol=1e-3, atol=5e-4)


def test_the_limit_can_be_moved_or_lifted():
    assert numpy(divergences.Neyman(None).weight([-50.0])) == pytest.approx(2 * np.exp(50), 1e-4)
    assert numpy(divergences.KL(2).weight([9.0])) == pytest.approx(np.exp(2), 1e-4)


@pytest.mark.parametrize(
    ("behavior", "names"),
    [
        ("stable", ["rkl", "mkl", "symmetric_kl", "gan2"]),
        ("vanishes", ["kl", "js", "hellinger", "pearson", Triangular()]),
        ("explodes", ["neyman"]),
    ],
)
def test_gradient_behavior(behavior, names):
    assert {divergences.get(name).gradient_behavior() for name in names} == {behavior}


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sampled_from(sorted(divergences.NAMES)), st.floats(-1e4, 1e4), st.floats(0.01, 10))
def test_the_loss_never_rewards_looking_less_real(name, logit, gain):
    divergence = divergences.get(name)
    before, after = numpy(divergence.generator_loss([logit, logit + gain]))
    assert after <= before
    assert numpy(divergence.pooled_terms([logit]))[0] >= -1e-5


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(0, 1), st.none() | st.floats(1, 20))
def test_configs_round_trip(alpha, limit):
    config = keras.saving.serialize_keras_object(divergences.MixedKL(alpha, limit))
    restored = divergences.get(config)
    assert (type(restored), restored.alpha, restored.logit_limit) == (
        divergences.MixedKL,
        alpha,
        limit,
    )


def test_a_subclass_keeps_its_own_arguments_without_get_config():
    class Power(divergences.Divergence):
        def __init__(self, power=2):
            self.power = power

    assert Power.from_config(Power(3).get_config()).power == 3


def test_get_takes_short_configs_and_lists_valid_names():
    assert divergences.get({"class_name": "mkl", "config": {"alpha": 0.25}}).alpha == 0.25
    with pytest.raises(ValueError, match="'klr'.*rkl, mkl"):
        divergences.get("klr")
    with pytest.raises(ValueError, match="between 0 and 1"):
        divergences.MixedKL(2)
