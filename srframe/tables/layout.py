"""Finding the header and the first row of data among a sheet's titles and notes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from srframe.errors import InputError
from srframe.tables.cells import is_text, readings
from srframe.tables.headers import is_unit

MAX_COLUMNS = 2_000
HEAD_ROWS = 1_000

Row = tuple[int, list[str]]
"""A line's number in the file, and its cells."""

_RULE = re.compile(r"[-=_+:|\s]*|```\w*")


@dataclass(frozen=True)
class Layout:
    headers: list[str]
    first_line: int
    notes: list[str]


def is_blank(cells: Sequence[str]) -> bool:
    """Whether a row is empty, or only a rule drawn across the table."""
    return _RULE.fullmatch("".join(cells)) is not None


def find_layout(
    head: Sequence[Row], split_names: Callable[[Row, int], list[str]] | None = None
) -> Layout:
    """Lay out a table from its first rows.

    The data are the rows with the commonest pattern of numbers, and the header is the text
    right above them. `split_names` splits a header row again, given the number of columns.
    """
    rows = [row for row in head if not is_blank(row[1])]
    if (widest := max((len(cells) for _, cells in rows), default=0)) > MAX_COLUMNS:
        raise InputError(
            f"It has {widest:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give each quantity a column and each measurement a row."
        )
    patterns = [tuple(i for i, cell in enumerate(cells) if readings(cell)) for _, cells in rows]
    weights = Counter({p: count * len(p) for p, count in Counter(reversed(patterns)).items()})
    if not any(weights.values()):
        raise InputError("It has no rows of numbers." if rows else "It is empty.")
    numeric = weights.most_common(1)[0][0]
    first = patterns.index(numeric)
    width = Counter(
        len(cells) for (_, cells), pattern in zip(rows, patterns, strict=True) if pattern == numeric
    ).most_common(1)[0][0]
    while patterns[first] != numeric or len(rows[first][1]) != width:
        first += 1

    above = [split_names(row, width) if split_names else row[1] for row in rows[:first]]
    start = _first_data_row(above, rows[first][1], numeric)
    if start == 0 or _is_remark(above[start - 1], numeric):
        return _without_names(rows[start:], numeric, width)
    names = [cell.strip() for cell in above[start - 1]]
    if start > 1 and _is_units_row(names, above[start - 2], numeric):
        units, names = names, [cell.strip() for cell in above[start - 2]]
        for index, unit in enumerate(units[: len(names)]):
            if (unit := _unbracket(unit)) and not names[index].endswith(("]", f"({unit})")):
                names[index] += f" [{unit}]"
    names[0] = names[0].removeprefix("#").strip() or names[0]
    if len(names) == width - 1 and rows[first][1][-1].strip() and _has_row_names(rows[first:]):
        names.insert(0, "")
    if len(names) <= max(numeric):
        raise InputError(
            f"Line {rows[start - 1][0]} has {len(names)} name(s), but line {rows[first][0]} has "
            f"{width} values. Give each column one name, and separate names and values alike."
        )
    names += [""] * (width - len(names))
    return Layout([" ".join(name.split()) for name in names], rows[start][0], [])


def _first_data_row(above: list[list[str]], first: list[str], numeric: tuple[int, ...]) -> int:
    """Step up to the header, over rows that are data with gaps or stray words."""
    rows = [_pick(cells, numeric) for cells in above]
    for index in reversed(range(len(rows))):
        if not any(map(readings, rows[index])) and _is_header(rows[index], _pick(first, numeric)):
            return index + 1
    # Some names may be numbers, such as years.
    return max((i + 1 for i, cells in enumerate(rows) if any(map(is_text, cells))), default=0)


class _HeaderSniffer(csv.Sniffer):
    def sniff(self, sample: str, delimiters: str | None = None) -> type[csv.Dialect]:
        return csv.excel  # The rows were split already, and are joined in this dialect.


def _is_header(cells: list[str], data: list[str]) -> bool:
    """The sniffer reads only Python's notation, so numbers and gaps are given to it in that."""
    csv.writer(sample := io.StringIO()).writerows(
        [repr(c) if is_text(c) else max(readings(c).values(), default="nan") for c in row]
        for row in (cells, data)
    )
    return _HeaderSniffer().has_header(sample.getvalue())


def _is_remark(cells: list[str], numeric: tuple[int, ...]) -> bool:
    return cells[0].lstrip().startswith(("#", "%")) and not _names_all(cells, numeric)


def _without_names(rows: Sequence[Row], numeric: tuple[int, ...], width: int) -> Layout:
    line, cells = rows[0]
    labels = [cell.strip() for cell in cells]
    counted = [label for label in labels if label]
    # pandas names columns 0, 1, 2, ... by default.
    if len(rows) > 1 and len(counted) > 1 and counted == [str(i) for i in range(len(counted))]:
        following = _pick(rows[1][1], numeric)[-len(counted) :]
        if len(counted) > 2 or not any(cell.strip().isdigit() for cell in following):
            return Layout(labels, rows[1][0], [f"Line {line} is taken as the columns' names."])
    if width > 2 * len(rows) + 1 and all(is_text(row[0]) for _, row in rows):
        raise InputError(
            "Its quantities seem to run along the rows. Transpose it, so that each is a column."
        )
    headers = [f"x{i + 1}" for i in range(width)]
    return Layout(headers, line, [f"There is no header, so the columns are x1 to x{width}."])


def _is_units_row(cells: list[str], upper: list[str], numeric: tuple[int, ...]) -> bool:
    if not _names_all(upper, numeric) or upper[0].lstrip().startswith("#"):
        return False
    if not _names_all(cells, numeric):
        return True
    units = [cell for cell in _pick(cells, numeric) if cell not in ("-", "1")]
    return all(_unbracket(unit) != unit for unit in units) or all(map(is_unit, units))


def _names_all(cells: list[str], numeric: tuple[int, ...]) -> bool:
    """Whether a row gives each column of numbers, an index aside, a name of its own."""
    names = _pick(cells, numeric)
    if len(names) > 2 and not names[0].strip():
        names = names[1:]
    return all(map(is_text, names)) and len(set(names)) == len(names)


def _has_row_names(rows: Sequence[Row]) -> bool:
    """R and pandas write row numbers or labels with no name above them."""
    labels = [cells[0].strip() for _, cells in rows]
    counts = [[str(i + start) for i in range(len(labels))] for start in (0, 1)]
    return labels in counts or all(map(is_text, labels))


def _pick(cells: Sequence[str], columns: tuple[int, ...]) -> list[str]:
    return [cells[i] if i < len(cells) else "" for i in columns]


def _unbracket(text: str) -> str:
    return text[1:-1].strip() if text[:1] + text[-1:] in ("[]", "()") else text
