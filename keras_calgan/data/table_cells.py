"""What the cells of a text table mean: gaps, booleans, numbers, dates or text."""

import dataclasses
import re
import unicodedata
import warnings
from collections.abc import Collection
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Text that a spreadsheet would run. Apostrophes count, so that one more can always be taken off.
FORMULA = r"'*(?: *[=+\-@]|[\t\r])"
# The sign of a gap among numbers or dates, and perhaps in text.
_GAPS = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N", "?"}
# Among text these are answers, names and elements.
_NUMBER_GAPS = {"None", "none", "Null", "na", "Na", "Nan", "NAN", "N/a", "n.a.", "N.A.", "."}
# Up to so many distinct numbers among text are levels, such as 1, 2 and "3+".
_FEW = 20
_GAP_FIX = "Correct it, or if it marks a gap, give it to `--missing` or `missing=`."

_SPACES = " '’\xa0\u202f"
_NUMBERS = {
    mark: rf"[-+−]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+)(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
_NUMBER = "|".join(_NUMBERS.values())
_AMOUNT = rf"[-(]?[$€£¥₹]? ?(?:{_NUMBER})(?:[-)]|[ \xa0]?[%$€£¥₹°a-z]{{1,3}}| [^\d ]{{1,7}})?"
_INFINITY = r"(?i)[-+]?inf(?:inity)?"

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"((?i:{'|'.join(_MONTHS)}))[a-zA-Z]*\.?"
_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_EITHER_FIRST = r"(\d\d?)[-/](\d\d?)[-/](\d{4}|\d\d)"
# Each with the order of its year, month and day.
_DATES = {
    _YEAR_FIRST: r"\1-\2-\3",
    r"(\d\d?)\.(\d\d?)\.(\d{4})": r"\3-\2-\1",
    r"(\d\d)\.(\d\d)\.(\d\d)": r"\3-\2-\1",
    rf"(\d\d?)[- ]{_MONTH}[- ](\d{{4}}|\d\d)": r"\3-\2-\1",
    rf"{_MONTH} (\d\d?),? (\d{{4}})": r"\3-\1-\2",
}
_OFFSET = r"Z|UTC|[-+]\d\d(?::?\d\d)?"
_TIME = rf"(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[AaPp][Mm]|{_OFFSET})?"
_DATE = rf"(?:{'|'.join([*_DATES, _EITHER_FIRST])})(?:{_TIME})?"


def as_typed(cell: str) -> str:
    """Returns text without its guard against formulas, and with one spelling for each accent."""
    guarded = cell.startswith("'") and re.match(FORMULA, cell)
    return unicodedata.normalize("NFC", cell[1:] if guarded else cell)


def is_data(names: list[str], rows: list[list[str]]) -> bool:
    """Whether the first row of a file looks like the `rows` below it, rather than their names."""
    is_value = re.compile(f"{_NUMBER}|{_DATE}").fullmatch
    columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
    pairs = [pair for pair in zip(names, columns, strict=True) if pair[0] not in {"", *_GAPS}]
    if any(not is_value(name) and any(map(is_value, cells)) for name, cells in pairs):
        return False
    if not (values := [name for name in names if is_value(name)]):
        return sum(name in cells for name, cells in pairs) > max(len(names) / 2, 1)
    # pandas numbers the columns that have no names, and years make names too.
    first = int(values[0]) if values[0].isdecimal() else 0
    counts_up = values == [str(first + step) for step in range(len(values))]
    return not (counts_up and (first == 0 or len(values) > 1 + (first < 1000)))


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def _without(cells: pa.Array, marks: Collection[str]) -> pa.Array:
    return pc.if_else(pc.is_in(cells, pa.array(list(marks), cells.type)), None, cells)


@dataclasses.dataclass
class _Column:
    """The cells of a column that are not gaps, with their lines."""

    name: str
    cells: pa.Array
    lines: np.ndarray

    def refuse(self, wrong: np.ndarray, cause: str, fix: str) -> NoReturn:
        place = int(wrong.argmax())
        raise ValueError(
            f"line {self.lines[place]} has {self.cells[place].as_py()[:60]!r} in column "
            f"{self.name!r}, {cause}. {fix} To keep the column as text, use `--categorical` or "
            "`text=`, and to leave it out, `--drop` or `drop=`."
        )

    def refuse_strays(self, fits: np.ndarray, kind: str) -> None:
        """Stops at cells that would turn a column of one kind into many categories."""
        if fits.all() or not fits.any():
            return
        are_rare = (~fits).sum() <= max(1, len(fits) / 100) < fits.sum()
        levels, other_levels = (len(self.cells.filter(part).unique()) for part in (fits, ~fits))
        if are_rare or levels > max(_FEW, other_levels):
            self.refuse(~fits, f"among {kind}", _GAP_FIX)


@dataclasses.dataclass
class CellReader:
    """Types the columns of one file, with the options of `read_table`."""

    lines: np.ndarray
    missing: Collection[str] | None
    decimal: str | None
    day_first: bool | None
    expects_points: bool
    _marks_seen: set[str] = dataclasses.field(default_factory=set)

    def frame(self, columns: dict[str, pa.ChunkedArray], text: Collection[str]) -> pd.DataFrame:
        """Returns the typed table. It empties `columns` as it goes, to save memory."""
        marks = pa.array(["", *_GAPS, *_NUMBER_GAPS, *(self.missing or ())])
        names, typed, texts = list(columns), {}, {}
        number_gaps, has_empty_cells = set(), False
        # A column of numbers like 1,234 waits for the others to show the decimal mark.
        for name in sorted(names, key=lambda name: not _shows_mark(columns[name][:1000])):
            cells = columns.pop(name).combine_chunks()
            is_gap = pc.is_in(cells, marks).to_numpy(zero_copy_only=False)
            gaps = set(cells.filter(is_gap).unique().to_pylist())
            has_empty_cells |= "" in gaps and not is_gap.all()
            column = _Column(name, cells.filter(~is_gap), self.lines[~is_gap])
            is_text = name in text or (is_gap.all() and gaps & _NUMBER_GAPS)
            values = None if is_text else self._values(column)
            if values is None:
                texts[name] = cells, gaps
                continue
            number_gaps |= gaps
            if is_gap.any():
                nullable = {"i": "Int64", "b": "boolean"}.get(values.dtype.kind, values.dtype)
                values = values.astype(nullable).set_axis(np.flatnonzero(~is_gap))
                values = values.reindex(pd.RangeIndex(len(cells)))
            typed[name] = values
        for name, (cells, gaps) in texts.items():
            if self.missing is None:
                gaps = _text_gaps(name, cells, gaps, number_gaps, has_empty_cells)
            else:
                gaps = set(self.missing)
            coded = _without(cells, {"", *gaps}).dictionary_encode()
            levels = pa.array(map(as_typed, coded.dictionary.to_pylist()), pa.large_string())
            typed[name] = levels.take(coded.indices).to_pandas()
        return pd.DataFrame({name: typed[name] for name in names}, copy=False)

    def _values(self, column: _Column) -> "pd.Series | None":
        """Returns the column as booleans, numbers or dates, or None if it is text."""
        cells = column.cells
        if not len(cells):
            return cells.cast(pa.float64()).to_pandas()
        is_number = _matches(cells, _NUMBER)
        if is_number.all():
            return self._numbers(column)
        if (is_boolean := _matches(cells, "(?i)true|false")).all():
            return pc.equal(pc.ascii_lower(cells), "true").to_pandas()
        if (is_date := _matches(cells, _DATE)).all():
            return self._dates(column)
        if (is_infinite := _matches(cells, _INFINITY)).any() and (is_infinite | is_number).all():
            column.refuse(is_infinite, "which is not finite", _GAP_FIX)
        column.refuse_strays(is_boolean, "booleans")
        column.refuse_strays(is_date, "dates")
        column.refuse_strays(is_number, "numbers")
        is_amount = _matches(cells, _AMOUNT)
        has_unit = is_amount & ~is_number
        if (
            has_unit.any()
            and is_amount.mean() > 0.5
            and len(cells.filter(is_amount).unique()) > _FEW
        ):
            fix = "Save the column as plain numbers, without units, currencies or brackets."
            column.refuse(has_unit, "which is more than a number", fix)
        return None

    def _numbers(self, column: _Column) -> "pd.Series | None":
        cells = column.cells
        if (is_code := _matches(cells, r"0\d+")).any():
            if _holds(cells, ".,"):
                column.refuse(is_code, "a code among fractions", "Remove its leading zeros.")
            return None
        if _holds(cells, ",.+−" + _SPACES):
            mark = self._decimal_mark(column)
            spare = ",.+".replace(mark, "") + _SPACES
            if _holds(cells, spare + ",−"):
                for old, new in ((f"[{spare}]", ""), (",", "."), ("−", "-")):
                    cells = pc.replace_substring_regex(cells, old, new)
        if not _holds(cells, ".eE"):
            try:
                return cells.cast(pa.int64()).to_pandas()
            except pa.ArrowInvalid:
                # Too long for an integer, so a code, whose last digits a float would change.
                return None
        values = cells.cast(pa.float64()).to_pandas()
        if np.isinf(values).any():
            column.refuse(np.isinf(values.to_numpy()), "which is too large", _GAP_FIX)
        is_whole = (values == values.round()).all() and values.abs().max() < 2**53
        return values.astype("int64") if is_whole else values

    def _decimal_mark(self, column: _Column) -> str:
        fix = "Name the decimal mark with `--decimal` or `decimal=`, and use only that one."
        fits = {mark: _matches(column.cells, _NUMBERS[mark]) for mark in self.decimal or ".,"}
        marks = [mark for mark in fits if fits[mark].all()]
        if not marks:
            mark = max(fits, key=lambda mark: fits[mark].sum())
            column.refuse(~fits[mark], f"where the decimal mark is {mark!r}", fix)
        if len(marks) == 1:
            self._marks_seen.add(marks[0])
            return marks[0]
        if len(self._marks_seen) == 1:
            return next(iter(self._marks_seen))
        unclear = _matches(column.cells, ".*,.*" if self.expects_points else ".*[.,].*")
        if unclear.any():
            column.refuse(unclear, "which may have decimals or thousands", fix)
        return "."

    def _dates(self, column: _Column) -> pd.Series:
        coded = column.cells.dictionary_encode()
        cells, places = coded.dictionary, coded.indices.to_numpy()
        forms = {
            _EITHER_FIRST: r"\3-\2-\1" if self._is_day_first(column) else r"\3-\1-\2",
            **_DATES,
        }
        # The mark keeps a date that is already in order from matching another form.
        steps = [(rf"^{form}(?:T|,? |$)", f"@{order} ") for form, order in forms.items()]
        steps += [(f"(?i)-{name}-", f"-{number}-") for number, name in enumerate(_MONTHS, 1)]
        # Excel's rule for years of two digits.
        steps += [(r"^@([0-2]\d-)", r"20\1"), (r"^@(\d\d-)", r"19\1"), ("^@| $", "")]
        steps += [(" ?UTC$", "Z"), (r"( \d+:\d+) ?([AaPp])", r"\1:00\2"), (" ([AaPp])", r"\1")]
        for pattern, replacement in steps:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        has_offset = _matches(cells, rf".*:.*(?:{_OFFSET})")
        if has_offset.any() and not has_offset.all():
            cause = "without the time zone that others have"
            column.refuse(~has_offset[places], cause, "Give one to all or to none.")
        offsets = pc.replace_substring_regex(cells.filter(has_offset), r"^\S* [\d:. ]*", "")
        form = "%Y-%m-%d %I:%M:%S%p" if _matches(cells, ".*[Mm]").any() else "ISO8601"
        dates = pd.to_datetime(
            cells.to_pandas(), format=form, errors="coerce", utc=len(offsets.unique()) > 1
        )
        if dates.isna().any():
            fix = (
                "Correct it, or set the order with `--day-first`, `--month-first` or `day_first=`."
            )
            column.refuse(dates.isna().to_numpy()[places], "which is not a valid date", fix)
        dates = dates if dates.dt.nanosecond.any() else dates.dt.as_unit("us")
        return dates.take(places).reset_index(drop=True)

    def _is_day_first(self, column: _Column) -> bool:
        if self.day_first is not None:
            return self.day_first
        unclear = _matches(column.cells, rf"{_EITHER_FIRST}(?:{_TIME})?")
        cells, no_month = column.cells.filter(unclear), r"(?:1[3-9]|[23]\d)"
        days_first = _matches(cells, rf"{no_month}\D.*").sum()
        months_first = _matches(cells, rf"\d+\D{no_month}\D.*").sum()
        if unclear.any() and not days_first + months_first:
            fix = "Say which with `--day-first`, `--month-first` or `day_first=`."
            column.refuse(unclear, "which may start with the day or the month", fix)
        return bool(days_first > months_first)


def _holds(cells: pa.Array, characters: str) -> bool:
    """Whether any cell has one of the characters. Searching them as one is many times faster."""
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), "")[0].as_py()
    return any(character in joined for character in characters)


def _shows_mark(cells: pa.ChunkedArray) -> bool:
    return bool((_matches(cells, _NUMBERS["."]) != _matches(cells, _NUMBERS[","])).any())


def _text_gaps(
    name: str, cells: pa.Array, found: set[str], number_gaps: set[str], has_empty_cells: bool
) -> set[str]:
    """Returns which of the marks `found` in a column of text are gaps, and not categories."""
    if "" in found:
        return set()
    gaps = found & _GAPS
    others = _without(cells, found).drop_null()
    if "NA" in gaps and len(others) and _matches(others, "[A-Z]{2}").all():
        gaps.remove("NA")  # Namibia, or North America.
    if has_empty_cells:
        return gaps & number_gaps
    if guessed := sorted(gaps - number_gaps):
        warnings.warn(
            f"{guessed[0]!r} in column {name!r} is read as a missing value. If it is a category, "
            "pass `--missing ''` or `missing=[]`.",
            stacklevel=4,
        )
    return gaps
