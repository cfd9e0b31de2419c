"""Files of every format must open in every later release. Never regenerate `fixtures`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny

import keras_calgan as kc

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(
    ("version", "label", "labels"), [("format_1", "b", [0, 1]), ("format_2", 7, [3, 7])]
)
def test_a_model_samples_the_same_and_trains_on(version, label, labels):
    model, expected = (
        kc.runs.load_model(FIXTURES / version / "model.keras"),
        np.load(FIXTURES / version / "expected.npz"),
    )
    np.testing.assert_allclose(model.generate(expected["noise"], label), expected["images"], atol=1)
    assert int(model.optimizer.iterations.numpy()) == 2
    tiny.fit(model, tiny.images(16, (4, 4)), y=labels * 8)
    assert model.steps_done == 3


@pytest.mark.parametrize(("version", "width"), [("format_1", None), ("format_2", 4)])
def test_a_run_folder_keeps_its_ratio_and_resumes(version, width, tmp_path):
    run, expected = (
        shutil.copytree(FIXTURES / version / "run", tmp_path / "run"),
        np.load(FIXTURES / version / "expected.npz"),
    )
    model = kc.runs.load_model(run)
    np.testing.assert_allclose(model.generate(expected["run_noise"]), expected["points"], atol=1e-4)
    np.testing.assert_allclose(
        model.log_density_ratio(expected["points"]), expected["ratios"], atol=1e-3
    )
    data, settings = kc.data.ArraySource(expected["data"]), kc.runs.Settings(width=width)
    assert (
        kc.runs.train(data, run, settings, steps=3, calibrate=False, verbose=False).steps_done == 3
    )


def test_a_table_model_keeps_its_columns_and_its_ratio():
    model, expected = (
        kc.runs.load_model(FIXTURES / "format_2" / "table.keras"),
        np.load(FIXTURES / "format_2" / "table.npz"),
    )
    rows = pd.read_parquet(FIXTURES / "format_2" / "table.parquet")
    generated = model.generate(expected["noise"])
    pd.testing.assert_frame_equal(generated, rows, rtol=0.01)
    np.testing.assert_allclose(model.log_density_ratio(rows), expected["ratios"], atol=1e-3)
    assert list(model.sample(5, 0, refine=True)) == list(rows)
    model.fit(rows, steps_per_epoch=1, verbose=0)
    assert model.steps_done == 3
