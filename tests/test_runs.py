import csv
import errno
import json
import shutil

import numpy as np
import pytest
import tiny
from PIL import Image

import keras_calgan as kc
from keras_calgan import runs
from keras_calgan.runs.folder import RunFolder

SETTINGS = runs.Settings(conditional=True, batch_size=8)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for index, image in enumerate(tiny.images(60, (8, 8))):
        (folder / ("cat", "dog")[index % 2]).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / ("cat", "dog")[index % 2] / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def finished(pictures, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return out, runs.train(pictures, out, SETTINGS, steps=2, verbose=False)


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run")


@pytest.fixture
def model(finished):
    return finished[1]


def resume(pictures, run, steps, settings=SETTINGS):
    return runs.train(pictures, run, settings, steps=steps, calibrate=False, verbose=False)


def test_a_run_folder_holds_everything(run):
    names = {path.name for path in run.iterdir() if not path.name.startswith(".")}
    expected = (
        "calgan-run.json model.keras best.keras log.csv curves.png samples.png samples tensorboard"
    )
    assert names == set(expected.split())
    resolved = json.loads((run / "calgan-run.json").read_text())["resolved"]
    assert (resolved["architecture"], resolved["class_names"]) == ("small_cnn", ["cat", "dog"])
    assert runs.load_model(run).calibration_report is not None


def test_resuming_equals_an_unbroken_run_and_keeps_a_better_best(
    pictures, run, tmp_path, monkeypatch
):
    best = (run / "best.keras").read_bytes()
    monkeypatch.setattr(
        "keras_calgan.runs.training.scorer", lambda *_: lambda model: {"score": model.steps_done}
    )
    resumed, unbroken = resume(pictures, run, 4), resume(pictures, tmp_path / "other", 4)
    assert tiny.same(tiny.state(resumed), tiny.state(unbroken))
    assert (run / "best.keras").read_bytes() == best
    with (run / "log.csv").open() as file:
        assert [row["step"] for row in csv.DictReader(file)] == ["2", "4"]


def test_other_settings_or_data_are_refused_by_name(pictures, run):
    with pytest.raises(ValueError, match="divergence='rkl', not 'js'"):
        resume(pictures, run, 4, runs.Settings(conditional=True, batch_size=8, divergence="js"))
    with pytest.raises(ValueError, match="data="):
        resume(kc.data.ArraySource(tiny.images(60), np.arange(60) % 2), run, 4)


def test_a_full_disk_leaves_the_last_checkpoint_whole(pictures, run, monkeypatch):
    def fill(model, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = (run / "model.keras").read_bytes()
    monkeypatch.setattr(kc.CalibratedGAN, "save", fill)
    with pytest.raises(OSError, match="No space"):
        resume(pictures, run, 3)
    assert (run / "model.keras").read_bytes() == before
    assert not list(run.glob(".keras-calgan-partial*"))


def test_other_peoples_folders_and_busy_runs_are_left_alone(pictures, run, tmp_path):
    (tmp_path / "model.keras").write_text("mine")
    for out in (tmp_path, tmp_path / "model.keras"):
        with pytest.raises(FileExistsError, match="not a run's"):
            resume(pictures, out, 1)
    assert (tmp_path / "model.keras").read_text() == "mine"
    with RunFolder(run).claimed(), pytest.raises(OSError, match="Another process"):
        resume(pictures, run, 3)


def test_bad_data_creates_no_folder(tmp_path):
    with pytest.raises(ValueError, match="needs classes"):
        resume("mixture", tmp_path / "run", 1)
    assert not (tmp_path / "run").exists()


def test_samples_as_an_array_a_folder_a_grid_and_an_animation(model, tmp_path):
    runs.write_samples(model, tmp_path / "a.npy", 300, seed=0, label="dog")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), model.sample(300, 0, "dog"))
    runs.write_samples(model, tmp_path / "files", 4, seed=0)
    files = kc.data.load(tmp_path / "files")
    np.testing.assert_array_equal(files[0], model.sample(4, 0, [0, 1, 0, 1])[[0, 2, 1, 3]])
    assert files.class_names == ["cat", "dog"]
    runs.write_samples(model, tmp_path / "grid.png", 4, refine=2)
    assert Image.open(tmp_path / "grid.png").size == (17, 17)
    runs.write_interpolation(model, tmp_path / "walk.gif", 4, seed=0)
    assert Image.open(tmp_path / "walk.gif").n_frames > 20


def test_writing_samples_destroys_nothing(model, tmp_path):
    (tmp_path / "a.npy").write_text("mine")
    for path in (tmp_path, tmp_path / "a.npy"):
        with pytest.raises(FileExistsError):
            runs.write_samples(model, path, 2)
    assert (tmp_path / "a.npy").read_text() == "mine"
    with pytest.raises(ValueError, match="at most 4096"):
        runs.write_samples(model, tmp_path / "grid.png", 10**6)
    with pytest.raises(ValueError, match=".npy, .png, a folder"):
        runs.write_samples(model, tmp_path / "a.csv", 2)


def test_class_names_stay_inside_the_folder(tmp_path):
    pair = kc.networks.small_cnn((8, 8), width=2, num_classes=2)
    model = tiny.gan(pair, {"num_classes": 2, "class_names": ["..", "a/../../b"]})
    tiny.fit(model, tiny.images(), y=np.arange(16) % 2, epochs=0)
    runs.write_samples(model, tmp_path / "out", 2)
    assert {path.parent.parent for path in tmp_path.rglob("*.png")} == {tmp_path / "out"}
