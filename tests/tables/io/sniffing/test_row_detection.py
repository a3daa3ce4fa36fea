"""Detection of headers, and of titles, units, totals and footnotes."""

import re

import pytest

from deltarule import InputError

LABELS = "red,yes\nblue,no\n" * 6
FRACTIONS = "0.5,0.25,0.75\n0.125,0.625,0.375\n0.3,0.1,0.2\n"
DATA_ROWS = "".join(f"n{n},{n * 7 % 5 + 1},{n * 3 % 7}.5\n" for n in range(8))
TABLE = "name,count,size\n" + DATA_ROWS


@pytest.mark.parametrize(
    "text",
    [
        FRACTIONS,
        LABELS,
        DATA_ROWS,
        "1,2,3\n4,5,6\n7,8,9\n",
        "0,0,0\n0,1,1\n1,0,1\n1,1,0\n",
        "1.5,a\n",
        "?,NA,1\n2,3,4\n5,6,1\n",
        "0.4,,\n" + FRACTIONS,
        "2020-01-01,a\n2020-01-02,b\n2020-01-03,c\n",
        "1,5;2,5\n3,5;0,5\n",
        "1 2.5  a\n3 4.5  b\n",
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_headerless_file_keeps_every_row(read_text, text):
    table = read_text(text)
    assert table.height == text.count("\n")
    assert table.columns == [str(index) for index in range(table.width)]


@pytest.mark.parametrize(
    ("names", "body"),
    [
        ("colour,bought", LABELS),
        ("a,b,c", FRACTIONS),
        ("2019,2020,2021", FRACTIONS * 4),
        ("0,1,2", FRACTIONS * 4),
        ("country,2019,2020,2021", "Peru,5,3,1\nChad,7,1,4\nFiji,2,2,3\n" * 4),
        ("0,1,2,3,4", "0,1,0,1,1\n1,0,0,1,0\n3,2,4,4,4\n"),
        ("day,kind", "2020-01-01,a\n2020-01-02,b\n"),
    ],
)
def test_header_is_detected(read_text, names, body):
    assert read_text(f"{names}\n{body}").columns == names.split(",")


@pytest.mark.parametrize(
    "text", ["0.4,O.3,0.5\n" + FRACTIONS, "green,yes\n" + LABELS, "land,2019,2020\n" + DATA_ROWS]
)
def test_ambiguous_first_row_requires_header(read_text, text):
    with pytest.raises(InputError, match=r"Line 1 .*header=True or header=False"):
        read_text(text)
    assert read_text(text, header=False).height == text.count("\n")
    assert read_text(text, header=True).height == text.count("\n") - 1


def test_empty_column_keeps_its_index(read_text):
    assert read_text("1,,3,\n2,,1,\n").to_dict(as_series=False) == {
        "0": [1, 2],
        "1": [None, None],
        "2": [3, 1],
    }


@pytest.mark.parametrize(
    ("text", "lines", "cause"),
    [
        (TABLE.replace("size\n", "size\n,pieces,cm\n"), [2], "units"),
        (TABLE.replace("size\n", "size\n\n-,,[m]\n"), [3], "units"),
        (TABLE.replace("size\n", "size\n,-,-\n"), [2], "units"),
        (TABLE + "Total,23,25\n", [10], "totals"),
        (TABLE + ",23,25\n", [10], "totals"),
        (TABLE + "Average,2.88,3.13\n", [10], "totals"),
        (TABLE.replace("size\n", "size\nTotal,23,25\n"), [2], "totals"),
        (TABLE + "\nSource: a survey\n", [11], "a footnote"),
        (TABLE + "Source: a survey,,\nAll rights reserved,,\n", [10, 11], "a footnote"),
        (TABLE + "n9\n", [10], "truncated"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_non_data_row_requires_skip_lines_or_keep_lines(read_text, text, lines, cause):
    value = re.escape(str(lines))
    with pytest.raises(InputError, match=f"{cause}.*skip_lines={value} .*keep_lines={value}"):
        read_text(text)
    assert read_text(text, skip_lines=lines).equals(read_text(TABLE))
    assert read_text(text, keep_lines=lines).height == 8 + len(lines)


def test_line_numbers_count_from_either_end(read_text):
    text = '"broken\n' + TABLE + "Total,23,25\n,,\n\n"
    assert read_text(text, skip_lines=[1, -1]).equals(read_text(TABLE))


def test_title_of_headerless_file_is_not_taken_as_header(read_text):
    with pytest.raises(InputError, match=r"title.*skip_lines=\[1\]"):
        read_text("Survey\n" + FRACTIONS)
    assert read_text("Survey\n" + FRACTIONS, skip_lines=[1]).equals(read_text(FRACTIONS))


def test_repeated_total_label_is_data(read_text):
    assert read_text("loss,x\ntotal,1\npartial,2\ntotal,3\n").height == 3
