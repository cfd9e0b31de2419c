"""What a run tells its user before the first step."""

import textwrap

from keras_calgan import backend, recipes
from keras_calgan.data import ArraySource, Tables
from keras_calgan.model import CalibratedGAN
from keras_calgan.runs.settings import Settings

_COLOURS = {(): "grey", (1,): "grey", (3,): "colour", (4,): "colour with alpha"}


def describe(data: ArraySource, model: CalibratedGAN, settings: Settings) -> str:
    """Says what was read, at what size, and what was chosen for it."""
    return "\n".join([_data(data, model), _choices(data, model, settings), _start(model, settings)])


def _data(data: ArraySource, model: CalibratedGAN) -> str:
    if isinstance(model.codec, Tables):
        return (
            f"Read {data.size:,} rows of {len(model.codec.schema)} columns:\n"
            f"{textwrap.indent(model.codec.describe(), '  ')}\n"
            "To change that, start a new run with --categorical, --numeric or --drop."
        )
    shape = data.examples.shape[1:]
    form = f"examples of shape {shape}"
    if model.codec is not None and model.codec.plot == "image_grid":
        form = f"pictures at {shape[0]}x{shape[1]} pixels, in {_COLOURS[shape[2:]]}"
    classes = ""
    if model.num_classes:
        classes = f", in {model.num_classes} classes"
    elif data.labels is not None:
        classes = ". Their classes are not used without --conditional"
    return f"Read {data.size:,} {form}{classes}."


def _choices(data: ArraySource, model: CalibratedGAN, settings: Settings) -> str:
    names: dict[type, str] = {kind: name for name, kind in recipes.NAMES.items()}
    parts = [
        names.get(type(model.recipe), type(model.recipe).__name__),
        f"a generator of {model.generator.count_params():,} weights",
        f"batches of {data.batch_size}",
        *(["mirrored"] if settings.mirror else []),
        "on an accelerator" if backend.has_accelerator() else "on the CPU",
    ]
    return f"Recipe: {', '.join(parts)}."


def _start(model: CalibratedGAN, settings: Settings) -> str:
    start = f"Fine-tuning {settings.start_from}" if settings.start_from else "Training"
    start = f"Resuming at step {model.steps_done:,}" if model.steps_done else start
    return f"{start}. The score falls as the samples improve."
