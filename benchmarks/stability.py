"""Five objectives, each with three seeds at three learning rates over a tenfold range. It resumes.

Several copies of this script share the runs. A run has collapsed if it met a NaN, or if its score
is over twice the median of the best objective. Lower scores are better.
"""

import functools
import itertools
import math
import sys
import tempfile
from pathlib import Path

import pandas as pd

import keras_calgan as kc

sys.path.append(str(Path(__file__).parents[1] / "examples" / "paper"))
import experiment  # noqa: E402

OBJECTIVES = {
    "rkl": {"divergence": "rkl"},
    "mkl": {"divergence": "mkl"},
    "gan2": {"divergence": "gan2"},
    "hinge": {"objective": "hinge"},
    "logit_fgan": {"objective": "logit_fgan", "divergence": "rkl"},
}
STARTS = tempfile.TemporaryDirectory()
RATE_FACTORS = (10**-0.5, 1.0, 10**0.5)
# Each setting's recipe and steps. The last has the paper's networks and Adam, at a small width.
SETTINGS = {
    "photo": (kc.recipes.Photo(width=16, depth=0), 250),
    "table": (kc.recipes.Table(), 2000),
    "batch_norm": (
        kc.recipes.StandardCNN(normalization="batch", width=16, augmentation=None),
        800,
    ),
}


@functools.cache
def evaluator(data):
    if data.schema is not None:
        return kc.evaluation.Evaluator(data, scores="detector_auc", count=5000, real_count=5000)
    counts = {"count": 200, "real_count": 500}
    return kc.evaluation.Evaluator(data, "dinov2", scores="kernel_distance", **counts)


def new_model(setting, data, seed, objective="rkl"):
    # The paper keeps no average.
    average = {"average_decay": None} if setting == "batch_norm" else {}
    model = kc.CalibratedGAN(architecture=SETTINGS[setting][0], seed=seed, **average)
    model.compile(**OBJECTIVES[objective])
    model.adapt(data)
    return model


# Compiling takes as long as a run, so one model serves an objective's runs.
compiled = functools.lru_cache(1)(new_model)


@functools.cache
def start(setting, data, seed):
    """Saves all that a seed decides: the first weights, the noise and the order of the data."""
    path = Path(STARTS.name, f"{setting}-{seed}.weights.h5")
    new_model(setting, data, seed).save_weights(path)
    return path


def run(data, objective, factor, seed, picture, arguments, scratch):
    """Returns DINOv2's kernel distance, or the excess of the detector's AUC over one half."""
    recipe, steps = SETTINGS[arguments.setting]
    model = compiled(arguments.setting, data, 0, objective)
    model.load_weights(start(arguments.setting, data, seed))
    model.optimizer.generator.learning_rate = factor * recipe.generator_rate
    model.optimizer.discriminator.learning_rate = factor * recipe.discriminator_rate
    try:
        model.fit(data, steps_per_epoch=arguments.steps or steps, verbose=0)
    except FloatingPointError:
        return math.inf
    scores = evaluator(data).score(model)
    if data.schema is not None:
        return abs(scores["detector_auc"] - 0.5)
    kc.runs.write_samples(model, picture, 16, seed=0, overwrite=True)
    return float(scores["kernel_distance"])


def report(results):
    scores = pd.Series(results).rename_axis(["objective", "seed", "rate"])
    by_objective = scores.groupby("objective", sort=False)
    limit = 2 * by_objective.median().min()
    summary = by_objective.agg(runs="size", median="median", worst="max")
    summary["collapses"] = (scores > limit).groupby("objective").sum()
    by_rate = scores.groupby(["objective", "rate"]).median().unstack()
    print(summary.join(by_rate.rename(columns="median at {:.1f}x".format)).round(3).to_string())


if __name__ == "__main__":
    parser = experiment.parser(__doc__, "stability")
    parser.add_argument("setting", choices=SETTINGS)
    parser.add_argument("source", help="what `data.load` takes")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--objectives", nargs="+", choices=OBJECTIVES, default=OBJECTIVES)
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    data, runs = kc.data.load(arguments.source, arguments.image_size), {}
    for key in itertools.product(arguments.objectives, arguments.seeds, RATE_FACTORS):
        objective, seed, factor = key
        path = arguments.out / f"{arguments.setting}-{objective}-{100 * factor:.0f}-{seed}.json"
        picture = path.with_suffix(".png")
        runs[key] = path, functools.partial(run, data, objective, factor, seed, picture, arguments)
    report(experiment.share(runs))
