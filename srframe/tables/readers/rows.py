"""From rows of cells to columns, whatever file they came from."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from srframe.errors import InputError
from srframe.tables.cells import MISSING, Cells, Style, decimal_marks, parse_cells
from srframe.tables.headers import find_header
from srframe.tables.layout import Layout, Row, is_blank
from srframe.tables.table import Column, Table

_CHUNK_ROWS = 500  # Few enough that the garbage collector never rescans them.


@dataclass(frozen=True)
class Known:
    """What the user said of the file and its columns."""

    decimal: str | None
    labels: Collection[str | None]
    encoding: str | None = None
    keeps_empty_rows: bool = False
    """Whether the rows must line up with the file's, as predictions do."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")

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
    rows: Iterable[Row], layout: Layout, styles: list[Style], known: Known, aligned: bool = False
) -> Table:
    width = len(layout.headers)
    if known.keeps_empty_rows:
        body = _with_empty_rows(rows, layout)
    else:
        body = (row for row in rows if row[0] >= layout.first_line and not is_blank(row[1]))
    lines, parts = [], []
    while chunk := list(islice(body, _CHUNK_ROWS)):
        lines.append(np.array([line for line, _ in chunk]))
        even = (c if len(c) == width else _to_width(c, width, aligned) for _, c in chunk)
        parts.append(list(map(parse_cells, zip(*even, strict=True), styles)))
    cells = map(Cells.join, zip(*parts, strict=True))
    columns = list(map(Column, layout.headers, cells))
    return Table("", columns, np.concatenate(lines), layout.notes)


def _with_empty_rows(rows: Iterable[Row], layout: Layout) -> Iterator[Row]:
    """A row of empty cells is a row. So is an empty line, where the table has one column.

    Those below the last value are padding.
    """
    is_narrow, waiting = sum(map(bool, layout.headers)) == 1, list[Row]()
    for line, cells in rows:
        if line <= layout.header_line:
            continue
        if line < layout.first_line or is_blank(cells):
            is_rule = line == layout.header_line + 1 and "-" in "".join(cells) and not is_narrow
            if is_rule or not all(cell.strip() in MISSING for cell in cells):
                continue
            if not (is_narrow and len(cells) == 1):  # pandas writes a lone NaN as "".
                waiting += [(line, [""] * len(layout.headers))] * (is_narrow or len(cells) > 1)
                continue
        if waiting:
            yield from waiting
            waiting.clear()
        yield line, cells


def _to_width(cells: list[str], width: int, aligned: bool) -> list[str]:
    if aligned and width == 1:
        return [" ".join(cells)]
    if aligned or any(cell.strip() for cell in cells[width:]):
        # Which value belongs to which column is unknown, so none of them is used.
        return [f"{len(cells)} values for {width} columns"] * width
    return cells[:width] + [""] * (width - len(cells))
