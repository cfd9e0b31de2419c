"""Writing a table file batch by batch."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from keras_calgan.data.schema import Name
from keras_calgan.data.table_cells import FORMULA
from keras_calgan.data.table_files import ENDINGS
from keras_calgan.types import FilePath


def write_table(
    path: FilePath, batches: Iterable[pd.DataFrame], ending: str, whole_days: Collection[Name] = ()
) -> None:
    """Writes batches with the same columns as one file, of the kind that `ending` names.

    In CSV and TSV, the columns in `whole_days` are written without a time.
    """
    if (ending := ending.lower()) not in ENDINGS:
        raise ValueError(f"A table's name must end in one of {', '.join(ENDINGS)}, not {ending!r}.")
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        raise ValueError("There are no rows to write.")
    batches = itertools.chain([first], batches)
    if ending == ".parquet":
        _write_parquet(Path(path), map(_table, batches))
        return
    separator = "," if ending == ".csv" else "\t"
    with open(path, "wb") as file:
        _write_rows(file, [_guarded(pa.array([str(name)])) for name in first.columns], separator)
        for batch in batches:
            columns = [_cells(column, name in whole_days) for name, column in batch.items()]
            _write_rows(file, columns, separator)


def _array(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        # Categories of mixed types, such as 1, 2 and "more".
        array = pa.array(column.astype("string"))
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _cells(column: pd.Series, whole_days: bool) -> pa.Array:
    array = _array(column)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_boolean(array.type):
        return pc.if_else(array, "True", "False")
    if pa.types.is_integer(array.type):
        return array.cast(pa.string())
    if pa.types.is_floating(array.type):
        array = array.cast(pa.float32()) if array.type == pa.float16() else array
        # Arrow would write -0, and 1e+10.
        is_whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**53))
        whole = array.cast(pa.int64(), safe=False)
        return pc.if_else(is_whole, whole.cast(pa.string()), array.cast(pa.string()))
    if pa.types.is_timestamp(array.type):
        if whole_days and array.type.tz is None:
            return array.cast(pa.date32()).cast(pa.string())
        return pc.replace_substring_regex(array.cast(pa.string()), r"\.0+(\D|$)", r"\1")
    coded = _array(column.astype("string")).cast(pa.string()).dictionary_encode()
    return _guarded(coded.dictionary).take(coded.indices)


def _guarded(cells: pa.Array) -> pa.Array:
    """Returns text as cells that neither a spreadsheet nor a separator can break into."""
    is_negative = pc.match_substring_regex(cells, r"^-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    cells = pc.if_else(is_negative, cells, pc.replace_substring_regex(cells, f"^{FORMULA}", r"'\0"))
    # Arrow's own writer quotes all text or none, and booleans and dates are text by now.
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, '[",;|\t\r\n]'), quoted, cells)


def _write_rows(file: BinaryIO, columns: list[pa.Array], separator: str) -> None:
    rows = pc.binary_join_element_wise(*columns, separator, null_handling="replace")
    # The gap of a lone column would otherwise be a blank line, which readers skip.
    file.write("".join([(row or '""') + "\n" for row in rows.to_pylist()]).encode())


def _table(batch: pd.DataFrame) -> pa.Table:
    arrays = [_array(column) for _, column in batch.items()]
    # These notes let pandas restore its own dtypes, such as Int64.
    empty = batch.iloc[:0].astype(dict.fromkeys(batch.select_dtypes("category"), object))
    empty.attrs = {}
    notes = pa.Schema.from_pandas(empty, preserve_index=False).metadata
    return pa.table(arrays, names=[*map(str, batch.columns)], metadata=notes)


def _write_parquet(path: Path, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    writer = pq.ParquetWriter(path, first.schema)
    try:
        for table in itertools.chain([first], tables):
            pairs = zip(writer.schema, table.schema, strict=True)
            schema = pa.schema(itertools.starmap(_common_field, pairs), first.schema.metadata)
            if schema != writer.schema:
                # Only now does a column of Python objects show its type, so start the file again.
                writer.close()
                earlier = path.replace(path.with_name(f"{path.name}.earlier"))
                writer = pq.ParquetWriter(path, schema)
                with pq.ParquetFile(earlier) as file:
                    for group in range(file.num_row_groups):
                        writer.write_table(file.read_row_group(group).cast(schema))
                earlier.unlink()
            writer.write_table(table.cast(schema))
    finally:
        writer.close()


def _common_field(old: pa.Field, new: pa.Field) -> pa.Field:
    try:
        return pa.unify_schemas([pa.schema([old]), pa.schema([new])], promote_options="permissive")[
            0
        ]
    except pa.ArrowTypeError:
        return old.with_type(pa.string())
