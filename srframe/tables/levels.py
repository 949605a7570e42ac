"""Columns of labels: which of them are categories or yes/no answers, and what their levels are."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from srframe.errors import InputError
from srframe.tables.table import Column, list_some
from srframe.tables.times import holds_times

FEW_LEVELS, MOST_LEVELS = 30, 200  # Of a column that is taken unasked, and of any.
NONE = "none"  # The level of empty cells, where they are too many to be accidents.
_NONE_SHARE = 0.05
_ROWS_PER_LEVEL = 3

_YES, _NO = {"yes", "y", "true", "t", "1"}, {"no", "n", "false", "f", "0"}
_USUAL_BASES = _NO | {NONE, "control", "placebo", "untreated", "baseline", "before", "off"}
_ANSWERS = _YES | _NO | {"positive", "negative", "pos", "neg", "pass", "fail", "success", "failure"}
_OUTCOME = re.compile(r"y|class|label|target|outcome|response|result|diagnosis", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|uuid|subject|patient|participant|rep|replicate|notes?|comments?"
    r"|remarks?))|.*[a-z](?:ID|Id)"
)
_DECIMAL = re.compile(r"[-+]?\d+(?:\.\d*)?")


class Coded(NamedTuple):
    levels: tuple[str, ...]
    numbers: np.ndarray
    """Each row's place in `levels`, and NaN where it has none."""
    notes: tuple[str, ...] = ()


def holds_labels(column: Column) -> bool:
    """Whether it is mostly text, or has a frame's categorical type. Booleans are numbers."""
    cells = column.cells
    if holds_times(column):
        return False
    if cells.text is not None and cells.text.astype(bool).sum() > np.isfinite(cells.values).sum():
        return True
    return cells.spellings is not None and not set(cells.spellings) <= {"True", "False", ""}


def fault_as_category(column: Column, numbers: Sequence[Column] = ()) -> str | None:
    """Why a column of labels is no input unless it is asked for. `numbers` are the other inputs."""
    found = coded(labels := column.labels(), has_none=has_none_level(labels))
    is_filled = column.cells.is_filled()
    count, filled = len(found.levels), int(is_filled.sum())
    if 2 * filled < len(is_filled):
        return "mostly empty"
    if count < 2:
        return "the same in every row"
    if count > FEW_LEVELS or filled < _ROWS_PER_LEVEL * count:
        return f"{count:,} different labels"
    if not column.header or _IDENTIFIER.fullmatch(column.name):
        return "named like an identifier or a remark"
    if count > 2 and _labels_replicates(found.numbers, numbers):
        return "one label for each setting of the other inputs"
    return None


def is_outcome(column: Column) -> bool:
    """Whether it has two labels, and either they or its name say that they answer a question."""
    if not holds_labels(column) and column.cells.spellings is None:
        return False
    counts = Counter(label.casefold() for label in column.labels() if label)
    first = [label for label, _ in counts.most_common(2)]
    if len(first) < 2 or 2 * counts.total() < len(column.values):
        return False
    return set(first) <= _ANSWERS or (len(counts) == 2 and bool(_OUTCOME.fullmatch(column.name)))


def has_none_level(labels: np.ndarray) -> bool:
    """Whether empty cells mean something. The word None, as of a treatment, is read as one."""
    return bool(_NONE_SHARE <= np.mean(labels == "") < 1)


def coded(labels: np.ndarray, header: str = "", has_none: bool = False) -> Coded:
    """The levels of an input, sorted, but with one such as "control" or "no" first."""
    if has_none and (labels == "").any():
        note = f"In {header!r}, the cells that are empty or marked as missing are the level {NONE}."
        found = coded(np.where(labels == "", NONE, labels), header)
        return found._replace(notes=(note, *found.notes))
    spelled = _usual_spellings(labels)
    levels = sorted(set(spelled.values()), key=lambda x: (x.lower() not in _USUAL_BASES, _order(x)))
    return _numbered(labels, spelled, levels, header)


def coded_answers(labels: np.ndarray, header: str) -> Coded:
    """A yes/no target. Its second level is yes, true or 1, or else the one that sorts last."""
    spelled = _usual_spellings(labels)
    levels = sorted(set(spelled.values()), key=lambda x: (x.lower() in _YES, _order(x)))
    if len(levels) != 2:
        raise InputError(
            f"The target {header!r} must hold numbers or two labels, but has "
            f"{len(levels):,}: {list_some(list(map(repr, levels)))}."
            + " Name any that stand for no answer with --missing."
            * (len(levels) > 2)
        )
    return _numbered(labels, spelled, levels, header)


def places_among(labels: Iterable[str], levels: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each label's place in `levels` or else NaN, and the labels that are not among them.

    A label may be written in another way, as "1.50" for "1.5", unless that leaves a choice.
    """
    places = {label: float(place) for place, label in enumerate(levels)}
    unseen = []

    def place_of(label: str) -> float:
        alike = [k for k, level in enumerate(levels) if _plain(level) == _plain(label or NONE)]
        if not alike and (answer := _as_answer(label)):
            alike = [k for k, level in enumerate(levels) if _as_answer(level) == answer]
            alike *= all(map(_as_answer, levels))
        if label and len(alike) != 1:
            unseen.append(label)
        return places.setdefault(label, alike[0] if len(alike) == 1 else np.nan)

    return np.array([places[x] if x in places else place_of(x) for x in labels], float), unseen


def _numbered(labels: np.ndarray, spelled: dict[str, str], levels: list[str], header: str) -> Coded:
    places = {level: place for place, level in enumerate(levels)}
    places = {label: places[level] for label, level in spelled.items()}
    merged = [f"{label!r} is {level!r}" for label, level in spelled.items() if label != level]
    numbers = np.array([places.get(label, np.nan) for label in labels], float)
    notes = (f"In {header!r}, {list_some(merged)}.",) if merged else ()
    return Coded(tuple(levels), numbers, notes)


def _usual_spellings(labels: np.ndarray) -> dict[str, str]:
    """For each label, the commonest of those that differ from it only as typing does."""
    distinct = [label for label, _ in Counter(labels).most_common() if label]
    keys = [_as_answer(label) for label in distinct]
    if not all(keys):
        keys = distinct if case_counts(distinct) else [label.casefold() for label in distinct]
    usual = dict(zip(keys[::-1], distinct[::-1], strict=True))
    return {label: usual[key] for label, key in zip(distinct, keys, strict=True)}


def case_counts(labels: Sequence[str]) -> bool:
    """Whether the letter case tells levels apart, as it does in the genotypes AA, Aa and aa."""
    copies = Counter(label.casefold() for label in labels)
    return any(
        len(x) <= 2 or x not in (x.lower(), x.upper(), x.title(), x.capitalize())
        for x in labels
        if copies[x.casefold()] > 1
    )


def _as_answer(label: str) -> str:
    return "yes" if label.lower() in _YES else "no" if label.lower() in _NO else ""


def _plain(label: str) -> Decimal | str:
    """Without what may change in a spreadsheet: zeros before and after a number, letter case."""
    label = " ".join(label.split()).removesuffix(" 00:00:00")
    return Decimal(label) if _DECIMAL.fullmatch(label) else label.casefold()


def _order(label: str) -> tuple[bool, Decimal | str, str]:
    plain = _plain(label)
    return isinstance(plain, str), plain, label


def _labels_replicates(levels: np.ndarray, numbers: Sequence[Column]) -> bool:
    """Whether each level's rows have equal inputs, as the readings of one sample do."""
    rows = np.flatnonzero(~np.isnan(levels))
    _, firsts, own = np.unique(levels[rows], return_index=True, return_inverse=True)
    return bool(numbers) and all(
        np.array_equal(c.values[rows], c.values[rows[firsts]][own], equal_nan=True) for c in numbers
    )
