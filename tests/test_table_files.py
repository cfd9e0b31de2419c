"""Table files as people save them, and as we write them."""

import csv
import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from keras_calgan.data.table_files import ENDINGS, read_table
from keras_calgan.data.table_writing import write_table

CLEAN = """town,zip,price,rooms,sold,day
Zürich,08001,1234.5,3,True,2024-01-31
,10115,-0.25,,False,2024-02-01
Bern,03011,7,2,True,
"""
EXPECTED = pd.DataFrame(
    {
        "town": ["Zürich", None, "Bern"],
        "zip": ["08001", "10115", "03011"],
        "price": [1234.5, -0.25, 7],
        "rooms": pd.array([3, None, 2], "Int64"),
        "sold": [True, False, True],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", None]).as_unit("us"),
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_gaps(mark):
    return "\n".join(",".join(c or mark for c in row.split(",")) for row in CLEAN.splitlines())


def with_dates(first, second):
    return CLEAN.replace("2024-01-31", first).replace("2024-02-01", second)


def column(*cells):
    return "x,y\n" + "".join(f'"{cell}",1\n' for cell in cells)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "exponent and minus": CLEAN.replace("1234.5", "1.2345E+03").replace("-0.", "−0."),
    "whole floats": CLEAN.replace(",3,", ",3.0,"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": '\ufeff"town"' + CLEAN[4:],
    "sep line": "sep=;\n" + GERMAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "padding": CLEAN.replace(",", " , ").replace("Bern", ' "Bern"').replace('" ,', '",'),
    "index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "accents apart": CLEAN.replace("ü", "u\u0308"),
    "capitals": CLEAN.replace("True", "TRUE").replace("False", "false"),
    "day first": with_dates("31/01/2024", "01/02/2024"),
    "month first": with_dates("1/31/24", "2/1/24"),
    "dotted dates": with_dates("31.01.2024", "1.2.2024"),
    "month names": with_dates("31-Jan-24", '"February 1, 2024"'),
    **{mark: with_gaps(mark) for mark in ["NA", "N/A", "null", "#N/A", "NaN", "?"]},
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_give_the_clean_table(read, form):
    assert_frame_equal(read(SAVED[form], "TABLE.CSV"), EXPECTED)


REFUSED = [
    ("", "is empty"),
    ("a,b\n", "no rows"),
    (CLEAN.encode("utf-16"), "`--encoding` or `encoding=`: utf-16"),
    ("a,b\n1,2".encode("utf-16-le"), "`--encoding`"),
    (CLEAN.encode("cp1252"), "cp1252"),
    ("Sales\n\n" + CLEAN, "line 3 has 6 cells.*title"),
    ("Sales\n\n" + GERMAN, "line 3 has 6 cells.*title"),
    ("Sales,,,,,\n" + CLEAN, "line 2 has 6 cells.*title"),
    ('a,b\n"x\ny",2\n\n3\n', "line 5 has 1 cells"),
    ("a,b,c\n1,x,z\n2,x,y,\n", "line 3 has 4 cells"),
    ('a,b\n1,"x\n2,y\n', "line 2 has unmatched quotes"),
    ("a,a\n1,2\n", "2 columns are named 'a'"),
    ("a,,c\n1,2,3\n", "column 2 has no name"),
    (CLEAN.partition("\n")[2], "line 1 looks like data"),
    ("red,big\nblue,big\nred,small\n", "line 1 looks like data"),
    (CLEAN + "Total,,1241.25,5,,\n", "line 5 .* totals"),
    (column(1, 2, 3, "ca. 4"), "line 5 has 'ca. 4' in column 'x', among numbers"),
    (column(*range(30), *["unknown"] * 90), "line 32 has 'unknown'"),
    (column(1, 2, 3, "-inf", "inf", 4), "'-inf' .* finite"),
    (column(1, "1e999"), "too large"),
    (column(*(f"${n}.50" for n in range(30))), "plain numbers"),
    (column(*range(15), *(f"({n})" for n in range(9))), r"'\(0\)' .*plain numbers"),
    (column("250.1", "008"), "'008' .* a code"),
    (column("1,234", "12"), "'1,234' .*`--decimal`"),
    ("x;y\n1.234;1\n", "'1.234' .*`--decimal`"),
    (column("1.5", "2.5", "3,5"), "line 4 has '3,5'"),
    (column("01/02/2024", "03/04/2024"), "'01/02/2024' .*`--day-first`"),
    (column("13/01/2024", "14/01/2024", "01/15/2024"), "line 4 .* not a valid date"),
    (column("2024-01-01", "2024-01-02", "soon"), "'soon' .* among dates"),
    (column("2024-01-01 10:00Z", "2024-01-01 10:00"), "line 3 .* time zone"),
    (",".join(f"c{n}" for n in range(1001)) + "\n" + "1," * 1000 + "1", "limit is 1,000"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[case[1] for case in REFUSED])
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "CSV"), ("a.parquet", "not Parquet")])
def test_other_kinds_of_file_are_named(read, name, message):
    with pytest.raises(ValueError, match=message):
        read(b"PK\3\4" * 9, name)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (column("é").encode("utf-16"), {"encoding": "utf-16"}, ["é"]),
        (column("1,234"), {"decimal": ","}, [1.234]),
        (column("1,234"), {"decimal": "."}, [1234]),
        ("x;y\n1.234;0,5\n", {}, [1234]),
        (column("1.234"), {}, [1.234]),
        (column("01/02/2024"), {"day_first": True}, [pd.Timestamp("2024-02-01")]),
        (column("01/02/2024"), {"day_first": False}, [pd.Timestamp("2024-01-02")]),
        (column("1/13/85 1:05 PM"), {}, [pd.Timestamp("1985-01-13 13:05")]),
        (column("2024/1/2 8:05"), {}, [pd.Timestamp("2024-01-02 08:05")]),
        (
            column("2024-01-01T10:00:00+01:00", "2024-07-01 10:00:00.5+0200"),
            {},
            [pd.Timestamp("2024-01-01 09:00Z"), pd.Timestamp("2024-07-01 08:00:00.5Z")],
        ),
        (column(1, -999), {"missing": ["-999"]}, [1, None]),
        (column("1.50", "2"), {"text": ["x"]}, ["1.50", "2"]),
        (column(2**62 + 1, ""), {}, [2**62 + 1, None]),
        (column(10**20 + 1, 3), {}, [str(10**20 + 1), "3"]),
        (column(0, 1, 2, "3+", "3+"), {}, ["0", "1", "2", "3+", "3+"]),
        (column("true", "NA"), {}, [True, None]),
        ("x,y\nDE,1\nNA,NA\n", {}, ["DE", "NA"]),
        ("x,y\nMild,1\nNone,None\n", {}, ["Mild", "None"]),
        (column("None", ""), {}, ["None", None]),
        (column("", ""), {"text": ["x"]}, [None, None]),
        ("x,y\nYes,1\nN/A,\n", {}, ["Yes", "N/A"]),
        (column("Yes", "N/A"), {"missing": []}, ["Yes", "N/A"]),
        ("x,y,y\n1,inf,01/02/2024\n", {"drop": ["y"]}, [1]),
        ("x,2020,2021\na,1,2\n", {}, ["a"]),
        ("x,5,9\na,1,2\n", {"header": True}, ["a"]),
        ("7,b\n8,c\n", {"header": False}, [7, 8]),
    ],
)
def test_values(read, content, options, expected):
    values = read(content, **options).iloc[:, 0]
    assert [None if pd.isna(value) else value for value in values] == expected


def test_a_guess_at_gaps_in_text_is_announced(read):
    with pytest.warns(UserWarning, match="'NA' in column 'x'"):
        assert read(column("Private", "NA")).x.isna().tolist() == [False, True]


def test_a_wrong_name_lists_the_columns(read):
    with pytest.raises(ValueError, match="no column 'Town'.*'town', 'zip'"):
        read(CLEAN, drop=["Town"])


def test_lines_are_counted_over_blocks(read, monkeypatch):
    monkeypatch.setattr("keras_calgan.data.table_files._CELLS_AT_ONCE", 14)
    assert read(column(*range(150))).x.tolist() == list(range(150))
    with pytest.raises(ValueError, match="line 152 has 'oops'"):
        read(column(*range(150), "oops"))


def test_parquet_from_other_programs(tmp_path):
    path = tmp_path / "table.parquet"
    columns = {
        "id": [2**62 + 1, None],
        "ok": [True, None],
        "day": [datetime.date(2024, 1, 31)] * 2,
        "cost": [decimal.Decimal("1.10")] * 2,
        "tags": [[1], []],
    }
    pq.write_table(pa.table(columns), path)
    with pytest.raises(ValueError, match="'tags'.*`--drop`"):
        read_table(path)
    frame = read_table(path, drop=["tags"])
    assert frame.iloc[0].tolist() == [2**62 + 1, True, pd.Timestamp("2024-01-31"), 1.1]
    assert frame.ok.dtype == "boolean"


def test_a_parquet_index_is_data_only_if_it_has_a_name(tmp_path):
    path = tmp_path / "table.parquet"
    for frame in (EXPECTED.set_axis([7, 3, 5]), EXPECTED.set_index("town")):
        frame.to_parquet(path)
        assert_frame_equal(read_table(path), EXPECTED)


def test_written_text_is_plain(tmp_path):
    frame = EXPECTED.copy()
    write_table(tmp_path / "out", [frame[:1], frame[1:2], frame[2:2], frame[2:]], ".CSV", ["day"])
    assert (tmp_path / "out").read_bytes() == CLEAN.encode()


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    "frame",
    [
        EXPECTED,
        EXPECTED[["rooms"]],
        pd.DataFrame({"a;b": ["x;y", "p|q", 'say "a,b"\n\tnow']}),
        pd.DataFrame({"x": [0.1 + 0.2, 1e-300, 1e22, 12345678901.0, np.nan]}),
        pd.DataFrame({"at": EXPECTED.day.dt.tz_localize("UTC"), "n": [1, 2, 3]}),
    ],
)
def test_round_trip(tmp_path, frame, ending):
    path = tmp_path / f"out{ending}"
    write_table(path, [frame[i : i + 1] for i in range(len(frame))], ending)
    assert_frame_equal(read_table(path), frame, check_exact=True)


@pytest.mark.parametrize("ending", ENDINGS)
def test_objects_categories_and_numbered_columns(tmp_path, ending):
    frame = pd.DataFrame(
        {
            0: pd.Series([None, True, False], dtype=object),
            1: pd.Series([1, 2, "more"], dtype=object),
            2: pd.Categorical([None, "a", "b"]),
            3: np.float32([0.1, 0.2, 0.3]),
        }
    )
    path = tmp_path / f"out{ending}"
    write_table(path, [frame[:1], frame[1:2], frame[2:]], ending)
    assert list(tmp_path.iterdir()) == [path]
    back = read_table(path, text=[1])
    assert back.columns.tolist() == ["0", "1", "2", "3"]
    if ending == ".parquet":
        assert back.dtypes.tolist()[2:] == ["category", "float32"]
    expected = [False, "more", "b", np.float32(0.3) if ending == ".parquet" else 0.3]
    assert back.iloc[2].tolist() == expected
    assert back.iloc[0].isna().tolist() == [True, False, True, False]


def test_formulas_stay_text_and_come_back(tmp_path):
    risky = ["=1+1", "+1", "-a", "-1+1", "@x", "\tx", "\rx", " =1", "'=1"]
    harmless = ["<=50K", "-1.5", "'tis"]
    frame = pd.DataFrame({"=name": risky + harmless, "n": -3})
    path = tmp_path / "out.csv"
    write_table(path, [frame], ".csv")
    with path.open(newline="") as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows] == [f"'{cell}" for cell in ["=name", *risky]] + harmless
    assert rows[1][1] == "-3"
    assert_frame_equal(read_table(path), frame)
