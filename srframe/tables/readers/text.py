"""Delimited and aligned text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from srframe.errors import InputError
from srframe.tables.cells import readings
from srframe.tables.layout import HEAD_ROWS, Row, find_layout
from srframe.tables.readers.arrow import read_regular
from srframe.tables.readers.rows import Known, body_of, read_rows
from srframe.tables.table import Table

_HEAD_CHARACTERS = 200_000
_ARROW_BYTES = 20_000_000  # Below this size, importing Arrow takes longer than it saves.
_SEPARATORS = "\t;|,"  # The comma comes last because it may be a decimal mark.
_FIELD = re.compile(r'"([^"]*)"|(\S+)')
_NAME = re.compile(r'"([^"]*)"|(\S+(?: \[[^\]]*\]| \([^)]*\))?)')


def read_text(path: Path, known: Known) -> Table:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = file.readlines(_HEAD_CHARACTERS)
        lines += islice(file, 20)  # A few rows even of a very wide table.
        separator = _sniff_separator(lines)
        rows = _split_lines(chain(lines, file), separator)
        head = list(islice(rows, min(HEAD_ROWS, len(lines))))
        if separator is None:
            layout = find_layout(head, lambda row, n: _split_names(lines[row[0] - 1], n) or row[1])
        else:
            layout = find_layout(head)
        body = body_of(head, layout)
        styles = known.styles(layout.headers, body)
        if separator and path.stat().st_size > _ARROW_BYTES:
            table = read_regular(path, separator, body, layout, styles)
            if table is not None:
                return table
        return read_rows(path, chain(head, rows), layout, styles, aligned=separator is None)


def _sniff_separator(lines: Sequence[str]) -> str | None:
    """None for aligned text. Each line has a vote, so that titles and notes are outvoted."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    votes: Counter[str | None] = Counter()
    with_digits = [line for line in lines if re.search(r"\d", line) and line[0] != "#"]
    for line in reversed(with_digits[-40:]):
        fields = line.split()
        try:
            separator = sniffer.sniff(line[:500].strip("\r\n") + "\n", _SEPARATORS).delimiter
        except csv.Error:
            separator = None
        is_aligned = separator == "," and len(fields) > 1 and all(map(readings, fields))
        votes[None if is_aligned else separator] += 1
    separator = votes.most_common(1)[0][0] if votes else ","
    if separator == "\t":
        # Tabs that only align the columns vary in number between lines with the same fields.
        width = len(with_digits[-1].split())
        full = (line.strip() for line in lines if len(line.split()) == width)
        if len({line.count("\t") for line in full if "\t" in line}) > 1 and any(
            "\t\t" in line for line in lines
        ):
            return None
    return separator


def _split_lines(lines: Iterable[str], separator: str | None) -> Iterator[Row]:
    if separator is None:
        for number, line in enumerate(lines, 1):
            yield number, _fields(_FIELD, line) if '"' in line else line.split()
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=False)
    number = 1
    for cells in reader:
        if reader.line_num - number > 20:
            raise InputError(f"The quotation mark in line {number} is never closed.")
        yield number, cells
        number = reader.line_num + 1


def _split_names(line: str, width: int) -> list[str] | None:
    """Split the header of aligned text, whose names may hold single spaces or follow a label."""
    line = re.sub(r"^\s*(?:[#%]+|\w+:(?=\s))", "", line).strip()
    splits = (_fields(_NAME, line), re.split(r"\s{2,}", line), line.split())
    return next((names for names in splits if len(names) == width), None)


def _fields(pattern: re.Pattern[str], line: str) -> list[str]:
    return [quoted or bare for quoted, bare in pattern.findall(line)]
