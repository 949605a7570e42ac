"""Matches the ingredients of entries to a problem's symbols, by meaning and unit."""

from collections.abc import Iterator, Sequence
from operator import ge
from statistics import fmean
from typing import NamedTuple

import numpy as np

from srframe.expr import Expression, constant
from srframe.expr.units import BASE_UNITS, dimension
from srframe.knowledge.entry import Entry
from srframe.knowledge.index import KnowledgeIndex
from srframe.knowledge.symbols import Symbol

MATCH = 0.45  # Unrelated quantities have cosines up to about 0.3, and synonyms from about 0.5.
_SAME_NAME = 0.6
_FITTED = MATCH  # What leaving a constant to be fitted is worth: any real match is preferred.
_COMPOSITE_DISCOUNT = 0.9
_MOST_ENTRIES, _BEAM = 200, 24
_RANK_COST, _LEEWAY = 0.02, 0.12
_FREE = -1


class Binding(NamedTuple):
    """An entry's formula in the problem's symbols."""

    entry: Entry
    expression: Expression
    affinity: float  # The mean over the ingredients that are not fitted, from 0 to 1.
    is_match: bool  # False for an analogy: the form, on quantities that mean something else.


class Matcher:
    def __init__(self, index: KnowledgeIndex) -> None:
        self.index = index
        parts = [part for entry in index.entries for part in entry.key]
        row_of = {meaning: row for row, meaning in enumerate(index.meanings)}
        units = {
            unit: dimension(unit) for unit in {part.unit for part in parts} if unit is not None
        }
        unknown = np.full(len(BASE_UNITS), np.nan)
        self._rows = np.array([row_of[part.meaning] for part in parts], np.int64)
        self._names = np.array([part.name for part in parts], object)
        self._is_constant = np.array([part.constant for part in parts], bool)
        self._dimensions = np.array([units.get(part.unit, unknown) for part in parts])  # type: ignore[arg-type]
        self._starts = np.cumsum([0, *(len(entry.key) for entry in index.entries)])

    def bindings(self, symbols: Sequence[Symbol]) -> Iterator[Binding]:
        """Bindings of the entries that the symbols cover best: matches first, then by affinity."""
        if not self.index.entries:
            return
        affinities = self._affinities(symbols)
        best = np.maximum(affinities.max(axis=1), _FITTED * self._is_constant)
        starts = self._starts[:-1]
        coverage = np.minimum.reduceat(best, starts)
        coverage += np.add.reduceat(best, starts) / np.diff(self._starts)
        ranked = []
        for place in np.argsort(-coverage, kind="stable")[:_MOST_ENTRIES].tolist():
            entry = self.index.entries[place]
            own = affinities[self._starts[place] : self._starts[place + 1]].tolist()
            # A symbol is no match for an ingredient that another fits far better.
            bars = [max(MATCH, max(row) - _LEEWAY) for row in own]
            for rank, chosen in enumerate(_choices(entry, own, symbols)):
                scores = [_FITTED if k == _FREE else r[k] for r, k in zip(own, chosen, strict=True)]
                if bound := [score for score, k in zip(scores, chosen, strict=True) if k != _FREE]:
                    ranked.append((all(map(ge, scores, bars)), fmean(bound), rank, entry, chosen))
        # Each entry's likeliest bindings come before the far-fetched ones of any other.
        ranked.sort(key=lambda item: (not item[0], _RANK_COST * item[2] - item[1]))
        for is_match, affinity, _, entry, chosen in ranked:
            yield Binding(entry, _written(entry, chosen, symbols), affinity, is_match)

    def _affinities(self, symbols: Sequence[Symbol]) -> np.ndarray:
        """How well each symbol (column) stands for each ingredient (row), from 0 to 1."""
        cosines = self.index.closeness([symbol.meaning for symbol in symbols])[self._rows]
        columns = []
        for symbol, cosine in zip(symbols, cosines.T, strict=True):
            same_name = self._names == symbol.name
            if symbol.meaning:
                score = np.clip(cosine + 0.1 * same_name, 0, 1)
            else:
                score = _SAME_NAME * same_name
            if symbol.dimension is not None:
                # A shared unit says much, unless it is no unit at all.
                floor = 0.5 if symbol.dimension.any() else 0.2
                distance = np.abs(self._dimensions - symbol.dimension).sum(axis=1)
                score = np.select(
                    [np.isnan(distance), distance < 1e-9], [score, floor + (1 - floor) * score]
                )
            columns.append(score * (_COMPOSITE_DISCOUNT if symbol.expression.args else 1))
        return np.column_stack(columns)


def _choices(
    entry: Entry, affinities: list[list[float]], symbols: Sequence[Symbol]
) -> list[tuple[int, ...]]:
    """A beam search over one symbol for each ingredient, no symbol twice."""
    beam: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    for part, row in zip(entry.key, affinities, strict=True):
        # Composites enter only where they match: as analogies they would crowd out the columns.
        options = [
            (place, value)
            for place, value in enumerate(row)
            if value >= MATCH or not symbols[place].expression.args
        ]
        options += [(_FREE, _FITTED)] * part.constant
        grown = [
            (total - value, (*chosen, place))
            for total, chosen in beam
            for place, value in options
            if place == _FREE or place not in chosen
        ]
        beam = sorted(grown)[:_BEAM]
    return [chosen for _, chosen in beam]


def _written(entry: Entry, chosen: Sequence[int], symbols: Sequence[Symbol]) -> Expression:
    uses = [node.name for node in entry.expression.walk()]
    return entry.expression.substitute(
        {
            part.name: symbols[place].expression
            if place != _FREE
            else constant(f"{entry.target}_{part.name}" if uses.count(part.name) > 1 else "")
            for part, place in zip(entry.key, chosen, strict=True)
        }
    )
