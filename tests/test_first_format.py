"""Files from format 1 must open in every release. Never regenerate `fixtures/format_1`."""

import shutil
from pathlib import Path

import numpy as np
import tiny

import keras_calgan as kc

FIXTURES = Path(__file__).parent / "fixtures" / "format_1"


def test_a_model_samples_the_same_and_trains_on():
    model, expected = (
        kc.runs.load_model(FIXTURES / "model.keras"),
        np.load(FIXTURES / "expected.npz"),
    )
    np.testing.assert_allclose(model.generate(expected["noise"], "b"), expected["images"], atol=1)
    assert int(model.optimizer.iterations.numpy()) == 2
    tiny.fit(model, tiny.images(16, (4, 4)), y=np.arange(16) % 2)
    assert model.steps_done == 3


def test_a_run_folder_keeps_its_ratio_and_resumes(tmp_path):
    run, expected = (
        shutil.copytree(FIXTURES / "run", tmp_path / "run"),
        np.load(FIXTURES / "expected.npz"),
    )
    model = kc.runs.load_model(run)
    np.testing.assert_allclose(model.generate(expected["run_noise"]), expected["points"], atol=1e-4)
    np.testing.assert_allclose(
        model.log_density_ratio(expected["points"]), expected["ratios"], atol=1e-3
    )
    data = kc.data.ArraySource(expected["data"])
    assert kc.runs.train(data, run, steps=3, calibrate=False, verbose=False).steps_done == 3
