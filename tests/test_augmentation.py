import numpy as np
import pytest
import tiny
from keras import ops
from tiny import fit, gan, numpy

from keras_calgan import backend
from keras_calgan.augmentation import MAX_STRENGTH, Augmentation

IMAGES = tiny.images(200, (16, 12, 3)).astype("float32") / 255 + 0.01


def augment(transform, strength, images=IMAGES):
    rng = np.random.default_rng(0)

    def uniform(*shape):
        return ops.convert_to_tensor(rng.random((len(IMAGES), *shape), "float32"))

    return Augmentation([transform])(ops.convert_to_tensor(images), strength, uniform)


@pytest.mark.parametrize("transform", ["color", "translation", "cutout"])
def test_strength_is_the_share_of_images_changed_and_gradients_flow(transform):
    np.testing.assert_array_equal(numpy(augment(transform, 0.0)), IMAGES)
    changed = (numpy(augment(transform, 0.5)) != IMAGES).any(axis=(1, 2, 3))
    assert changed.mean() == pytest.approx(0.5, abs=0.12)
    gradient = backend.input_gradient(
        lambda x: augment(transform, 0.8, x), ops.convert_to_tensor(IMAGES)
    )
    assert numpy(gradient).mean() > 0.7


def test_translation_shifts_evenly_and_never_mirrors():
    dot = np.zeros_like(IMAGES)
    dot[:, 4, 3] = 1
    _, rows, columns = np.nonzero(numpy(augment("translation", 0.85, dot))[..., 0])
    assert (set(rows), set(columns)) == (set(range(2, 7)), set(range(1, 6)))


def test_the_strength_cannot_reach_the_point_where_transforms_leak():
    with pytest.raises(ValueError, match="could learn"):
        Augmentation(strength=1.0)
    adapt = Augmentation(adaptation_examples=100).next_strength
    assert numpy(adapt(ops.array(0.8), ops.array(1.0), 50)) == pytest.approx(MAX_STRENGTH)
    assert numpy(adapt(ops.array(0.8), ops.array(0.0), 50)) == pytest.approx(0.3)


def test_the_strength_rises_while_the_discriminator_wins():
    model = gan(
        tiny.image_pair(), augmentation=Augmentation(adaptation_examples=1000), **tiny.sgd(0.02)
    )
    history = fit(model, np.full((16, 8, 8, 1), 255, "uint8"), steps_per_epoch=10, epochs=2)
    assert 0 < history["augmentation_strength"][0] < history["augmentation_strength"][1]
