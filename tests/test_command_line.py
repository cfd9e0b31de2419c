import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tiny
from PIL import Image

import keras_calgan as kc
from keras_calgan import runs
from keras_calgan_cli.main import main

COMMAND = [sys.executable, "-m", "keras_calgan_cli"]


def test_help_does_not_import_keras():
    script = (
        "import sys, contextlib, keras_calgan_cli.main as cli\n"
        "with contextlib.suppress(SystemExit): cli.main(['train', '--help'])\n"
        "assert not {'keras', 'numpy'} & set(sys.modules)"
    )
    assert "--minutes" in tiny.python("-c", script)


def test_the_default_job_then_samples(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--steps", "20"]) == 0
    assert "step 20 of 20" in capsys.readouterr().out and (tmp_path / "run/samples.png").exists()
    assert main(["sample", "run", "--count", "7", "--out", "a.npy", "--refine", "--seed", "1"]) == 0
    np.testing.assert_array_equal(
        np.load("a.npy"), runs.load_model("run").sample(7, 1, refine=True)
    )
    if tiny.BACKEND == "tensorflow":
        assert main(["export", "run", "--out", "generator"]) == 0
        assert (tmp_path / "generator/saved_model.pb").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "./missing"], "no file or folder"),
        (["train", "--divergence", "kll"], "rkl, mkl"),
        (["train", "--minutes", "-1"], "positive"),
        (["train", "--checkpoint-seconds", "nan"], "positive"),
        (["train", "--learning-rate", "0"], "between 0 and 1"),
        (["train", "./missing", "--out", "new/run"], "no file or folder"),
        (["train", "mnist", "--out", "mnist"], "both the data and the run"),
        (["export", "nowhere", "--out", "new/g.onnx"], "no model"),
        (["train", "--alpha", "0.3"], "mkl"),
        (["train", "--image-size", "8"], "applies to images"),
        (["sample", "nowhere", "--out", "a.npy"], "no model"),
    ],
)
def test_a_mistake_is_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [["train", "--steps", "0"], ["train", "./missing"]])
def test_a_real_process_adds_no_noise_to_that_line(arguments, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")  # TensorFlow announces this on many CPUs.
    result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode != 0 and len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "Out of memory"),
        (RuntimeError("RESOURCE_EXHAUSTED: while allocating 9 GiB"), "Out of memory"),
        (ImportError("Install it."), "Install it."),
    ],
)
def test_a_lack_of_memory_or_of_a_package_is_one_line(error, message, monkeypatch, capsys):
    monkeypatch.setattr(runs, "train", mock.Mock(side_effect=error))
    assert main(["train"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_model_with_an_unknown_class_is_one_short_line(tmp_path, monkeypatch, capsys):
    class Unknown(keras.layers.Dense):
        pass

    monkeypatch.chdir(tmp_path)
    tiny.gan((tiny.stack((3,), Unknown(2)), tiny.pair()[1]), {"average_decay": None}).save(
        "a.keras"
    )
    assert main(["sample", "a.keras", "--out", "a.npy"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "class 'Unknown'" in line and len(line) < 200


@pytest.mark.slow
def test_the_distributed_example_runs_on_jax_as_a_tpu_needs(tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "photos").mkdir()
    for index, image in enumerate(tiny.images(8, (8, 8, 3))):
        Image.fromarray(image).save(tmp_path / f"photos/{index}.png")
    example = Path(__file__).parents[1] / "examples/distributed.py"
    script = (
        f"import runpy; model = runpy.run_path({str(example)!r})['model'];"
        "print('devices:', len(model.generator.weights[0].value.devices()), model.steps_done)"
    )
    flags = "--xla_force_host_platform_device_count=2"
    output = tiny.python("-c", script, cwd=tmp_path, KERAS_BACKEND="jax", XLA_FLAGS=flags)
    assert "devices: 2 10" in output and (tmp_path / "gan.keras").exists()


def start_and_await_checkpoint(out):
    model = out / "model.keras"
    before = model.stat().st_mtime_ns if model.exists() else None
    options = ["--out", out, "--minutes", "60", "--checkpoint-seconds", "0.01"]
    process = subprocess.Popen([*COMMAND, "train", *options], stdout=subprocess.PIPE, text=True)
    while not model.exists() or model.stat().st_mtime_ns == before:
        assert process.poll() is None
        time.sleep(0.02)
    return process


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_signals_save_first(tmp_path, number, status):
    process = start_and_await_checkpoint(tmp_path)
    process.send_signal(number)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == status
    assert f"Saved step {runs.load_model(tmp_path).steps_done}." in output


@pytest.mark.slow
def test_twenty_kills_never_break_the_run(tmp_path):
    delays, steps = random.Random(0), 0
    for _ in range(20):
        process = start_and_await_checkpoint(tmp_path)
        time.sleep(delays.uniform(0, 2))
        process.kill()
        process.communicate()
        model = runs.load_model(tmp_path)
        assert model.steps_done > steps and np.isfinite(model.sample(2)).all()
        steps = model.steps_done


def test_train_reaches_the_recipes_fields_and_takes_labels_as_they_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=tiny.images(16), y=1 + np.arange(16) % 2)
    fields = "--width 2 --latent-size 3 --discriminator-rate 0.01"
    assert main(f"train data.npz --conditional --steps 1 --no-calibrate {fields}".split()) == 0
    assert main(["sample", "run", "--count", "6", "--out", "samples"]) == 0
    model = kc.runs.load_model("run")
    assert model.recipe == kc.recipes.SmallCNN(width=2, latent_size=3, discriminator_rate=0.01)
    assert sorted(path.name for path in (tmp_path / "samples").iterdir()) == ["1", "2"]
