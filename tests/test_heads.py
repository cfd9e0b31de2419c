"""Discriminators with several heads, and with a frozen front."""

import keras
import numpy as np
import pytest
import tiny
from keras import layers
from tiny import FixedNoise, fit, gan, points, sgd, stack

import keras_calgan as kc


def softplus(x):
    return np.logaddexp(0, x)


def parts(conditional=False):
    """A generator, a front with two outputs, and heads of 1 and of 2 x 2 logits."""
    keras.utils.set_random_seed(0)
    noise, examples, labels = (keras.Input((3,)), keras.Input((2,)), [])
    maps = [keras.Input((4,)), keras.Input((2,))]
    generated, logit = layers.Dense(2)(noise), layers.Dense(1)(maps[0])
    if conditional:
        labels = [keras.Input((), dtype="int32")]
        generated += layers.Embedding(2, 2)(labels[0])
        logit += layers.Embedding(2, 1)(labels[0])
    patches = layers.Reshape((2, 2, 1))(layers.Dense(4)(maps[1]))
    front = keras.Model(examples, [layers.Dense(4, "tanh")(examples), examples * 2])
    generator = keras.Model([noise, *labels] if labels else noise, generated)
    return generator, front, keras.Model([*maps, *labels], [logit, patches])


def joined(front, heads):
    front.trainable = False
    inputs = [keras.Input((2,)), *(keras.Input((), dtype="int32") for _ in heads.inputs[2:])]
    return keras.Model(inputs if inputs[1:] else inputs[0], heads([*front(inputs[0]), *inputs[1:]]))


def test_every_head_has_its_own_loss_and_weighs_the_same():
    generator, front, heads = parts()
    model = gan((generator, joined(front, heads)), {"prior": FixedNoise()}, **sgd(0.0))
    real, fake = (
        [tiny.numpy(head) for head in model.discriminator(x)]
        for x in (points(16), generator(points(16, 3, seed=1)))
    )
    losses = [softplus(-r).mean() + softplus(f).mean() for r, f in zip(real, fake, strict=True)]
    for logs in (
        model.train_on_batch(points(16), None, True),
        model.test_on_batch(points(16), None, True),
    ):
        assert logs["discriminator_loss"] == pytest.approx(np.mean(losses), rel=1e-5)
    means = [head.reshape(16, -1).mean(axis=1) for head in real]
    np.testing.assert_allclose(model.logits(points(16)), np.mean(means, axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("conditional", "options"),
    [(False, {}), (True, {"penalties": ["r2"], "discriminator_steps": 2})],
)
def test_a_frozen_front_changes_no_update(conditional, options, tmp_path):
    weights, labels = [], np.arange(32) % 2 if conditional else None
    for join in (joined, kc.networks.SplitDiscriminator):
        generator, front, heads = parts(conditional)
        frozen = front.get_weights()
        arguments = {"num_classes": 2 if conditional else None}
        model = gan((generator, join(front, heads)), arguments, **sgd(), **options)
        fit(model, y=labels)
        model.save(tmp_path / "gan.keras")
        model = keras.saving.load_model(tmp_path / "gan.keras")
        fit(model, y=labels)
        weights.append(model.generator.get_weights() + model.discriminator.get_weights())
    tiny.assert_close(*weights)
    assert tiny.same(frozen, model.discriminator.front.get_weights())


def test_the_front_runs_once_on_the_real_examples_and_once_on_the_fakes(monkeypatch):
    generator, front, heads = parts()
    model = gan((generator, kc.networks.SplitDiscriminator(front, heads)), run_eagerly=True)
    fit(model)
    sizes, call = [], front.call
    monkeypatch.setattr(front, "call", lambda x, **k: sizes.append(len(x)) or call(x, **k))
    fit(model, steps_per_epoch=1)
    assert sizes == [16, 16]


def test_two_flat_outputs_are_the_two_columns_of_d2gan():
    examples = keras.Input((2,))
    discriminator = keras.Model(examples, [layers.Dense(1)(examples) for _ in range(2)])
    model = gan((tiny.pair()[0], discriminator), objective="d2gan")
    assert np.isfinite(fit(model)["loss"]).all()
    assert model.logits(points()).shape == (32, 2)


def test_a_forgotten_last_layer_is_not_taken_for_patches():
    with pytest.raises(ValueError, match=r"Dense\(1\)"):
        gan((tiny.pair()[0], stack((2,), layers.Dense(4))))
