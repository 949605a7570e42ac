"""Reading the cells of a table as numbers, in the ways that people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from srframe.errors import InputError

MISSING = frozenset({"", "-", "--", "?", ".", "na", "n/a", "nan", "null", "none", "#n/a", "<na>"})


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d*)"
    return re.compile(rf"[-+]?(?=[{decimal}]?\d){whole}(?:[{decimal}]\d*)?(?:[eEdD][-+]?\d+)?%?")


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}
# Dates, times and most words are told at a glance. Normalising would turn 10³ into 103.
_NO_NUMBER = re.compile(r"\d-|[:/a-cghj-mo-su-xzA-CGHJ-MO-SU-XZ⁰¹²³⁴-⁹]")
_PLAIN_DECIMAL = re.compile(r"([-+]?\d+)[.,](\d+)")
_INFINITY = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number.

    >>> readings("1,5"), readings("1,500"), readings("n/a")
    ({',': 1.5}, {'.': 1500.0, ',': 1.5}, {})
    """
    if _NO_NUMBER.search(cell):
        return {}
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace(" %", "%")
    if _INFINITY.fullmatch(text):
        return dict.fromkeys(_NOTATIONS, -math.inf if text[0] == "-" else math.inf)
    values = {}
    for mark, notation in _NOTATIONS.items():
        if notation.fullmatch(text):
            digits = re.sub(rf"[^-+\d{mark}e]", "", text.lower().replace("d", "e"))
            values[mark] = float(digits.replace(mark, ".")) / (100 if text[-1] == "%" else 1)
    return values


def is_text(cell: str) -> bool:
    """Whether the cell holds something other than a number or a mark for a missing one."""
    return cell.strip().lower() not in MISSING and not readings(cell)


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove to be in use: "1,5" does, "1,500" does not."""
    return {next(iter(values)) for values in map(readings, cells) if len(values) == 1}


class Style(NamedTuple):
    """How to read the cells of one column."""

    header: str
    marks: set[str]
    """The decimal marks that it is known to use."""
    has_labels: bool = False


@dataclass(frozen=True)
class Cells:
    """A column's numbers, NaN where there is none, and its text by row where there is text."""

    values: np.ndarray
    text: np.ndarray | None = None
    spellings: np.ndarray | None = None
    """Labels as they were written: 1.1 and 1.10 are one number, but two samples."""

    def take(self, rows: np.ndarray) -> "Cells":
        words = (None if part is None else part[rows] for part in (self.text, self.spellings))
        return Cells(self.values[rows], *words)

    @staticmethod
    def join(parts: Sequence["Cells"]) -> "Cells":
        values, text = np.concatenate([part.values for part in parts]), None
        if any(part.text is not None for part in parts):
            texts = [np.full(len(p.values), None) if p.text is None else p.text for p in parts]
            text = np.concatenate(texts)
        spellings = [part.spellings for part in parts if part.spellings is not None]
        return Cells(values, text, np.concatenate(spellings) if spellings else None)


def parse_cells(cells: Sequence[str], style: Style) -> Cells:
    if not style.has_labels:
        return _parse_numbers(cells, style.marks, style.header)
    numbers = _parse_numbers(cells, style.marks if len(style.marks) == 1 else {"."}, style.header)
    return replace(numbers, spellings=np.array(list(map(_label, cells)), dtype=object))


@lru_cache(maxsize=4096)
def _label(cell: str) -> str:
    """The cell as written, but 7.0 is 7 and 0,5 is 0.5: programs differ in those."""
    if match := _PLAIN_DECIMAL.fullmatch(label := " ".join(cell.replace("\0", "").split())):
        return match[1] if match[2] in ("0", "00") else f"{match[1]}.{match[2]}"
    return "" if label.lower() in MISSING else label


def _parse_numbers(cells: Sequence[str], marks: set[str], column: str) -> Cells:
    joined = "".join(cells)
    has_commas = marks == {","} and "." not in joined
    if (has_commas or "," not in marks) and "_" not in joined:  # Python reads 1_2 as 12.
        with suppress(ValueError):
            plain = [cell.replace(",", ".") for cell in cells] if has_commas else cells
            return Cells(np.array(plain, dtype=np.float64))
    marks = marks or decimal_marks(cells)
    values = np.array([_value(cell, marks, column) for cell in cells], dtype=np.float64)
    text = np.full(len(cells), None)
    for row in np.flatnonzero(np.isnan(values)).tolist():
        if is_text(cells[row]):
            text[row] = cells[row].strip()
    return Cells(values, text if any(text) else None)


def _value(cell: str, marks: set[str], column: str) -> float:
    if not (values := readings(cell)):
        return math.nan
    if len(set(values.values())) < 2:
        return next(iter(values.values()))
    if len(marks) == 1:
        return values[next(iter(marks))]
    if not marks and "," not in cell:
        return values["."]
    raise InputError(
        f"The value {cell.strip()!r} in column {column!r} may mean {values['.']:g} or "
        f"{values[',']:g}. Name the decimal mark with --decimal . or --decimal ,"
    )
