"""Matches the ingredients of entries to a problem's symbols, by meaning and unit."""

from collections.abc import Iterator, Sequence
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
_BEAM = 48
_FREE = -1


class Binding(NamedTuple):
    """An entry's formula in the problem's symbols."""

    entry: Entry
    expression: Expression
    affinity: float  # The mean over the ingredients, from 0 to 1.
    is_match: bool  # False for an analogy: the form, on quantities that mean something else.


class Matcher:
    def __init__(self, index: KnowledgeIndex) -> None:
        self.index = index
        parts = [part for entry in index.entries for part in entry.key]
        row_of = {meaning: row for row, meaning in enumerate(index.meanings)}
        units = {unit: dimension(unit) for unit in {part.unit for part in parts} if unit is not None}
        unknown = np.full(len(BASE_UNITS), np.nan)
        self._rows = np.array([row_of[part.meaning] for part in parts], np.int64)
        self._names = np.array([part.name for part in parts], object)
        self._is_constant = np.array([part.constant for part in parts], bool)
        self._dimensions = np.array([units.get(part.unit, unknown) for part in parts])  # type: ignore[arg-type]
        self._starts = np.cumsum([0, *(len(entry.key) for entry in index.entries)])

    def bindings(self, symbols: Sequence[Symbol]) -> Iterator[list[Binding]]:
        """The likeliest bindings of each entry, from the entry that the symbols cover best."""
        if not self.index.entries:
            return
        affinities = self._affinities(symbols)
        best = np.maximum(affinities.max(axis=1), _FITTED * self._is_constant)
        starts = self._starts[:-1]
        coverage = np.minimum.reduceat(best, starts)
        coverage += np.add.reduceat(best, starts) / np.diff(self._starts)
        for place in np.argsort(-coverage, kind="stable"):
            own = affinities[self._starts[place] : self._starts[place + 1]]
            yield _bind(self.index.entries[place], own, symbols)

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


def _bind(entry: Entry, affinities: np.ndarray, symbols: Sequence[Symbol]) -> list[Binding]:
    """A beam search over one symbol for each ingredient, no symbol twice."""
    beam: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    for part, row in zip(entry.key, affinities.tolist(), strict=True):
        # Composites enter only where they match: as analogies they would crowd out the columns.
        choices = [
            (place, value)
            for place, value in enumerate(row)
            if value >= MATCH or not symbols[place].expression.args
        ]
        choices += [(_FREE, _FITTED)] * part.constant
        grown = [
            (total + value, (*chosen, place))
            for total, chosen in beam
            for place, value in choices
            if place == _FREE or place not in chosen
        ]
        beam = sorted(grown, key=lambda item: -item[0])[:_BEAM]
    uses = [node.name for node in entry.expression.walk()]
    bindings = []
    for total, chosen in beam:
        values, weakest = {}, 1.0
        for part, row, place in zip(entry.key, affinities, chosen, strict=True):
            if place == _FREE:
                is_shared = uses.count(part.name) > 1
                values[part.name] = constant(f"{entry.target}_{part.name}" if is_shared else "")
            else:
                values[part.name], weakest = symbols[place].expression, min(weakest, row[place])
        formula = entry.expression.substitute(values)
        bindings.append(Binding(entry, formula, total / len(chosen), bool(weakest >= MATCH)))
    return bindings
