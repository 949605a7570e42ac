"""Trying the terms of agents' proposals in the best equation. It costs fits, but no call."""

from collections import deque

import numpy as np

from srframe.core import Candidate, Context, Rows
from srframe.expr import Expression, constant, form_of
from srframe.kernels import Effort
from srframe.pipelines.mci.terms import (
    loosened,
    terms_of,
    total,
    with_coefficient,
    without_each_term,
)

REMEMBERED = 64
# A term that was lost in the best equation's errors may stand out once they fall to this share.
FRESH_LOOK = 0.7

_STARTS = Effort(starts=6)
_ONE_STEP = Effort(iterations=1, most_iterations=1)


class Merger:
    def __init__(self, context: Context, max_constants: int) -> None:
        self.context, self.problem, self.rows = context, context.problem, context.rows
        self.max_constants = max_constants
        self._declared = [entry.name for entry in self.problem.constants]
        self._recent: deque[Expression] = deque(maxlen=REMEMBERED)
        self._waiting: deque[Expression] = deque(maxlen=REMEMBERED)
        self._looked_at_loss = np.inf

    def add(self, proposal: Expression) -> None:
        self._recent.append(proposal)
        self._waiting.append(proposal)

    def has_work(self, best: Candidate | None) -> bool:
        if best is None:
            return False
        if not self._waiting and best.loss < FRESH_LOOK * self._looked_at_loss:
            self._waiting, self._looked_at_loss = self._recent.copy(), best.loss
        return bool(self._waiting)

    def next_merge(self, best: Candidate | None) -> Expression | None:
        """The best equation with the newest waiting proposal's terms, if they add anything."""
        if best is None or not self._waiting:
            return None
        own = [with_coefficient(self._untied(term), 1.0) for term in terms_of(best.expression)]
        known = set(map(_shape, own))
        proposed = terms_of(loosened(self._waiting.pop(), self.problem))
        added = [term for term in proposed if term.variables and _shape(term) not in known]
        if not added:
            return None
        if not self.problem.target_dimension.any() and None not in known:
            added.append(constant())
        both = self._within_cap(total([*own, *self._fitted_to_errors(added, best.expression)]))
        is_new = set(map(_shape, terms_of(both))) - known
        is_allowed = len(both.constants) <= self.max_constants and self.context.admits(both)
        return both if is_new and is_allowed else None

    def _fitted_to_errors(self, terms: list[Expression], best: Expression) -> list[Expression]:
        """New terms start from their fit to what the best equation leaves unexplained."""
        rows = self.rows
        errors = rows.y - self.problem.predict(best, rows)
        batch = self.problem.batch(
            [total([*terms, constant()])], Rows(rows.X, errors, rows.weights, rows.groups)
        )
        ((fitted, loss),) = self.context.fit(batch, _STARTS)
        return list(terms_of(fitted))[:-1] if loss < np.inf else []

    def _within_cap(self, equation: Expression) -> Expression:
        """Drop the terms that are missed least, until few enough constants are left."""
        choices, effort = [equation], Effort()
        while len(equation.constants) > self.max_constants and choices:
            fits = self.context.fit(self.problem.batch(choices, self.rows), effort)
            equation = fits.batch[int(fits.losses.argmin())]
            choices, effort = without_each_term(equation), _ONE_STEP
        return equation

    def _untied(self, term: Expression) -> Expression:
        def untie(node: Expression) -> Expression:
            is_tied = node.op == "constant" and node.name not in self._declared
            return node._replace(name="") if is_tied else node

        return term.transform(untie)


def _shape(term: Expression) -> Expression | None:
    """A term without its sign, its coefficient and its constants' values. None for a constant."""
    if term.op == "neg":
        return _shape(term.args[0])
    if not term.variables:
        return None
    if term.op == "mul":
        left, right = map(_shape, term.args)
        return left * right if left and right else left or right
    return form_of(term)
