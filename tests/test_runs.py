import csv
import errno
import json
import shutil
import tracemalloc
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from PIL import Image, ImageSequence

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
    assert resolved["architecture"]["class_name"] == "SmallCNN"
    assert resolved["class_names"] == ["cat", "dog"]
    assert runs.load_model(run).calibration_report is not None


def test_resuming_equals_an_unbroken_run_and_keeps_a_better_best(
    pictures, run, tmp_path, monkeypatch
):
    best = (run / "best.keras").read_bytes()
    monkeypatch.setattr(
        "keras_calgan.runs.training.scorer",
        lambda *_: lambda model: {"sliced_wasserstein": model.steps_done},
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
    with pytest.raises(ValueError, match="has no labels"):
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
    assert Image.open(tmp_path / "walk.gif").n_frames == 60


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


@pytest.mark.parametrize("name", ["walk.mp4", "samples.h5"])
def test_a_files_ending_never_makes_a_folder(model, tmp_path, name):
    with pytest.raises(ValueError, match="Cannot write"):
        runs.write_samples(model, tmp_path / name, 2)
    runs.write_samples(model, tmp_path / "samples.v2", 2)
    assert [path.name for path in tmp_path.iterdir()] == ["samples.v2"]


def test_an_empty_folder_is_filled_on_windows(model, tmp_path, monkeypatch):
    replace = Path.replace

    def replace_no_folder(source, target):
        if Path(target).is_dir():
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_no_folder)
    monkeypatch.chdir(tmp_path)
    Path("desktop.ini").touch()
    runs.write_samples(model, ".", 2)
    names = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert names == {"desktop.ini", "cat", "cat/0.png", "dog", "dog/1.png"}


def painter(draw, shape, data_range=(0, 255)):
    """Stands in for a trained model, whose images `draw(noise)` gives."""
    return tiny.stand_in(
        shape,
        data_range,
        latent_shape=(1,),
        prior=kc.priors.get("normal"),
        generate=lambda noise, labels: draw(noise),
        sample_batches=lambda count, *_: (draw(np.full((1, 1), i)) for i in range(count)),
    )


def icons(noise):
    """White, on a ground that is transparent red. The noise chooses the opaque half."""
    images = np.zeros((len(noise), 8, 8, 4), "uint8") + np.uint8([255, 0, 0, 0])
    for image, (value,) in zip(images, noise, strict=True):
        image[slice(0, 4) if np.sin(20 * value) > 0 else slice(4, 8)] = 255
    return images


def test_alpha_comes_back_in_folders_and_grids(tmp_path):
    model = painter(icons, (8, 8, 4))
    for name in ("files", "grid.png"):
        runs.write_samples(model, tmp_path / name, 3)
    expected, grid = icons(np.arange(3)[:, None]), np.array(Image.open(tmp_path / "grid.png"))
    for index, cell in enumerate([grid[:8, :8], grid[:8, 9:], grid[9:, :8]]):
        np.testing.assert_array_equal(Image.open(tmp_path / f"files/{index}.png"), expected[index])
        np.testing.assert_array_equal(cell, expected[index])
    assert not grid[8:, 8:, 3].any()


def test_an_animation_shows_white_icons_without_trails_or_hidden_colours(tmp_path):
    runs.write_interpolation(painter(icons, (8, 8, 4)), tmp_path / "walk.gif", 1, seed=0)
    animation = Image.open(tmp_path / "walk.gif")
    assert (animation.n_frames, animation.info["loop"], animation.info["duration"]) == (60, 0, 80)
    frames = np.stack([frame.convert("RGB") for frame in ImageSequence.Iterator(animation)])
    white = (frames == 255).all(axis=-1)
    assert set(white.mean(axis=(1, 2))) == {0.5} and white.any(axis=0).all()
    assert set(np.unique(frames[~white])) == {120, 160}


@pytest.mark.parametrize("channels", [1, 3])
def test_an_animation_holds_the_generated_pixels(tmp_path, channels):
    drawn = []

    def draw(noise):
        drawn.append(tiny.images(1, (8, 8, channels), seed=len(drawn)))
        return drawn[-1]

    runs.write_interpolation(painter(draw, (8, 8, channels)), tmp_path / "walk.gif", 1)
    frames = [f.convert("RGB") for f in ImageSequence.Iterator(Image.open(tmp_path / "walk.gif"))]
    np.testing.assert_array_equal(frames, np.concatenate(drawn).repeat(3 // channels, axis=-1))


def test_images_without_a_range_share_one_scale(tmp_path):
    def draw(noise):
        return np.float32([[[0.5, 1], [1, 1 if noise[0, 0] else -1]]])[..., None]

    runs.write_samples(painter(draw, (2, 2, 1), None), tmp_path, 2)
    assert [Image.open(tmp_path / f"{i}.png").getpixel((0, 0)) for i in range(2)] == [191, 191]


def test_large_images_are_written_in_flat_memory(tmp_path, monkeypatch):
    model = painter(lambda z: np.full((len(z), 512, 512, 4), 9, "uint8"), (512, 512, 4))
    runs.write_samples(model, tmp_path / "warm.png", 1)
    tracemalloc.start()
    for name in ("files", "a.npy", "grid.png"):
        runs.write_samples(model, tmp_path / name, 25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20  # The samples alone take 25 MiB.
    with pytest.raises(ValueError, match="at most 338 samples"):
        runs.write_samples(model, tmp_path / "large.png", 1000)

    frames, alive, new = [], [], Image.new

    def watched(*arguments):
        alive.append(sum(frame() is not None for frame in frames))
        frames.append(weakref.ref(image := new(*arguments)))
        return image

    monkeypatch.setattr(Image, "new", watched)
    runs.write_interpolation(painter(lambda z: icons(z)[..., :3], (8, 8, 3)), tmp_path / "a.gif")
    assert len(frames) >= 60 and max(alive) < 10


def test_an_earlier_best_checkpoint_can_be_refined_too(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "keras_calgan.runs.training.scorer", lambda *_: lambda model: {"score": model.steps_done}
    )
    data = kc.data.ArraySource(tiny.points(60))
    runs.train(data, tmp_path, steps=1, calibrate=False, verbose=False)
    runs.train(data, tmp_path, steps=2, verbose=False)
    for name, step in (("best.keras", 1), ("model.keras", 2)):
        model = runs.load_model(tmp_path / name)
        assert model.steps_done == step and model.sample(3, refine=2).shape == (3, 2)


def test_the_time_left_follows_the_pace_after_compilation(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(runs.pacing.time, "monotonic", lambda: clock.now)
    pacer = runs.pacing.Pacer(
        runs.pacing.Budget(1000, np.inf, True), spent=0, stretch=None, verbose=False
    )
    pacer.on_train_begin()
    for step, clock.now in ((1, 60.0), (101, 70.0)):
        pacer.set_model(SimpleNamespace(steps_done=step))
        pacer.on_train_batch_end(step)
    assert pacer.seconds_left(101) == pytest.approx(89.9)


@pytest.mark.parametrize(("budget", "per_example"), [(60, 1e-3), (60, 1e-2), (600, 1e-3)])
def test_a_timed_run_ends_on_time_and_is_then_finished(monkeypatch, tmp_path, budget, per_example):
    """Only steps and calibration take time here."""
    clock, tries = SimpleNamespace(now=0.0), []
    train, calibrate = kc.training.executor.Executor.train, kc.CalibratedGAN.calibrate

    def slow_train(self, staged):
        clock.now += budget / 40
        return train(self, staged)

    def slow_calibrate(self, data, steps):
        clock.now += 0.5 + per_example * data.size
        tries.append(data.size)
        return calibrate(self, data.subset(np.arange(200)), steps=1)

    fake = SimpleNamespace(monotonic=lambda: clock.now)
    for module in (runs.pacing, runs.training, runs.calibrating):
        monkeypatch.setattr(module, "time", fake)
    monkeypatch.setattr(kc.training.executor.Executor, "train", slow_train)
    monkeypatch.setattr(kc.training.executor, "_MOST_STEPS_PER_CALL", 1)
    monkeypatch.setattr(kc.CalibratedGAN, "calibrate", slow_calibrate)
    data = kc.data.ArraySource(tiny.points(20_000))
    options = {"minutes": budget / 60, "checkpoint_seconds": budget, "verbose": False}
    model = runs.train(data, tmp_path, **options)
    assert 0.9 * budget <= clock.now <= 1.02 * budget and model.calibration_report
    assert (tries[-1] == data.size) == (budget == 600)
    assert runs.train(data, tmp_path, **options).steps_done == model.steps_done
