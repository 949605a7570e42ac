"""Formulas from outside the search: the user's guesses, a knowledge base, a model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from srframe.core import Context
from srframe.expr import Expression, constant, from_data, to_data
from srframe.kernels import Effort

_KEPT = 32


class Hints:
    """The newest fitted formulas, which seed islands, and their parts, which join the terms."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.formulas: list[Expression] = []
        self.terms = context.problem.batch([])
        self._model: Any = None
        self._has_retrieved = not (context.options.knowledge or context.options.learn)
        if context.llm != "none":
            from srframe.llm import FormulaSource

            self._model = FormulaSource(context)

    def poll(self) -> list[Expression]:
        """What has come since the last call, fitted. It does not wait for the model."""
        offered = self._model.poll() if self._model else []
        if not self._has_retrieved:
            from srframe.knowledge import retrieved_terms

            self._has_retrieved = True
            offered += [constant() * term for term in retrieved_terms(self.context)]
        if not offered:
            return []
        batch = self.context.problem.batch(offered, self.context.rows)
        valid = [each for each, loss in self.context.fit(batch, Effort(starts=12)) if loss < np.inf]
        self.add(valid)
        return valid

    def add(self, formulas: Sequence[Expression]) -> None:
        self.formulas = [*formulas, *self.formulas][:_KEPT]
        parts = dict.fromkeys(part for formula in self.formulas for part in _parts(formula))
        self.terms = self.context.problem.batch(list(parts))

    def state(self) -> dict[str, Any]:
        calls = self._model.calls_left if self._model else 0
        return {
            "formulas": list(map(to_data, self.formulas)),
            "retrieved": self._has_retrieved,
            "calls": calls,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.add(list(map(from_data, state["formulas"])))
        self._has_retrieved = state["retrieved"]
        if self._model:
            self._model.calls_left = state["calls"]


def _parts(formula: Expression) -> Iterator[Expression]:
    """The formula, and what it is a sum or product of."""
    if formula.args and formula.variables:
        yield formula
        for arg in formula.args if formula.op in ("add", "sub", "mul", "div") else ():
            yield from _parts(arg)
