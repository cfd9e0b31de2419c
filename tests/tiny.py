"""Networks and data that are just large enough to test with."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers

import keras_calgan as kc
from keras_calgan.networks import resnet18

BACKEND = keras.backend.backend()
tensorflow_only = pytest.mark.skipif(BACKEND != "tensorflow", reason="needs the TensorFlow backend")
numpy = keras.ops.convert_to_numpy


def points(count=32, width=2, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width)).astype("float32")


def images(count=16, shape=(8, 8, 1), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), dtype="uint8")


def homes(count=400, seed=0):
    """A table with every usual kind of column. Its larger homes cost more."""
    rng = np.random.default_rng(seed)
    rooms = rng.integers(1, 6, count)
    return pd.DataFrame(
        {
            "town": rng.choice(["north", "south", "=port"], count, p=[0.6, 0.36, 0.04]),
            "rooms": rooms,
            "price": (50 * rooms * rng.lognormal(0, 0.2, count)).round(1),
            "garden": np.where(rng.random(count) < 0.7, 0, rng.integers(5, 90, count)),
            "age": np.where(rng.random(count) < 0.2, np.nan, rng.integers(0, 80, count)),
            "sold": rng.random(count) < rooms / 6,
            "listed": rng.choice(pd.bdate_range("2020-01-01", "2023-12-31"), count),
        }
    )


def stack(shape, *parts):
    return keras.Sequential([keras.Input(shape), *parts])


def pair(outputs=1):
    keras.utils.set_random_seed(0)
    generator = stack((3,), layers.Dense(4, "tanh"), layers.Dense(2))
    return generator, stack((2,), layers.Dense(4, "tanh"), layers.Dense(outputs))


def stateful_pair():
    """Networks with every kind of state: batch norm, dropout and a spectral vector."""
    keras.utils.set_random_seed(0)
    generator = stack(
        (3,), layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.2), layers.Dense(2)
    )
    normalized = kc.layers.SpectralNormalization(layers.Dense(4, "tanh"))
    return generator, stack((2,), normalized, layers.Dropout(0.2), layers.Dense(1))


def image_pair(shape=(8, 8, 1), activation="tanh"):
    keras.utils.set_random_seed(0)
    generator = stack((3,), layers.Dense(int(np.prod(shape)), activation), layers.Reshape(shape))
    return generator, stack(shape, layers.Flatten(), layers.Dense(4, "tanh"), layers.Dense(1))


def resnet_stages(side):
    pixels = keras.Input((side, side, 3))
    return keras.Model(pixels, resnet18.stages(pixels))


def gan(networks=None, model=None, **options):
    """A compiled model. XLA and long calls only slow down a test of a few steps."""
    result = kc.CalibratedGAN(*(networks or pair()), **{"seed": 0, **(model or {})})
    result.compile(**{"jit_compile": False, "steps_per_execution": 1, **options})
    return result


def stand_in(shape, data_range=None, condition=None, **methods):
    """Acts as a model that has adapted to examples of this shape, and has these methods."""
    codec = kc.data.codecs.for_shape(shape, images=len(shape) > 2 or data_range is not None or None)
    codec.data_range = data_range
    condition = condition or kc.data.Condition()
    return SimpleNamespace(codec=codec, units=codec.units, condition=condition, **methods)


def sgd(rate=0.1):
    names = ("generator_optimizer", "discriminator_optimizer")
    return {name: keras.optimizers.SGD(rate) for name in names}


def fit(model, data=None, **arguments):
    data = points() if data is None else data
    return model.fit(data, **{"batch_size": 16, "verbose": 0, **arguments}).history


def state(model):
    model.average_generator  # noqa: B018 - reading it brings its statistics up to date
    return [numpy(variable).copy() for variable in (*model.weights, *model.optimizer.variables)]


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def assert_close(first, second, tolerance=1e-5):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance, rtol=tolerance)


@keras.saving.register_keras_serializable("tests")
class Triangular(kc.divergences.Divergence):
    def f(self, u):
        return (u - 1) ** 2 / (u + 1)


class FixedNoise(kc.priors.Prior):
    def sample(self, shape, seed):
        return keras.ops.convert_to_tensor(points(*shape, seed=1))


def python(*arguments, cwd=None, **environment):
    """Runs Python in a new process that can import this module, and returns its output."""
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        cwd=cwd,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def shorten_training(patch):
    """Makes a tutorial train for a few steps. `patch` acts like `setattr`."""
    fit, train = kc.CalibratedGAN.fit, kc.runs.train

    def short_fit(model, *arguments, **options):
        if options.get("steps_per_epoch", 0) > 20:
            options["steps_per_epoch"] = 20
        if isinstance(arguments[0], pd.DataFrame):
            options["steps_per_epoch"] = 20
        return fit(model, *arguments, **options)

    patch(kc.CalibratedGAN, "fit", short_fit)
    patch(kc.runs, "train", lambda *arguments, minutes=None: train(*arguments, steps=2))
