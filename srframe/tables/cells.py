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

MISSING = frozenset(
    {"", "-", "--", "?", ".", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "nat", "–", "—"}
)


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d*)"
    return re.compile(rf"[-+]?(?=[{decimal}]?\d){whole}(?:[{decimal}]\d*)?(?:[eEdD][-+]?\d+)?%?")


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}
# Dates, times and most words are told at a glance. Normalising would turn 10³ into 103.
_NO_NUMBER = re.compile(r"\d-|[:/a-cghj-mo-su-xzA-CGHJ-MO-SU-XZ⁰¹²³⁴-⁹]")
_PLAIN_DECIMAL = re.compile(r"([-+]?\d+)[.,](\d+)")
_INFINITY = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)
_QUANTITY = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([^\W\d_].*|[°℃].*)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:\d{{1,4}}([-/.]) ?\d\d?\1 ?\d{{1,4}}|(?:19|20)\d\d-[01]\d|\d\d?/\d{{4}}"
    rf"|(?:\d\d?[-. ]*)?{_MONTH}[-, ]+\d[\d, ]*)(?:[T, ].*)?",
    re.IGNORECASE,
)
CLOCK = re.compile(r"-?\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)?", re.IGNORECASE)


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


def is_time(cell: str) -> bool:
    """Whether the cell looks like a date or a clock time."""
    return bool(DATE.fullmatch(cell) or CLOCK.fullmatch(cell))


def split_quantity(cell: str) -> tuple[str, str] | None:
    """The number and what follows it, of a cell such as "12.5 kg"."""
    match = _QUANTITY.fullmatch(cell)
    return (match[1], match[2]) if match and readings(match[1]) else None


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
    times: np.ndarray | None = None
    """Of a frame's column whose type is a date or a duration. Files spell theirs in `text`."""

    def is_filled(self) -> np.ndarray:
        filled = ~np.isnan(self.values if self.times is None else self.times)
        return filled if self.text is None else filled | self.text.astype(bool)

    def take(self, rows: np.ndarray) -> "Cells":
        parts = (self.text, self.spellings, self.times)
        return Cells(self.values[rows], *(None if part is None else part[rows] for part in parts))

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
    return with_spellings(numbers, cells)


def with_spellings(numbers: Cells, cells: Sequence[str]) -> Cells:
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
