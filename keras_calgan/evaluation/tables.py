"""Scoring generated rows against a real table."""

import dataclasses
import os
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd

from keras_calgan.arguments import whole_number
from keras_calgan.data import ArraySource, Tables, load
from keras_calgan.data.schema import Column, Name, Schema
from keras_calgan.data.sources import as_source, head
from keras_calgan.data.table_files import is_table_file
from keras_calgan.evaluation.baseline import Baseline
from keras_calgan.evaluation.example_sets import Scorable
from keras_calgan.evaluation.result import Result
from keras_calgan.evaluation.scores import tables
from keras_calgan.evaluation.scores.base import Score
from keras_calgan.model import CalibratedGAN

_FEWEST_SAMPLES, _MOST_SAMPLES = 1000, 100_000
_FEWEST_ROWS = 10


def is_table(data: object) -> bool:
    """Whether this is a table, a table's file, or a model of a table."""
    if isinstance(data, CalibratedGAN):
        return isinstance(data.codec, Tables)
    if isinstance(data, str | os.PathLike):
        return is_table_file(data)
    return isinstance(data, pd.DataFrame) or getattr(data, "schema", None).__class__ is Schema


def open_table(data: Scorable, side: str) -> ArraySource:
    """Reads a side that is a table or its file."""
    if isinstance(data, CalibratedGAN) or not is_table(data):
        raise ValueError(
            f"One side is a table, so the {side} side must be one too: a DataFrame, or a CSV, TSV "
            "or Parquet file. To compare plain vectors, pass `frame.to_numpy()`."
        )
    table = load(data) if isinstance(data, str | os.PathLike) else as_source(data)
    assert isinstance(table, ArraySource)
    if table.size < _FEWEST_ROWS:
        raise ValueError(f"The {side} table has {table.size} rows. Give at least {_FEWEST_ROWS}.")
    return table


@dataclasses.dataclass
class Sides:
    """Generated, real and any held-out rows, as matrices with the generated side's columns."""

    schema: Schema
    generated: np.ndarray
    real: np.ndarray
    held_out: np.ndarray | None

    @classmethod
    def of(
        cls,
        generated: Scorable,
        real: ArraySource,
        held_out: ArraySource | None,
        count: int | None,
        real_count: int | None,
        seed: int,
    ) -> "Sides":
        count = None if count is None else whole_number("count", count, _FEWEST_ROWS)
        stated: list[Name] = []
        if isinstance(generated, CalibratedGAN) and isinstance(generated.codec, Tables):
            stated = [x.name for x in generated.codec.schema if x.kind == "category"]
            size = count or int(np.clip(real_count or real.size, _FEWEST_SAMPLES, _MOST_SAMPLES))
            generated = generated.sample(size, seed)
        ours = open_table(generated, "generated")
        assert ours.schema is not None and real.schema is not None
        stated += [
            column.name for column in ours.schema if column.kind == "category" and column.categories
        ]
        rows, theirs = head(real, real_count or real.size)[0], real.schema

        def described(name: Name) -> Column:
            column, values = theirs[theirs.place(name)], rows[:, theirs.place(name)]
            retype = name in stated and column.kind != "category"
            return Column.of(name, column.series(values), categorical=True) if retype else column

        schema = Schema(map(described, ours.schema.names))
        unseen = held_out and schema.adopt(held_out.schema or schema, held_out.examples[:])
        generated_rows = schema.adopt(ours.schema, head(ours, count or ours.size)[0])
        return cls(schema, generated_rows, schema.adopt(theirs, rows), unseen)


class TableEvaluator:
    """What `Evaluator` is for a table. It has the same arguments."""

    def __init__(
        self,
        real: Scorable,
        held_out: Scorable | None,
        target: Name | None,
        scores: Iterable[str] | None,
        without: Collection[str],
        counts: tuple[int | None, int | None],
        seed: int,
        baseline: bool,
    ) -> None:
        self._real = open_table(real, "real")
        self._held_out = None if held_out is None else open_table(held_out, "held-out")
        self._target, self._counts, self._seed, self._baseline = target, counts, seed, baseline
        lacking = {"utility": ("target", target), "nearer_to_training": ("held_out", held_out)}
        needs = {name: argument for name, (argument, value) in lacking.items() if value is None}
        self._names = [*(scores or (x for x in tables.TABLE_SCORES if x not in {*needs, *without}))]
        for name in self._names:
            if name not in tables.TABLE_SCORES:
                raise ValueError(f"{name} is not for tables. Use {', '.join(tables.TABLE_SCORES)}.")
            if name in needs:
                raise ValueError(f"{name} needs `{needs[name]}`. Give that, or leave it out.")
        if target is not None and self._real.schema is not None:
            self._real.schema.place(target)

    def score(self, generated: Scorable) -> Result:
        sides = Sides.of(generated, self._real, self._held_out, *self._counts, self._seed)
        measures = self._measures(sides)
        scores = {name: measures[name][0]() for name in self._names}
        baseline = None
        if self._baseline:
            note = (
                "Real data's errors are those of as many rows drawn from the real ones, and its "
                "utility is that of trees trained on real rows."
            )
            baseline = Baseline({name: measures[name][1]() for name in self._names}, None, note)
        protocol = {
            "generated_count": len(sides.generated),
            "real_count": len(sides.real),
            "held_out_count": None if sides.held_out is None else len(sides.held_out),
            "target": self._target,
            "seed": self._seed,
        }
        return Result(scores, str, protocol, baseline=baseline)

    def _measures(self, sides: Sides) -> dict[str, tuple[Callable[[], Score], Callable[[], Score]]]:
        """For each score, how to get the generated rows' and how to get real data's."""
        ours, real, seed, kinds = sides.generated, sides.real, self._seed, sides.schema.categorical
        rng = np.random.default_rng(seed)
        resample = rng.integers(len(real), size=len(ours))
        test, training = np.split(rng.permutation(len(real)), [max(2, len(real) // 5)])
        unseen = real if sides.held_out is None else sides.held_out

        def utility(rows: np.ndarray) -> Score:
            assert self._target is not None
            judges = real[test] if sides.held_out is None else unseen
            return tables.utility(rows, judges, kinds, sides.schema.place(self._target), seed)

        return {
            "shape_error": (
                lambda: tables.shape_error(ours, real, kinds),
                lambda: tables.shape_error(real[resample], real, kinds),
            ),
            "trend_error": (
                lambda: tables.trend_error(ours, real, kinds),
                lambda: tables.trend_error(real[resample], real, kinds),
            ),
            "detector_auc": (
                lambda: tables.detector_auc(ours, unseen, kinds, seed),
                lambda: Score(0.5),
            ),
            "utility": (
                lambda: utility(ours),
                lambda: utility(real[training] if sides.held_out is None else real),
            ),
            "nearer_to_training": (
                lambda: tables.nearer_to_training(ours, real, unseen, kinds, seed),
                lambda: Score(50),
            ),
        }
