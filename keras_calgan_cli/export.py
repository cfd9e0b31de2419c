"""Exports a run's generator as a TensorFlow SavedModel that runs without this package."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or a .keras file")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="a new folder")


def run(arguments: argparse.Namespace) -> None:
    if Path(arguments.out).exists():
        raise FileExistsError(f"{arguments.out} exists. Choose a new folder.")

    from keras_calgan import runs

    runs.load_model(arguments.run, compile=False).export(arguments.out, verbose=False)
    print(f"Wrote {arguments.out}")
