"""Runs the manual's snippets, and every example at a small size."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
from PIL import Image

pytestmark = [pytest.mark.slow, tiny.tensorflow_only]
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SNIPPETS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


@pytest.fixture(autouse=True)
def small_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("grey.npy", tiny.images(64))
    np.save("color.npy", tiny.images(64, (8, 8, 3)))
    Path("photos").mkdir()
    for index, image in enumerate(tiny.images(8, (8, 8, 3))):
        Image.fromarray(image).save(f"photos/{index}.png")


@pytest.mark.parametrize("page", [page for page, blocks in SNIPPETS.items() if blocks])
def test_snippets_run(page):
    exec(compile("\n".join(SNIPPETS[page]), page, "exec"), {"__name__": "snippet"})


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("examples/mixture.py --steps 20", "mixture.png"),
        ("examples/custom_divergence.py --steps 2", "triangular.keras"),
        ("examples/mnist.py --name tiny_pictures --epochs 1", "digits.png"),
        ("examples/own_folder.py photos --minutes 0.01", "grid.png"),
        ("examples/distributed.py grey.npy --epochs 1", "gan.keras"),
        ("examples/paper/table_1.py", "results/table_1/table.md"),
        ("examples/paper/figure_1.py --steps 10", "results/figure_1/figure_1.png"),
        (
            "examples/paper/table_2.py --steps 10 --seeds 1 --rows gan2",
            "results/table_2/10-steps/table.md",
        ),
        (
            "examples/paper/figure_2.py grey.npy --steps 8 --points 2 --seeds 1 --methods DCGAN "
            "--classifier classifier.keras",
            "results/figure_2/figure_2.png",
        ),
        (
            "examples/paper/table_3.py color.npy --steps 2 --points 2 --seeds 0 --width 2 "
            "--count 20 --cells WGAN-GP/batch --extractor pixels",
            "results/table_3/2-steps-width-2/figure_3.png",
        ),
    ],
    ids=lambda value: Path(value.split()[0]).name,
)
def test_examples_write_their_result(command, output, monkeypatch, request):
    script, *arguments = command.split()
    if "tiny_pictures" in arguments:
        request.getfixturevalue("prepared_tfds")
    if "classifier.keras" in arguments:
        import keras

        images = keras.Input((8, 8, 1))
        features = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(images))
        keras.Model(images, [features, keras.layers.Dense(3)(features)]).save("classifier.keras")
    monkeypatch.syspath_prepend((ROOT / script).parent)
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(ROOT / script), run_name="__main__")
    assert Path(output).stat().st_size > 0
