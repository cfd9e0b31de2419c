"""Every exported file is run, in its own runtime, against `model.generate`."""

import functools
import importlib.util
import subprocess
import sys

import keras
import numpy as np
import pytest
import tiny

import keras_calgan as kc
from keras_calgan_cli.main import main

LABELS = np.arange(64) % 2
# Float64, in units far from the networks', so that a file without the data's units is found out.
POINTS = tiny.points(64).astype("float64") * [3, 0.01] + [100, -2]
KINDS = {
    "vectors": (POINTS, None),
    "skewed vectors": (np.exp(tiny.points(500).astype("float64")), None),
    "conditional vectors": (POINTS.astype("float32"), LABELS),
    "images": (tiny.images(64, (8, 8)), None),
    "conditional images": (tiny.images(64, (8, 8, 3)), LABELS),
}
NAMES = ["generator", "g.tflite", "g.onnx"]
WRITTEN_HERE = {"tensorflow": NAMES, "jax": ["generator"], "torch": ["g.onnx"]}[tiny.BACKEND]


@functools.cache
def adapted(kind):
    examples, labels = KINDS[kind]
    model = kc.CalibratedGAN(seed=0, num_classes=None if labels is None else 2, average_decay=None)
    model.compile()
    model.fit(examples, labels, epochs=0, verbose=0)
    # New networks give much the same for any noise or label, which would hide a wrong graph.
    rng = np.random.default_rng(0)
    for weight in model.generator.trainable_weights:
        weight.assign(tiny.numpy(weight) + rng.normal(0, 0.08, weight.shape).astype("float32"))
    return model


def need_runtime(name):
    for package in {"g.tflite": ["ai_edge_litert"], "g.onnx": ["onnxruntime", "tf2onnx"]}.get(
        name, []
    ):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"needs {package}")


def run_file(path, **inputs):
    if path.suffix == ".onnx":
        import onnxruntime

        return onnxruntime.InferenceSession(path).run(None, inputs)[0]
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(str(path)).get_signature_runner()(**inputs)["output_0"]
    import tensorflow as tf

    loaded = tf.saved_model.load(path)
    return loaded.serve(list(inputs.values()) if len(inputs) > 1 else inputs["noise"]).numpy()


def assert_same_samples(path, model):
    inputs = {"noise": tiny.points(50, *model.latent_shape, seed=3)}
    if model.num_classes:
        inputs["labels"] = LABELS[:50].astype("int32")
    expected = model.generate(*inputs.values())
    tolerance = 0.51 if expected.dtype == np.uint8 else 1e-4
    assert expected.std(axis=0).mean() > 10 * tolerance
    np.testing.assert_allclose(run_file(path, **inputs), expected, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", WRITTEN_HERE)
def test_the_ending_chooses_a_format_that_gives_the_models_samples(name, kind, tmp_path):
    need_runtime(name)
    adapted(kind).export(tmp_path / name, verbose=False)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert_same_samples(tmp_path / name, adapted(kind))


@tiny.tensorflow_only
def test_a_generator_that_upsamples_converts_to_litert(tmp_path):
    need_runtime("g.tflite")
    model = tiny.gan(kc.networks.resnet((10, 10, 3), width=4, num_classes=2), {"num_classes": 2})
    tiny.fit(model, tiny.images(16, (10, 10, 3)), y=LABELS[:16], epochs=0)
    model.export(tmp_path / "g.tflite", verbose=False)
    assert_same_samples(tmp_path / "g.tflite", model)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("name", ["g.tflite", "g.onnx"])
def test_mixed_precision_is_exported_in_float32(name, policy, tmp_path):
    need_runtime(name)
    hidden = keras.layers.Dense(4, "tanh", dtype=policy)
    model = tiny.gan((tiny.stack((3,), hidden, keras.layers.Dense(2)), tiny.pair()[1]))
    if tiny.BACKEND != "tensorflow":
        with pytest.raises(ValueError, match="keras-calgan export"):
            model.export(tmp_path / name)
        return
    model.export(tmp_path / name, verbose=False)
    noise, (w, b, v, c) = tiny.points(5, 3), model.average_generator.get_weights()
    expected = np.tanh(noise @ w + b) @ v + c
    np.testing.assert_allclose(run_file(tmp_path / name, noise=noise), expected, atol=1e-5)


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(WRITTEN_HERE)))
def test_a_backend_that_cannot_write_a_format_names_the_command_that_can(name, tmp_path):
    with pytest.raises(ValueError, match=f"keras-calgan export gan.keras --out {name}`"):
        adapted("vectors").export(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_that_command_works_on_every_backend(name, tmp_path):
    need_runtime(name)
    adapted("conditional vectors").save(tmp_path / "gan.keras")
    command = [sys.executable, "-m", "keras_calgan_cli", "export", "gan.keras", "--out", name]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == (f"Wrote {name}\n", "")
    assert_same_samples(tmp_path / name, adapted("conditional vectors"))


@pytest.mark.parametrize("name", ["g.keras", "g.h5", "g.pt", "gan.keras"])
def test_other_endings_and_existing_files_are_refused(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    adapted("vectors").save("gan.keras")
    assert main(["export", "gan.keras", "--out", name]) == 1
    output = capsys.readouterr()
    assert not output.out and ("exists" if name == "gan.keras" else ".onnx") in output.err
    assert [path.name for path in tmp_path.iterdir()] == ["gan.keras"]


@pytest.mark.skipif(tiny.BACKEND == "jax", reason="the command line converts for JAX")
def test_a_missing_converter_names_the_extra(tmp_path, monkeypatch):
    model = adapted("vectors")
    for package in ("tf2onnx", "onnx"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r"keras-calgan\[onnx\]"):
        model.export(tmp_path / "g.onnx")


@tiny.tensorflow_only
def test_a_failed_conversion_is_one_line_and_keeps_the_old_file(tmp_path):
    generator = tiny.stack((2,), keras.layers.Lambda(keras.ops.arctanh), keras.layers.Dense(2))
    model = tiny.gan((generator, tiny.pair()[1]), {"average_decay": None})
    (tmp_path / "g.tflite").write_text("old")
    for path in (tmp_path / "g.tflite", tmp_path / "new/g.tflite"):
        with pytest.raises(ValueError, match=r"^.*LiteRT lacks Atanh.*$"):
            model.export(path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@tiny.tensorflow_only
def test_exporting_again_replaces_the_model_and_no_other_file(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for kind in ("images", "vectors"):
        adapted(kind).export(tmp_path, verbose=False)
    assert_same_samples(tmp_path, adapted("vectors"))
    assert (tmp_path / "notes.txt").read_text() == "mine"
