"""Compressed files, pipes, encodings, workbooks and headers on two rows."""

import bz2
import datetime
import gzip
import lzma
import zipfile

import openpyxl
import pandas as pd
import pytest
import xopen

from srframe.errors import InputError
from srframe.tables import readers
from srframe.tables.readers import read_table
from srframe.tables.selection import select

TEXT = "T [°C],µ\n1.5,2\n2.5,4\n"
EXPECTED = {"T [°C]": [1.5, 2.5], "µ": [2, 4]}


@pytest.fixture(params=[0, 10**9], ids=["as large", "as small"])
def either_size(request, monkeypatch):
    monkeypatch.setattr(readers.text, "_ARROW_BYTES", request.param)


def used(path, **options):
    chosen = select(read_table(path, **options))
    return {c.header: c.values[chosen.rows].tolist() for c in [*chosen.inputs, chosen.target]}


@pytest.mark.parametrize(
    ("suffix", "opener"),
    [
        ("gz", gzip.open),
        ("GZ", gzip.open),
        ("bz2", bz2.open),
        ("xz", lzma.open),
        ("zst", xopen.xopen),
    ],
)
def test_compressed_text_is_read_and_a_cut_file_is_refused(tmp_path, either_size, suffix, opener):
    path = tmp_path / f"data.csv.{suffix}"
    with opener(path, "wb") as file:
        file.write(TEXT.encode())
    assert used(path) == EXPECTED
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged or cut short"):
        read_table(path)


def test_a_zip_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w") as archive:
        archive.writestr("lab/data.parquet", pd.DataFrame(EXPECTED).to_parquet())
        archive.writestr("__MACOSX/lab/._data.parquet", "")
    assert used(path) == EXPECTED
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", TEXT)
    with pytest.raises(InputError, match="2 files"):
        read_table(path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "mac_roman"])
def test_another_encoding_is_asked_for_and_obeyed(tmp_path, either_size, encoding):
    (path := tmp_path / "data.csv").write_bytes(TEXT.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert used(path, encoding=encoding) == EXPECTED


@pytest.mark.parametrize("name", ["klingon", "hex", "ascii"])
def test_a_wrong_encoding_is_refused(tmp_path, name):
    (path := tmp_path / "data.csv").write_bytes(TEXT.encode())
    with pytest.raises(InputError, match=name):
        read_table(path, encoding=name)


def test_options_that_a_kind_of_file_lacks_are_announced(tmp_path):
    (path := tmp_path / "data.csv").write_bytes(TEXT.encode())
    assert "--sheet is not used" in read_table(path, sheet="Runs").notes[0]
    pd.DataFrame(EXPECTED).to_excel(path := tmp_path / "data.ods", index=False)
    assert "--encoding is not used" in read_table(path, encoding="cp1252").notes[0]
    assert used(path) == EXPECTED


def workbook(path, rows, merges=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(path)
    return path


TWO_ROWS = {
    "time,Position,|,x,y": ("A1:A2 B1:C1", ["time", "Position x", "Position y"]),
    "time [s],Position [m],|,x,y": (
        "A1:A2 B1:C1",
        ["time [s]", "Position x [m]", "Position y [m]"],
    ),
    "time,Position,|,x,y|s,m,cm": (
        "A1:A2 B1:C1",
        ["time [s]", "Position x [m]", "Position y [cm]"],
    ),
    "Run 4,,|time,Position,|,x,y": ("A1:C1 A2:A3 B2:C2", ["time", "Position x", "Position y"]),
    "Inlet,,flow|p,T,": ("A1:B1 C1:C2", ["Inlet p", "Inlet T", "flow"]),
    "In,,Out,|p,T,p,T": ("A1:B1 C1:D1", ["In p", "In T", "Out p", "Out T"]),
    "dose,Signal,|,1,2": ("A1:A2 B1:C1", ["dose", "Signal 1", "Signal 2"]),
    "n,T,p|,K,kPa": ("A1:A2", ["n", "T [K]", "p [kPa]"]),
    "Results,,|t,x,y": ("A1:C1", ["t", "x", "y"]),
}


@pytest.mark.parametrize("kind", ["xlsx", "ods", "csv"])
@pytest.mark.parametrize("header", TWO_ROWS)
def test_a_header_on_several_rows_names_every_column(tmp_path, header, kind):
    merges, names = TWO_ROWS[header]
    rows = [[cell or None for cell in row.split(",")] for row in header.split("|")]
    rows += [[row + place + 0.5 for place in range(len(names))] for row in range(4)]
    path, frame = tmp_path / f"data.{kind}", pd.DataFrame(rows)
    if kind == "xlsx":
        workbook(path, rows, merges.split())
    else:
        (frame.to_csv if kind == "csv" else frame.to_excel)(path, index=False, header=False)
    assert used(path) == {n: [row + k + 0.5 for row in range(4)] for k, n in enumerate(names)}


def test_a_value_that_is_merged_over_rows_holds_for_each(tmp_path):
    rows = [[], [None, "T", "y"], [None, 300, 1], [None, None, 2], [None, None, 3], [None, 350, 4]]
    path = workbook(tmp_path / "data.xlsx", rows, ["B3:B5"])
    assert used(path) == {"T": [300, 300, 300, 350], "y": [1, 2, 3, 4]}
    assert read_table(path).lines.tolist() == [3, 4, 5, 6]


def test_a_workbook_keeps_its_labels_and_years_as_names(tmp_path):
    rows = [
        ["day", "ok", "x", 2020],
        *([datetime.datetime(2024, 3, d), d > 1, d, d / 8] for d in (1, 2)),
    ]
    table = read_table(workbook(tmp_path / "data.xlsx", rows))
    assert table.column("day").labels().tolist() == ["2024-03-01", "2024-03-02"]
    assert table.column("ok").labels().tolist() == ["False", "True"]
    assert table.column("2020").values.tolist() == [0.125, 0.25]


def test_a_sheet_with_a_cell_in_its_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(InputError, match="too large"):
        read_table(tmp_path / "data.xlsx")
