"""What a term must satisfy to become a symbol."""

from collections.abc import Iterable

import numpy as np

from srframe.core import Context
from srframe.expr import MAX_NODES, Expression, written_out
from srframe.expr.units import dimension_of
from srframe.knowledge.fingerprint import CONSTANT, fingerprint
from srframe.llm import Rejected


class TermChecker:
    """Checks terms against the run, and remembers those that it has passed."""

    def __init__(self, context: Context, max_size: int = MAX_NODES) -> None:
        self.context, self.problem, self.max_size = context, context.problem, max_size
        self._declared = {entry.name for entry in self.problem.constants}
        self._known: dict[bytes, str] = {}

    def fingerprint(self, term: Expression) -> bytes:
        return fingerprint(term, self._declared)

    def remember(self, terms: Iterable[tuple[str, Expression]]) -> None:
        """Refuse from now on whatever equals one of these named terms."""
        self._known.update((self.fingerprint(term), name) for name, term in terms)

    def check(self, term: Expression) -> Expression:
        """The term, in the run's operators. Raises Rejected, with a message fit for a model."""
        term = self.check_formula(term)
        if term.size > self.max_size:
            raise Rejected("too long", "It is too long. Give a shorter term.")
        if twin := self._known.get(self.fingerprint(term)):
            raise Rejected("duplicate", f"It is the same as {twin}. Give another term.")
        return term

    def check_formula(self, term: Expression) -> Expression:
        """The checks that hold for a term of any length, new or not."""
        problem, allowed = self.problem, self.context.allowed
        if problem.strict_units and dimension_of(term, problem.dimensions) is None:
            raise Rejected("units", "It adds unlike units, or takes a function of a unit.")
        if not term.operators <= allowed:
            term = self.context.algebra.simplify(term)
        if refused := sorted(written_out(term).operators - allowed):
            raise Rejected("operator", f"It may not use {', '.join(refused)}.")
        if not term.variables or self.fingerprint(term) == CONSTANT:
            raise Rejected("constant", "It does not vary with the symbols.")
        if not term.constants and not np.isfinite(problem.predict(term, self.context.rows)).all():
            raise Rejected("not finite", "It is undefined on some rows of the data.")
        return term
