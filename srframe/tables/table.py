"""A table as it was read: columns of numbers or text, and the line that each row came from."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from srframe.errors import InputError
from srframe.expr.units import parse_unit
from srframe.tables.cells import Cells
from srframe.tables.headers import find_header, split_header


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    cells: Cells

    @property
    def values(self) -> np.ndarray:
        """Float64, with NaN for each cell that is no number."""
        return self.cells.values

    @property
    def name(self) -> str:
        """The header without its unit."""
        return split_header(self.header)[0]

    @property
    def unit(self) -> str | None:
        return split_header(self.header)[1]

    def labels(self) -> np.ndarray:
        """Each cell as text, "" for an empty one."""
        if self.cells.spellings is not None:
            return self.cells.spellings
        distinct, inverse = np.unique(self.values, return_inverse=True)
        spelled = ["" if np.isnan(v) else repr(float(v)).removesuffix(".0") for v in distinct]
        labels = np.array(spelled, dtype=object)[inverse]
        text = self.cells.text
        return labels if text is None else np.where(text.astype(bool), text, labels)


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    columns: Sequence[Column]
    lines: np.ndarray
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> Column | None:
        index = find_header(name, [column.header for column in self.columns])
        return None if index is None else self.columns[index]

    def column(self, name: str) -> Column:
        if (column := self.find(name)) is not None:
            return column
        headers = [column.header for column in self.columns if column.header]
        close = difflib.get_close_matches(name, headers, n=1)
        raise InputError(
            f"{self.source} has no column {name!r}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"Its columns are {list_some([repr(header) for header in headers], 30)}."
        )

    def matching(self, header: str, others: Iterable[str] = ()) -> Column:
        """The column that another table calls `header`, beside its `others`."""
        name, unit = split_header(header)
        column = self.find(header) or self.column(name)
        if any(split_header(other)[0] == column.name != name for other in others):
            raise InputError(f"{self.source} has no column {header!r}.")  # It has t, but no T.
        if unit and column.unit and parse_unit(unit) != parse_unit(column.unit):
            raise InputError(
                f"{self.source} has {column.header!r}, but the formula is for {header!r}. "
                f"Convert that column to {unit}."
            )
        return column


def list_some(items: Sequence[object] | np.ndarray, most: int = 8) -> str:
    """List the first items, and count the rest."""
    listed = ", ".join(str(item) for item in items[:most])
    return listed if len(items) <= most else f"{listed} and {len(items) - most:,} more"
