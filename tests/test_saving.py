import json
import warnings
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tiny
from tiny import fit, gan, points, same, state

import keras_calgan as kc
from keras_calgan import saved_state

RESUME = """
import sys, warnings, keras, tiny
with warnings.catch_warnings():
    warnings.simplefilter("error", UserWarning)
    model = keras.saving.load_model(sys.argv[1])
tiny.fit(model, tiny.points(70), steps_per_epoch=3)
model.save(sys.argv[1])
"""


def elaborate():
    return gan(
        tiny.stateful_pair(),
        {"prior": kc.priors.Uniform(-2, 2)},
        divergence=tiny.Triangular(logit_limit=4),
        discriminator_steps=2,
        penalties=["r1"],
        generator_optimizer=keras.optimizers.RMSprop(0.01),
    )


def test_three_steps_a_new_process_and_three_more_equal_six(tmp_path):
    straight, halted, path = elaborate(), elaborate(), tmp_path / "gan.keras"
    fit(straight, points(70), steps_per_epoch=6)
    fit(halted, points(70), steps_per_epoch=3)
    halted.save(path)
    tiny.python("-c", RESUME, path)
    resumed = keras.saving.load_model(path)
    assert same(state(straight), state(resumed))
    assert repr(resumed.options.divergence) == "Triangular(logit_limit=4)"
    np.testing.assert_array_equal(resumed.sample(5, seed=1), straight.sample(5, seed=1))


def test_chosen_networks_units_classes_and_augmentation_survive(tmp_path):
    model = kc.CalibratedGAN(num_classes=2, class_names=["cat", "dog"], seed=0)
    model.compile()
    data, labels = tiny.images(16, (8, 8)), np.arange(16) % 2
    fit(model, data, y=labels)
    model.save(tmp_path / "gan.keras")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        restored = keras.saving.load_model(tmp_path / "gan.keras")
    for each in (model, restored):
        fit(each, data, y=labels)
    assert same(state(model), state(restored))
    np.testing.assert_array_equal(restored.sample(3, 0, "dog"), model.sample(3, 0, 1))


def test_weights_files_carry_the_units(tmp_path):
    model, fresh = gan(tiny.image_pair()), gan(tiny.image_pair(), {"seed": 9})
    fit(model, tiny.images())
    model.save_weights(tmp_path / "gan.weights.h5")
    fresh.load_weights(tmp_path / "gan.weights.h5")
    np.testing.assert_array_equal(fresh.sample(3, seed=0), model.sample(3, seed=0))


def test_a_model_without_networks_saves_its_options(tmp_path):
    model = kc.CalibratedGAN(average_decay=None)
    model.compile(divergence="js")
    with pytest.warns(UserWarning, match="not yet been built"):
        model.save(tmp_path / "gan.keras")
    restored = keras.saving.load_model(tmp_path / "gan.keras")
    assert isinstance(restored.options.divergence, kc.divergences.JensenShannon)


def test_a_newer_format_is_refused(tmp_path):
    gan().save(tmp_path / "gan.keras")
    config = json.loads(zipfile.Path(tmp_path / "gan.keras", "config.json").read_text())["config"]
    with pytest.raises(ValueError, match="Upgrade"):
        kc.CalibratedGAN.from_config(config | {"format_version": 99})


@tiny.tensorflow_only
def test_the_exported_generator_runs_without_this_package(tmp_path):
    model = gan(
        kc.networks.small_cnn((8, 8), width=2, latent_size=3, num_classes=2), {"num_classes": 2}
    )
    fit(model, tiny.images(), y=np.arange(16) % 2)
    model.export(str(tmp_path / "generator"), verbose=False)
    script = (
        "import sys, numpy as np, tensorflow as tf; loaded = tf.saved_model.load('generator');"
        "np.save('out', loaded.serve([np.ones((2, 3), 'float32'), np.int32([0, 1])]));"
        "assert 'keras_calgan' not in sys.modules"
    )
    tiny.python("-c", script, cwd=tmp_path)
    expected = model.generate(np.ones((2, 3)), [0, 1])
    np.testing.assert_allclose(np.load(Path(tmp_path, "out.npy")), expected, atol=0.51)


ANY_BACKEND = """
import pathlib, sys, keras, numpy as np, tiny
folder, stage = pathlib.Path(sys.argv[1]), sys.argv[2]
if stage == "write":
    model = tiny.gan(tiny.kc.networks.mlp(2, width=4))
    tiny.fit(model)
    model.save(folder / f"{tiny.BACKEND}.keras")
    np.savez(folder / tiny.BACKEND, *tiny.state(model))
for path in sorted(folder.glob("*.keras")) if stage == "read" else ():
    model = keras.saving.load_model(path)
    assert tiny.same(tiny.state(model), np.load(path.with_suffix(".npz")).values())
    tiny.fit(model)
    print(path.stem, int(model.optimizer.iterations.numpy()))
"""


@pytest.mark.slow
@tiny.tensorflow_only
def test_a_model_trains_on_from_any_backend_on_any_other(tmp_path):
    for stage, expected in (("write", ""), ("read", "jax 4 tensorflow 4 torch 4")):
        for backend in ("jax", "tensorflow", "torch"):
            printed = tiny.python("-c", ANY_BACKEND, tmp_path, stage, KERAS_BACKEND=backend)
            assert printed.split() == expected.split()


def test_a_config_that_names_pytorchs_adam_opens_anywhere():
    config = gan().get_compile_config()
    assert "torch" not in json.dumps(config)
    config["generator_optimizer"] |= {
        "module": "keras.src.backend.torch.optimizers.torch_adam",
        "registered_name": "Adam",
    }
    model = gan(**tiny.sgd())
    model.compile_from_config(config)
    assert isinstance(model.optimizer.generator, keras.optimizers.Adam)


def test_state_is_stored_under_names_with_a_version():
    store = {}
    state = {"a": {"b": np.arange(3, dtype="uint64")}, "c": [(1, None), "d"]}
    saved_state.write(store, state)
    assert sorted(store) == ["manifest", "state.a.b"]
    np.testing.assert_equal(saved_state.read(store), state)
    newer = store["manifest"].tobytes().replace(b'"format_version": 2', b'"format_version": 9')
    with pytest.raises(ValueError, match="Upgrade"):
        saved_state.read(store | {"manifest": np.frombuffer(newer, "uint8")})
    with pytest.raises(ValueError, match="state.scaler"):
        saved_state.write({}, {"scaler": object()})
