"""The library as the knowledge loop keeps it: what to build on next, and what to evict."""

import math
from collections import Counter
from collections.abc import Collection
from typing import Any

from srframe.core import Context
from srframe.expr import Expression, constant, from_data, to_data
from srframe.knowledge.checks import TermChecker
from srframe.knowledge.definitions import Definition
from srframe.knowledge.files import unused_name
from srframe.knowledge.settings import KnowledgeSettings
from srframe.knowledge.symbols import Symbol, symbols_of, unit_of
from srframe.llm import Rejected
from srframe.pipelines.srllm.library import Library, SymbolRefused

_BONUS_WEIGHTS = {"variable": 0.15, "composite": 0.1}


class Stock:
    def __init__(self, context: Context, library: Library, settings: KnowledgeSettings) -> None:
        self._context, self._library, self._settings = context, library, settings
        self.given = symbols_of(context.problem)
        self.checker = TermChecker(context, library.longest_composite)
        self.checker.remember((s.name, s.expression) for s in library.symbols.values())
        self._history: dict[str, tuple[Expression, str]] = {}  # Every composite, and its origin.
        self._ages: Counter[str] = Counter()  # In evolutions that searched with the symbol.
        self._picks: Counter[str] = Counter()
        self._in_use: list[str] = []

    def symbols(self) -> list[Symbol]:
        """The columns, the declared constants and the composites."""
        return self.given + [
            Symbol(s.name, s.description, s.expression, unit_of(s.expression, self.given))
            for s in self._library.symbols.values()
            if s.kind == "composite"
        ]

    def add(self, definition: Definition, origin: str) -> None:
        """Raises Rejected."""
        declared = self._context.problem.dimensions
        term = self.checker.check(definition.term).transform(
            lambda node: (
                constant(*([node.name] if node.name in declared else ["", node.value]))
                if node.op == "constant"
                else node
            )
        )
        taken = [*self._library.symbols, *self._history, self._context.problem.target.name]
        name = unused_name(definition.name or "term", taken)
        try:
            self._library.add(name, term, definition.meaning or definition.name.replace("_", " "))
        except SymbolRefused as refusal:
            raise Rejected(refusal.reason, str(refusal)) from None
        self._history[name] = term, origin
        self.checker.remember([(name, term), (name, definition.term)])

    def begin_evolution(self) -> None:
        self._in_use = list(self._library.symbols)

    def end_evolution(self) -> None:
        self._ages.update(self._in_use)

    def pick(self, values: dict[str, float]) -> list[str]:
        """The symbols with the highest value plus upper-confidence bonus."""
        count = self._settings.picked

        def promise(name: str) -> float:
            weight, age = _BONUS_WEIGHTS[self._library.symbols[name].kind], self._ages[name]
            doubt = math.log(count * (age + 1)) / (self._picks[name] + 1) if age else 0.0
            return values.get(name, 0.0) + math.sqrt(weight * doubt)

        names = [s.name for s in self._library.symbols.values() if s.kind in _BONUS_WEIGHTS]
        picked = sorted(names, key=promise, reverse=True)[:count]
        self._picks.update(picked)
        return picked

    def evict(self, values: dict[str, float], picked: Collection[str]) -> None:
        """Drop the composites of least value. New and just picked ones are spared, and those
        built from knowledge go only when the library is full."""
        settings = self._settings
        composites = [name for name in self._history if name in self._library.symbols]
        tried = [name for name in composites if self._ages[name] and name not in picked]
        tried.sort(key=lambda name: values.get(name, 0.0))
        evicted = []
        if len(composites) // 3 > settings.picked + settings.evicted:
            evicted = [n for n in tried if self._history[n][1] != "knowledge"][: settings.evicted]
        excess = max(len(composites) - len(evicted) - settings.capacity, 0)
        for name in evicted + [name for name in tried if name not in evicted][:excess]:
            self._library.remove(name)

    def summary(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "formula": str(term), "origin": origin}
            for name, (term, origin) in self._history.items()
            if name in self._library.symbols
        ]

    def state(self) -> dict[str, Any]:
        history = [[name, to_data(term), origin] for name, (term, origin) in self._history.items()]
        counts = {"ages": dict(self._ages), "picks": dict(self._picks)}
        return {"history": history, "in_use": self._in_use, **counts}

    def restore(self, state: dict[str, Any]) -> None:
        self._history = {name: (from_data(tree), origin) for name, tree, origin in state["history"]}
        self._ages, self._picks = Counter(state["ages"]), Counter(state["picks"])
        self._in_use = state["in_use"]
        self.checker.remember((name, term) for name, (term, _) in self._history.items())
