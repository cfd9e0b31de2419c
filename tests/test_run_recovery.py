"""A run survives lost, damaged and locked files, NaN and second starts, and loses nothing."""

import csv
import errno
import json
import re
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tiny

import keras_calgan as kc
from keras_calgan import runs
from keras_calgan.runs import training
from keras_calgan.runs.folder import RunFolder, is_whole
from keras_calgan.runs.logbook import Logbook
from keras_calgan_cli.main import main

DATA = kc.data.ArraySource(tiny.points(64))
RECORD = "calgan-run.json"


@pytest.fixture(scope="module", autouse=True)
def quick_runs():
    """Tiny networks, blank figures, and a score by which the first checkpoint is the best."""

    def new_model(settings, data):
        rates = [settings.learning_rate or rate for rate in (0.01, 0.02)]
        optimizers = dict(zip(tiny.sgd(), map(keras.optimizers.SGD, rates), strict=True))
        model = tiny.gan(divergence=settings.divergence, **optimizers)
        model.fit(data, epochs=0, verbose=0)
        return model

    def savefig(figure, path):
        path.write_bytes(np.random.default_rng().bytes(8))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs.Settings, "new_model", new_model)
        patch.setattr(training, "scorer", lambda *_: lambda model: {"score": model.steps_done})
        patch.setattr(kc.plots.Figure, "savefig", savefig)
        yield


def train(run, steps, **settings):
    options = {"steps": steps, "calibrate": False, "verbose": False}
    return runs.train(DATA, run, runs.Settings(**settings), **options)


@pytest.fixture(scope="module")
def original(quick_runs, tmp_path_factory):
    """A run whose best.keras has 2 steps, and whose model.keras has 4."""
    out = tmp_path_factory.mktemp("run")
    train(out, 2)
    train(out, 4)
    return out


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def change_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x80
    path.write_bytes(data)


def logged(run, name="log.csv"):
    with (run / name).open() as file:
        return [int(row["step"]) for row in csv.DictReader(file)]


def set_aside(run):
    return set(contents(run / "set-aside").values())


def rates(model):
    players = (model.optimizer.generator, model.optimizer.discriminator)
    return pytest.approx([float(tiny.numpy(player.learning_rate)) for player in players])


@pytest.mark.parametrize("harm", [Path.unlink, change_a_byte])
def test_a_lost_checkpoint_goes_on_from_the_best_and_keeps_the_rest(run, original, harm):
    harm(run / "model.keras")
    before = contents(run)
    with pytest.warns(UserWarning) as caught:
        model = train(run, 4)
    assert "from best.keras, step 2" in str([str(warning.message) for warning in caught])
    assert tiny.same(tiny.state(model), tiny.state(runs.load_model(original)))
    assert logged(run) == [2, 4] and runs.load_model(run).steps_done == 4
    names = ("model.keras", "log.csv", "samples/step-00000004.png")
    assert set_aside(run) == {before[run / name] for name in names if run / name in before}
    assert (run / "best.keras").read_bytes() == before[run / "best.keras"]


@pytest.mark.parametrize("harm", [Path.unlink, change_a_byte])
def test_with_no_whole_checkpoint_nothing_is_touched(run, harm):
    for name in ("model.keras", "best.keras"):
        harm(run / name)
    before = contents(run)
    with pytest.raises(ValueError, match="cannot be resumed"):
        train(run, 6)
    assert contents(run) == before


def test_a_damaged_best_is_set_aside(run):
    change_a_byte(run / "best.keras")
    damaged = (run / "best.keras").read_bytes()
    with pytest.warns(UserWarning, match="best.keras is damaged"):
        assert train(run, 5).steps_done == 5
    assert runs.load_model(run / "best.keras").steps_done == 4 and set_aside(run) == {damaged}


def test_no_changed_byte_of_an_archive_passes_unless_it_is_harmless(tmp_path):
    path, parts = tmp_path / "a.keras", {"config.json": b"{}", "model.weights.h5": b"weights"}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    whole = path.read_bytes()
    assert is_whole(path)
    for index, bits in np.ndindex(len(whole), 8):
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 1 << bits]) + whole[index + 1 :])
        if is_whole(path):
            with zipfile.ZipFile(path) as archive:
                assert {name: archive.read(name) for name in parts} == parts


@pytest.mark.parametrize("command", ["sample --out a.npy", "export --out g", "evaluate --real x"])
@pytest.mark.parametrize(("name", "other"), [("model", "best"), ("best", "model")])
def test_every_command_names_a_damaged_model_and_the_whole_one(
    run, command, name, other, monkeypatch, capsys
):
    monkeypatch.chdir(run.parent)
    change_a_byte(run / f"{name}.keras")
    assert main([*command.split(), "run" if name == "model" else "run/best.keras"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{name}.keras is damaged" in line and f"{other}.keras is whole" in line


@pytest.mark.parametrize(
    "harm",
    [
        lambda text: text[:100],
        lambda text: b"",
        lambda text: b"[]",
        lambda text: text.replace(b"seed", b"s\xe5ed"),
        lambda text: text.replace(b"seed", b"sded"),
        lambda text: text.replace(b'"settings"', b'"settingr"'),
        lambda text: text.replace(b'"data"', b'"dat`"'),
    ],
)
def test_a_damaged_record_is_named_and_nothing_is_touched(run, harm):
    (run / RECORD).write_bytes(harm((run / RECORD).read_bytes()))
    before = contents(run)
    with pytest.raises(ValueError, match=f"{RECORD} is damaged"):
        train(run, 6)
    assert contents(run) == before and runs.load_model(run).steps_done == 4


def test_a_setting_that_the_record_lacks_counts_as_the_default(run, monkeypatch):
    record = json.loads((run / RECORD).read_text())
    del record["settings"]["discriminator_steps"], record["learning_rate_changes"]
    (run / RECORD).write_text(json.dumps(record))
    with pytest.raises(ValueError, match="discriminator_steps=1, not 2"):
        train(run, 4, discriminator_steps=2)
    monkeypatch.setattr(training, "default_batch_size", lambda shape: 7)
    assert train(run, 4).steps_done == 4


RESAVED = {
    "cut in a number": lambda text: text[:-5],
    "cut in a row": lambda text: text[: text.rindex(b",") - 30],
    "cut in the header": lambda text: text[:9],
    "zeroed": lambda text: bytes(len(text)),
    "semicolons": lambda text: b"\xef\xbb\xbf" + text.replace(b",", b";").replace(b".", b","),
    "tabs in UTF-16": lambda text: text.decode().replace(",", "\t").encode("utf-16"),
    "rounded": lambda text: re.sub(rb"(\.\d)\d+", rb"\1", text),
    "notes": lambda text: text.replace(b"\r\n", b",caf\xe9\r\n") + b",,,\r\n",
}


@pytest.mark.filterwarnings("ignore:.*is written anew")
@pytest.mark.parametrize("harm", RESAVED.values(), ids=RESAVED)
def test_a_cut_or_resaved_log_is_restored_exactly(run, harm):
    whole, seconds = (run / "log.csv").read_bytes(), Logbook(RunFolder(run), 4).seconds
    (run / "log.csv").write_bytes(harm(whole))
    assert Logbook(RunFolder(run), 4).seconds == seconds > 0
    assert (run / "log.csv").read_bytes() == whole
    assert whole.startswith(harm(whole)) or set_aside(run) == {harm(whole)}


@pytest.mark.filterwarnings("ignore:.*is written anew")
@pytest.mark.parametrize("name", RESAVED)
def test_such_a_log_without_its_copy_gives_its_whole_rows_and_is_kept(run, name):
    (run / ".keras-calgan-log.csv").unlink()
    (run / "log.csv").write_bytes(harmed := RESAVED[name]((run / "log.csv").read_bytes()))
    Logbook(RunFolder(run), 4).add(6, 9.0, {"score": 1})
    kept = {"cut in a number": [2], "cut in a row": [2], "rounded": [2, 4]}.get(name, [])
    assert logged(run) == [*kept, 6]
    assert (run / "log.csv").read_bytes().startswith(harmed) or set_aside(run) == {harmed}


def hold_open(monkeypatch, *paths):
    """As on Windows, where an open file can be read, but not replaced or removed."""
    held, replace, unlink = set(paths), Path.replace, Path.unlink

    def check(*paths):
        if held & set(paths):
            raise PermissionError(errno.EACCES, "The file is being used by another process")

    monkeypatch.setattr(Path, "replace", lambda a, b: check(a, b) or replace(a, b))
    monkeypatch.setattr(Path, "unlink", lambda a, **options: check(a) or unlink(a, **options))
    return held


@pytest.mark.filterwarnings("ignore:.*(is open in another|is written anew)")
def test_training_goes_on_while_every_file_is_held_open(run, monkeypatch):
    before = contents(run)
    held = hold_open(monkeypatch, *(path for path in before if not path.name.startswith(".")))
    monkeypatch.setattr(training, "scorer", lambda *_: lambda model: {"score": -model.steps_done})
    with pytest.warns(UserWarning, match="log.csv is open in another program"):
        train(run, 5, learning_rate=0.001)
    held |= {run / "model.pending-1.keras", run / "log.pending-1.csv"}
    train(run, 6)
    assert all(path.read_bytes() == before[path] for path in held & set(before))
    assert runs.load_model(run).steps_done == runs.load_model(run / "best.keras").steps_done == 6

    (run / "log.csv").write_text("Saved with my notes.")
    held.clear()
    train(run, 6)
    assert not list(run.glob("*pending*")) and logged(run) == [2, 4, 5, 6]
    assert keras.saving.load_model(run / "model.keras").steps_done == 6
    assert set_aside(run) == {b"Saved with my notes."}
    assert json.loads((run / RECORD).read_text())["settings"]["learning_rate"] == 0.001


def test_trouble_with_the_log_costs_no_training(run, monkeypatch):
    monkeypatch.setattr(Logbook, "add", lambda *_: open(run / "no/such/folder"))  # noqa: SIM115
    with pytest.raises(OSError):
        train(run, 5)
    assert runs.load_model(run).steps_done == 5


def test_the_lock_comes_before_anything_is_read(run, monkeypatch):
    def read(*arguments, **options):
        pytest.fail("It read before it had the lock.")

    with RunFolder(run).claimed(), monkeypatch.context() as patch:
        for owner, name in [(training, "load"), (Path, "open"), (keras.saving, "load_model")]:
            patch.setattr(owner, name, read)
        with pytest.raises(OSError, match="Another process"):
            runs.train("mixture", run, steps=5)


def test_a_mistake_leaves_an_empty_folder_empty(tmp_path):
    with pytest.raises(FileNotFoundError):
        runs.train("./missing", tmp_path)
    assert not list(tmp_path.iterdir())


def poison(patch):
    """Makes the next steps overflow, as a rate that is too high does."""
    fit = kc.CalibratedGAN.fit

    def overflow(model, *arguments, **options):
        if options.get("epochs") != 0:
            model.discriminator.weights[-1].assign([np.inf])
        return fit(model, *arguments, **options)

    patch.setattr(kc.CalibratedGAN, "fit", overflow)


def test_the_nan_messages_advice_works(run, original, monkeypatch):
    with monkeypatch.context() as patch:
        poison(patch)
        with pytest.raises(FloatingPointError, match=r"rate below 0\.01\. .* needs a new folder"):
            train(run, 5)
    model = train(run, 5, learning_rate=0.001)
    assert rates(model) == [0.001, 0.001] == rates(runs.load_model(run))

    by_hand = runs.load_model(original)
    by_hand.optimizer.generator.learning_rate = 0.001
    by_hand.optimizer.discriminator.learning_rate = 0.001
    by_hand.fit(kc.data.ArraySource(DATA.examples, batch_size=64), steps_per_epoch=1, verbose=0)
    assert tiny.same(tiny.state(model), tiny.state(by_hand))

    record = json.loads((run / RECORD).read_text())
    assert record["learning_rate_changes"] == [{"step": 4, "from": None, "to": 0.001}]
    for name in tiny.sgd():
        assert record["resolved"][name]["config"]["learning_rate"] == pytest.approx(0.001)
    # Neither the first command nor a checkpoint from before the change brings the old rate back.
    shutil.copyfile(original / "model.keras", run / "model.keras")
    with pytest.warns(UserWarning, match="written anew"):
        assert rates(train(run, 4)) == [0.001, 0.001]


def test_after_nan_before_any_checkpoint_every_setting_may_change(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        poison(patch)
        with pytest.raises(FloatingPointError, match="any other setting may change"):
            train(tmp_path, 2, learning_rate=0.5)
    settings = {"learning_rate": 0.001, "divergence": "js"}
    assert rates(train(tmp_path, 1, **settings)) == [0.001, 0.001]
    assert json.loads((tmp_path / RECORD).read_text())["settings"].items() >= settings.items()


def test_a_warning_says_what_needs_a_new_folder(run, monkeypatch):
    monkeypatch.setattr(kc.CalibratedGAN, "sample", lambda model, count, *_, **__: np.ones((9, 2)))
    diagnostics = training._Diagnostics(DATA, warmup_steps=0)
    diagnostics.set_model(runs.load_model(run))
    with pytest.warns(UserWarning, match="collapsed.*--learning-rate.*needs a new folder"):
        diagnostics.on_epoch_end(0)
