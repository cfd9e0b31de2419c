"""Chooses the command, and turns a user's mistake into one line."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from keras_calgan_cli import evaluate, export, sample, train

_COMMANDS: dict[str, tuple[ModuleType, str]] = {
    "train": (train, "train a GAN, or resume a run"),
    "sample": (sample, "write samples from a run"),
    "evaluate": (evaluate, "score samples against real data"),
    "export": (export, "export the generator as a SavedModel, LiteRT or ONNX"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"keras-calgan: {message}. See `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    parser = _Parser(prog="keras-calgan", description="Train calibrated GANs, and use them.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=module.__doc__))
    arguments = parser.parse_args(argv)

    if "backend" in arguments and "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = arguments.backend
    try:
        _import_quietly()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report(f"warning: {message}")
            _COMMANDS[arguments.command][0].run(arguments)
    except Exception as error:
        line = _explanation(error)
        if line is None or os.environ.get("KERAS_CALGAN_DEBUG"):
            raise
        _report(line)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _explanation(error: Exception) -> str | None:
    """Returns the line for an error that a user can mend, or `None` for a fault of ours."""
    # TensorFlow's, PyTorch's and JAX's, by name, since only one of them is imported.
    exhausted = type(error).__name__ in ("ResourceExhaustedError", "OutOfMemoryError")
    if exhausted or isinstance(error, MemoryError) or str(error).startswith("RESOURCE_EXHAUSTED"):
        cause = str(error) if isinstance(error, MemoryError) else ""
        return f"Out of memory. Ask for fewer or smaller examples at a time. {cause}"
    mendable = ValueError | OSError | FloatingPointError | ImportError
    return str(error) if isinstance(error, mendable) else None


def _import_quietly() -> None:
    """Imports the backend, whose first messages come from C++ and obey no log level."""
    if os.environ.get("KERAS_CALGAN_DEBUG"):
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            importlib.import_module("keras_calgan").backend.has_accelerator()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _report(message: str) -> None:
    print("keras-calgan:", *message.split(), file=sys.stderr)
