import keras
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    """Gives each test a cache of its own, since many of them look at what is in it."""
    monkeypatch.setenv("KERAS_CALGAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def make_images():
    def make(count, seed, shape=(8, 8, 3), high=256):
        return np.random.default_rng(seed).integers(high, size=(count, *shape), dtype="uint8")

    return make


@pytest.fixture
def make_encoder():
    """Builds a model from 8x8 RGB images to 6 features and 4 logits."""

    def make(seed=0, activation="tanh"):
        initializer = keras.initializers.RandomNormal(stddev=0.1, seed=seed)
        images = keras.Input((8, 8, 3))
        x = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(images))
        features = keras.layers.Dense(6, activation, kernel_initializer=initializer)(x)
        logits = keras.layers.Dense(4, kernel_initializer=initializer)(features)
        return keras.Model(images, (features, logits), name="encoder")

    return make


@pytest.fixture
def make_gan():
    """Builds and compiles a tiny model of 8x8 RGB images."""
    import keras_calgan as kc

    def make(**options):
        keras.utils.set_random_seed(0)
        layers = keras.layers
        generator = keras.Sequential(
            [keras.Input((4,)), layers.Dense(192, "tanh"), layers.Reshape((8, 8, 3))]
        )
        discriminator = keras.Sequential(
            [keras.Input((8, 8, 3)), layers.Flatten(), layers.Dense(1)]
        )
        model = kc.CalibratedGAN(generator, discriminator, seed=0, **options)
        model.compile()
        return model

    return make
