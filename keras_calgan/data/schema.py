"""A table's columns, and the passage between a DataFrame and a matrix of numbers.

In the matrix a category is its index, a date is its microseconds, and a gap is NaN.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from keras_calgan.types import State

Name: TypeAlias = str | int
Value: TypeAlias = str | int | float | bool
Kind: TypeAlias = Literal["number", "category", "date", "duration"]

MOST_COLUMNS = 1000
# The index of a category that the schema does not list.
UNLISTED = -1
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["datetime64", "datetime", "date"], "date"),
    **dict.fromkeys(["timedelta64", "timedelta"], "duration"),
}


@dataclasses.dataclass(frozen=True)
class Column:
    """One column.

    Attributes:
        name: Its name in the DataFrame.
        kind: How it is understood.
        dtype: The name of its pandas dtype, `"ordered"` for ordered categories, or `"date"` for
            Python's dates.
        categories: The values that its indices stand for.
    """

    name: Name
    kind: Kind
    dtype: str
    categories: list[Value] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, name: Name, values: pd.Series, categorical: bool = False) -> Self:
        """Describes a column by its dtype, and lists all of its categories."""
        kind = _KINDS.get(inferred := pd.api.types.infer_dtype(values), "category")
        if kind != "category" and not categorical:
            are_dates = inferred == "date" and values.dtype == object
            return cls(name, kind, "date" if are_dates else str(values.dtype))
        declared = isinstance(values.dtype, pd.CategoricalDtype)
        found = (values.cat.categories if declared else values.dropna().unique()).tolist()
        found = [x.item() if isinstance(x, np.generic) else x for x in found]
        if odd := [x for x in found if not isinstance(x, Value)][:1]:
            raise ValueError(
                f"Column {name!r} holds {type(odd[0]).__name__} values, which cannot be "
                "categories. Convert it with `.astype(str)`, or drop it."
            )
        if declared:
            return cls(name, "category", "ordered" if values.cat.ordered else "category", found)
        # Sorted, since the order of first appearance would tell of the first rows.
        found.sort(key=lambda value: (isinstance(value, str), value))
        return cls(name, "category", str(values.dtype), found)

    @property
    def is_declared(self) -> bool:
        """Whether the list of categories is a part of the dtype."""
        return self.dtype in ("category", "ordered")

    def numbers(self, values: pd.Series) -> np.ndarray:
        """Returns its column of the matrix."""
        if self.kind == "category":
            codes, found = pd.factorize(values)
            return np.append(self.indices(found.tolist()), np.nan)[codes]
        if self.kind == "number":
            return values.to_numpy("float64", na_value=np.nan)
        # By the local clock, on which office hours and midnights keep their places.
        times = (
            pd.to_datetime(values).dt.tz_localize(None)
            if self.kind == "date"
            else pd.to_timedelta(values)
        )
        ticks = times.to_numpy("M8[us]" if self.kind == "date" else "m8[us]")
        return np.where(np.isnat(ticks), np.nan, ticks.view("int64"))

    def indices(self, values: Sequence[Value]) -> np.ndarray:
        """Looks categories up. A file's "7" or "True" finds a DataFrame's 7 or True, and back."""
        places: dict[Value, int] = {str(x): index for index, x in enumerate(self.categories)}
        places |= {x: index for index, x in enumerate(self.categories)}
        return np.array([places.get(x, places.get(str(x), UNLISTED)) for x in values], "float64")

    def series(self, numbers: np.ndarray) -> pd.Series:
        """Undoes `numbers`."""
        # Before pandas 3 this name meant a dtype in which a gap becomes the text "nan".
        dtype = pd.StringDtype(na_value=np.nan) if self.dtype == "str" else self.dtype
        if self.kind == "category":
            codes = np.nan_to_num(numbers, nan=-1).astype("int64")
            if self.is_declared:
                ordered = self.dtype == "ordered"
                return pd.Series(pd.Categorical.from_codes(codes, self.categories, ordered))
            values = pd.Series(self.categories, dtype=dtype).array.take(codes, allow_fill=True)
            return pd.Series(values, dtype=values.dtype if dtype != "object" else object)
        if self.kind == "number":
            return pd.Series(numbers).astype(dtype)
        times = pd.Series(numbers.astype("M8[us]" if self.kind == "date" else "m8[us]"))
        if dtype == "date":
            return times.dt.date
        dtype = pd.api.types.pandas_dtype(dtype)
        if zone := getattr(dtype, "tz", None):
            summer = np.ones(len(times), bool)
            times = times.dt.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
        return times.astype(dtype)


class Schema(tuple[Column, ...]):
    """The columns of a table, in order."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """Describes a DataFrame, so that no value is lost on the way to the matrix and back."""
        names = frame.columns.tolist()
        if not 0 < len(names) <= MOST_COLUMNS:
            raise ValueError(
                f"A table needs from 1 to {MOST_COLUMNS:,} columns, and this has {len(names):,}. "
                "Drop some, or pass numbers as an array."
            )
        if not all(isinstance(name, Name) for name in names) or frame.columns.has_duplicates:
            raise ValueError(
                f"Each column needs a name of its own, a string or an integer. Received: {names}"
            )
        return cls(Column.of(name, frame[name]) for name in names)

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self]

    @property
    def categorical(self) -> np.ndarray:
        """Whether each column holds categories."""
        return np.array([column.kind == "category" for column in self])

    def place(self, name: Name) -> int:
        """The position of a column."""
        check_names([name], self.names)
        return self.names.index(name)

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Returns a DataFrame's rows as numbers. Its columns may be in any order, among others."""
        check_names(self.names, frame.columns.tolist())
        matrix = np.empty((len(frame), len(self)))
        for place, column in enumerate(self):
            try:
                matrix[:, place] = numbers = column.numbers(frame[column.name])
            except (ValueError, TypeError) as error:
                raise ValueError(
                    f"Column {column.name!r} should hold {column.kind}s ({error}). Convert it."
                ) from None
            if np.isinf(numbers).any():
                raise ValueError(
                    f"Column {column.name!r} has infinite values. Replace them with a number, or "
                    "with NaN for a missing value."
                )
        return matrix

    def adopt(self, other: "Schema", matrix: np.ndarray) -> np.ndarray:
        """Returns the rows of another schema's matrix as this one numbers them."""
        if other == self:
            return matrix
        adopted = matrix[:, [*map(other.place, self.names)]]
        for column, numbers in zip(self, adopted.T, strict=True):
            theirs = other[other.place(column.name)]
            if theirs.kind != column.kind:
                frame = theirs.series(numbers).to_frame(column.name)
                numbers[:] = Schema([column]).matrix(frame)[:, 0]
            elif theirs.categories != column.categories:
                indices = np.append(column.indices(theirs.categories), UNLISTED)
                numbers[~np.isnan(numbers)] = indices[numbers[~np.isnan(numbers)].astype(int)]
        return adopted

    def frame(self, matrix: np.ndarray) -> pd.DataFrame:
        """Undoes `matrix`."""
        columns = zip(self, matrix.T, strict=True)
        return pd.DataFrame({column.name: column.series(numbers) for column, numbers in columns})

    def get_state(self) -> list[State]:
        return [dataclasses.asdict(column) for column in self]

    @classmethod
    def from_state(cls, state: list[State]) -> Self:
        return cls(Column(**column) for column in state)


def check_names(wanted: Collection[Name], names: Sequence[Name]) -> None:
    """Refuses a name that is no column's."""
    if unknown := set(wanted) - set(names):
        known = ", ".join(map(str, names))
        raise ValueError(f"The table has no column {min(unknown, key=str)!r}. It has {known}.")
