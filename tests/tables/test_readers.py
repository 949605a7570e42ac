import datetime
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from srframe.errors import InputError
from srframe.tables import readers
from srframe.tables.headers import split_header, symbols_for
from srframe.tables.readers import read_table
from srframe.tables.selection import select

EXPECTED = {"a": [1.5, 2.5, -3.25], "b": [2000.25, 1.0, 7.0], "y": [3.5, 0.001, 8.0]}
CLEAN = "a,b,y\n1.5,2000.25,3.5\n2.5,1,1e-3\n-3.25,7,8\n"
SEMICOLONS = CLEAN.replace(",", ";")
DECIMAL_COMMA = SEMICOLONS.replace(".", ",")
ALIGNED = CLEAN.replace(",", "   ")
AS_SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": "sep=;\n" + SEMICOLONS,
    "decimal comma": DECIMAL_COMMA,
    "thousands points": DECIMAL_COMMA.replace("2000", "2.000"),
    "thousands spaces": DECIMAL_COMMA.replace("2000", "2\u00a0000"),
    "thousands commas": CLEAN.replace("2000.25", '"2,000.25"'),
    "quoted decimal comma": 'a,b,y\n"1,5","2000,25","3,5"\n"2,5",1,"0,001"\n"-3,25",7,8\n',
    "title": "Results; March, 2024\nOperator,7,\n\n" + CLEAN,
    "group names": "Inputs,,Output\n" + CLEAN,
    "units row": CLEAN.replace("y\n", "y\nm,km/h,s\n"),
    "dashes for units": CLEAN.replace("y\n", "y\n-,-,\n"),
    "spaces": CLEAN.replace(",", ", "),
    "empty rows": CLEAN.replace("3.5\n", "3.5\n\n,,\n  \n") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "aligned": "Calibration of probe 4\n\n" + ALIGNED,
    "aligned decimal comma": ALIGNED.replace(".", ","),
    "savetxt": "# made by 2 scripts\n# " + CLEAN.replace(",", " "),
    "labelled header": "Rows: 3\nData:  " + ALIGNED,
    "aligned units": ALIGNED.replace("a   b   y", "a [m] b (m / s) y"),
    "row names": '"a" "b" "y"\n"1" 1.5 2000.25 3.5\n"2" 2.5 1 1e-3\n"3" -3.25 7 8\n',
    "markdown": "|a|b|y|\n|-|-|-|\n|1.5|2000.25|3.5|\n|2.5|1|1e-3|\n|-3.25|7|8|\n",
    "fortran and typeset": CLEAN.replace("1e-3", "1.0D-03").replace("-3.25", "−3.25"),
    "units in cells": CLEAN.replace("5,2000", "5 m,2000")
    .replace("5,1,", "5m,1,")
    .replace("5,7", "5 m,7"),
    "percent": CLEAN.replace("1e-3", "0.1%"),
    "total": "who,a,b,y\nA,1.5,2000.25,3.5\nB,2.5,1,1e-3\nC,-3.25,7,8\nTotal,1,2008,11\n",
    "footer": CLEAN + "Source: survey of 2020\n",
}


def read(tmp_path, text, **options):
    path = tmp_path / "data.csv"
    path.write_bytes(text.encode())
    return read_table(path, **options)


def used(table):
    chosen = select(table)
    return {c.name: c.values[chosen.rows].tolist() for c in [*chosen.inputs, chosen.target]}


@pytest.mark.parametrize("arrow_bytes", [0, 10**9], ids=["as large", "as small"])
@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, form, arrow_bytes):
    monkeypatch.setattr(readers.text, "_ARROW_BYTES", arrow_bytes)
    assert used(read(tmp_path, AS_SAVED[form])) == EXPECTED


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (" ", "."), ("\t", ",")]),
)
def test_every_digit_survives(tmp_path_factory, rows, dialect):
    separator, decimal = dialect
    body = [separator.join(repr(v).replace(".", decimal) for v in row) for row in rows]
    text = "\n".join([f"x{separator}y", *body])
    table = read(tmp_path_factory.getbasetemp(), text, decimal=decimal)
    assert list(zip(*[c.values.tolist() for c in table.columns], strict=True)) == rows


def test_a_workbook_with_a_cover_sheet_a_title_and_dates(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Report", 2024])
    sheet = book.create_sheet("Runs")
    for row in (["Bench test"], [], [None, "day", "a [m]", "b", "y"]):
        sheet.append(row)
    for values in zip(*EXPECTED.values(), strict=True):
        sheet.append([None, datetime.date(2024, 3, 1), *values])
    sheet.append([None, None, 1, "#DIV/0!", 2])
    book.save(tmp_path / "book.XLSX")
    table = read_table(tmp_path / "book.XLSX")
    assert used(table) == EXPECTED
    assert table.column("a").unit == "m"
    assert "sheet 'Runs'" in table.notes[0]
    with pytest.raises(InputError, match="no sheet 'Rns'"):
        read_table(tmp_path / "book.XLSX", sheet="Rns")


def test_an_old_workbook_whose_dates_and_errors_are_stored_as_numbers():
    table = read_table(Path(__file__).with_name("book.xls"))  # The workbook of the test above.
    assert used(table) == EXPECTED
    assert "sheet 'Runs'" in table.notes[0] and "line 7 (b" in select(table).notes[-1]


def test_a_workbook_that_breaks_off_inside_a_sheet_is_refused(tmp_path):
    pd.DataFrame({"x": range(3000), "y": 1}).to_excel(tmp_path / "whole.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "whole.xlsx") as whole,
        zipfile.ZipFile(tmp_path / "cut.xlsx", "w") as cut,
    ):
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -200 if "sheet1" in name else None])
    with pytest.raises(InputError, match="damaged"):
        read_table(tmp_path / "cut.xlsx")


def test_parquet_with_an_index_and_other_types(tmp_path):
    frame = pd.DataFrame(EXPECTED, index=[7, 3, 9])
    frame.insert(0, "when", pd.to_datetime(["2024-03-01"] * 3))
    frame.insert(0, "site", pd.Categorical(["p", "q", "p"]))
    frame.to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet")
    assert used(table) == EXPECTED
    assert table.column("site").labels().tolist() == ["p", "q", "p"]


@pytest.mark.parametrize("arrow_bytes", [0, 10**9], ids=["as large", "as small"])
def test_rows_and_columns_left_out_are_counted_and_named(tmp_path, monkeypatch, arrow_bytes):
    monkeypatch.setattr(readers.text, "_ARROW_BYTES", arrow_bytes)
    text = ",ID,day,x,y,remark\n0,11,2024-03-01,,1,ok\n\n1,12,2024-03-02,NA,2,\n"
    text += "2,13,2024-03-03,3,inf,\n3,14,2024-03-04,about 4,4,\n"
    text += "".join(f"{i},{20 + i},2024-04-01,{i},{2 * i},\n" for i in range(4, 9))
    chosen = select(read(tmp_path, text))
    assert ([c.header for c in chosen.inputs], chosen.target.header) == (["x"], "y")
    columns, rows = chosen.notes
    for words in ("4 columns", "column 1 (an index", "ID (an index)", "day (dates", "remark (text"):
        assert words in columns
    assert rows == (
        "Left out 4 of 9 rows: line 2 (x: missing), line 4 (x: missing), "
        "line 5 (y: infinite), line 6 (x: 'about 4')."
    )


def test_a_row_with_too_many_values_is_not_shifted(tmp_path):
    chosen = select(read(tmp_path, CLEAN + "1,2,000.5,4\n"))
    assert chosen.rows.tolist() == [True, True, True, False]
    assert "4 values for 3 columns" in chosen.notes[0]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("\nt,v", "'t', 'v'"),
        ("x [cm],y", "x [cm]"),
        ("y,x", "line 5"),
        ("\nx [m],y", ""),
        ("no,signal", ""),
    ],
)
def test_a_second_table_is_not_taken_for_more_rows(tmp_path, names, cause):
    rows = "1,2\n2,4\n3,6\n"
    table = read(tmp_path, f"x [m],y\n{rows}{names}\n{rows}")
    if not cause:
        assert select(table).rows.sum() == 6
        return
    with pytest.raises(InputError, match="another table") as refusal:
        select(table)
    assert cause in str(refusal.value).lower()


def test_summaries_and_comments_are_no_measurements(tmp_path):
    text = "name,x,y\nC,1,2\n#B,9,9\nN,2,4\nSD,3,6\nMean,2,4\nStd. Dev.,1,2\nSEM,1,1\nn,3,3\n"
    assert used(read(tmp_path, text)) == {"x": [1, 2, 3], "y": [2, 4, 6]}
    assert used(read(tmp_path, "name,x,y\n#1,1,2\n#2,2,4\n")) == {"x": [1, 2], "y": [2, 4]}


def test_tabs_that_align_and_tabs_around_an_empty_cell(tmp_path):
    expected = {"x": [1, 1234.56789], "y": [2, 4]}
    assert used(read(tmp_path, "x\t\ty\n1\t\t2\n1234.56789\t4\n")) == expected
    text = "x\tremark\ty\n1\tall well\t2\n\tno x\t3\n1234.56789\t\t4\n"
    assert used(read(tmp_path, text)) == expected


def test_a_table_on_its_side_is_refused(tmp_path):
    with pytest.raises(InputError, match="Transpose"):
        read(tmp_path, "x,1,2,3,4,5,6\ny,2,4,6,8,10,12\n")


@pytest.mark.parametrize(("cells", "labels"), [("A,,,B,,", "AAABBB"), ("A,A,,B,,B", "AA B B")])
def test_labels_are_filled_down_only_where_each_stands_once(tmp_path, cells, labels):
    path = tmp_path / "data.csv"
    path.write_text("g,x,y\n" + "".join(f"{cell},1,2\n" for cell in cells.split(",")))
    found = read_table(path, labels=["g"]).column("g").labels()
    assert "".join(label or " " for label in found) == labels


def test_no_header_and_numbers_as_header(tmp_path):
    assert used(read(tmp_path, "1.5,2\n2.5,3\n")) == {"x1": [1.5, 2.5], "x2": [2, 3]}
    assert used(read(tmp_path, "0,1\n1.5,2.0\n2.5,3.0\n")) == {"0": [1.5, 2.5], "1": [2, 3]}
    assert used(read(tmp_path, "0,1\n1,2\n2,4\n")) == {"x1": [0, 1, 2], "x2": [1, 2, 4]}
    assert used(read(tmp_path, "t,2020\n1,2\n2,4\n")) == {"t": [1, 2], "2020": [2, 4]}


@pytest.mark.parametrize("row", ["0,#DIV/0!,#DIV/0!", "# after the repair", "0,,"])
def test_a_stray_row_below_the_header_is_not_taken_for_it(tmp_path, row):
    assert used(read(tmp_path, CLEAN.replace("y\n", f"y\n{row}\n"))) == EXPECTED


def test_an_ambiguous_decimal_mark_is_asked_for(tmp_path):
    text = "x;y\n1,500;2\n2,250;3\n"
    with pytest.raises(InputError, match=r"'1,500' in column 'x'.*--decimal"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=",").column("x").values.tolist() == [1.5, 2.25]
    assert read(tmp_path, text, decimal=".").column("x").values.tolist() == [1500, 2250]


def test_labels_that_look_like_numbers_stay_apart(tmp_path):
    table = read(tmp_path, "run,x,y\n1_2,1,2\n12,2,3\n12.0,3,4\n")
    assert table.column("run").labels().tolist() == ["1_2", "12", "12"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of numbers"),
        ("a,b\nx,y\n", "needs a column of numbers"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Line 1 has 2 name"),
        ("a,a,y\n1,2,3\n", "distinct names"),
        ("a\n1\n2\n", "needs a column of numbers"),
        (",".join(["1"] * 2001), "limit is 2,000"),
        ('a,b\n1,"2\n' + "3,4\n" * 30, "line 2 is never closed"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        select(read(tmp_path, text))


@pytest.mark.parametrize("name", ["data.csv", "data.xlsx", "data.parquet", "data.xls"])
def test_a_file_of_another_kind_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(300))
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)


def test_columns_are_found_without_their_unit_or_letter_case(tmp_path):
    table = read(tmp_path, "Wind speed [m/s],t,T (K)\n1,2,3\n")
    assert [table.column(n).values[0] for n in ("wind speed", "Wind_speed", "t", "T")] == [
        1,
        1,
        2,
        3,
    ]
    with pytest.raises(InputError, match="Did you mean 'Wind speed"):
        table.column("Wind sped [m/s]")


@pytest.mark.parametrize(
    ("header", "parts"),
    [
        ("v [m/s]", ("v", "m/s")),
        ("T (°C)", ("T", "°C")),
        ("k(W/(m*K))", ("k", "W/(m*K)")),
        ("p / kPa", ("p", "kPa")),
        ("Re [-]", ("Re", "1")),
        ("signal [a.u.]", ("signal", "a.u.")),
        ("y (s.d.)", ("y (s.d.)", None)),
        ("size [beans]", ("size", None)),
        ("Temp (C)", ("Temp", "°C")),
        ("Q (C)", ("Q", "C")),
        ("log(P)", ("log(P)", None)),
        ("x(t)", ("x(t)", None)),
        ("x[1]", ("x[1]", None)),
        ("m/s", ("m/s", None)),
        ("mass (estimated)", ("mass (estimated)", None)),
    ],
)
def test_units_in_headers(header, parts):
    assert split_header(header) == parts


def test_symbols_are_distinct_identifiers_and_keep_free_names():
    headers = ["v [m/s]", "v", "class", "c0", "2θ", "wind speed", "温度", "N", "exp", "exp_", "%"]
    symbols = ["v_2", "v", "class_", "c0_", "x2θ", "wind_speed", "温度", "N", "exp_2", "exp_", "x"]
    assert symbols_for(headers, {"exp"}) == symbols
