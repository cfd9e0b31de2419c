import json

import keras
import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers
from tiny import fit, gan, pair, points, same, stack

import keras_calgan as kc


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "adam"}, "generator_optimizer"),
        ({"loss": "mse"}, "divergence"),
        ({"objective": "wasserstein"}, "wgan_gp"),
        ({"update": "both"}, "alternating"),
        ({"discriminator_steps": 0}, "at least 1"),
        ({"objective": "hinge", "divergence": "kl"}, "would ignore"),
        ({"objective": "d2gan"}, r"Dense\(2\)"),
        ({"penalties": ["r3"]}, "r1, r2"),
    ],
)
def test_bad_options_name_the_fix(options, message):
    with pytest.raises(ValueError, match=message):
        gan(**options)


@pytest.mark.parametrize(
    "ending",
    [
        lambda: [layers.Dense(1, "sigmoid")],
        lambda: [layers.Dense(1, use_bias=False), layers.Lambda(keras.ops.sigmoid)],
        lambda: [stack((4,), layers.Dense(1), layers.Activation("sigmoid")), layers.Flatten()],
    ],
)
def test_a_discriminator_that_ends_in_a_sigmoid_is_refused(ending):
    with pytest.raises(ValueError, match="logits are expected.*Dense"):
        gan((pair()[0], stack((2,), layers.Dense(4, "tanh"), *ending())))


def test_a_sigmoid_inside_the_discriminator_is_fine():
    assert gan((pair()[0], stack((2,), layers.Dense(4, "sigmoid"), layers.Dense(1)))).compiled


def test_networks_that_do_not_fit_together_are_refused():
    with pytest.raises(ValueError, match=r"\(2,\).*\(5,\)"):
        kc.CalibratedGAN(pair()[0], stack((5,), layers.Dense(1)))
    with pytest.raises(ValueError, match="keras.Input"):
        kc.CalibratedGAN(keras.Sequential([layers.Dense(2)]), pair()[1])
    with pytest.raises(ValueError, match="both networks"):
        kc.CalibratedGAN(pair()[0])
    with pytest.raises(ValueError, match=r"\[inputs, labels\]"):
        kc.CalibratedGAN(*pair(), num_classes=3)
    with pytest.raises(ValueError, match="built for 2 classes"):
        kc.CalibratedGAN(*kc.networks.mlp(2, num_classes=2, width=4), num_classes=3)


def test_calls_out_of_order_name_the_missing_one():
    with pytest.raises(ValueError, match="compile"):
        kc.CalibratedGAN().fit(points())
    with pytest.raises(ValueError, match="fit"):
        kc.CalibratedGAN().sample(1)


def test_one_optimizer_for_both_players_is_cloned():
    adam = keras.optimizers.Adam(0.01)
    model = gan(generator_optimizer=adam, discriminator_optimizer=adam)
    fit(model)
    assert model.optimizer.generator is not model.optimizer.discriminator
    assert [int(player.iterations.numpy()) for player in model.optimizer.optimizers] == [2, 2]


def test_compiling_again_keeps_the_weights_and_honours_freezing():
    model = gan()
    fit(model)
    before = model.get_weights()
    model.generator.trainable = False
    with pytest.raises(ValueError, match="Call `compile` again"):
        fit(model)
    frozen = model.generator.get_weights()
    model.generator.trainable = True
    model.compile(divergence="js", jit_compile=False)
    assert same(before, model.get_weights())
    model.generator.trainable = False
    model.compile(divergence="js", jit_compile=False)
    fit(model)
    assert same(frozen, model.generator.get_weights())


def test_subclassed_networks_and_an_overridden_train_step():
    class Generator(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.dense = layers.Dense(2)

        def build(self, input_shape):
            self.dense.build(input_shape)

        def call(self, noise):
            return self.dense(noise)

    class Logging(kc.CalibratedGAN):
        def train_step(self, data):
            return super().train_step(data) | {"batch_mean": keras.ops.mean(data)}

    generator = Generator()
    generator(points(1, 3))
    model = Logging(generator, keras.Sequential([layers.Dense(1)]))
    model.compile(jit_compile=False)
    assert fit(model)["batch_mean"] == pytest.approx([points().mean()], abs=1e-6)
    assert model.sample(3).shape == (3, 2)


def test_a_generator_with_lambdas_and_unregistered_functions_is_averaged():
    def bent(x):
        return x + keras.ops.sin(x)

    inner = stack(
        (2,), layers.Dense(2, bent), layers.Lambda(lambda x: np.float32(2) * keras.ops.abs(x))
    )
    model = gan((stack((3,), layers.Dense(2), inner), pair()[1]), {"average_decay": 0.0})
    fit(model)
    np.testing.assert_allclose(
        model.generate(points(4, 3)), tiny.numpy(model.generator(points(4, 3))), atol=1e-5
    )
    assert not set(map(id, model.generator.weights)) & set(map(id, model.average_generator.weights))


def test_only_chosen_networks_on_few_images_are_augmented():
    def augmentation(networks, data):
        model = kc.CalibratedGAN(*networks)
        model.compile()
        model.adapt(data)
        return model.plan.augmentation

    assert augmentation((), tiny.images(100)) is not None
    assert augmentation((), np.zeros((6000, 8, 8), "uint8")) is None
    assert augmentation(tiny.image_pair(), tiny.images(100)) is None
    with pytest.raises(ValueError, match="needs images"):
        fit(gan(augmentation="adaptive"))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    objective=st.sampled_from(["calibrated", "logit_fgan", "fgan", "b2"]),
    divergence=st.builds(kc.divergences.MixedKL, st.floats(0, 1)),
    discriminator_steps=st.integers(1, 9),
    update=st.sampled_from(["alternating", "simultaneous"]),
    penalties=st.just("auto") | st.lists(st.builds(kc.penalties.R1, st.floats(0, 9)), max_size=2),
    augmentation=st.none() | st.builds(kc.augmentation.Augmentation, strength=st.floats(0, 0.85)),
)
def test_options_survive_a_round_trip_through_json(**options):
    model, restored = kc.CalibratedGAN(), kc.CalibratedGAN()
    model.compile(**options)
    restored.compile_from_config(json.loads(json.dumps(model.get_compile_config())))

    def described(value):
        if isinstance(value, list):
            return [described(item) for item in value]
        public = {k: v for k, v in getattr(value, "__dict__", {}).items() if k[0] != "_"}
        return (type(value), public) if hasattr(value, "get_config") else value

    for name in options:
        assert described(getattr(restored.options, name)) == described(getattr(model.options, name))
