"""Parquet files and large, regular text files, which Arrow reads."""

import io
from typing import Any, BinaryIO

import numpy as np

from srframe.errors import InputError
from srframe.tables.cells import MISSING, Cells, Style, is_text, parse_cells
from srframe.tables.layout import MAX_COLUMNS, Layout
from srframe.tables.readers.frames import cells_of
from srframe.tables.readers.rows import Known
from srframe.tables.table import Column, Table


def read_parquet(file: BinaryIO, known: Known) -> Table:
    from pyarrow import parquet

    with parquet.ParquetFile(file) as stored:
        names, rows = stored.schema_arrow.names, stored.metadata.num_rows
        if len(names) > MAX_COLUMNS:
            raise InputError(f"It has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
        headers = ["" if name.startswith("__index_level_") else name.strip() for name in names]
        columns = [
            Column(style.header, _from_arrow(stored.read([name])[0], style))
            for name, style in zip(names, known.styles(headers), strict=True)
        ]
    return Table("", columns, np.arange(rows) + 1)


def read_regular(
    file: BinaryIO,
    separator: str,
    body: list[list[str]],
    layout: Layout,
    styles: list[Style],
    known: Known,
) -> Table | None:
    """Read a large file with Arrow, on all cores. None if it is irregular in any way."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    used = set().union(*(style.marks for style in styles))
    if len(used) > 1:
        return None
    names = [str(i) for i in range(len(layout.headers))]
    has_text = {i for cells in body for i, cell in enumerate(cells) if is_text(cell)}
    has_text |= {i for i, style in enumerate(styles) if style.has_labels}
    types = {name: pa.string() if int(name) in has_text else pa.float64() for name in names}
    try:
        data = arrow_csv.read_csv(
            # Arrow reads ahead in a thread, so it gets a handle of its own.
            pa.BufferReader(file.getvalue()) if isinstance(file, io.BytesIO) else file.name,
            arrow_csv.ReadOptions(
                skip_rows=layout.first_line - 1,
                column_names=names,
                encoding=known.encoding or "utf8",
            ),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=types,
                null_values=[spell(mark) for mark in MISSING for spell in (str.lower, str.upper)],
                decimal_point=next(iter(used), "."),
            ),
        )
    except pa.ArrowInvalid:
        return None
    cells = list(map(_from_arrow, data.columns, styles))
    lines = np.arange(len(data)) + layout.first_line
    del data
    pa.default_memory_pool().release_unused()
    filled = np.zeros(len(lines), dtype=bool)
    for column in cells:
        filled |= column.is_filled()
    if not filled.all():
        if known.keeps_empty_rows and not filled[: np.count_nonzero(filled)].all():
            return None  # Arrow does not tell an empty line from a row of empty cells.
        lines, cells = lines[filled], [column.take(filled) for column in cells]
    return Table("", list(map(Column, layout.headers, cells)), lines, layout.notes)


def _from_arrow(column: Any, style: Style) -> Cells:
    """Arrow does the work on the two types that fill large files."""
    import pyarrow as pa

    if pa.types.is_floating(column.type):
        # Joined by NumPy, because Arrow's pool would keep the memory after the table is dropped.
        chunks = column.cast(pa.float64()).chunks
        return Cells(np.concatenate([[], *(c.to_numpy(zero_copy_only=False) for c in chunks)]))
    if column.type in (pa.string(), pa.large_string()):
        coded = column.fill_null("").combine_chunks().dictionary_encode()
        return parse_cells(coded.dictionary.to_pylist(), style).take(coded.indices.to_numpy())
    return cells_of(column, style)
