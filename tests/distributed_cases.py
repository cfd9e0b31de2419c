"""Programs for `test_distribution.py`. Devices can be split only before a backend starts."""

import json
import os
import sys

import numpy as np


def trained(scope):
    import keras
    import tiny

    import keras_calgan as kc

    with scope:
        keras.utils.set_random_seed(0)
        pair = kc.networks.small_cnn((8, 8), width=2, latent_size=3, num_classes=2, seed=0)
        model = tiny.gan(
            pair,
            {"num_classes": 2},
            discriminator_steps=2,
            penalties=["r1"],
            augmentation=kc.augmentation.Augmentation(strength=0.5),
            steps_per_execution=2,
            **tiny.sgd(0.02),
        )
        data, labels = tiny.images(33), np.arange(33) % 2
        # The last batch has one example for two replicas.
        logs = tiny.fit(
            model, data, y=labels, batch_size=8, shuffle=False, validation_data=(data, labels)
        )
        return model, logs, tiny.state(model), model.sample(2, seed=0)


def assert_same_update(scope):
    import contextlib

    import tiny

    _, one_logs, one_state, one_sample = trained(contextlib.nullcontext())
    model, logs, state, sample = trained(scope)
    tiny.assert_close(state, one_state, 1e-4)
    tiny.assert_close(logs.values(), one_logs.values(), 1e-4)
    np.testing.assert_allclose(sample, one_sample, atol=1)
    return model


def two_cpus():
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def command_line(*commands):
    strategy = two_cpus()
    import keras_calgan as kc
    from keras_calgan_cli.main import main

    kc.backend.use_all_gpus = strategy.scope
    for command in commands or (
        "train images.npy --steps 3 --width 2",
        "train images.npy --steps 5 --width 2",
        "sample run --refine --count 4 --out refined.npy",
        "evaluate run --real images.npy --extractor pixels --count 50",
    ):
        assert main(command.split()) == 0


def mirrored():
    strategy = two_cpus()
    for variable in assert_same_update(strategy.scope()).weights:
        first, second = strategy.experimental_local_results(variable.value)
        np.testing.assert_allclose(first, second, atol=1e-6, err_msg=variable.path)

    import tiny

    import keras_calgan as kc

    with strategy.scope():
        chosen, dropout = kc.CalibratedGAN(), tiny.gan(tiny.stateful_pair())
        chosen.compile()
    for model in (chosen, dropout):
        assert np.isfinite(tiny.fit(model, tiny.points(3))["loss"]).all()
    first, second = strategy.experimental_local_results(
        dropout.generator.layers[2].seed_generator.state.value
    )
    assert (first != second).numpy().any()


def data_parallel():
    import jax
    import keras

    jax.config.update("jax_num_cpu_devices", 2)
    model = assert_same_update(keras.distribution.DataParallel().scope())
    assert len(model.generator.weights[0].value.devices()) == 2


def worker(folder, fatal_epoch):
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    import keras
    import tiny

    index = json.loads(os.environ["TF_CONFIG"])["task"]["index"]
    with strategy.scope():
        model = tiny.gan(**tiny.sgd())
    dies = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, _: (
            index == 1 and epoch == int(fatal_epoch) and os.kill(os.getpid(), 9)
        )
    )
    backup = keras.callbacks.BackupAndRestore(f"{folder}/backup-{index}")
    epochs = len(tiny.fit(model, epochs=3, callbacks=[backup, dies])["loss"])
    np.savez(f"{folder}/result-{index}", epochs, *tiny.state(model))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
