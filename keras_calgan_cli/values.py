"""Reading the values that several commands take."""

import argparse
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keras_calgan import CalibratedGAN


def image_size(text: str) -> tuple[int, int]:
    """Reads `N` or `HxW`."""
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[xX]([1-9]\d*))?", text)):
        raise argparse.ArgumentTypeError(f"expected a size such as 64 or 48x64, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def positive(text: str) -> int:
    """Reads a whole number above 0."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def open_model(run: str) -> "CalibratedGAN":
    """Opens a model. Of a run folder, which holds two, it says which."""
    from keras_calgan import runs

    model, path = runs.load_model(run, compile=False), Path(run)
    if path.expanduser().is_dir():
        print(
            f"Using {path / 'model.keras'}, the latest checkpoint, at step {model.steps_done:,}. "
            f"The one with the best score is {path / 'best.keras'}.",
            file=sys.stderr,
        )
    return model
