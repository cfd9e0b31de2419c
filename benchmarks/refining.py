"""Samples with and without `refine=True`, scored against examples that nothing trained on."""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

import keras_calgan as kc


def compare(model, data, count, score, arguments):
    start = time.process_time()
    print(model.calibrate(data), f"in {time.process_time() - start:.0f} core-seconds")
    for refine in (False, True):
        rows = [score(model.sample(count, seed, refine=refine)) for seed in arguments.seeds]
        columns = pd.DataFrame(rows).items()
        cells = (f"{name} {x.mean():.3f} ({x.min():.3f} to {x.max():.3f})" for name, x in columns)
        print("refined" if refine else "plain", *cells, sep=" | ", flush=True)


def vectors(arguments):
    """Trains on 80% of a CSV file, as an array in which categories are numbers."""
    table = pd.read_csv(arguments.data)
    columns = [x if x.dtype.kind in "if" else pd.factorize(x)[0] for _, x in table.items()]
    rows = np.random.default_rng(0).permutation(np.column_stack(columns))
    held_out, data = np.split(rows, [len(rows) // 5])
    model = kc.CalibratedGAN(seed=0)
    model.compile()
    model.fit(data, steps_per_epoch=arguments.steps, verbose=0)

    def score(samples):
        both = np.concatenate([held_out, samples[: len(held_out)]])
        is_real = np.arange(len(both)) < len(held_out)
        trees = HistGradientBoostingClassifier(random_state=0)
        return {
            "detector's AUC": cross_val_score(trees, both, is_real, cv=3, scoring="roc_auc").mean(),
            "Kolmogorov-Smirnov %": 100 * ks_2samp(samples, data, method="asymp").statistic.mean(),
        }

    compare(model, data, len(data), score, arguments)


def pictures(arguments):
    """Scores a model that `photos.py` saved, as it does."""
    model, data = kc.runs.load_model(arguments.model), kc.data.load(arguments.data).examples
    real = kc.data.load(arguments.test, data.shape[1:3]).examples[:]
    names = ["kernel_distance", "coverage"]
    evaluator = kc.evaluation.Evaluator(real, kc.evaluation.DINOv2(), scores=names, baseline=False)

    def score(samples):
        result = evaluator.score(samples)
        return {name: float(result[name]) for name in names}

    compare(model, data, 300, score, arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a CSV file, or the pictures that --model trained on")
    parser.add_argument("--model", help="a saved model of pictures")
    parser.add_argument("--test", help="held-out photographs")
    parser.add_argument("--steps", type=int, default=10_000, help="of training, for a CSV file")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3), help="of sampling")
    arguments = parser.parse_args()
    (pictures if arguments.model else vectors)(arguments)
