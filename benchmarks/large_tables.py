"""The time and memory of `keras-calgan train`, calibration included, on CSV files of 50 columns."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from timing import peak_memory


def write(path, rows):
    """Amounts, counts with gaps, and categories, which all follow one hidden number."""
    rng, columns = np.random.default_rng(0), {}
    hidden = rng.normal(size=rows)
    for index in range(50):
        values = np.exp(hidden / 2 + rng.normal(size=rows) / 2)
        if index % 5 == 0:
            columns[f"kind {index}"] = np.array([*"abcdefgh"])[(2 * values).astype(int) % 8]
        elif index % 5 == 1:
            gaps = rng.random(rows) < 0.1
            columns[f"count {index}"] = pa.array(rng.poisson(9 * values), mask=gaps)
        else:
            columns[f"amount {index}"] = (100 * values).round(2)
    csv.write_csv(pa.table(columns), path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--steps", default="2000")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            write(table := Path(folder, "table.csv"), rows)
            command = ["train", table, "--out", Path(folder, "run"), "--steps", arguments.steps]
            start, peak = time.perf_counter(), peak_memory("-m", "keras_calgan_cli", *command)
            print(f"{rows:,} rows: {time.perf_counter() - start:.0f} s, peak {peak:.0f} MiB")
