"""From rows of cells to columns, whatever file they came from."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from srframe.tables.cells import Cells, Style, decimal_marks, parse_cells
from srframe.tables.headers import find_header
from srframe.tables.layout import Layout, Row, is_blank
from srframe.tables.table import Column, Table

_CHUNK_ROWS = 500  # Few enough that the garbage collector never rescans them.


class Known(NamedTuple):
    """What the user said of the columns."""

    decimal: str | None
    labels: Collection[str | None]

    def styles(self, headers: Sequence[str], body: Sequence[list[str]] = ()) -> list[Style]:
        """A column's decimal marks are its own where its cells prove them, else the table's."""
        labelled = {find_header(name, headers) for name in self.labels if name}
        own = [
            set() if i in labelled else decimal_marks(row[i] for row in body if i < len(row))
            for i in range(len(headers))
        ]
        shared = set().union(*own)
        return [
            Style(header, {self.decimal} if self.decimal else marks or shared, i in labelled)
            for i, (header, marks) in enumerate(zip(headers, own, strict=True))
        ]


def body_of(head: Sequence[Row], layout: Layout) -> list[list[str]]:
    return [cells for line, cells in head if line >= layout.first_line]


def read_rows(
    path: Path, rows: Iterable[Row], layout: Layout, styles: list[Style], aligned: bool = False
) -> Table:
    width = len(layout.headers)
    body = (row for row in rows if row[0] >= layout.first_line and not is_blank(row[1]))
    lines, parts = [], []
    while chunk := list(islice(body, _CHUNK_ROWS)):
        lines.append(np.array([line for line, _ in chunk]))
        even = (c if len(c) == width else _to_width(c, width, aligned) for _, c in chunk)
        parts.append(list(map(parse_cells, zip(*even, strict=True), styles)))
    cells = map(Cells.join, zip(*parts, strict=True))
    columns = list(map(Column, layout.headers, cells))
    return Table(str(path), columns, np.concatenate(lines), layout.notes)


def _to_width(cells: list[str], width: int, aligned: bool) -> list[str]:
    if aligned or any(cell.strip() for cell in cells[width:]):
        # Which value belongs to which column is unknown, so none of them is used.
        return [f"{len(cells)} values for {width} columns"] * width
    return cells[:width] + [""] * (width - len(cells))
