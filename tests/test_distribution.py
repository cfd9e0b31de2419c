import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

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
