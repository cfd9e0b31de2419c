"""Runs the manual's snippets, and every example at a small size."""

import json
import re
import runpy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pages
import pytest
import tiny
from PIL import Image
from safetensors.numpy import load_file

import keras_calgan as kc

pytestmark = [pytest.mark.slow, tiny.tensorflow_only]
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture(autouse=True)
def small_data(tmp_path, monkeypatch, weights):
    monkeypatch.setattr("keras_calgan.recipes.photo.read_weights", lambda *_: load_file(weights))
    monkeypatch.chdir(tmp_path)
    np.save("grey.npy", tiny.images(64))
    np.save("color.npy", tiny.images(64, (8, 8, 3)))
    Path("photos").mkdir()
    for index, image in enumerate(tiny.images(8, (8, 8, 3))):
        Image.fromarray(image).save(f"photos/{index}.png")


@pytest.mark.parametrize("page", [*filter(pages.code, PAGES)], ids=lambda page: page.name)
def test_snippets_run_and_write_the_files_that_they_name(page, monkeypatch, request):
    code = pages.code(page)
    if 'tfds.load("mnist"' in code:
        request.getfixturevalue("prepared_tfds")
        code = code.replace('tfds.load("mnist"', 'tfds.load("tiny_pictures"')
    if "examples/" in page.read_text("utf-8"):
        tiny.shorten_training(monkeypatch.setattr)
    exec(compile(code, page.name, "exec"), {"__name__": "snippet"})
    for name in re.findall(r'\.save(?:fig)?\("(.*?)"', code):
        assert Path(name).stat().st_size > 0


def test_the_manual_includes_every_short_example():
    code = "".join(map(pages.code, PAGES))
    for example in ROOT.glob("examples/*.py"):
        for line in example.read_text("utf-8").splitlines()[1:]:
            assert line in code or "--8<--" in line, example.name


def test_the_notebook_is_its_tutorial_and_runs():
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(pages.NOTEBOOK, 4)
    assert notebook == pages.notebook(), "Run `python docs/pages.py`."
    setup = f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n"
    setup += "import tiny; tiny.shorten_training(setattr)"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup))
    NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert "realistic_ratio" in str(outputs[-1])


def run_script(command, monkeypatch):
    script, *arguments = command.split()
    monkeypatch.syspath_prepend((ROOT / script).parent)
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(ROOT / script), run_name="__main__")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("examples/paper/table_1.py", "results/table_1/table.md"),
        ("examples/paper/figure_1.py --steps 10", "results/figure_1/figure_1.png"),
        (
            "examples/paper/table_2.py --steps 10 --seeds 0 --rows gan2 --betas 0.5 0.9",
            "results/table_2/10-steps-betas-0.5-0.9/table.md",
        ),
        (
            "examples/paper/figure_2.py grey.npy --steps 8 --points 2 --seeds 1 --methods DCGAN "
            "--classifier classifier.keras",
            "results/figure_2/figure_2.png",
        ),
        (
            "examples/paper/table_3.py color.npy --steps 2 --points 2 --seeds 0 --width 2 "
            "--size 4 --count 20 --cells WGAN-GP/batch --extractor pixels",
            "results/table_3/2-steps-width-2-size-4/figure_3.png",
        ),
    ],
    ids=lambda value: Path(value.split()[0]).name,
)
def test_the_papers_scripts_write_their_result(command, output, monkeypatch):
    if "classifier.keras" in command:
        images = keras.Input((8, 8, 1))
        features = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(images))
        keras.Model(images, [features, keras.layers.Dense(3)(features)]).save("classifier.keras")
    run_script(command, monkeypatch)
    assert Path(output).stat().st_size > 0


def test_table_2_goes_on_from_its_own_models_at_a_falling_rate(monkeypatch):
    command = "examples/paper/table_2.py --steps 10 --seeds 3 --rows calibrated-mkl-0.25"
    onward = f"{command} --start results/table_2/10-steps --cool"
    with pytest.raises(SystemExit, match=r"seed-3\.keras is missing"):
        run_script(onward, monkeypatch)
    run_script(command, monkeypatch)
    run_script(onward, monkeypatch)
    (file,) = Path("results/table_2/10-steps/10-steps-cooled").glob("*.keras")
    for optimizer in keras.saving.load_model(file).optimizer.optimizers:
        assert int(optimizer.iterations) == 20
        assert float(optimizer.learning_rate) == pytest.approx(1e-5)


def test_table_2_reports_what_its_saved_model_samples(monkeypatch):
    run_script("examples/paper/table_2.py --steps 100 --seeds 3 --rows gan2", monkeypatch)
    file = Path("results/table_2/100-steps/gan2-seed-3.keras")
    scores = kc.evaluation.mode_scores(keras.saving.load_model(file).sample(10_000, 3))
    *_, reported = json.loads(file.with_suffix(".json").read_text())
    assert 0 < reported == scores["realistic_ratio"].value


def test_workers_split_an_experiment_and_each_gets_every_result():
    share = runpy.run_path(str(ROOT / "examples/paper/experiment.py"))["share"]
    side_by_side, computed = threading.Barrier(2, timeout=30), []

    def compute(scratch):
        side_by_side.wait()
        computed.append(scratch.stem)
        return scratch.stem

    work = {name: (Path(f"{name}.json"), compute) for name in "abcd"}
    with ThreadPoolExecutor(2) as workers:
        results = list(workers.map(share, [work, work]))
    assert results == [{name: name for name in "abcd"}] * 2
    assert sorted(computed) == list("abcd")
