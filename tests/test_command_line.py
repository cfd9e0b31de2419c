import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tiny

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
    assert "20/20" in capsys.readouterr().out and (tmp_path / "run/samples.png").exists()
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
