import keras
import numpy as np
import pytest
import tiny
from formulas import WEIGHT
from keras import layers
from scipy.special import expit
from tiny import FixedNoise, assert_close, fit, gan, points, same, sgd, stack, state

import keras_calgan as kc
from keras_calgan.networks import probing

RATE = 0.1


def linear_gan(**options):
    keras.utils.set_random_seed(1)
    networks = stack((3,), layers.Dense(2)), stack((2,), layers.Dense(1))
    return gan(networks, {"prior": FixedNoise()}, **sgd(RATE), **options)


def weights(model):
    return model.generator.get_weights() + model.discriminator.get_weights()


def algorithm_2(start, batches, weight, simultaneous=False, r1=0.0):
    a, b, w, c = (array.astype("float64") for array in start)
    noise = points(16, 3, seed=1)
    fake = noise @ a + b
    for real in batches:
        seen = w, c
        on_real, on_fake = expit(real @ w + c) - 1, expit(fake @ w + c)
        w = w - RATE * ((real.T @ on_real + fake.T @ on_fake) / 16 + r1 * w)
        c = c - RATE * (on_real + on_fake).mean(axis=0)
    seen = seen if simultaneous else (w, c)
    pull = -weight(np.exp(fake @ seen[0] + seen[1])) @ seen[0].T / 16
    return a - RATE * noise.T @ pull, b - RATE * pull.sum(axis=0), w, c


@pytest.mark.parametrize("name", [*WEIGHT, "custom"])
def test_one_step_equals_algorithm_2(name):
    model = linear_gan(divergence=tiny.Triangular() if name == "custom" else name)
    weight = WEIGHT.get(name, lambda u: 8 * u**2 / (1 + u) ** 3)
    expected = algorithm_2(weights(model), [points(16)], weight)
    fit(model, points(16))
    assert_close(weights(model), expected)


@pytest.mark.parametrize("update", ["alternating", "simultaneous"])
def test_several_discriminator_steps_each_get_their_own_batch(update):
    model = linear_gan(divergence="gan2", discriminator_steps=3, update=update)
    batches = np.split(points(48), 3)
    expected = algorithm_2(weights(model), batches, WEIGHT["gan2"], update == "simultaneous")
    fit(model, points(48), shuffle=False)
    assert_close(weights(model), expected)
    assert [int(optimizer.iterations.numpy()) for optimizer in model.optimizer.optimizers] == [1, 3]


@pytest.mark.parametrize("penalty", [kc.penalties.R1(0.7), kc.penalties.R2(0.7)])
def test_zero_centred_penalties_shrink_a_linear_discriminator(penalty):
    model = linear_gan(penalties=[penalty])
    expected = algorithm_2(weights(model), [points(16)], WEIGHT["rkl"], r1=0.7)
    fit(model, points(16))
    assert_close(weights(model), expected)


def test_logs_are_the_losses_and_the_divergence():
    model = linear_gan(update="simultaneous")
    a, b, w, c = weights(model)
    real, fake = points(16) @ w + c, (points(16, 3, seed=1) @ a + b) @ w + c
    u = np.exp(np.concatenate([real, fake]))
    expected = {
        "generator_loss": np.mean(1 - fake),
        "discriminator_loss": np.mean(np.logaddexp(0, -real) + np.logaddexp(0, fake)),
        "divergence": np.mean(2 * (u - 1 - np.log(u)) / (1 + u)),
    }
    expected["loss"] = expected["generator_loss"] + expected["discriminator_loss"]
    assert model.test_on_batch(points(16), return_dict=True) == pytest.approx(expected, rel=1e-5)
    assert model.train_on_batch(points(16), return_dict=True) == pytest.approx(expected, rel=1e-5)


@tiny.tensorflow_only
def test_a_step_opens_one_tape_for_each_player_and_runs_the_generator_once(monkeypatch):
    import tensorflow as tf

    model, calls = gan(run_eagerly=True), []
    fit(model)
    gradient, call = tf.GradientTape.gradient, model.generator.call

    def spy(tape, target, sources, **kwargs):
        calls.append(tape if isinstance(sources, list) else None)
        return gradient(tape, target, sources, **kwargs)

    monkeypatch.setattr(tf.GradientTape, "gradient", spy)
    monkeypatch.setattr(
        model.generator, "call", lambda *a, **k: calls.append("pass") or call(*a, **k)
    )
    model.train_step(tf.constant(points(16)))
    assert calls.count("pass") == 1
    assert len({id(tape) for tape in calls if isinstance(tape, tf.GradientTape)}) == 2


@pytest.mark.parametrize("name", kc.objectives.NAMES)
def test_every_objective_moves_the_generator_towards_the_data(name):
    keras.utils.set_random_seed(0)
    generator = stack((1,), layers.Dense(1, kernel_initializer="ones"))
    outputs = kc.objectives.get(name).outputs
    discriminator = stack((1,), layers.Dense(outputs, kernel_initializer="zeros"))
    if name == "wgan_gp":  # At a slope of 0 its penalty would choose a side by chance.
        discriminator.set_weights([np.ones((1, 1)), np.zeros(1)])
    divergence = "kl" if name == "b4" else "rkl"
    model = gan((generator, discriminator), objective=name, divergence=divergence, **sgd(0.02))
    history = fit(model, points(64, 1) + 2, epochs=3)
    shift = generator.get_weights()[1][0]
    assert np.isfinite(list(history.values())).all()
    # Program (B4) follows the wrong gradient: it runs away from the data.
    assert shift < 0 if name == "b4" else shift > 0
    if name == "wgan":
        assert np.abs(discriminator.get_weights()[0]).max() == pytest.approx(0.01)


def test_a_users_objective_trains_on_the_same_step():
    class LeastSquares(kc.objectives.Objective):
        def discriminator_loss(self, real, fake, divergence):
            return (real - 1) ** 2 + fake**2

        def generator_loss(self, fake, divergence):
            return (fake - 1) ** 2

    model = linear_gan(objective=LeastSquares(), update="simultaneous")
    a, b, w, c = weights(model)
    expected = np.mean(((points(16, 3, seed=1) @ a + b) @ w + c - 1) ** 2)
    assert fit(model, points(16))["generator_loss"] == pytest.approx([expected], rel=1e-5)


def test_gradient_penalty_on_a_constant_discriminator_is_finite():
    discriminator = stack((2,), layers.Dense(1, kernel_initializer="zeros"))
    model = gan((tiny.pair()[0], discriminator), objective="wgan_gp")
    assert fit(model, points(16))["discriminator_loss"] == pytest.approx([10], rel=1e-3)
    assert np.isfinite(discriminator.get_weights()[0]).all()


@pytest.mark.parametrize(
    "mode", [{"run_eagerly": True}, {}, {"jit_compile": True, "steps_per_execution": 3}]
)
def test_noise_is_new_at_each_step_and_set_by_the_seed(mode):
    def losses(seed):
        model = gan(model={"seed": seed}, **sgd(0.0), **mode)
        return fit(model, points(16), epochs=3)["generator_loss"]

    first = losses(0)
    assert len(set(first)) == 3
    assert losses(0) == first
    assert set(losses(1)).isdisjoint(first)


def test_many_steps_in_one_call_equal_single_steps():
    single, grouped = gan(tiny.stateful_pair()), gan(tiny.stateful_pair(), steps_per_execution=4)
    logs = [fit(model, points(96))["loss"] for model in (single, grouped)]
    # The bias before batch norm has no gradient, so Adam only amplifies its rounding errors.
    assert_close(single.discriminator.get_weights(), grouped.discriminator.get_weights(), 1e-4)
    assert logs[0] == pytest.approx(logs[1], rel=1e-4)


class Attract(layers.Layer):
    def call(self, x):
        self.add_loss(keras.ops.mean(x**2))
        return x


@pytest.mark.parametrize("player", [0, 1])
@pytest.mark.parametrize("extra", ["regularizer", "add_loss", "frozen"])
def test_extras_act_on_their_own_player_only(player, extra):
    def trained(with_extra):
        keras.utils.set_random_seed(0)
        networks = []
        for index, (inputs, outputs) in enumerate([(3, 2), (2, 1)]):
            chosen = extra if with_extra and index == player else None
            regularizer = "l2" if chosen == "regularizer" else None
            first = layers.Dense(4, kernel_regularizer=regularizer, trainable=chosen != "frozen")
            middle = Attract() if chosen == "add_loss" else layers.Identity()
            networks.append(stack((inputs,), first, middle, layers.Dense(outputs)))
        model = gan(
            networks,
            {"average_decay": None},
            update="simultaneous",
            run_eagerly=tiny.BACKEND != "jax",
            **sgd(),
        )
        fit(model, points(16))
        return [network.get_weights() for network in networks]

    plain, changed = trained(False), trained(True)
    assert_close(plain[1 - player], changed[1 - player], 1e-6)
    assert np.abs(plain[player][0] - changed[player][0]).max() > 1e-5


class Centre(layers.Layer):
    def call(self, x):
        return x - keras.ops.mean(x, axis=0)


def test_a_discriminator_that_mixes_examples_sees_each_side_alone():
    discriminator = stack((2,), Centre(), layers.Dense(1))
    logs = fit(gan((tiny.pair()[0], discriminator)), points(16) + 1000)
    assert logs["divergence"][0] < 5


def test_dropout_is_not_mistaken_for_mixing_examples():
    discriminator = stack((2,), layers.Dense(64), layers.Dropout(0.5), layers.Dense(1))
    assert not probing.mixes_examples(discriminator, (2,), kc.data.Condition())


def test_validation_changes_nothing():
    plain, validated = gan(tiny.stateful_pair()), gan(tiny.stateful_pair())
    fit(plain, epochs=2)
    history = fit(validated, epochs=2, validation_data=points(20, seed=3))
    first = validated.evaluate(points(20, seed=3), batch_size=16, verbose=0)
    assert first[0] == pytest.approx(history["val_loss"][-1])
    assert same(state(plain), state(validated))


def test_the_average_trails_the_generator():
    model, average = gan(model={"average_decay": 0.15}, **sgd()), 0
    for decay in (0, 0.1, 0.15, 0.15):
        fit(model, points(16))
        average = decay * average + (1 - decay) * model.generator.get_weights()[0]
    np.testing.assert_allclose(model.average_generator.get_weights()[0], average, atol=1e-6)
    assert len(model.trainable_weights) == 8


def test_the_averages_batch_norm_statistics_fit_its_own_weights():
    model = gan(tiny.stateful_pair(), **sgd(0.5))
    fit(model, epochs=5)
    dense, normalization = model.average_generator.layers[:2]
    kernel, bias = dense.get_weights()
    np.testing.assert_allclose(normalization.moving_mean.numpy(), bias, atol=0.04)
    np.testing.assert_allclose(normalization.moving_variance.numpy(), (kernel**2).sum(0), rtol=0.05)
    noise = points(9, 3)
    np.testing.assert_allclose(
        tiny.numpy(model(noise[:1])), model.predict(noise, verbose=0)[:1], atol=1e-5
    )
    np.testing.assert_allclose(model.generate(noise), tiny.numpy(model(noise)), atol=1e-5)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_matches_float32(policy, tmp_path):
    def trained(dtype):
        keras.utils.set_random_seed(1)
        normalized = kc.layers.SpectralNormalization(layers.Dense(1, dtype=dtype))
        networks = stack((3,), layers.Dense(2, dtype=dtype)), stack((2,), normalized)
        model = gan(networks, **sgd())
        return model, fit(model, points(16))["loss"]

    (full, full_loss), (half, half_loss) = trained("float32"), trained(policy)
    assert half_loss == pytest.approx(full_loss, rel=0.02)
    assert_close(weights(half), weights(full), 0.01)
    assert keras.config.dtype_policy().name == "float32"
    if policy == "mixed_float16":
        half.optimizer.generator.dynamic_scale.assign(64.0)
        half.save(tmp_path / "half.keras")
        restored = keras.saving.load_model(tmp_path / "half.keras").optimizer.optimizers
        assert [float(player.dynamic_scale.numpy()) for player in restored] == [64, 2**15]
