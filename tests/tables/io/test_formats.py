"""Parquet, workbooks, gzip and standard input."""

import gzip
import io
import sys
from datetime import date, datetime, time

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from deltarule import InputError, read_table
from deltarule.tables.limits import MAX_COLUMNS

TABLE = pl.DataFrame(
    {
        "name": ["Ada", "NA", None],
        "size": [1 / 7, None, 1.5e-12],
        "mass": [1.234, 2.345, 3.456],
        "count": [1, 2, 30],
        "zip": ["007", "118", "020"],
    }
)
TEMPORAL_TABLE = pl.DataFrame(
    {
        "day": [date(2020, 1, 2), None, date(1999, 12, 31)],
        "timestamp": [datetime(2020, 1, 2, 3, 4, 5), datetime(2020, 1, 3), None],
        "time": [time(3, 4), time(0), time(18, 30)],
        "x": [1, 2, 3],
    }
)


def write_table(table, path):
    writers = {".csv": table.write_csv, ".parquet": table.write_parquet, ".xlsx": table.write_excel}
    writers[path.suffix](path)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_format_is_detected_from_contents(tmp_path, monkeypatch, suffix):
    path = write_table(TABLE, tmp_path / f"table{suffix}")
    (tmp_path / "compressed").write_bytes(gzip.compress(path.read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    for source in (path, tmp_path / "compressed", "-"):
        assert_frame_equal(read_table(source), TABLE, rel_tol=1e-14, abs_tol=0)


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_typed_dates_and_numbers_are_preserved(tmp_path, suffix):
    assert_frame_equal(
        read_table(write_table(TEMPORAL_TABLE, tmp_path / f"times{suffix}")), TEMPORAL_TABLE
    )
    path = write_table(TABLE, tmp_path / f"table{suffix}")
    assert read_table(path, decimal=",")["mass"].to_list() == TABLE["mass"].to_list()


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_numbers_stored_as_text_use_the_decimal_separator(tmp_path, suffix):
    table = pl.DataFrame({"a": ["1,5", "2"], "b": ["1.200", "3.456"], "c": [1.234, 2.345]})
    path = write_table(table, tmp_path / f"table{suffix}")
    with pytest.raises(InputError, match="decimal=','"):
        read_table(path)
    assert read_table(path, decimal=",").rows() == [(1.5, 1200, 1.234), (2, 3456, 2.345)]


def test_parquet_dtypes_match_their_csv_form(tmp_path):
    table = pl.DataFrame(
        {
            "float32": pl.Series([0.1, float("nan"), 3], dtype=pl.Float32),
            "flag": [True, None, False],
            "kind": pl.Series(["a", "b", "a"], dtype=pl.Categorical),
            "price": pl.Series(["1.50", "2.25", None]).cast(pl.Decimal(5, 2)),
            "small": pl.Series([1, 2, None], dtype=pl.UInt8),
            "^.*$": [None, None, None],
        }
    )
    expected = read_table(write_table(table, tmp_path / "table.csv"))
    assert expected["float32"].to_list() == [0.1, None, 3]
    assert read_table(write_table(table, tmp_path / "table.parquet")).rows() == expected.rows()


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        names = ["Old", "Blank", "Notes", "Data", "Other"]
        hidden, _, notes, data, other = map(book.add_worksheet, names)
        notes.write_column(0, 0, ["Read me", "Exported on Monday"])
        hidden.write_row(0, 0, ["x", 1])
        data.activate()
        hidden.hide()
        rows = [["Survey"], [], ["a", "b"], [1e-12, "x"], [], ["?", "y"], [3, "x"]]
        for index, row in enumerate(rows):
            data.write_row(1 + index, 2, row)
        for index, row in enumerate([["x", 1], ["y", 2], ["z", 2], ["Total", 5]]):
            other.write_row(index, 0, row)
    return tmp_path / "book.xlsx"


def test_first_visible_table_sheet_is_the_default(workbook, caplog):
    assert read_table(workbook).to_dict(as_series=False) == {
        "a": [1e-12, None, 3],
        "b": ["x", "y", "x"],
    }
    assert "Read the sheet 'Data'" in caplog.text


def test_sheet_is_selected_by_name_or_number(workbook):
    with pytest.raises(InputError, match=r"Row 4 .*totals.*skip_lines=\[4\]"):
        read_table(workbook, sheet="other")
    assert read_table(workbook, sheet=5, skip_lines=[4])["1"].to_list() == [1, 2, 2]
    with pytest.raises(InputError, match=r"no sheet 'Third'.*'Other'"):
        read_table(workbook, sheet="Third")
    with pytest.raises(InputError, match="empty"):
        read_table(workbook, sheet="Blank")


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_truncated_file_is_reported_as_corrupt(tmp_path, suffix, compress):
    path = write_table(TABLE, tmp_path / f"table{suffix}")
    path.write_bytes(compress(path.read_bytes())[:200])
    with pytest.raises(InputError, match="corrupt"):
        read_table(path)


def test_parquet_file_over_the_column_limit_is_rejected(tmp_path):
    table = pl.DataFrame(schema={f"x{index}": pl.Int8 for index in range(MAX_COLUMNS + 1)})
    with pytest.raises(InputError, match="20,001 columns, and the limit is 20,000"):
        read_table(write_table(table, tmp_path / "table.parquet"))
