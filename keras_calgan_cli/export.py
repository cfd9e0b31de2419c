"""Exports a run's generator, to run without this package: as a SavedModel, LiteRT or ONNX."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder or a .keras file")
    add(
        "--out",
        required=True,
        metavar="PATH",
        help="a new folder for a SavedModel, a .tflite file for LiteRT or an .onnx file",
    )
    # A saved model opens on any backend, and only this one can write all three formats.
    parser.set_defaults(backend="tensorflow")


def run(arguments: argparse.Namespace) -> None:
    out = Path(arguments.out).expanduser()
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise FileExistsError(f"{arguments.out} exists. Choose a new name.")

    from keras_calgan import runs

    runs.load_model(arguments.run, compile=False).export(arguments.out, verbose=False)
    print(f"Wrote {arguments.out}")
