"""Trains a GAN in a run folder. The same command resumes it, and Ctrl-C saves first."""

import argparse
from pathlib import Path

from keras_calgan_cli import table_options, values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        default="mixture",
        metavar="SOURCE",
        help="a folder or .zip of images, a .csv, .tsv or .parquet table, an .npy or .npz file, "
        "or a TensorFlow Datasets name (default: a built-in mixture of Gaussians)",
    )
    add("--out", default="run", metavar="RUN", help="the run folder (default: run)")
    budget = parser.add_mutually_exclusive_group().add_argument
    budget("--steps", type=values.positive, metavar="N", help="in total, earlier starts included")
    budget("--minutes", type=float, metavar="M", help="default: 10 for images; tables go by steps")
    add("--seed", type=int, default=0, metavar="S")
    add("--image-size", type=values.image_size, metavar="N|HxW", help="crop and resize to this")
    add("--conditional", action="store_true", help="learn the classes: subfolders or labels")
    add("--mirror", action="store_true", help="also train on pictures flipped left to right")
    add("--from", dest="start_from", metavar="RUN", help="fine-tune this run or .keras file")
    add("--weights", metavar="FILE", help="the photo recipe's pretrained weights, for offline use")
    add("--divergence", default="rkl", metavar="NAME", help="default: rkl")
    add("--alpha", type=float, metavar="A", help="the share of reverse KL in mkl (default: 0.5)")
    add("--objective", default="calibrated", metavar="NAME", help="default: calibrated")
    add(
        "--architecture",
        metavar="NAME",
        help="photo, table, mlp, small_cnn, standard_cnn or resnet",
    )
    add("--codec", choices=("images", "vectors"), help="the kind of data; series are vectors")
    add("--width", type=values.positive, metavar="N", help="the networks' channels or units")
    add("--latent-size", type=values.positive, metavar="N", help="the dimensions of the noise")
    add("--precision", choices=("auto", "float32", "mixed_bfloat16", "mixed_float16"))
    add("--generator-rate", type=float, metavar="RATE", help="that player's learning rate")
    add("--discriminator-rate", type=float, metavar="RATE")
    add("--batch-size", type=values.positive, metavar="N", help="default: the recipe's")
    add("--learning-rate", type=float, metavar="RATE", help="of both players; may change on resume")
    add("--discriminator-steps", type=values.positive, default=1, metavar="N")
    add("--augmentation", choices=("auto", "adaptive", "none"), default="auto")
    add("--penalties", nargs="+", default=["auto"], metavar="NAME", help="auto, none, r1, r2")
    add("--data-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="of the data's values")
    add("--extractor", metavar="NAME", help="choose best.keras by Frechet distance under this")
    add("--checkpoint-seconds", type=float, metavar="S", help="default: 15, growing to 120")
    add("--no-calibrate", action="store_true", help="skip what `sample --refine` needs")
    table_options.add_arguments(parser).add_argument(
        "--numeric", nargs="+", default=[], metavar="COLUMN", help="quantities that look like IDs"
    )


def run(arguments: argparse.Namespace) -> None:
    divergence = arguments.divergence
    if arguments.alpha is not None:
        if divergence != "mkl":
            raise ValueError("--alpha goes with --divergence mkl only.")
        divergence = {"class_name": "mkl", "config": {"alpha": arguments.alpha}}
    penalties = {("auto",): "auto", ("none",): None}.get(
        tuple(arguments.penalties), arguments.penalties
    )

    from keras_calgan import runs

    same = """seed image_size batch_size conditional architecture objective discriminator_steps
        learning_rate extractor codec width latent_size precision generator_rate
        discriminator_rate weights mirror start_from categorical numeric"""
    settings = runs.Settings(
        **{name: getattr(arguments, name) for name in same.split()},
        divergence=divergence,
        data_range=arguments.data_range or "auto",
        penalties=penalties,
        table_options=table_options.reading(arguments) or None,
        augmentation=None if arguments.augmentation == "none" else arguments.augmentation,
    )
    model = runs.train(
        arguments.source,
        arguments.out,
        settings,
        steps=arguments.steps,
        minutes=arguments.minutes,
        checkpoint_seconds=arguments.checkpoint_seconds,
        calibrate=not arguments.no_calibrate,
    )
    out = Path(arguments.out)
    print(f"{out} has {model.steps_done} steps. See {out / 'samples.png'}")
