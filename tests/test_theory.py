"""The paper's identities, by quadrature.

The data is a two-component mixture. The generator is x = theta + 1.1 z, whose density follows
from the change-of-variables formula and can never equal the data's.
"""

import numpy as np
import pytest
from formulas import WEIGHT, F, f_prime, slope
from keras import ops
from scipy.stats import norm
from tiny import numpy

from keras_calgan import backend, divergences, objectives

X = np.linspace(-9, 9, 3601)
DX = X[1] - X[0]
THETA, SCALE = 0.3, 1.1
every = pytest.mark.parametrize(
    "name", ["rkl", "mkl", "gan2", "kl", "js", "hellinger", "pearson", "neyman"]
)


def data(x=X):
    return 0.6 * norm.pdf(x, -0.3, 1.05) + 0.4 * norm.pdf(x, 0.5, 1.1)


def model(theta=THETA, x=X):
    return norm.pdf((x - theta) / SCALE) / SCALE


def log_ratio(x=X):
    return np.log(data(x) / model(x=x))


def exact(f, theta=THETA):
    return np.sum(model(theta) * f(data() / model(theta))) * DX


def tensor(values):
    return ops.convert_to_tensor(np.asarray(values, "float32"))


def unlimited(name):
    return divergences.NAMES[name](logit_limit=None)


def generator_gradient(objective, name):
    """The gradient in theta of the library's generator loss, under the optimal discriminator."""
    loss = objectives.get(objective).generator_loss
    pull = numpy(backend.input_gradient(lambda h: loss(h, unlimited(name)), tensor(log_ratio())))
    return np.sum(model() * pull * slope(log_ratio, X)) * DX


def true_gradient(f):
    return slope(lambda theta: exact(f, theta), THETA)


@every
def test_fenchel_identity(name):
    u = np.exp(np.linspace(-2, 2, 9))
    t = f_prime(name, u)
    grid = np.exp(np.linspace(-3, 3, 20001))[:, None]
    supremum = (t * grid - F[name](grid)).max(axis=0)
    np.testing.assert_allclose(numpy(unlimited(name).conjugate(t)), supremum, atol=2e-3, rtol=1e-3)
    np.testing.assert_allclose(
        -numpy(unlimited(name).generator_loss(np.log(u))), supremum, atol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "activation"),
    [
        ("kl", lambda v: v),
        ("pearson", lambda v: v),
        ("rkl", lambda v: -np.exp(-v)),
        ("neyman", lambda v: 1 - np.exp(-v)),
        ("hellinger", lambda v: 1 - np.exp(-v)),
        ("js", lambda v: -np.logaddexp(0, -v)),
    ],
)
def test_fgan_activations_and_their_conjugates(name, activation):
    outputs = np.linspace(-1.5, 1.5, 7)
    t, conjugate = map(numpy, unlimited(name).variational_terms(outputs))
    np.testing.assert_allclose(t, activation(outputs), atol=1e-5)
    np.testing.assert_allclose(conjugate, numpy(unlimited(name).conjugate(t)), atol=1e-3, rtol=1e-3)


@every
def test_the_variational_bound_is_a_bound_and_is_tight(name):
    def bound(logits):
        divergence = unlimited(name)
        terms = data() * numpy(divergence.derivative(logits))
        return np.sum(terms + model() * numpy(divergence.generator_loss(logits))) * DX

    assert bound(log_ratio()) == pytest.approx(exact(F[name]), abs=1e-5)
    for wrong in (log_ratio() + 0.3, 0.5 * log_ratio(), np.sin(X)):
        assert bound(wrong) < exact(F[name]) - 1e-4


@every
def test_pooled_terms_average_to_the_divergence(name):
    pooled = np.sum((data() + model()) / 2 * numpy(unlimited(name).pooled_terms(log_ratio()))) * DX
    assert pooled == pytest.approx(exact(F[name]) - F[name](1.0), abs=1e-5)


@every
def test_equation_11_and_proposition_2(name):
    formula = -np.sum(model() * WEIGHT[name](np.exp(log_ratio())) * slope(log_ratio, X)) * DX
    assert generator_gradient("calibrated", name) == pytest.approx(formula, rel=1e-3)
    assert generator_gradient("calibrated", name) == pytest.approx(true_gradient(F[name]), rel=1e-3)


@every
def test_equation_13_with_its_missing_factor_of_two(name):
    logits = 0.2 * X  # h = beta x, away from the optimum.
    loss, zeros = objectives.LogitFGAN().discriminator_loss, tensor(0 * X)
    real = backend.input_gradient(lambda h: loss(h, zeros, unlimited(name)), tensor(logits))
    fake = backend.input_gradient(lambda h: loss(zeros, h, unlimited(name)), tensor(logits))
    gradient = -np.sum((data() * numpy(real) + model() * numpy(fake)) * X) * DX
    u = np.exp(logits)
    residual = data() / 2 * (1 - u / (1 + u)) + model() / 2 * (0 - u / (1 + u))
    formula = np.sum(WEIGHT[name](u) / u * (1 + u) * residual * X) * DX
    assert gradient == pytest.approx(2 * formula, rel=1e-3)


def test_proposition_1_only_reverse_kl_has_a_constant_weight():
    class Tilted(divergences.Divergence):
        def f(self, u):
            return 3 + 2 * u - 5 * ops.log(u)

    logits = np.linspace(-3, 3, 7)
    np.testing.assert_allclose(numpy(Tilted().weight(logits)), 5, rtol=1e-4)
    reverse = numpy(unlimited("rkl").pooled_terms(logits))
    np.testing.assert_allclose(numpy(Tilted().pooled_terms(logits)), 5 * reverse, atol=1e-4)
    constant = [name for name in F if np.ptp(numpy(unlimited(name).weight(logits))) < 1e-3]
    assert constant == ["rkl"]


@pytest.mark.parametrize(("name", "minimised"), [("js", "gan2"), ("kl", "rkl")])
def test_proposition_3_b2_minimises_another_divergence(name, minimised):
    assert generator_gradient("b2", name) == pytest.approx(true_gradient(F[minimised]), rel=1e-3)


@pytest.mark.parametrize("program", ["b3", "b4", "b8"])
def test_proposition_3_b3_b4_and_b8_miss_the_gradient(program):
    assert generator_gradient(program, "kl") != pytest.approx(true_gradient(F["kl"]), rel=0.5)


def test_with_reverse_kl_b3_and_b8_are_right_and_b4_is_refused():
    for program in ("b3", "b8"):
        assert generator_gradient(program, "rkl") == pytest.approx(
            true_gradient(F["rkl"]), rel=1e-3
        )
    assert generator_gradient("b4", "rkl") == pytest.approx(0, abs=1e-6)
    with pytest.raises(ValueError, match="no gradient"):
        objectives.get("b4").check(unlimited("rkl"))


def test_proposition_4_gan2_is_reverse_kl_less_twice_jensen_shannon():
    terms = {
        name: numpy(unlimited(name).pooled_terms(log_ratio())) for name in ("gan2", "rkl", "js")
    }
    np.testing.assert_allclose(terms["gan2"], terms["rkl"] - terms["js"], atol=1e-5)
    assert (numpy(unlimited("gan2").weight(np.linspace(-9, 9, 19))) > 0).all()


@pytest.mark.parametrize(
    ("name", "best"), [("hinge", (-1, 1)), ("energy", (-np.log(np.e - 1), 30))]
)
def test_proposition_5_hinge_and_energy_measure_total_variation(name, best):
    objective = objectives.get(name)

    def logged(outputs):
        # The loss is a sum of a real and a generated term, and each is 0 at its own extreme.
        far = tensor(np.full_like(X, 99))
        real = numpy(objective.estimate(tensor(outputs), -far, None))
        fake = numpy(objective.estimate(far, tensor(outputs), None))
        return np.sum(data() * real + model() * fake) * DX - 2

    optimum = np.where(data() > model(), best[1], best[0])
    assert logged(optimum) == pytest.approx(np.abs(data() - model()).sum() * DX, abs=1e-4)
    assert logged(optimum) > max(logged(log_ratio()), logged(optimum / 2), logged(-optimum))


def test_d2gan_with_one_ratio_for_both_outputs_is_logit_fgan():
    real, fake, mixed = tensor(np.sin(X)), tensor(np.cos(X)), divergences.MixedKL(0.25)
    both = [ops.stack([side, side], axis=1) for side in (real, fake)]
    np.testing.assert_allclose(
        numpy(objectives.D2GAN().discriminator_loss(*both, mixed)),
        numpy(objectives.LogitFGAN().discriminator_loss(real, fake, mixed)),
        atol=1e-5,
    )
