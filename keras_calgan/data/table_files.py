"""Reading a table file: finding its header, rows and columns. `table_cells` gives them types."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from keras_calgan.data import table_cells
from keras_calgan.data.schema import MOST_COLUMNS
from keras_calgan.types import FilePath

ENDINGS = (".csv", ".tsv", ".parquet")
_CELLS_AT_ONCE = 200_000
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_TITLE_FIX = "If a title or notes stand above the column names, delete them."

# A row's first line in the file, and its cells.
_Row = tuple[int, list[str]]


def is_table_file(path: FilePath) -> bool:
    """Whether a path names a table, by its ending."""
    return Path(path).suffix.lower() in ENDINGS and not Path(path).expanduser().is_dir()


def read_table(
    path: FilePath,
    *,
    text: Collection[Hashable] = (),
    drop: Collection[Hashable] = (),
    missing: Collection[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    header: bool | None = None,
) -> pd.DataFrame:
    """Reads a CSV, TSV or Parquet file into typed columns, or says what is wrong with it.

    Only `drop` changes how a Parquet file is read, since it has its own types.

    Example:
        ```python
        frame.to_csv("homes.csv", sep=";", decimal=",", index=False)
        homes = kc.data.read_table("homes.csv", drop=["listed"])
        ```

    Args:
        path: The file.
        text: Columns that stay text, even if they look like numbers or dates.
        drop: Columns to leave out.
        missing: What marks a gap, besides an empty cell. Text columns then have no other marks.
        encoding: The file's encoding, if it is not UTF-8.
        decimal: The decimal mark, "." or ",", if the numbers do not show it.
        day_first: Whether 01/02/2024 is in February, if its column does not show it.
        header: Whether the first row names the columns. If not, they are "0", "1" and so on.
    """
    path = Path(path).expanduser()
    texts, dropped = [*map(str, text)], [*map(str, drop)]
    if path.suffix.lower() not in ENDINGS:
        raise ValueError(
            f"Cannot read {path}: a table's name must end in one of {', '.join(ENDINGS)}. "
            'In a spreadsheet, save the sheet as "CSV UTF-8".'
        )
    if decimal not in (None, ".", ","):
        raise ValueError(f'`--decimal` or `decimal=` must be "." or ",", but is {decimal!r}.')
    try:
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path, texts, dropped)
        with _open_text(path, encoding or "utf-8") as file:
            separator = _separator(file, "\t" if path.suffix.lower() == ".tsv" else ",")
            columns, lines = _read_columns(_rows(file, separator), texts, dropped, header)
        # Semicolons are a sign of countries where 1.234 may be over a thousand.
        reader = table_cells.CellReader(lines, missing, decimal, day_first, separator != ";")
        return reader.frame(columns, texts)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from None


def _check_names(names: list[str], text: list[str], drop: list[str]) -> None:
    kept = [name for name in names if name not in drop]
    if len(kept) > MOST_COLUMNS:
        raise ValueError(
            f"it has {len(kept):,} columns, and the limit is {MOST_COLUMNS:,}. Remove some."
        )
    if unknown := [name for name in text + drop if name not in names]:
        raise ValueError(f"it has no column {unknown[0]!r}. Its columns are {names}.")
    if not kept:
        raise ValueError("no column is left. Give fewer to `--drop` or `drop=`.")
    name, count = Counter(kept).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} columns are named {name!r}. Give each its own name.")


def _read_parquet(path: Path, text: list[str], drop: list[str]) -> pd.DataFrame:
    with path.open("rb") as source:
        try:
            file = pq.ParquetFile(source)
            names = [name for name in file.schema_arrow.names if "__index_level_" not in name]
            _check_names(names, text, drop)
            table = file.read([name for name in names if name not in drop])
        except (pa.ArrowException, OSError) as error:
            raise ValueError(
                f"it is damaged, or is not Parquet. Export it again. {error}"
            ) from None
    if not table.num_rows:
        raise ValueError("it has no rows.")
    frame = table.to_pandas(date_as_object=False)
    # An index with a name is a column of the file like any other.
    frame = frame.reset_index(drop=not set(frame.index.names) <= set(names))
    frame.columns = frame.columns.map(str)
    for name in frame.columns:
        column = table[name]
        if pa.types.is_nested(column.type):
            raise ValueError(
                f"column {name!r} holds {column.type}, not single values. "
                "Leave it out with `--drop` or `drop=`."
            )
        if pa.types.is_decimal(column.type):
            frame[name] = column.cast(pa.string()).cast(pa.float64()).to_numpy()
        elif column.null_count and (pa.types.is_integer(column.type) or column.type == pa.bool_()):
            # Without pandas' own notes in the file, these arrive as floats and objects.
            dtype = pd.array(column.drop_null().to_numpy()).dtype
            frame[name] = dtype.__from_arrow__(column)
    return frame


@contextlib.contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        file = path.open(encoding=encoding, newline="")
    except LookupError:
        raise ValueError(f"`--encoding` or `encoding=` is {encoding!r}, which is unknown") from None
    limit = csv.field_size_limit(2**27)
    try:
        yield file
    except UnicodeError:
        raise ValueError(
            f'it is not {encoding} text. Save it as "CSV UTF-8", or name its encoding with '
            '`--encoding` or `encoding=`: utf-16 for Excel\'s "Unicode Text", and often cp1252 '
            'for its plain "CSV".'
        ) from None
    finally:
        csv.field_size_limit(limit)
        file.close()


def _lines(file: TextIO) -> Iterator[str]:
    file.seek(0)
    first = file.readline().removeprefix("\ufeff")
    if "\0" in first:
        raise UnicodeError
    return itertools.chain([first], file)


def _separator(file: TextIO, usual: str) -> str:
    """Returns the separator that splits the most of the first rows into equally many cells."""
    start = list(itertools.islice(_lines(file), 50))
    if stated := re.match(r'"?sep=(.)', start[0]):
        return stated[1]

    def agreement(separator: str) -> int:
        rows = csv.reader(start, delimiter=separator, skipinitialspace=True)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    # `csv.Sniffer` prefers the comma in a tie, although it is then the decimal mark.
    best = max("\t;,|", key=agreement)
    return best if agreement(best) else usual


def _rows(file: TextIO, separator: str) -> Iterator[_Row]:
    # Strict, or else a quote that is never closed would swallow the rows after it.
    reader = csv.reader(_lines(file), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if line > 1 or not "".join(cells).startswith("sep="):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"the row on line {line} has unmatched quotes ({error}). Put quotes around the "
            "whole cell, and double those inside it."
        ) from None


def _is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def _read_columns(
    rows: Iterator[_Row], text: list[str], drop: list[str], header: bool | None
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    """Returns the cells of each column without padding, and each row's line."""
    top = next((row for row in rows if not _is_blank(row[1])), None)
    if top is None:
        raise ValueError("it is empty.")
    titles = [table_cells.as_typed(cell.strip()) for cell in top[1]]
    if header is False:
        titles, rows = [*map(str, range(len(titles)))], itertools.chain([top], rows)
    while not titles[-1]:
        titles.pop()
    rows = _even_rows(rows, top, len(titles))
    names = [title or f"Unnamed: {place}" for place, title in enumerate(titles)]
    start = list(itertools.islice(rows, 1 if len(titles) > 2 * MOST_COLUMNS else 100))
    if not start:
        raise ValueError("it has column names, but no rows.")
    if header is None and table_cells.is_data(titles, [cells for _, cells in start]):
        raise ValueError(
            f"line {top[0]} looks like data, not column names: {titles[:5]}. Add a row of names, "
            "or pass `--no-header` or `header=False`. If they are names, pass `--header` or "
            "`header=True`."
        )
    _check_names(names, text, drop)

    chunks: dict[int, list[pa.Array]] = {i: [] for i, name in enumerate(names) if name not in drop}
    lines, rows = [], itertools.chain(start, rows)
    while block := list(itertools.islice(rows, max(_CELLS_AT_ONCE // len(names), 1))):
        flat = pa.array([cells for _, cells in block], pa.list_(pa.string())).flatten()
        for place, column in chunks.items():
            cells = flat.take(np.arange(place, len(flat), len(names)))
            column.append(pc.utf8_trim(cells, " \t\r\n\0\xa0\u3000"))
        lines.append(np.array([line for line, _ in block]))
        last_line, last = block[-1]

    columns = {}
    for place, column in chunks.items():
        name, cells = names[place], pa.chunked_array(column)
        is_index = place == 0 and name == "Unnamed: 0" and name not in text
        if is_index and len(chunks) > 1 and pc.all(pc.ascii_is_decimal(cells)).as_py():
            continue
        if titles[place]:
            columns[name] = cells
        elif pc.any(pc.not_equal(cells, "")).as_py():
            raise ValueError(
                f"column {place + 1} has no name on line {top[0]}. Name it, or give {name!r} to "
                f"`--drop` or `drop=`. {_TITLE_FIX}"
            )
    _refuse_totals(last_line, dict(zip(names, last, strict=True)), columns, text)
    return columns, np.concatenate(lines)


def _even_rows(rows: Iterable[_Row], top: _Row, width: int) -> Iterator[_Row]:
    """Yields the rows that are not blank, without the empty columns at their ends."""
    lengths: tuple[int, ...] = ()
    for line, cells in rows:
        # In a table of one column, `""` is a gap.
        if _is_blank(cells) and not len(cells) == len(top[1]) == 1:
            continue
        # One row with a spare cell has a stray separator, even if that cell is empty.
        lengths = lengths or (width, len(top[1]), max(width, len(cells)))
        if len(cells) not in lengths or not _is_blank(cells[width:]):
            raise ValueError(
                f"line {line} has {len(cells)} cells, starting with {cells[0][:40]!r}, but line "
                f"{top[0]} names {width}. Give each row one cell for each column, with quotes "
                f"around cells that contain the separator. {_TITLE_FIX}"
            )
        del cells[width:]
        yield line, cells


def _refuse_totals(
    line: int, last: dict[str, str], columns: dict[str, pa.ChunkedArray], text: list[str]
) -> None:
    name = next((name for name, cell in last.items() if cell.strip()), None)
    if name is None or name in text or not _TOTALS.fullmatch(label := last[name].strip()):
        return
    if name not in columns or pc.sum(pc.equal(columns[name], label)).as_py() == 1:
        raise ValueError(
            f"line {line} starts with {label!r}, like a row of totals. Delete it, or if it is "
            f"data, give {name!r} to `--categorical` or `text=`."
        )
