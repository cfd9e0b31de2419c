"""Refusing the columns of a table that name its rows: identifiers and free text."""

import re

import numpy as np

from keras_calgan.data.schema import Column

MOST_CATEGORIES = 1000
_ID_NAME = re.compile(r"(^|[^a-zA-Z])(?i:id|uuid|ssn|key)$|[a-z]I[dD]$|^(?i:id)[^a-zA-Z]")
_DROP = "Leave it out with `--drop {name}` or `frame.drop(columns={name!r})`"


def check_categories(column: Column, counts: np.ndarray, is_stated: bool) -> None:
    """Refuses categories that stand for single rows. `counts` has one entry for each."""
    rows, distinct = int(counts.sum()), int(np.count_nonzero(counts))
    drop = _DROP.format(name=column.name)
    if np.sum(counts == 1) > rows / 2:
        raise ValueError(
            f"Column {column.name!r} looks like identifiers or free text: most of its values occur "
            f"only once, and the model would store them and give them away. {drop}."
        )
    if max(distinct, len(counts) * column.is_declared) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {len(counts):,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. {drop}, or group its rarer values."
        )
    if distinct > max(50, rows / 3) and not is_stated:
        raise ValueError(
            f"Column {column.name!r} looks like identifiers: it has {distinct:,} values in "
            f"{rows:,} rows, and the model would store them. {drop}. If they may be stored, name "
            "it in `--categorical` or `data.Tables(categorical=...)`."
        )


def check_numbers(column: Column, values: np.ndarray, is_stated: bool) -> None:
    """Refuses whole numbers that are serial numbers or codes, unless the user says otherwise."""
    values = values[~np.isnan(values)]
    if not len(values) or (values != values.round()).any():
        return
    drop = _DROP.format(name=column.name)
    if "int" in column.dtype.lower() and np.abs(values).max() >= 2**53:
        raise ValueError(
            f"Column {column.name!r} has integers of 16 digits or more, which look like "
            f"identifiers and cannot be learned exactly. {drop}, or convert it to floats."
        )
    unique_share = np.sum(np.unique(values, return_counts=True)[1] == 1) / len(values)
    low, high, steps = values.min(), values.max(), np.diff(values)
    counts_up = (steps >= 0).all() or high - low < 3 * len(values)
    is_code = low >= 10**6 and len(f"{low:.0f}") == len(f"{high:.0f}")
    by_form = len(values) >= 30 and unique_share > 0.9 and (counts_up or is_code)
    by_name = unique_share > 0.5 and _ID_NAME.search(str(column.name))
    if (by_form or by_name) and not is_stated:
        raise ValueError(
            f"Column {column.name!r} looks like identifiers: most of its whole numbers occur only "
            f"once. {drop}. If it is a quantity, name it in `--numeric` or "
            "`data.Tables(numeric=...)`."
        )
