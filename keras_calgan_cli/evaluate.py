"""`keras-calgan evaluate`: scores a run, or a set of samples, against real data."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from keras_calgan_cli import table_options, values

if TYPE_CHECKING:
    from keras_calgan import CalibratedGAN
    from keras_calgan.evaluation import CopyingReport, Extractor, Result

EXTRACTORS = ("auto", "inception", "inception_v3", "dinov2", "digits", "pixels", "identity")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("generated", metavar="RUN_OR_IMAGES", help="a run folder, a .keras file, or samples")
    add("--real", required=True, metavar="SOURCE", help="real data, or its saved statistics")
    add("--json", action="store_true", help="print JSON instead of a table")
    add("--extractor", choices=EXTRACTORS, default="auto", help="pixels needs no download")
    add("--weights", metavar="PATH", help="local weights for inception, inception_v3 or dinov2")
    add("--mnist", metavar="FILE", help="an .npz file of MNIST to train the digits extractor on")
    add("--scores", nargs="+", metavar="NAME", help="default: all that suit the extractor")
    add("--count", type=int, metavar="N", help="default: 10,000 from a run, all of any samples")
    add("--real-count", type=int, metavar="N", help="default: all")
    add("--image-size", type=values.image_size, metavar="N|HxW", help="read images at this size")
    add("--data-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="of float images")
    add("--splits", type=int, default=1, metavar="N", help="parts for the classifier score")
    add("--seed", type=int, default=0, metavar="S")
    add("--engine", choices=("builtin", "tfgan"), default="builtin", help="what computes scores")
    add("--held-out", metavar="SOURCE", help="unseen real data: also check for copies of --real")
    add("--no-cache", action="store_true", help="neither read nor write cached statistics")
    add("--quiet", action="store_true", help="show no progress bar")
    table_options.add_arguments(parser).add_argument(
        "--target", metavar="COLUMN", help="also score how well the samples teach this column"
    )


def run(arguments: argparse.Namespace) -> None:
    # Downloads print their progress, which must not end up in the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        result, copying = _evaluate(arguments)
    if arguments.json:
        extra = {} if copying is None else {"copying": copying.to_dict()}
        print(json.dumps(result.to_dict() | extra, indent=2))
    else:
        print(result if copying is None else f"{result}\n\nCheck for copying\n{copying}")


def _evaluate(arguments: argparse.Namespace) -> tuple[Result, CopyingReport | None]:
    from keras_calgan import data, evaluation

    real, held_out = arguments.real, arguments.held_out
    if held_out and evaluation.holds_statistics(real):
        raise ValueError("--held-out needs the training examples as --real, not their statistics.")
    model = _load_model(Path(arguments.generated).expanduser())
    generated = arguments.generated if model is None else model
    if is_table := data.table_files.is_table_file(real):
        # The samples' file is as this library writes it, so the options are for the others.
        options = table_options.reading(arguments)
        real, held_out = (x and data.load(x, table_options=options) for x in (real, held_out))
    shared = {
        "data_range": arguments.data_range or "auto",
        "image_size": arguments.image_size,
        "seed": arguments.seed,
        "verbose": not arguments.quiet,
    }
    extractor, copying = _extractor(arguments), None
    if held_out is not None:
        # Without a trained network, copies are sought among the pixels or the vectors themselves.
        judge = "auto" if isinstance(extractor, str) else extractor
        copying = evaluation.check_copying(generated, real, held_out, judge, **shared)
    result = evaluation.evaluate(
        generated,
        real,
        extractor,
        scores=arguments.scores,
        count=arguments.count,
        real_count=arguments.real_count,
        held_out=held_out if is_table else None,
        target=arguments.target,
        splits=arguments.splits,
        engine=arguments.engine,
        cache=not arguments.no_cache,
        **shared,
    )
    return result, copying


def _load_model(path: Path) -> CalibratedGAN | None:
    is_run = any((path / name).is_file() for name in ("model.keras", "calgan-run.json"))
    is_model = is_run or path.suffix == ".keras"
    return values.open_model(str(path)) if is_model else None


def _extractor(arguments: argparse.Namespace) -> Extractor | str:
    """Loads the trained network that the arguments name. Other names are returned as they are."""
    from keras_calgan import evaluation

    name = arguments.extractor
    if arguments.mnist and (arguments.weights or name not in ("auto", "digits")):
        raise ValueError("--mnist goes with the digits extractor only.")
    if arguments.mnist:
        return evaluation.Digits(arguments.mnist)
    if not arguments.weights:
        return name if name in ("auto", "pixels", "identity") else evaluation.extractors.get(name)
    if name == "inception_v3":
        return evaluation.InceptionV3(arguments.weights)
    if name == "dinov2":
        return evaluation.DINOv2(arguments.weights)
    if name not in ("auto", "inception"):
        raise ValueError("--weights goes with inception, inception_v3 and dinov2 only.")
    return evaluation.Inception(arguments.weights)
