"""The evidence that a column holds each quantity, from its header, description and unit.

Scores are in nats: the log of how much likelier such a header is for that quantity than for any.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from srframe.expr.units import kind_of_unit
from srframe.laws.base import ANYTHING, Quantity, broader_than, shipped_quantities
from srframe.laws.labels import (
    MOST_CHARACTERS,
    name_of,
    split_transform,
    symbols_in,
    unit_endings,
)
from srframe.laws.words import Lexicon, segments, stems
from srframe.problem.problem import Variable
from srframe.tables.headers import is_unit

# A phrase is the head of its text ("growth rate"), stands before it, or follows a preposition.
_HEAD, _MODIFIER, _ASIDE, _FURTHER_WORD, _BORROWED = 4.0, 2.8, 1.0, 1.0, 0.6
_SYMBOL, _LONG_SYMBOL, _LOOSE_SYMBOL, _CORROBORATION = 2.0, 3.0, 1.2, 0.5
_RIVALRY = 0.6  # What a reading loses, for each nat by which another is better.
# A substrate is surely a concentration, a concentration may be a substrate, and so may a ligand.
_BROADER, _NARROWER, _SIBLING = 0.7, 0.9, 2.8
_SAME_UNIT, _NO_UNIT, _RELATIVE_UNIT, _OTHER_UNIT = 2.0, 0.7, -0.7, -4.0
_TRANSFORMS = ("log", "inverse", "square")
# In "number of species" the second word is the head.
_LIGHT_HEAD = re.compile(
    r"(?i)(?:\w+ ){0,2}?(?:number|no\.?|count|amount|fraction|percent(?:age)?|proportion|share|"
    r"level|value|size|degree|magnitude|rate|mean|average|total) of "
)
_DERIVATIVE = re.compile(
    r"-?(?:d|Δ|delta ?)[A-Z\[]\S{0,7}?(?:[ /]?[dΔ]t|/(?:s|min|h))|-?d\w[ /]?dt"
)
_BRACKETED = re.compile(r"\[([^\]]+)\]\w*")


class Fit(NamedTuple):
    """How well a column stands for a quantity, in all and by its words alone."""

    nats: float
    by_name: float


class Vocabulary:
    def __init__(self, own: Iterable[Quantity] = ()) -> None:
        self.quantities = {**shipped_quantities(), **{each.name: each for each in own}}
        self.by_word: dict[str, list[tuple[frozenset[str], str, float]]] = defaultdict(list)
        self.by_symbol: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, quantity in self.quantities.items():
            for text in quantity.phrases:
                # "Density" may be that of traffic, but is first of all the quantity of that name.
                is_borrowed = text != name and text in self.quantities
                phrase = frozenset(stems(text))
                nats = _FURTHER_WORD * (len(phrase) - 1) - _BORROWED * is_borrowed
                for word in phrase:
                    self.by_word[word].append((phrase, name, nats))
            for symbol in quantity.symbols:
                self.by_symbol[symbol.lower()].append((symbol, name))
        self.lexicon = Lexicon(self.by_word)

    def named_in(self, text: str, is_header: bool) -> dict[str, float]:
        """The quantities that a text names. Only a header's words may be cut short."""
        readings = self.lexicon.readings if is_header else lambda word: [{word}]
        words = [[each for word in run for each in readings(word)] for run in segments(text)]
        runs = [[word for word in run if not word.isdisjoint(self.by_word)] for run in words]
        is_light = bool(_LIGHT_HEAD.match(text))
        worth: dict[str, float] = {}
        for place, run in reversed(list(enumerate(runs))):
            is_first = place == 0 or (place == 1 and is_light)
            for word in run:
                nats = _ASIDE if not is_first else _HEAD if word is run[-1] else _MODIFIER
                worth |= {each: max(nats, worth.get(each, 0)) for each in word}
        near = {each for run in runs[:2] for word in run for each in word}
        scores: dict[str, float] = defaultdict(float)
        for known, nats in worth.items():
            for phrase, name, more in self.by_word.get(known, ()):
                if len(phrase) == 1 or phrase <= near:
                    scores[name] = max(scores[name], nats + more)
        # "Substrate" makes a concentration more specific, wherever it stands.
        return {
            name: max(nats, _HEAD + _FURTHER_WORD)
            if nats < _HEAD and any(scores.get(kind, 0) >= _HEAD for kind in broader_than(name))
            else nats
            for name, nats in scores.items()
        }

    def written_as(self, name: str) -> dict[str, float]:
        """The quantities whose symbol the name is."""
        whole, letter = symbols_in(name)
        scores = {
            quantity: _LOOSE_SYMBOL
            for symbol, quantity in self.by_symbol.get(letter.lower(), ())
            if symbol == letter
        }
        for symbol, quantity in self.by_symbol.get(whole.lower(), ()):
            exact = _LONG_SYMBOL if len(whole) > 1 else _SYMBOL
            nats = exact if symbol == whole else exact - _SYMBOL + _LOOSE_SYMBOL
            scores[quantity] = max(nats, scores.get(quantity, 0))
        return scores


@cache
def shipped_vocabulary() -> Vocabulary:
    return Vocabulary()


class Column:
    def __init__(self, variable: Variable, vocabulary: Vocabulary) -> None:
        self.variable, self._vocabulary = variable, vocabulary
        self.transform, name = split_transform(name_of(variable))
        transform, description = split_transform(variable.description[:MOST_CHARACTERS])
        self.transform = self.transform or transform
        self._described = vocabulary.named_in(description, is_header=False)
        self.unit = variable.unit if variable.unit and is_unit(variable.unit) else ""
        self._readings = self._read(name)
        for rest, unit in () if variable.unit else unit_endings(name):
            readings = self._read(rest)
            # A name that says nothing may end in any unit, but a single letter is a subscript.
            agreeing = (self._unit_nats(each, unit) > 0 for each, n in readings.items() if n > 0)
            is_open = len(unit) > 1 and self._is_open(readings) and not _DERIVATIVE.fullmatch(name)
            if any(agreeing) or is_open:
                name, self.unit, self._readings = rest, unit, readings
                break
        self.symbol = symbols_in(name)[0].replace("_", "")
        self.best = max(self._readings.values(), default=0.0)
        self._heads = [each for each, nats in self._readings.items() if nats == self.best >= _HEAD]
        self._fits: dict[str, Fit] = {}

    def fit(self, quantity: str) -> Fit:
        """`quantity` may begin with a transform, as "log dose" does."""
        if quantity not in self._fits:
            self._fits[quantity] = self._fit(quantity)
        return self._fits[quantity]

    def likeliest(self) -> list[str]:
        """The quantities that its words name best, if they clearly name any."""
        return [f"{self.transform} {name}".strip() for name in self._heads]

    def _fit(self, quantity: str) -> Fit:
        if quantity == ANYTHING:
            return Fit(self.best / 2, math.inf)
        transform, _, name = quantity.partition(" ")
        if quantity in self._vocabulary.quantities or transform not in _TRANSFORMS:
            transform, name = "", quantity
        if transform != self.transform:
            return Fit(-math.inf, -math.inf)
        by_name = self._by_name.get(name, -_RIVALRY * self.best)
        if transform:
            return Fit(by_name + _SAME_UNIT, by_name)
        if by_name < -_SAME_UNIT:
            return Fit(by_name, by_name)  # No unit could make up for it, so none is parsed.
        # Biomass is a size, and may be given per volume though sizes in general are not.
        kinds = [each for each in self._heads if name in broader_than(each)]
        by_unit = max(self._unit_nats(each, self.unit) for each in (name, *kinds))
        return Fit(by_name + by_unit, by_name)

    def _read(self, name: str) -> dict[str, float]:
        vocabulary, extra = self._vocabulary, ""
        if bracketed := _BRACKETED.fullmatch(name):
            name, extra = bracketed[1], "concentration"
        elif _DERIVATIVE.fullmatch(name):
            extra = "rate"
        labelled = vocabulary.named_in(f"{extra} of {name}" if extra else name, is_header=True)
        # A unit such as CFU/mL or rpm hints at the quantity, as a symbol does.
        counted = vocabulary.named_in(self.unit.partition("/")[0], is_header=False)
        symbols = dict.fromkeys(counted, _LOOSE_SYMBOL) | vocabulary.written_as(name)
        scores = dict(self._described)
        for each, nats in labelled.items():
            scores[each] = max(nats, scores.get(each, 0)) + _CORROBORATION * (each in scores)
        heads = {each for each, nats in scores.items() if nats >= _HEAD}
        for each, nats in symbols.items():
            # Words overrule a symbol, which can still tell what kind of thing they mean.
            above = max((scores[k] for k in broader_than(each) if k in heads), default=0)
            if each in heads or above:
                scores[each] = max(scores.get(each, 0), above - _NARROWER) + _CORROBORATION
            elif not heads:
                scores[each] = nats + scores.get(each, 0)
        best = max(scores.values(), default=0.0)
        return {each: nats - _RIVALRY * (best - nats) for each, nats in scores.items()}

    @cached_property
    def _by_name(self) -> dict[str, float]:
        """The readings, and what they imply for broader, narrower and kindred quantities."""
        readings, quantities = self._readings, shipped_quantities()
        scores = dict(readings)
        for name, nats in readings.items():
            for steps, kind in enumerate(broader_than(name), 1):
                scores[kind] = max(nats - _BROADER * steps, scores.get(kind, -math.inf))
        upward = dict(scores)
        for name, quantity in quantities.items():
            options = [
                readings[kind] - _NARROWER * steps
                for steps, kind in enumerate(broader_than(name), 1)
                if kind in readings
            ]
            if quantity.kind in upward and quantity.units == quantities[quantity.kind].units:
                options.append(upward[quantity.kind] - _SIBLING)
            if options:
                scores[name] = max(*options, scores.get(name, -math.inf))
        return scores

    def _is_open(self, readings: Mapping[str, float]) -> bool:
        """Whether the name leaves the unit open."""
        best = max(readings, key=readings.__getitem__, default=None)
        if best is None or readings[best] < _HEAD:
            return True
        return any(unit.startswith("*") for unit in self._vocabulary.quantities[best].units)

    def _unit_nats(self, quantity: str, unit: str) -> float:
        if not unit:
            return 0.0
        usual, kind = self._vocabulary.quantities[quantity].units, kind_of_unit(unit)
        is_rate = "*/s" in usual and dict(kind).get("[time]", 0) < 0
        if any(kind_of_unit(each) == kind for each in usual if not each.startswith("*")):
            return _SAME_UNIT if kind else _NO_UNIT
        if is_rate:
            return _SAME_UNIT - _NO_UNIT
        return 0.0 if "*" in usual else _OTHER_UNIT if kind else _RELATIVE_UNIT
