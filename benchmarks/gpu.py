"""All that needs a GPU, most useful first. It needs JAX and PyTorch, but no TensorFlow.

It stops after --minutes, and the same command resumes it. Without a network, Hugging Face's cache
must hold ResNet-18, DINOv2 and Inception v3. Each job's output is kept in --out.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
CORE_TESTS = ("step", "compile", "layers", "saving", "saved_formats", "photos", "tables")
TABLE_3_CELLS = ("Cal-GAN/spectral", "DCGAN/spectral", "hinge/spectral")


def stages(arguments):
    """Returns each stage's jobs, which run side by side, as Python's arguments."""
    flowers, cifar, out = arguments.flowers, arguments.cifar10, arguments.out

    def scaled(count, least=32):
        return max(least, round(count * arguments.scale))

    def photos(name, source, pictures, *options):
        marks = [scaled(count) for count in pictures]
        script = ROOT / "benchmarks/photos.py"
        return [script, *source, "--seeds", 0, "--out", out / name, *options, "--pictures", *marks]

    def table_3(cell):
        options = ["--cells", cell, "--seeds", 0, "--steps", scaled(30_000, 1), "--points", 1]
        options += ["--extractor", "inception_v3", "--count", scaled(5000)]
        return [ROOT / "examples/paper/table_3.py", *cifar, "--out", out / "table_3", *options]

    both = [flowers / "train", "--test", flowers / "test"]
    tests = [ROOT / f"tests/test_{name}.py" for name in CORE_TESTS]
    steps = ["--steps", scaled(200, 1), "--width", scaled(64, 4)]
    return {
        "tests": [["-m", "pytest", "-q", "-n", min(8, os.cpu_count()), *tests]],
        "flowers": [
            photos(f"flowers-{side}", both, [40_000, 170_000], "--image-size", side, "--copying")
            for side in (128, 256)
        ],
        "speed": [[ROOT / "benchmarks/speed.py", "--rows", "accelerator", "waiting", *steps]],
        "table_3": [table_3(cell) for cell in TABLE_3_CELLS],
        "cifar10": [photos("cifar10", cifar[:1], [40_000, 170_000], "--most", 10_000)],
    }


def finish(command, log, deadline):
    """Runs a job, unless it has succeeded before. Returns what became of it."""
    if log.with_suffix(".done").exists():
        return "done"
    # JAX would otherwise claim most of the GPU's memory for the first process.
    settings = {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with log.open("a") as file:
        try:
            subprocess.run(
                [sys.executable, "-u", *map(str, command)],
                env=os.environ | settings,
                stdout=file,
                stderr=file,
                timeout=deadline - time.monotonic(),
                check=True,
            )
        except subprocess.TimeoutExpired:
            return "out of time"
        except subprocess.CalledProcessError:
            return "failed"
    log.with_suffix(".done").touch()
    return "done"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("flowers", type=Path, help="a folder that holds train and test")
    add("cifar10", nargs="+", help="CIFAR-10, as .npz files")
    add("--out", type=Path, default=Path("results/gpu"))
    add("--stages", nargs="+", help="by default, all")
    add("--minutes", type=float, default=9)
    add("--scale", type=float, default=1, help="shrinks every job: 0 is a rehearsal")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    deadline, jobs, outcomes = time.monotonic() + 60 * arguments.minutes, stages(arguments), []
    for name in arguments.stages or jobs:
        logs = [arguments.out / f"{name}-{index}.log" for index in range(len(jobs[name]))]
        with ThreadPoolExecutor(len(logs)) as pool:
            ends = pool.map(finish, jobs[name], logs, [deadline] * len(logs))
            for log, outcome in zip(logs, ends, strict=True):
                outcomes.append(outcome)
                print(f"{log}: {outcome}", flush=True)
    sys.exit(set(outcomes) != {"done"})
