"""The table recipe beside its peers, on one core. It resumes.

Each seed splits a table 80/20. Shape and trend are measured against the training rows, and the
rest against the held-out ones. The peers and the scores are told which integers are categories,
as in TabDiff's paper. Our model is not.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import keras_calgan as kc

PEERS = ("gmm", "argn", "arf", "tvae", "ctgan")
PAYMENTS = ["PAY_0", *(f"PAY_{month}" for month in range(2, 7))]
# Each table's target, and its integers that stand for categories.
TABLES = {
    "adult": ("income", []),
    "default": ("default_payment_next_month", ["SEX", "EDUCATION", "MARRIAGE", *PAYMENTS]),
    "shoppers": ("Revenue", ["OperatingSystems", "Browser", "Region", "TrafficType"]),
    "magic": ("class", []),
    "beijing": ("pm2.5", ["year", "month", "day", "hour"]),
    "penguins": ("species", ["year"]),
}
TABLES["default"][1].append(TABLES["default"][0])


def split(frame, seed):
    order = np.random.default_rng(seed).permutation(len(frame))
    held_out, training = np.split(order, [len(frame) // 5])
    return (frame.iloc[rows].reset_index(drop=True) for rows in (training, held_out))


class Marks(keras.callbacks.Callback):
    """Samples on the way, off the clock."""

    needs_every_batch = False

    def __init__(self, marks, save):
        self.marks, self.save, self.start = list(marks), save, time.process_time()

    def on_train_batch_end(self, batch, logs=None):
        if self.marks and (spent := time.process_time() - self.start) >= self.marks[0]:
            self.save(f"at-{self.marks.pop(0)}s", spent)
            self.start = time.process_time() - spent


def train(training, prefix, seed, marks):
    model = kc.CalibratedGAN(seed=seed)
    model.compile()

    def save(name, seconds, refine=False):
        model.sample(max(len(training), 2000), seed, refine=refine).to_parquet(
            f"{prefix}-{name}.parquet"
        )
        report = {"core_seconds": seconds, "steps": model.steps_done}
        Path(f"{prefix}-{name}.json").write_text(json.dumps(report))

    if Path(saved := f"{prefix}.keras").exists():
        model = keras.saving.load_model(saved)
    else:
        clock = Marks(marks, save)
        model.fit(training, callbacks=[clock], verbose=0)
        save("final", time.process_time() - clock.start)
        model.save(saved)
    return model, save


def scores(path, training, held_out, name):
    """Returns a file's scores, and keeps them beside it."""
    report = json.loads(path.with_suffix(".json").read_text())
    if "shape_error" not in report:
        target, codes = TABLES[name]
        rows = pd.read_parquet(path)
        real, unseen = (x.astype(dict.fromkeys(codes, "category")) for x in (training, held_out))
        result = kc.evaluation.evaluate(rows, real, held_out=unseen, target=target).to_dict()
        report |= result["scores"] | {"impossible": impossible(rows, training)}
        report |= {f"real_{score}": value for score, value in result["real_data"]["scores"].items()}
        path.with_suffix(".json").write_text(json.dumps(report))
    return report


def impossible(rows, real):
    """Counts cells outside their column's range, precision or categories, and new kinds of gap."""
    count = 0
    for name, column in real.items():
        values, known = rows[name].dropna(), column.dropna()
        count += 0 if column.hasnans else rows[name].isna().sum()
        if column.dtype.kind not in "if":
            count += (~values.isin(known)).sum()
            continue
        decimals = next((d for d in range(10) if (known.round(d) == known).all()), None)
        too_fine = False if decimals is None else values.round(decimals) != values
        count += (~values.between(known.min(), known.max()) | too_fine).sum()
    return int(count)


def run(name, seed, arguments):
    training, held_out = split(kc.data.read_table(arguments.folder / f"{name}.csv"), seed)
    prefix = arguments.out / f"{name}-{seed}"
    if not arguments.only_peers and not Path(f"{prefix}-{arguments.last}.json").exists():
        model, save = train(training, prefix, seed, arguments.marks)
        if arguments.last == "refined":
            start = time.process_time()
            model.calibrate(training)
            trained = json.loads(Path(f"{prefix}-final.json").read_text())["core_seconds"]
            save("refined", trained + time.process_time() - start, refine=True)
    for peer in arguments.peers if arguments.peer_python and seed == arguments.seeds[0] else ():
        if not Path(f"{prefix}-{peer}.json").exists():
            training.to_parquet(source := f"{prefix}.parquet")
            command = [
                arguments.peer_python,
                "-W",
                "ignore",
                Path(__file__).with_name("table_peers.py"),
            ]
            command += [peer, source, f"{prefix}-{peer}.parquet", "--seconds", arguments.seconds]
            command += ["--seed", seed, "--categorical", *TABLES[name][1]]
            subprocess.run(map(str, command), check=True, stdout=subprocess.DEVNULL)
    for path in sorted(arguments.out.glob(f"{prefix.name}-*.json")):
        maker = path.stem.removeprefix(f"{prefix.name}-")
        yield {"table": name, "maker": maker} | scores(
            path.with_suffix(".parquet"), training, held_out, name
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="it holds adult.csv and the others")
    add("--tables", nargs="+", choices=TABLES, default=TABLES)
    add("--seeds", type=int, nargs="+", default=range(3), help="the peers run with the first")
    add("--marks", type=int, nargs="*", default=[15, 30, 45], help="core-seconds to sample at")
    add("--last", choices=("final", "refined"), default="refined", help="how far our model goes")
    add("--peer-python", help="the interpreter of the peers' environment")
    add("--peers", nargs="+", choices=PEERS, default=PEERS)
    add("--only-peers", action="store_true")
    add("--seconds", type=float, default=90, help="each peer's budget")
    add("--out", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    runs = (run(name, seed, arguments) for name in arguments.tables for seed in arguments.seeds)
    results = pd.DataFrame([row for rows in runs for row in rows])
    print(results.groupby(["table", "maker"], sort=False).mean().round(3).to_string())
