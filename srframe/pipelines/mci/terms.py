"""Equations as sums of terms, and the looser form of a model's equation."""

from collections.abc import Iterable, Iterator
from functools import reduce

from srframe.expr import OPERATORS, Expression, UnitRule, call, constant
from srframe.expr.algebra import is_plain
from srframe.problem.problem import Problem


def terms_of(equation: Expression) -> Iterator[Expression]:
    """The top-level terms, each with its sign."""
    if equation.op not in ("add", "sub"):
        yield equation
        return
    yield from terms_of(equation.args[0])
    for term in terms_of(equation.args[1]):
        yield -term if equation.op == "sub" else term


def total(terms: Iterable[Expression]) -> Expression:
    return reduce(
        lambda sum_, term: sum_ - term.args[0] if term.op == "neg" else sum_ + term, terms
    )


def loosened(equation: Expression, problem: Problem) -> Expression:
    """The same shape with the constants that models tend to forget, guess or use twice.

    Each term gets a coefficient, each function a scale for its argument, and the sum an
    intercept. Odd numbers and repeated names become free constants.
    """
    declared = [entry.name for entry in problem.constants]

    def free(node: Expression) -> Expression:
        if node.op == "constant" and node.name not in declared:
            return constant(value=node.value)
        if node.op == "number" and not is_plain(node.value):
            return constant(value=node.value)
        is_function = len(node.args) == 1 and OPERATORS[node.op].units is UnitRule.PURE
        if is_function and node.op not in ("log", "gamma") and not node.constants:
            return call(node.op, constant() * node.args[0])
        return node

    terms = [with_coefficient(term) for term in terms_of(equation.transform(free))]
    takes_intercept = all(term.variables for term in terms) and not problem.target_dimension.any()
    return total([*terms, constant()] if takes_intercept else terms)


def without_each_term(equation: Expression) -> list[Expression]:
    terms = list(terms_of(equation))
    return [total(terms[:place] + terms[place + 1 :]) for place in range(len(terms)) if terms[1:]]


def with_coefficient(term: Expression, start: float | None = None) -> Expression:
    return term if _has_coefficient(term) else constant(value=start) * term


def _has_coefficient(term: Expression) -> bool:
    if term.op in ("mul", "div", "neg"):
        return any(map(_has_coefficient, term.args))
    return term.op == "constant" and not term.name
