"""Delimited and aligned text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import BinaryIO

from srframe.errors import InputError
from srframe.tables.cells import readings
from srframe.tables.headers import is_measure
from srframe.tables.layout import HEAD_ROWS, Row, find_layout, is_blank
from srframe.tables.readers.arrow import read_regular
from srframe.tables.readers.rows import Known, body_of, read_rows
from srframe.tables.table import Table

_HEAD_CHARACTERS = 200_000
_ARROW_BYTES = 20_000_000  # Below this size, importing Arrow takes longer than it saves.
_SEPARATORS = "\t;|,"  # The comma comes last because it may be a decimal mark.
_FIELD = re.compile(r'"([^"]*)"|(\S+)')
_SPACED_FIELD = re.compile(
    r'"([^"]*)"|(\S+ \d+:\d\d\S*(?: [AP]M)?|[-+]?[\d.]\S* (?:[^\W\d]|°)\S*|\S+)'
)
_NAME = re.compile(r'"([^"]*)"|(\S+(?: \[[^\]]*\]| \([^)]*\))?)')


def read_text(binary: BinaryIO, known: Known) -> Table:
    size = binary.seek(0, io.SEEK_END)
    binary.seek(0)
    try:
        file = io.TextIOWrapper(binary, known.encoding or "utf-8", newline="")
    except LookupError:
        raise InputError(
            f"There is no encoding {known.encoding!r}. Try cp1252 or utf-16."
        ) from None
    with file:
        lines = [file.readline().removeprefix("\ufeff"), *file.readlines(_HEAD_CHARACTERS)]
        lines += islice(file, 20)  # A few rows even of a very wide table.
        if "\0" in lines[0]:
            raise UnicodeError  # UTF-16 without its mark passes for UTF-8.
        separator = _sniff_separator(lines)
        if separator == known.decimal and not any('"' in line for line in lines):
            separator = None  # One column, with decimal commas.
        if separator:
            rows = _split_delimited(chain(lines, file), separator)
        else:
            rows = _split_aligned(chain(lines, file), _has_spaced_values(lines))
        head = list(islice(rows, min(HEAD_ROWS, len(lines))))
        if separator is None:
            layout = find_layout(head, lambda row, n: _split_names(lines[row[0] - 1], n) or row[1])
        else:
            layout = find_layout(head)
        body = body_of(head, layout)
        styles = known.styles(layout.headers, body)
        if separator and size > _ARROW_BYTES:
            table = read_regular(binary, separator, body, layout, styles, known)
            if table is not None:
                return table
        return read_rows(chain(head, rows), layout, styles, known, aligned=separator is None)


def _sniff_separator(lines: Sequence[str]) -> str | None:
    """None for aligned text. Each line has a vote, so that titles and notes are outvoted."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    votes: Counter[str | None] = Counter()
    filled = [line for line in lines if line.strip() and line[0] != "#"]
    with_digits = [line for line in filled if re.search(r"\d", line)]
    for line in reversed((with_digits if with_digits[1:] else filled)[-40:]):
        fields = line.split()
        try:
            separator = sniffer.sniff(line[:500].strip("\r\n") + "\n", _SEPARATORS).delimiter
        except csv.Error:
            separator = None
        is_aligned = separator == "," and len(fields) > 1 and all(map(readings, fields))
        votes[None if is_aligned else separator] += 1
    separator = votes.most_common(1)[0][0] if votes else ","
    if separator is None and not with_digits and len(filled[0].split()) == 1:
        return ","  # One column of labels, which may have spaces.
    if separator == "\t" and with_digits:
        # Tabs that only align the columns vary in number between lines with the same fields.
        width = len(with_digits[-1].split())
        full = (line.strip() for line in lines if len(line.split()) == width)
        if len({line.count("\t") for line in full if "\t" in line}) > 1 and any(
            "\t\t" in line for line in lines
        ):
            return None
    return separator


def _has_spaced_values(lines: Sequence[str]) -> bool:
    """Whether the names are too few unless "12.5 kg" or "2024-03-01 14:30" is one value."""
    filled = [line for line in lines if not is_blank([line])]
    for above, line in pairwise(filled):
        if re.match(r"\s*[-+]?\.?\d", line):
            values = _fields(_SPACED_FIELD, line)
            spaced = [value for value in values if " " in value]
            is_even = len(_fields(_NAME, above)) == len(values) < len(line.split())
            return is_even and all(map(is_measure, spaced))
    return False


def _split_aligned(lines: Iterable[str], has_spaced_values: bool) -> Iterator[Row]:
    pattern = _SPACED_FIELD if has_spaced_values else _FIELD
    for number, line in enumerate(lines, 1):
        yield number, _fields(pattern, line) if has_spaced_values or '"' in line else line.split()


def _split_delimited(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=False)
    number = 1
    for cells in reader:
        if reader.line_num - number > 20:
            raise InputError(f"The quotation mark in line {number} is never closed.")
        yield number, cells
        number = reader.line_num + 1


def _split_names(line: str, width: int) -> list[str] | None:
    """Split the header of aligned text, whose names may hold single spaces or follow a label."""
    line = re.sub(r"^\s*(?:[#%]+(?![A-Z/0]+[!?])|\w+:(?=\s))", "", line).strip()
    splits = (_fields(_NAME, line), re.split(r"\s{2,}", line), line.split())
    return next((names for names in splits if len(names) == width), None)


def _fields(pattern: re.Pattern[str], line: str) -> list[str]:
    return [quoted or bare for quoted, bare in pattern.findall(line)]
