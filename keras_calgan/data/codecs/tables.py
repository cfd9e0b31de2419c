"""The codec for tables, whose columns have names, types and gaps."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from keras_calgan.configurable import register
from keras_calgan.data.codecs import identifiers
from keras_calgan.data.codecs.base import Codec
from keras_calgan.data.codecs.column_rules import (
    DAY,
    Date,
    Later,
    Lookup,
    Rule,
    find_rules,
    rule_from_state,
)
from keras_calgan.data.codecs.fields import Field, later_digits
from keras_calgan.data.codecs.marginals import Match
from keras_calgan.data.schema import UNLISTED, Column, Name, Schema, check_names
from keras_calgan.data.sources import ArraySource, under_schema
from keras_calgan.data.survey import Survey
from keras_calgan.types import Samples, Source, State

MOST_STATES = 3000
_SEVERAL = (list, tuple, set, range, np.ndarray, pd.Series, pd.Index)
# How many outputs the marginals are matched on: as many as fit, within these bounds.
_MATCHED_VALUES, _FEWEST_MATCHED, _MOST_MATCHED = 2**24, 2**14, 2**18


@register
class Tables(Codec):
    """The columns of a DataFrame: numbers, categories, booleans and dates, any of them with gaps.

    A column's dtype says what it is. The networks see a normal score for each number, followed by
    a one-hot group for each choice, such as a category or "missing or not".

    Example:
        ```python
        model = kc.CalibratedGAN(codec=kc.data.Tables(categorical=["rooms"]))
        model.adapt(frame)
        print(model.codec.describe())
        ```

    Args:
        categorical: Columns to learn as categories, although they hold numbers.
        numeric: Columns of whole numbers that are quantities, although they look like identifiers.

    Attributes:
        schema: The columns that it learned, with the categories that samples can have.
    """

    schema: Schema
    _fields: list[Field]
    _widths: list[int]  # How many fields each rule has.

    def __init__(self, categorical: Collection[Name] = (), numeric: Collection[Name] = ()) -> None:
        self._categorical, self._numeric = (
            [names] if isinstance(names, Name) else list(names) for names in (categorical, numeric)
        )
        self._arguments = {"categorical": self._categorical, "numeric": self._numeric}

    @property
    def default_recipe(self) -> str:
        return "table"

    @property
    def plot(self) -> Literal["table"]:
        return "table"

    @property
    def layout(self) -> tuple[int, list[np.ndarray]]:
        """How many scores the networks see, and the shares of the states in each group."""
        return self._score_count, [field.shares for field in self._fields if len(field.shares) > 1]

    def learn(self, data: Survey) -> None:
        if data.schema is None:
            raise ValueError("The table codec needs a DataFrame, or a CSV, TSV or Parquet file.")
        check_names([*self._categorical, *self._numeric], data.schema.names)
        self.schema = Schema(map(self._checked, data.schema, data.sample.T))
        matrix = self.schema.adopt(data.schema, data.sample)
        self._rules, self._fields, self._widths = find_rules(self.schema, matrix), [], []
        for rule in self._rules:
            is_category = self.schema[rule.place].kind == "category"
            learn = Field.of_categories if is_category else Field.of_numbers
            quantities = rule.split(matrix)
            self._fields += map(learn, quantities)
            self._widths.append(len(quantities))
        self._unlisted = np.mean(matrix == UNLISTED, axis=0) * self.schema.categorical
        self._matches = [Match() for _ in self._fields]
        self._matched_at: int | None = None
        scores, groups = self.layout
        if (states := sum(map(len, groups))) > MOST_STATES:
            widest = max(self.schema, key=lambda column: len(column.categories)).name
            raise ValueError(
                f"The columns have {states:,} categories in all, and the limit is {MOST_STATES:,}. "
                f"Drop some, such as {widest!r}, or group their rarer values."
            )
        if not scores + states:
            raise ValueError("Every row of the table is the same, so there is nothing to learn.")
        self.network_shape = (scores + states,)

    def _checked(self, column: Column, values: np.ndarray) -> Column:
        """Returns the column as the model keeps it, without categories that one row alone has."""
        stated = column.name in self._categorical
        if stated and column.kind != "category":
            series = column.series(values)
            column = Column.of(column.name, series, categorical=True)
            values = column.numbers(series)
        if column.kind == "number":
            identifiers.check_numbers(column, values, column.name in self._numeric)
        if column.kind != "category":
            return column
        if column.name in self._numeric:
            raise ValueError(f"Column {column.name!r} does not hold numbers. Convert it first.")
        counts = np.bincount(values[values >= 0].astype(int), minlength=len(column.categories))
        identifiers.check_categories(column, counts, stated)
        kept = [x for x, count in zip(column.categories, counts, strict=True) if count > 1]
        return column if column.is_declared else dataclasses.replace(column, categories=kept)

    def accept(self, source: Source) -> ArraySource:
        if not isinstance(source, ArraySource) or source.schema is None:
            raise ValueError("The model has learned a table. Pass a DataFrame with its columns.")
        return under_schema(source, self.schema)

    def check(self, data: Survey) -> None:
        unlisted = np.mean(data.sample == UNLISTED, axis=0) * self.schema.categorical
        for column, share, usual in zip(self.schema, unlisted, self._unlisted, strict=True):
            # A few rare values are new in any new rows. Many are another spelling.
            if share > 0.2 + 2 * usual and len(data.sample) >= 20:
                raise ValueError(
                    f"Column {column.name!r} has values that the model does not know, in "
                    f"{share:.0%} of the rows. Spell them as it does: {column.categories[:20]}"
                )

    def to_network(self, examples: Samples, rng: np.random.Generator | None = None) -> np.ndarray:
        matrix = self.schema.matrix(examples) if isinstance(examples, pd.DataFrame) else examples
        places = np.full(matrix.shape, 0.5) if rng is None else rng.random(matrix.shape)
        encoded = np.zeros((len(matrix), *self.network_shape), "float32")
        slots, rows = self._slots(), np.arange(len(matrix))
        for rule in self._rules:
            own = places[:, rule.place]
            for values in rule.split(matrix):
                field, score, group = next(slots)
                states, scores = field.encode(values, own)
                own = later_digits(later_digits(own))
                if score is not None:
                    encoded[:, score] = scores
                if group is not None:
                    encoded[rows, group.start + states] = 1
        return encoded

    def from_network(self, outputs: np.ndarray) -> np.ndarray:
        return self._decode(outputs, match=False)

    def _decode(self, outputs: np.ndarray, match: bool) -> np.ndarray:
        """With `match`, each field is first matched on the rows in which it counts."""
        matrix, slots = np.empty((len(outputs), len(self.schema))), enumerate(self._slots())
        for rule, width in zip(self._rules, self._widths, strict=True):
            quantities = []
            for index, (field, score, group) in itertools.islice(slots, width):
                scores = np.zeros(len(outputs)) if score is None else outputs[:, score]
                chances = (
                    np.ones((len(outputs), 1), "float32") if group is None else outputs[:, group]
                )
                if match and (free := rule.is_free(matrix)).any():
                    self._matches[index] = Match.fit(chances[free], scores[free], field)
                quantities.append(field.decode(*self._matches[index](chances, scores)))
            matrix[:, rule.place] = rule.join(quantities, matrix)
        return matrix

    def present(self, examples: np.ndarray) -> pd.DataFrame:
        return self.schema.frame(examples)

    def check_tensors(self) -> None:
        raise ValueError(
            "A table's rows mix text, dates, gaps and numbers, which no tensor can hold, so they "
            "cannot be exported or predicted. Use `keras-calgan sample` or `model.sample`."
        )

    def follow(self, step: int, generate: Callable[[int], np.ndarray]) -> None:
        if step == self._matched_at:
            return
        count = np.clip(_MATCHED_VALUES // self.network_shape[0], _FEWEST_MATCHED, _MOST_MATCHED)
        # A generator that has hardly trained has nothing that is worth matching closely.
        outputs = generate(int(min(count, _FEWEST_MATCHED + 100 * step)))
        self._decode(outputs, match=True)
        self._matched_at = step

    def selector(self, where: Mapping[Name, object]) -> Callable[[np.ndarray], np.ndarray]:
        wanted = {self.schema.place(name): values for name, values in where.items()}
        allowed = {place: self._allowed(place, values) for place, values in wanted.items()}

        def matches(matrix: np.ndarray) -> np.ndarray:
            found = np.ones(len(matrix), bool)
            for place, numbers in allowed.items():
                column = matrix[:, place]
                found &= np.isin(column, numbers) | (np.isnan(column) & np.isnan(numbers).any())
            return found

        return matches

    def _allowed(self, place: int, values: object) -> np.ndarray:
        column = self.schema[place]
        listed = pd.Series(list(values) if isinstance(values, _SEVERAL) else [values], dtype=object)
        numbers = Schema([column]).matrix(listed.to_frame(column.name))[:, 0]
        if column.kind == "category" and (numbers == UNLISTED).any():
            raise ValueError(
                f"Column {column.name!r} has no category {listed[numbers == UNLISTED].iloc[0]!r} "
                f"that the model learned. It has {column.categories[:50]}"
            )
        return numbers

    @property
    def whole_days(self) -> list[Name]:
        """The columns of dates that have no time of day."""
        rules = (rule.rest if isinstance(rule, Lookup) else rule for rule in self._rules)
        dates = (rule for rule in rules if isinstance(rule, Date | Later))
        return [self.schema[rule.place].name for rule in dates if rule.step == DAY]

    def describe(self) -> str:
        """Says how it understood each column, one to a line."""
        starts = np.cumsum([0, *self._widths])
        lines = {
            rule.place: self._describe(rule, self._fields[start] if width else None)
            for rule, start, width in zip(self._rules, starts, self._widths, strict=False)
        }
        width = max(len(str(name)) for name in self.schema.names)
        return "\n".join(
            f"{x.name!s:<{width}}  {lines[place]}" for place, x in enumerate(self.schema)
        )

    def _describe(self, rule: Rule, field: Field | None) -> str:
        column = self.schema[rule.place]
        if isinstance(rule, Lookup):
            source = self.schema[rule.source].name
            if rule.rest is None:
                return f"follows from {source}"
            return f"follows from some values of {source}; else {self._describe(rule.rest, field)}"
        assert field is not None
        gaps = field.shares[: len(field.states)][np.isnan(field.states)].sum()
        if gaps == 1:
            return "always missing"
        ends = np.array([rule.low, rule.high] if isinstance(rule, Date | Later) else field.ends)
        if column.kind == "category":
            count = np.sum(~np.isnan(field.states))
            parts = [f"{count} categories" if count > 1 else "one category"]
            parts += ["without those of one row"] * bool(self._unlisted[rule.place])
        elif column.kind == "number":
            whole = "whole " if field.decimals == 0 else ""
            parts = [f"{whole}numbers from {ends[0]:.10g} to {ends[1]:.10g}"]
        else:
            low, high = (str(x).removesuffix(" 00:00:00") for x in column.series(ends))
            parts = [f"{column.kind}s from {low} to {high}"]
        parts += (
            [f"never before {self.schema[rule.source].name}"] if isinstance(rule, Later) else []
        )
        return ", ".join(parts + [f"{100 * gaps:.2g}% missing"] * bool(gaps))

    def get_state(self) -> State:
        return super().get_state() | {
            "schema": self.schema.get_state(),
            "rules": [rule.get_state() for rule in self._rules],
            "fields": [field.get_state() for field in self._fields],
            "widths": self._widths,
            "unlisted": self._unlisted,
            "matches": [vars(match) for match in self._matches],
            "matched_at": self._matched_at,
        }

    def set_state(self, state: State) -> None:
        super().set_state({name: state[name] for name in ("shape", "dtype", "network_shape")})
        self.schema = Schema.from_state(state["schema"])
        self._rules = [*map(rule_from_state, state["rules"])]
        self._fields = [*map(Field.from_state, state["fields"])]
        self._matches = [Match(**match) for match in state["matches"]]
        self._widths, self._unlisted, self._matched_at = (
            state[name] for name in ("widths", "unlisted", "matched_at")
        )

    @property
    def _score_count(self) -> int:
        return sum(field.curve is not None for field in self._fields)

    def _slots(self) -> Iterator[tuple[Field, int | None, slice | None]]:
        """Yields each field, with the places of its score and of its states among the outputs."""
        score, start = 0, self._score_count
        for field in self._fields:
            size, has_curve = len(field.shares), field.curve is not None
            yield (
                field,
                score if has_curve else None,
                slice(start, start + size) if size > 1 else None,
            )
            score, start = score + has_curve, start + size * (size > 1)
