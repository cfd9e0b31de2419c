"""Trains one other table synthesizer on one thread within a budget of CPU time, and samples it.

It writes as many rows as it was given, and beside them a JSON file of `core_seconds` and `steps`.
The clock covers preprocessing and fitting, but not imports or sampling. Every peer takes at least
one step (an epoch, an adversarial round, a mixture size), and so may report more than the budget.

The peers keep their defaults, but for TabularARGN's value protection, which is off: it would
replace rare categories by `_RARE_` and cut off extreme numbers. They need their own environment.
"""

import argparse
import gc
import itertools
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

# Libraries read these as they load. Worker processes would also escape the clock.
SWITCHES = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS LOKY_MAX_CPU_COUNT"
SWITCHES += " HF_HUB_OFFLINE HF_DATASETS_OFFLINE HF_HUB_DISABLE_TELEMETRY"
os.environ.update(dict.fromkeys(SWITCHES.split(), "1"), JOBLIB_MULTIPROCESSING="0")

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402


class Budget:
    """A CPU clock. Each peer starts it after its imports."""

    def __init__(self, seconds):
        self.seconds, self.steps = seconds, 0

    def start(self):
        gc.freeze()  # A peer should not pay for sweeps over the objects of its imports.
        self.began = time.process_time()

    def spent(self):
        return time.process_time() - self.began

    def limit(self, steps, margin=1.0, **_):
        """Yields the first step, then more while `margin` times the last one's time is left."""
        for step in steps:
            before = self.spent()
            self.steps += 1
            yield step
            if self.spent() + margin * (self.spent() - before) > self.seconds:
                return


def ctgan(table, categories, budget, seed, name="CTGAN"):
    import ctgan as package
    import torch
    import torch._dynamo  # The first optimizer would import it, on the clock.

    torch.manual_seed(seed)
    budget.start()
    model = getattr(package, name)(enable_gpu=False)
    # It has no callbacks, but takes its epochs from a progress bar.
    with mock.patch(f"ctgan.synthesizers.{name.lower()}.tqdm", budget.limit):
        model.fit(table, categories)
    return model.sample


def tvae(table, categories, budget, seed):
    return ctgan(table, categories, budget, seed, "TVAE")


def arf(table, categories, budget, seed):
    from arfpy import arf as package
    from sklearn.ensemble import RandomForestClassifier

    # The margin leaves time for the pruning and the densities, which follow the last round.
    rounds, forests = budget.limit(itertools.count(), margin=2), []

    class Forest(RandomForestClassifier):
        def fit(self, x, y):
            super().fit(x, y)
            if self.oob_score_ > 0.5 and next(rounds, None) is None:
                # The loop keeps the last forest but one, so a round that helped is copied there.
                if self.oob_score_ <= forests[-1].oob_score_:
                    vars(forests[-1]).update(vars(self))
                self.oob_score_ = 0  # It reads this as convergence.
            forests.append(self)

    budget.start()
    with mock.patch.object(package, "RandomForestClassifier", Forest):
        model = package.arf(table.astype(dict.fromkeys(categories, "category")), verbose=False)
    model.forde()
    budget.steps = len(forests) - 1
    return model.forge


def argn(table, categories, budget, seed):
    from mostlyai import engine
    from mostlyai.engine._tabular import training

    def clock():
        """Replaces its wall clock. It reads 0 for an epoch, so that preprocessing counts too."""
        return budget.spent() if budget.steps else 0

    def validate(original=training._calculate_val_loss, **arguments):
        budget.steps += 1
        return original(**arguments)

    kinds = {c: f"TABULAR_{'CATEGORICAL' if c in categories else 'NUMERIC_AUTO'}" for c in table}
    model = engine.TabularARGN(
        max_training_time=budget.seconds / 60,
        value_protection=False,
        tgt_encoding_types=kinds,
        device="cpu",
        random_state=seed,
    )
    budget.start()
    with mock.patch.multiple(
        training, time=SimpleNamespace(time=clock), _calculate_val_loss=validate
    ):
        model.fit(table)
    return model.sample


def gmm(table, categories, budget, seed):
    from scipy.stats import norm
    from sklearn.mixture import GaussianMixture

    budget.start()
    # Ranking shuffled rows spreads ties and categories at random over their share.
    ranks = table.apply(lambda column: column.sample(frac=1).rank(method="first"))
    scores = np.random.permutation(norm.ppf((ranks.to_numpy() - 0.5) / len(table)))
    held_out, train = np.split(scores, [len(table) // 10])
    sizes = sorted({round(1.5**power) for power in range(16) if 1.5**power < len(train) / 5})
    fits = []
    for size in budget.limit(sizes, margin=2):
        mixture = GaussianMixture(size, random_state=seed).fit(train)
        fits.append((mixture.score(held_out), mixture))
        best = max(fits, key=lambda fit: fit[0])[1]
        if size > 3 * best.n_components:
            break
    best.set_params(warm_start=True).fit(scores)

    def sample(count):
        shares = norm.cdf(np.random.permutation(best.sample(count)[0]))
        places = np.minimum(shares * len(table), len(table) - 1).astype(int)
        return pd.DataFrame({c: np.sort(table[c])[places[:, i]] for i, c in enumerate(table)})

    return sample


def encode(real, categories, keep_gaps):
    """Categories become codes, a gap among them; a number's gap becomes its mean and a flag."""
    table = {}
    for name, column in real.items():
        if name in categories:
            table[name] = pd.factorize(column, use_na_sentinel=False)[0].astype(str).astype(object)
            continue
        table[name] = column.astype(float)
        if column.hasnans and not keep_gaps:
            table[name] = table[name].fillna(column.mean())
            table[f"{name} is missing"] = column.isna().astype(int).astype(str)
    return pd.DataFrame(table), [c for c in table if c in categories or c not in real]


def decode(rows, real, categories):
    """Undoes `encode`, and keeps numbers to their column's range and decimals, as SDV does."""
    table = {}
    for name, column in real.items():
        if name in categories:
            table[name] = column.drop_duplicates().array.take(rows[name].astype(int).to_numpy())
            continue
        known = column.dropna().astype(float)
        values = rows[name].astype(float).clip(known.min(), known.max())
        decimals = next((d for d in range(15) if known.round(d).equals(known)), 15)
        if f"{name} is missing" in rows:
            values = values.mask(rows[f"{name} is missing"] == "1")
        table[name] = values.round(decimals)
    return pd.DataFrame(table).astype(real.dtypes)


def main():
    peers = {peer.__name__: peer for peer in (ctgan, tvae, arf, argn, gmm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("train", type=Path, help="a Parquet file")
    parser.add_argument("out", type=Path, help="a Parquet file")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--categorical", nargs="*", default=[], metavar="COLUMN")
    args = parser.parse_args()
    real = pd.read_parquet(args.train).reset_index(drop=True)
    if unknown := set(args.categorical) - set(real):
        parser.error(f"{args.train} has no column {sorted(unknown)}; it has {list(real)}")
    categories = {*args.categorical, *real.select_dtypes(exclude="number")}
    args.out.parent.mkdir(parents=True, exist_ok=True)

    np.random.seed(args.seed)
    budget = Budget(args.seconds)
    table, discrete = encode(real, categories, keep_gaps=args.peer == "argn")
    sample = peers[args.peer](table, discrete, budget, args.seed)
    report = {"core_seconds": round(budget.spent(), 2), "steps": budget.steps}
    decode(sample(len(real)), real, categories).to_parquet(args.out, index=False)
    args.out.with_suffix(".json").write_text(json.dumps(report) + "\n")


if __name__ == "__main__":
    main()
