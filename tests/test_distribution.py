import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import tiny

import keras_calgan as kc

CASES = Path(__file__).with_name("distributed_cases.py")


@pytest.mark.skipif(tiny.BACKEND == "torch", reason="PyTorch trains on one device")
def test_two_devices_take_the_same_steps_as_one():
    tiny.python(CASES, "mirrored" if tiny.BACKEND == "tensorflow" else "data_parallel")


@tiny.tensorflow_only
def test_the_whole_step_compiles_under_xla():
    pair = kc.networks.small_cnn((8, 8), width=2, latent_size=3, num_classes=2)
    options = {"objective": "wgan_gp", "augmentation": "adaptive", "discriminator_steps": 2}
    model = tiny.gan(pair, {"num_classes": 2}, jit_compile=True, steps_per_execution=2, **options)
    assert np.isfinite(tiny.fit(model, tiny.images(40), y=np.arange(40) % 2)["loss"]).all()


@pytest.mark.skipif(tiny.BACKEND == "tensorflow", reason="TensorFlow is the backend")
def test_training_needs_no_tensorflow():
    script = (
        "import sys; sys.modules['tensorflow'] = None; import tiny; print(tiny.fit(tiny.gan()))"
    )
    assert "generator_loss" in tiny.python("-c", script)


def start_workers(folder, fatal_epoch):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{x.getsockname()[1]}" for x in (first, second)]}
    return [
        subprocess.Popen(
            [sys.executable, CASES, "worker", folder, str(fatal_epoch)],
            env={
                **os.environ,
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                ),
            },
        )
        for index in range(2)
    ]


@pytest.mark.slow
@tiny.tensorflow_only
def test_two_workers_resume_after_one_is_killed(tmp_path):
    workers = start_workers(tmp_path, fatal_epoch=2)
    try:
        assert workers[1].wait(180) == -9
        record = tmp_path / "backup-0/training_metadata.json"
        for _ in range(300):
            if '"epoch": 2' in record.read_text():
                break
            time.sleep(0.1)
        workers[0].kill()
        workers = start_workers(tmp_path, fatal_epoch=-1)
        assert [worker.wait(180) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    alone = tiny.gan(**tiny.sgd())
    tiny.fit(alone, epochs=3)
    for index in range(2):
        epochs, *state = np.load(tmp_path / f"result-{index}.npz").values()
        assert epochs == 1
        tiny.assert_close(state, tiny.state(alone))


@pytest.mark.parametrize(
    ("allowed", "asked", "used"),
    [(True, "auto", True), (True, False, False), (False, "auto", False), (False, True, False)],
)
def test_xla_is_off_wherever_keras_or_the_user_turns_it_off(allowed, asked, used, monkeypatch):
    flags, compile_function = [], kc.backend.compile_function

    def recording(function, state, jit=False, eager=False):
        flags.append(jit)
        return compile_function(function, state, False, eager)

    monkeypatch.setattr(kc.backend, "can_use_xla", lambda: allowed)
    monkeypatch.setattr(kc.backend, "compile_function", recording)
    model = tiny.gan(jit_compile=asked)
    tiny.fit(model)
    assert any(flags) == used
    monkeypatch.setattr(kc.model.Calibration, "fit", lambda *_, jit, **__: Mock(report=jit))
    assert model.calibrate(tiny.points(60)) == used


def test_float64_data_decodes_in_float32_on_a_device_without_it(monkeypatch):
    monkeypatch.setattr(kc.backend, "supports_float64", lambda: False)
    model = tiny.gan(kc.networks.mlp(2, width=4))
    model.adapt(np.exp(tiny.points(500).astype("float64")))
    assert tiny.numpy(model(tiny.points(3, 8))).dtype == "float32"


@pytest.mark.slow
@tiny.tensorflow_only
def test_the_command_line_finishes_with_two_replicas(tmp_path):
    np.save(tmp_path / "images.npy", tiny.images(64))
    tiny.python(CASES, "command_line", cwd=tmp_path)
    assert np.load(tmp_path / "refined.npy").shape == (4, 8, 8, 1)


@pytest.mark.slow
@tiny.tensorflow_only
def test_large_pictures_are_sampled_in_chunks():
    script = (
        "import re, tiny; model = tiny.kc.CalibratedGAN(architecture='small_cnn');"
        "model.adapt(tiny.images(2, (512, 512, 3))); model.sample(256);"
        "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    assert int(tiny.python("-c", script)) < 3 * 2**20
