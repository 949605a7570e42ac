"""Finding the header and the first row of data among a sheet's titles and notes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from srframe.errors import InputError
from srframe.tables.cells import is_text, readings
from srframe.tables.headers import is_measure, is_unit, split_header

MAX_COLUMNS = 2_000
HEAD_ROWS = 1_000

Row = tuple[int, list[str]]
"""A line's number in the file, and its cells."""

_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_RULE = re.compile(r"[-=_+:|\s]*|```\w*")


@dataclass(frozen=True)
class Layout:
    headers: list[str]
    header_line: int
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
    if rows and not any(patterns[-2:]) and 2 * sum(map(bool, patterns)) < len(rows):
        # The inputs of a prediction may all be dates, or all have a unit in each cell.
        plain = [(line, ["1.5" if is_measure(c) else c for c in cells]) for line, cells in rows]
        if plain != rows:
            return find_layout(plain, split_names)
    weights = Counter({p: count * len(p) for p, count in Counter(reversed(patterns)).items()})
    if not any(weights.values()):
        return _of_labels(rows)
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
    if start < first and _continues_header(above[start], above[start - 1], numeric):
        start += 1
    names = _names([[cell.strip() for cell in cells] for cells in above[:start][-3:]], numeric)
    names[0] = names[0].removeprefix("#").strip() or names[0]
    if len(names) == width - 1 and rows[first][1][-1].strip() and _has_row_names(rows[first:]):
        names.insert(0, "")
    if len(names) <= max(numeric):
        raise InputError(
            f"Line {rows[start - 1][0]} has {len(names)} name(s), but line {rows[first][0]} has "
            f"{width} values. Give each column one name, and separate names and values alike."
        )
    names += [""] * (width - len(names))
    headers = [" ".join(name.split()) for name in names]
    return Layout(headers, rows[start - 1][0], rows[start][0], [])


def _of_labels(rows: Sequence[Row]) -> Layout:
    """Where all columns are categories, the header is the first row that is full."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    first = filled.index(max(filled)) if rows else 0
    if len(rows) < first + 2:
        raise InputError("It has no rows of numbers." if rows else "It is empty.")
    line, cells = rows[first]
    return Layout([" ".join(cell.split()) for cell in cells], line, rows[first + 1][0], [])


def _names(rows: list[list[str]], numeric: tuple[int, ...]) -> list[str]:
    """The headers that the last rows above the data give: groups, names and units."""
    if len(rows) == 1:
        return rows[0]
    names, last = _under_groups(rows[:-1], numeric), rows[-1]
    merged = zip_longest(last, rows[-2][: len(last)])
    units = ["" if cell == upper else cell for cell, upper in merged]
    if not _is_units_row(units, names, numeric):
        return _under_groups(rows, numeric)
    for index, unit in enumerate(units[: len(names)]):
        if (unit := _unbracket(unit)) and not names[index].endswith(("]", f"({unit})")):
            names[index] += f" [{unit}]"
    return names


def _under_groups(rows: list[list[str]], numeric: tuple[int, ...]) -> list[str]:
    """The last row's names, joined with those above where it cannot name the columns alone.

    A name above holds for the empty cells to its right, as it does when they are merged.
    """
    lower = rows[-1]
    if len(rows) == 1 or len(upper := rows[-2]) != len(lower) or upper[0].startswith("#"):
        return lower.copy()
    names, groups = _pick(lower, numeric), _pick(upper, numeric)
    is_title = sum(map(bool, upper)) < 2 or upper[0].endswith(":") or any(map(readings, groups))
    is_merged = any(name and name == group for name, group in zip(names, groups, strict=True))
    is_lacking = any(group and not name for name, group in zip(names, groups, strict=True))
    is_repeated = len(set(filter(None, names))) < len(list(filter(None, names)))
    if not (is_merged or ((is_lacking or is_repeated) and not is_title)):
        return lower.copy()
    joined, spanning = [], ""
    for group, name in zip(upper, lower, strict=True):
        if not name or name == group:
            joined.append(group)
            spanning = ""
            continue
        spanning = group or spanning
        stem, unit = split_header(spanning)
        joined.append(
            f"{stem} {name}" + (f" [{unit}]" if unit and not split_header(name)[1] else "")
        )
    return joined


def _continues_header(cells: list[str], upper: list[str], numeric: tuple[int, ...]) -> bool:
    """A header's second row may hold numbers, such as those of replicates under one name."""
    pairs = list(zip(_pick(cells, numeric), _pick(upper, numeric), strict=True))
    is_spanned = any(cell.strip() and not above.strip() for cell, above in pairs[1:])
    return is_spanned and is_text(pairs[0][1]) and pairs[0][0].strip() in ("", pairs[0][1].strip())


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
    words = [cell.strip() for cell in cells if is_text(cell)]
    if all(_ERROR.fullmatch(word) for word in words):
        return False
    if len(words) < len(cells) and all(is_unit(_unbracket(word)) for word in words):
        return True  # A row of units, with gaps or dashes where there is none.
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
            return Layout(
                labels, line, rows[1][0], [f"Line {line} is taken as the columns' names."]
            )
    if width > 2 * len(rows) + 1 and all(is_text(row[0]) for _, row in rows):
        raise InputError(
            "Its quantities seem to run along the rows. Transpose it, so that each is a column."
        )
    headers = [f"x{i + 1}" for i in range(width)]
    return Layout(
        headers, line - 1, line, [f"There is no header, so the columns are x1 to x{width}."]
    )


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
