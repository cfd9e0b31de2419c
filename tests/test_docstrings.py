"""Runs the example in every public docstring, with the names that docs/api.md promises."""

import copy
import inspect
import re
import textwrap
from pathlib import Path

import keras
import numpy as np
import pytest
import tiny
from PIL import Image

import keras_calgan as kc


def public(module):
    """Yields the classes and functions that a module offers, and those of its submodules."""
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", "") == module.__name__
    ]
    for name in names:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public(value)
        elif inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value)):
            yield value, f"{module.__name__}.{name}"


def examples(value):
    blocks = re.findall(r"```python\n(.*?)```", value.__doc__ or "", re.DOTALL)
    return [textwrap.dedent(block) for block in blocks]


# Keras calls these, and its own manual describes them.
HOOKS = re.compile(r"_.*|.*config|.*own_variables|call")
PUBLIC = {value: name for value, name in public(kc) if ".backend." not in name} | {
    value: f"keras_calgan.CalibratedGAN.{name}"
    for name, value in vars(kc.CalibratedGAN).items()
    if inspect.isfunction(value) and not HOOKS.fullmatch(name)
}


def test_all_that_users_call_has_an_example():
    lacking = [name.rpartition(".")[2] for value, name in PUBLIC.items() if not examples(value)]
    # Theirs are marked `py`, because they download. `tests/evaluation` runs them on stand-ins.
    assert sorted(lacking) == ["DINOv2", "Digits", "Inception", "InceptionV3"]


@pytest.fixture(scope="module")
def saved_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, data in DATA.items():
        model = kc.CalibratedGAN(seed=0)
        model.compile()
        model.fit(data, verbose=0)
        model.calibrate(data, steps=20)
        model.save(folder / f"{name}.keras")
    return folder


DATA = {"model": kc.data.mixture.sample(), "image_model": tiny.images(200, (8, 8, 3))}


@pytest.mark.slow
@tiny.tensorflow_only
@pytest.mark.parametrize("value", [*filter(examples, PUBLIC)], ids=PUBLIC.get)
def test_the_example_runs(value, saved_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(examples(value))
    names = {"kc": kc, "keras": keras, "np": np, "__name__": "example"}
    names |= copy.deepcopy({"points": DATA["model"], "images": DATA["image_model"]})
    names["frame"] = tiny.homes()
    for name in DATA:
        if re.search(rf"\b{name}\b", code) and not re.search(rf"^{name} =", code, re.MULTILINE):
            names[name] = keras.saving.load_model(saved_models / f"{name}.keras")
    if '"photos"' in code:
        for index, image in enumerate(names["images"][:64]):
            path = Path("photos", ("cat", "dog")[index % 2], f"{index}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
    exec(compile(code, PUBLIC[value], "exec"), names)
