"""All that needs a GPU, most useful first. It resumes, and needs JAX and PyTorch but no network.

Generators are kept in --out. Score them anywhere with `examples/paper/table_3.py`, given the same
sources, --out, --cells and --seeds.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
FIRST = ["Cal-GAN/spectral", "DCGAN/spectral", "hinge/spectral"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sources", nargs="+", help="CIFAR-10, as .npz files")
parser.add_argument("--out", default="results/table_3")
parser.add_argument("--seeds", type=int, default=3, help="how many run side by side")
parser.add_argument("--steps", default="100000")
parser.add_argument("--timed-steps", default="200", help="0 skips the speed row")
parser.add_argument("--width", default="64")
arguments = parser.parse_args()
# JAX would otherwise claim most of the GPU's memory for the first process.
environment = os.environ | {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def side_by_side(*commands):
    processes = [
        subprocess.Popen([sys.executable, *c, "--width", arguments.width], env=environment)
        for c in commands
    ]
    statuses = [process.wait() for process in processes]
    if any(statuses):
        sys.exit("A run failed. Its error is above.")


if arguments.timed_steps != "0":
    side_by_side(
        [ROOT / "benchmarks/speed.py", "--rows", "accelerator", "--steps", arguments.timed_steps]
    )
table = [ROOT / "examples/paper/table_3.py", *arguments.sources, "--train-only"]
table += ["--out", arguments.out, "--steps", arguments.steps]
for cells in (["--cells", *FIRST], ["--cells", "recipe/spectral"], []):
    side_by_side(*([*table, *cells, "--seeds", str(seed)] for seed in range(arguments.seeds)))
