"""How each column of a table follows from the quantities that the networks learn.

Most columns are one quantity. A date is several, and a column that another decides may be none.
"""

import dataclasses
from typing import Self

import numpy as np

from keras_calgan.data.codecs.fields import OPEN, Field
from keras_calgan.data.codecs.lookups import Decision, find_decisions, in_order
from keras_calgan.data.schema import UNLISTED, Schema
from keras_calgan.types import State

DAY = 86_400 * 10**6
# The first of January 1970 was a Thursday.
_FIRST_WEEKDAY = 3


@dataclasses.dataclass
class Rule:
    """A column that is one quantity. `place` is its position in the matrix."""

    place: int

    def split(self, matrix: np.ndarray) -> list[np.ndarray]:
        """Returns the column's quantities."""
        return [matrix[:, self.place]]

    def join(self, quantities: list[np.ndarray], matrix: np.ndarray) -> np.ndarray:
        """Returns the column. `matrix` holds the columns of all earlier rules."""
        return quantities[0]

    def is_free(self, matrix: np.ndarray) -> np.ndarray:
        """In which rows the quantities count."""
        return np.ones(len(matrix), bool)

    def get_state(self) -> State:
        fields = {
            name: x.get_state() if isinstance(x, Rule) else x for name, x in vars(self).items()
        }
        return {"rule": type(self).__name__, **fields}


@dataclasses.dataclass
class Category(Rule):
    """A column of categories, of which the unlisted ones may be taken for any."""

    def split(self, matrix: np.ndarray) -> list[np.ndarray]:
        return [np.where(matrix[:, self.place] == UNLISTED, OPEN, matrix[:, self.place])]


@dataclasses.dataclass
class Lookup(Rule):
    """A column that some values of another decide. `rest` is for other rows, if there are any."""

    source: int
    keys: np.ndarray
    values: np.ndarray
    rest: Rule | None

    def split(self, matrix: np.ndarray) -> list[np.ndarray]:
        free = self.is_free(matrix)
        return [np.where(free, x, OPEN) for x in (self.rest.split(matrix) if self.rest else [])]

    def join(self, quantities: list[np.ndarray], matrix: np.ndarray) -> np.ndarray:
        decided = self.values[self._indices(matrix)]
        if self.rest is None:
            return decided
        return np.where(self.is_free(matrix), self.rest.join(quantities, matrix), decided)

    def is_free(self, matrix: np.ndarray) -> np.ndarray:
        keys, found = self.keys[self._indices(matrix)], matrix[:, self.source]
        return (keys != found) & ~(np.isnan(keys) & np.isnan(found))

    def _indices(self, matrix: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.keys, matrix[:, self.source]).clip(max=len(self.keys) - 1)


@dataclasses.dataclass
class Date(Rule):
    """A date as its day, its time of day and its weekday, so that each keeps its pattern.

    Attributes:
        low: The earliest that a sample can be.
        high: The latest.
        step: What all of its values are multiples of.
        by_weekday: Whether the weekday is a quantity.
        month_shift: If all dates are firsts of a month 0, and if all are lasts 1.
    """

    low: float
    high: float
    step: float
    by_weekday: bool
    month_shift: int | None

    @classmethod
    def of(cls, place: int, times: np.ndarray) -> Self:
        times = times[~np.isnan(times)]
        days = np.unique(times // DAY)
        shifts = [x for x in (0, 1) if np.array_equal(_first_days(_months(days + x)), days + x)]
        # Days that recur are learned one by one, weekday and all.
        by_weekday = np.ptp(days) >= 28 and len(days) > min(256, len(times) / 4) and not shifts
        return cls(place, *_extent(times), bool(by_weekday), shifts[0] if shifts else None)

    def split(self, matrix: np.ndarray) -> list[np.ndarray]:
        days = np.floor(matrix[:, self.place] / DAY)
        coarse = days if self.month_shift is None else _months(days + self.month_shift)
        times = matrix[:, self.place] - days * DAY
        details = [times, _weekdays(days)] if self.by_weekday else [times]
        return [coarse, *(np.nan_to_num(x, nan=OPEN) for x in details)]

    def join(self, quantities: list[np.ndarray], matrix: np.ndarray) -> np.ndarray:
        days, times, *weekdays = quantities
        if self.month_shift is not None:
            days = _first_days(days) - self.month_shift
        if self.by_weekday:
            days = days + (weekdays[0] - _weekdays(days) + 3) % 7 - 3
        result = days * DAY + times
        if self.by_weekday:
            result += 7 * DAY * ((result < self.low) * 1.0 - (result > self.high))
        return result.clip(self.low, self.high)


@dataclasses.dataclass
class Later(Rule):
    """A date that never comes before another, as the wait since that one.

    Attributes:
        source: The place of the earlier date.
        low: The earliest that a sample can be.
        high: The latest.
        step: What all of its values are multiples of.
        waits: For each weekday, the days until one that the column has.
    """

    source: int
    low: float
    high: float
    step: float
    waits: np.ndarray

    @classmethod
    def of(cls, place: int, source: int, matrix: np.ndarray) -> Self:
        times, earlier = matrix[~np.isnan(matrix[:, place])][:, [place, source]].T
        weekdays = np.unique(_weekdays(times // DAY)) if len(times) >= 100 else np.arange(7.0)
        waits = ((weekdays - np.arange(7)[:, None]) % 7).min(axis=1)
        low, high, step = _extent(times)
        low += DAY * waits[int(_weekdays(np.array(low // DAY)))]
        high -= DAY * ((_weekdays(np.array(high // DAY)) - weekdays) % 7).min()
        return cls(place, source, low, max(low, high), step, waits)

    def split(self, matrix: np.ndarray) -> list[np.ndarray]:
        return [matrix[:, self.place] - self._start(matrix)]

    def join(self, quantities: list[np.ndarray], matrix: np.ndarray) -> np.ndarray:
        times = self._start(matrix) + quantities[0]
        times += DAY * self.waits[np.nan_to_num(_weekdays(times // DAY)).astype(int)]
        return np.maximum(times.clip(self.low, self.high), self._start(matrix))

    def _start(self, matrix: np.ndarray) -> np.ndarray:
        return np.ceil(matrix[:, self.source] / self.step) * self.step


def find_rules(schema: Schema, matrix: np.ndarray) -> list[Rule]:
    """Returns a rule for each column, with those that others depend on first."""
    rules = [(Category if x.kind == "category" else Rule)(place) for place, x in enumerate(schema)]
    sources: dict[int, list[int]] = {place: [] for place in range(len(schema))}
    dates = [x for x in sources if schema[x].kind == "date" and not np.isnan(matrix[:, x]).all()]
    dates.sort(key=lambda place: np.nanmean(matrix[:, place]))
    for index, place in enumerate(dates):
        times = matrix[:, place]
        sources[place] = [x for x in dates[:index] if _always_follows(times, matrix[:, x])][-1:]
        rules[place] = (
            Later.of(place, sources[place][0], matrix) if sources[place] else Date.of(place, times)
        )
    for place, decision in find_decisions(matrix, schema.categorical, sources).items():
        rules[place] = _with_lookup(rules[place], decision, schema, matrix)
    return [rules[place] for place in in_order(sources)]


def rule_from_state(state: State) -> Rule:
    kinds = {kind.__name__: kind for kind in (Rule, Category, Lookup, Date, Later)}
    fields: State = {
        name: rule_from_state(x) if isinstance(x, dict) else x for name, x in state.items()
    }
    return kinds[fields.pop("rule")](**fields)


def _with_lookup(rule: Rule, decision: Decision, schema: Schema, matrix: np.ndarray) -> Rule:
    source, keys, values, covers_all = decision
    usable = np.ones(len(keys), bool)
    if isinstance(rule, Later):  # A fixed date could come before the one that it follows.
        usable = np.isnan(values)
    for place, numbers in ((source, keys), (rule.place, values)):
        usable &= (numbers != UNLISTED) | (schema[place].kind != "category")
    if not usable.any():
        return rule
    if not (covers_all and usable.all()):
        return Lookup(rule.place, source, keys[usable], values[usable], rule)
    return Lookup(rule.place, source, keys, values, None)


def _always_follows(times: np.ndarray, earlier: np.ndarray) -> bool:
    present = ~np.isnan(times)
    # If their ranges do not overlap, the ranges keep them in order.
    return bool((times >= earlier)[present].all() and np.nanmin(times) < np.nanmax(earlier))


def _extent(times: np.ndarray) -> tuple[float, float, float]:
    """The ends of some dates, and what they are all multiples of."""
    step = int(np.gcd.reduce(np.append(times, DAY).astype("int64")))
    low, high = Field.of_numbers(times / step).ends
    return low * step, high * step, float(step)


def _weekdays(days: np.ndarray) -> np.ndarray:
    return (days + _FIRST_WEEKDAY) % 7


def _months(days: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(days), np.nan, days.astype("M8[D]").astype("M8[M]").view("int64"))


def _first_days(months: np.ndarray) -> np.ndarray:
    days = months.astype("M8[M]").astype("M8[D]").view("int64")
    return np.where(np.isnan(months), np.nan, days)
