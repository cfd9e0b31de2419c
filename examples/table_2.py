"""Table 2: covered modes and realistic ratio on the 32-mode mixture.

    KERAS_BACKEND=jax python examples/table_2.py

Each finished run is a small file in --out. Start the script again to resume, or several times at
once, one for each core.
"""

import argparse
import json
import time
from pathlib import Path

import keras
import numpy as np
from filelock import FileLock, Timeout

import keras_calgan as kc
from keras_calgan.divergences import MixedKL
from keras_calgan.layers import WeightNormalization

# Name: (objective, divergence, seeds).
ROWS = {
    "calibrated-rkl": ("calibrated", "rkl", 10),
    "gan2": ("calibrated", "gan2", 10),
    "logit_fgan-rkl": ("logit_fgan", "rkl", 10),
    **{
        f"{objective}-mkl-{alpha}": (objective, MixedKL(alpha), 5)
        for alpha in (0.25, 0.5, 0.75)
        for objective in ("calibrated", "logit_fgan")
    },
}


def paper_networks(points):
    """The generator 2-50-50-2 and the discriminator 2-100-100-1, initialised on `points`."""
    generator = keras.Sequential([keras.Input((2,))])
    for _ in range(2):
        generator.add(keras.layers.Dense(50, use_bias=False))
        generator.add(keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-6))
        generator.add(keras.layers.ReLU())
    generator.add(WeightNormalization(keras.layers.Dense(2)))

    discriminator = keras.Sequential([keras.Input((2,))])
    for units in (100, 100, 1):
        dense = keras.layers.Dense(
            units, kernel_initializer=keras.initializers.RandomNormal(0, 0.1)
        )
        discriminator.add(WeightNormalization(dense, train_scale=units == 1))
        if units > 1:
            discriminator.add(keras.layers.LeakyReLU(0.2))
    kc.layers.initialize_from_data(discriminator, points)
    return generator, discriminator


def adam():
    return keras.optimizers.Adam(1e-3, beta_1=0.0, beta_2=0.999, epsilon=1e-8)


def run(objective, divergence, seed, steps, backup):
    keras.utils.set_random_seed(seed)
    points = kc.data.mixture.sample(seed=seed)
    model = kc.CalibratedGAN(*paper_networks(points), seed=seed, average_decay=None)
    model.compile(
        objective=objective,
        divergence=divergence,
        generator_optimizer=adam(),
        discriminator_optimizer=adam(),
        steps_per_execution=1000,
    )
    model.fit(
        points,
        batch_size=100,
        epochs=10,
        steps_per_epoch=steps // 10,
        callbacks=[keras.callbacks.BackupAndRestore(backup)],
        verbose=0,
    )
    # The protocol samples with batch statistics, 100 points at a time.
    noise = np.random.default_rng(seed).normal(size=(100, 100, 2)).astype("float32")
    batches = [keras.ops.convert_to_numpy(model.generator(z, training=True)) for z in noise]
    scores = kc.evaluation.mode_scores(np.concatenate(batches))
    return [scores["covered_modes"].value, scores["realistic_ratio"].value]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--seeds", type=int, default=10, help="at most this many for each row")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--out", type=Path, default=Path("results/table_2"))
    arguments = parser.parse_args()
    folder = arguments.out / f"{arguments.steps}-steps"
    folder.mkdir(parents=True, exist_ok=True)

    for seed in range(arguments.seeds):
        for name in arguments.rows:
            objective, divergence, seeds = ROWS[name]
            result = folder / f"{name}-seed-{seed}.json"
            try:
                with FileLock(result.with_suffix(".lock"), blocking=False):
                    if seed < seeds and not result.exists():
                        backup = result.with_suffix(".backup")
                        scores = run(objective, divergence, seed, arguments.steps, backup)
                        result.write_text(json.dumps(scores))
                        print(time.strftime("%X"), result.stem, scores, flush=True)
            except Timeout:
                continue  # Another process has this run.

    lines = ["| method | runs | covered modes | realistic ratio |", "|---|---|---|---|"]
    for name in ROWS:
        if runs := [json.loads(path.read_text()) for path in folder.glob(f"{name}-seed-*.json")]:
            mean, spread = np.mean(runs, axis=0), np.std(runs, axis=0, ddof=len(runs) > 1)
            cells = f"{mean[0]:.2f} ± {spread[0]:.2f} | {mean[1]:.3f} ± {spread[1]:.3f}"
            lines.append(f"| {name} | {len(runs)} | {cells} |")
    (folder / "table.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
