"""Retrieved terms, ranked for a place in the library."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from srframe.core import Context
from srframe.expr import Expression, from_data, to_data
from srframe.knowledge.checks import TermChecker
from srframe.knowledge.definitions import Definition
from srframe.knowledge.evidence import weigh
from srframe.knowledge.matching import Matcher
from srframe.knowledge.retrieval import usable_terms
from srframe.knowledge.settings import KnowledgeSettings
from srframe.knowledge.symbols import Symbol

_LEAST_GAIN = 0.2  # What a term that matches by form alone must show on the data.
_MEANING_WEIGHT = 0.5


class _Ranked(NamedTuple):
    rank: float
    definition: Definition


class Shortlist:
    """A term ranks by how well its entry matches the columns, and by its gain on the data."""

    def __init__(self, context: Context, settings: KnowledgeSettings, checker: TermChecker) -> None:
        self._context, self._settings, self._checker = context, settings, checker
        self._gains: dict[str, float] = {}
        self._waiting: dict[str, _Ranked] = {}

    def refill(self, matcher: Matcher, symbols: Sequence[Symbol]) -> list[Expression]:
        """Take in the next terms that the matcher gives. Returns their trial formulas."""
        settings, trials = self._settings, list[Expression]()
        terms = usable_terms(matcher, symbols, self._checker, analogies=settings.trials)
        marked = {
            self._mark(term.expression): term
            for term in islice(terms, len(self._gains) + settings.tried)
        }
        new = [mark for mark in marked if mark not in self._gains][: settings.tried]
        self._gains |= dict.fromkeys(new, 0.0)
        if settings.trials:
            found = weigh([marked[mark].expression for mark in new], self._context)
            for mark, evidence in zip(new, found, strict=True):
                self._gains[mark], trials = evidence.gain, trials + evidence.trials
                marked[mark] = marked[mark]._replace(expression=evidence.term)
        for mark, term in marked.items():
            if mark in self._gains and (term.is_match or self._gains[mark] >= _LEAST_GAIN):
                rank = self._gains[mark] + _MEANING_WEIGHT * term.affinity * term.is_match
                self.push(Definition(term.entry.target, term.expression, term.entry.meaning), rank)
        return trials

    def push(self, definition: Definition, rank: float) -> None:
        mark = self._mark(definition.term)
        if mark not in self._waiting or rank > self._waiting[mark].rank:
            self._waiting[mark] = _Ranked(rank, definition)

    def pop(self) -> Definition | None:
        """The best term that is still waiting."""
        best = max(self._waiting, key=lambda mark: self._waiting[mark].rank, default=None)
        return None if best is None else self._waiting.pop(best).definition

    def state(self) -> dict[str, Any]:
        waiting = [
            [mark, rank, name, to_data(term), meaning]
            for mark, (rank, (name, term, meaning)) in self._waiting.items()
        ]
        return {"gains": dict(self._gains), "waiting": waiting}

    def restore(self, state: dict[str, Any]) -> None:
        self._gains = dict(state["gains"])
        self._waiting = {
            mark: _Ranked(rank, Definition(name, from_data(tree), meaning))
            for mark, rank, name, tree, meaning in state["waiting"]
        }

    def _mark(self, term: Expression) -> str:
        return self._checker.fingerprint(term).hex()
