"""Programs for `test_calibration.py` that need a process of their own."""

import re
import sys
from pathlib import Path

import keras
import numpy as np
from distributed_cases import two_cpus
from keras import layers


def scope_of_two_devices():
    if keras.backend.backend() == "jax":
        import jax

        jax.config.update("jax_num_cpu_devices", 2)
        return keras.distribution.DataParallel().scope
    return two_cpus().scope


def two_devices(folder):
    scope = scope_of_two_devices()
    import tiny

    import keras_calgan as kc

    data, labels, path = tiny.images(60), np.arange(60) % 2, f"{folder}/model.keras"

    def results(model):
        assert model.sample(3, seed=0, refine=2).shape == (3, 8, 8, 1)
        return model.log_density_ratio(data, labels)

    with scope():
        pair = kc.networks.small_cnn((8, 8), width=2, latent_size=3, num_classes=2, seed=0)
        model = tiny.gan(pair, {"num_classes": 2})
        tiny.fit(model, data[:16], y=labels[:16])
        assert model.calibrate(data, labels, steps=20).accuracy > 0.9
        inside = results(model)
        model.save(path)
        loaded = keras.saving.load_model(path)
        np.testing.assert_allclose(results(loaded), inside, atol=1e-4)
    np.testing.assert_allclose(results(loaded), inside, atol=1e-4)
    model.calibrate(data, labels, steps=20)
    np.testing.assert_allclose(results(model), inside, atol=0.05)
    with scope():
        np.testing.assert_allclose(results(model), inside, atol=0.05)


def peak_bytes(count):
    import tiny

    shape = (256, 256, 3)
    small = [layers.Dense(48, "tanh"), layers.Reshape((4, 4, 3)), layers.UpSampling2D(64)]
    judge = tiny.stack(shape, layers.GlobalAveragePooling2D(), layers.Dense(1))
    model = tiny.gan((tiny.stack((3,), *small), judge))
    data = tiny.images(int(count), shape)
    assert model.calibrate(data, steps=20).accuracy > 0.9
    model.estimate_divergence(data)
    # `getrusage` would count the parent's memory too.
    print(1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
