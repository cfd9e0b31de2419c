"""`estimate_divergence` and its peers, on pairs whose KL divergence is known. It resumes.

The peers need `pip install densratio`.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import ratio_pairs
from scipy.special import expit, ndtri
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors

import keras_calgan as kc


def pooled_kl(log_ratios):
    """The KL divergence, from the log ratios of equally many examples of each side."""
    h = log_ratios.clip(-30, 30)
    return float(np.mean(2 * (h - 1) * expit(h) + 2 * expit(-h)))


def truth(pair):
    """From the true densities at 400,000 points, which is good to about 0.3%."""
    rng = np.random.default_rng(0)
    rows = np.concatenate([side.rvs(size=200_000, random_state=rng) for side in pair])
    real, generated = (ratio_pairs.log_density(side, rows) for side in pair)
    return pooled_kl(real - generated)


def standardized(real, generated):
    """Puts columns in like units, which outliers do not set."""
    both = np.concatenate([real, generated]).astype("float64")
    low, middle, high = np.quantile(both, [0.16, 0.5, 0.84], axis=0)
    return np.split((both - middle) / np.where(high > low, (high - low) / 2, both.std(axis=0)), 2)


def normal_scores(real, generated, rng=None):
    """These keep the divergence and tame the tails. `rng` spreads ties over their ranks."""
    both = np.concatenate([real, generated])
    low, high = (rankdata(both, end, axis=0) for end in ("min", "max"))
    places = 0.5 if rng is None else rng.random(both.shape)
    return np.split(ndtri((low - 1 + places * (high - low + 1)) / len(both)), 2)


def corrected(logits):
    """The estimate from both sides' logits, with our correction and formula."""
    logits, is_real = logits[:, None], np.arange(len(logits)) < len(logits) / 2
    return pooled_kl(LogisticRegression().fit(logits, is_real).decision_function(logits))


def ours(real, generated, seed):
    estimate = kc.density_ratio.estimate_divergence(real, generated, "kl", seed)
    return {"ours": estimate.value, "interval": estimate.interval, "reliable": estimate.reliable}


def kernels(real, generated, seed):
    """Its search takes memory in the square of the examples, so that sees 500 of each side."""
    from densratio import densratio

    np.random.seed(seed)
    real, generated = normal_scores(real, generated)
    widths, results = np.sqrt(real.shape[1]) * np.logspace(-1.25, 0.75, 9), {}
    for method in ("uLSIF", "KLIEP"):
        found = densratio(real[:500], generated[:500], method, widths, verbose=False)
        chosen = found.kernel_info.sigma, found.lambda_
        ratio = densratio(real, generated, method, *chosen, verbose=False).compute_density_ratio
        # A kernel's ratio is 0 far from its centres, which would make the estimate infinite.
        logits = np.log(ratio(np.concatenate([real, generated])).clip(min=0.05))
        results[method] = float(logits[: len(real)].mean())
        results[f"corrected {method}"] = corrected(logits)
    return results


def neighbours(real, generated, seed, k=5):
    """The estimator of Wang, Kulkarni and Verdu (2009). A little noise breaks ties."""

    def estimate(real, generated):
        own = NearestNeighbors(n_neighbors=k).fit(real).kneighbors()[0][:, -1]
        other = NearestNeighbors(n_neighbors=k).fit(generated).kneighbors(real)[0][:, -1]
        sizes = np.log(len(generated) / (len(real) - 1))
        return float(real.shape[1] * np.log(other / own).mean() + sizes)

    rng = np.random.default_rng(seed)
    scaled = (x + 1e-3 * rng.random(x.shape) for x in standardized(real, generated))
    return {
        "neighbours": estimate(*scaled),
        "neighbours on scores": estimate(*normal_scores(real, generated, rng)),
    }


def trees(real, generated, seed):
    """Default boosted trees, on four folds."""
    rows = np.concatenate(standardized(real, generated))
    is_real = np.arange(len(rows)) < len(real)
    model = HistGradientBoostingClassifier(early_stopping=True, random_state=seed)
    logits = cross_val_predict(model, rows, is_real, cv=4, method="decision_function")
    return {"trees": float(logits[is_real].mean()), "corrected trees": corrected(logits)}


def measure(name, pair, count, seed, method, folder):
    path = folder / f"{name}, {count}, {seed}, {method.__name__}.json"
    if not path.exists():
        rng, start = np.random.default_rng([count, seed]), time.process_time()
        row = method(*(side.rvs(size=count, random_state=rng) for side in pair), seed)
        row[f"seconds of {method.__name__}"] = time.process_time() - start
        path.write_text(json.dumps(row))
    return json.loads(path.read_text())


def summarize(title, runs):
    reliable = [run for run in runs if run["reliable"]]
    held = sum(run["interval"][0] <= run["truth"] <= run["interval"][1] for run in reliable)
    print(f"{title}: {len(reliable)} of {len(runs)} reliable, of which {held} hold the truth")
    for name in runs[0]:
        if name.startswith("seconds"):
            print(f"    {name}: {np.median([run[name] for run in runs]):.1f}")
        elif name not in ("truth", "interval", "reliable"):
            errors = [abs(run[name] / run["truth"] - 1) for run in runs]
            print(f"    {name}: median error {np.median(errors):.1%}, worst {max(errors):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000, help="of examples on each side")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results/ratios"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", ".*to be reliable")
    warnings.filterwarnings("ignore", category=RuntimeWarning, module="densratio")
    methods = [ours] if arguments.no_peers else [ours, kernels, neighbours, trees]
    groups = {ratio_pairs.untouched: [], ratio_pairs.tuning: []}
    for group, runs in groups.items():
        for name, pair in group().items():
            known = truth(pair)
            for seed in arguments.seeds:
                run = {"truth": known}
                for method in methods:
                    run |= measure(name, pair, arguments.count, seed, method, arguments.out)
                runs.append(run)
                shown = {k: np.float64(v).round(3) for k, v in run.items() if "seconds" not in k}
                print(name, *(f"{k} {v}" for k, v in shown.items()), sep=" | ", flush=True)
    for group, runs in groups.items():
        summarize(group.__name__, runs)
    summarize("all", [run for runs in groups.values() for run in runs])
