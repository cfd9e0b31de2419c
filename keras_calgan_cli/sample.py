"""Writes samples from a run. It needs no data set."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from keras_calgan_cli import values

if TYPE_CHECKING:
    from keras_calgan.data.schema import Column, Name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder or a .keras file")
    add("--count", type=values.positive, default=64, metavar="N", help="default: 64")
    add(
        "--out",
        required=True,
        metavar="PATH",
        help="a folder for PNG files, a .png grid, an .npy array, a .gif interpolation, or a "
        ".csv, .tsv or .parquet table",
    )
    add("--seed", type=int, metavar="S", help="default: new samples each time")
    add("--label", metavar="CLASS", help="one class of a conditional model, by name or index")
    add(
        "--where",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN=VALUE",
        help="only a table's rows with this value. Name a column again to allow another",
    )
    add("--refine", action="store_true", help="pick better samples with the density ratio")
    add("--candidates", type=values.positive, metavar="N", help="for each refined sample (20)")
    add("--truncation", type=float, default=1.0, metavar="T", help="below 1: typical, less varied")
    add("--overwrite", action="store_true", help="replace an existing file")


def run(arguments: argparse.Namespace) -> None:
    refine = arguments.candidates or arguments.refine
    animated = arguments.out.lower().endswith(".gif")
    if animated and (refine or arguments.truncation != 1):
        raise ValueError("An interpolation cannot be refined or truncated. Leave that out.")

    from keras_calgan import runs

    model = values.open_model(arguments.run)
    if refine and model.calibration_report is None:
        raise ValueError(
            f"{arguments.run} is not calibrated, so --refine cannot work. `keras-calgan train` "
            "calibrates at its end, given 50 examples and an objective with a "
            "density ratio. Or call `model.calibrate(data)` and save the model."
        )
    label = arguments.label
    if label is not None and label not in (model.class_names or ()) and label.isdecimal():
        label = int(label)
    request = (model, arguments.out, arguments.count, arguments.seed, label)
    if animated:
        runs.write_interpolation(*request, overwrite=arguments.overwrite)
    else:
        where = _conditions(arguments.where, getattr(model.codec, "schema", ()))
        runs.write_samples(*request, refine, arguments.overwrite, arguments.truncation, where)
    print(f"Wrote {arguments.out}")


def _conditions(texts: list[str], columns: "Sequence[Column]") -> "dict[Name, list[str | None]]":
    """Reads `COLUMN=VALUE`, where both may hold an equals sign. No value means a gap."""
    where: dict[Name, list[str | None]] = {}
    for text in texts:
        if "=" not in text:
            raise ValueError(f"--where takes COLUMN=VALUE, not {text!r}.")
        names = (column.name for column in columns if text.startswith(f"{column.name}="))
        name = next(names, text.partition("=")[0])
        where.setdefault(name, []).append(text.removeprefix(f"{name}=") or None)
    return where
