"""The shortest form of a formula that the data supports."""

from srframe.expr import Expression
from srframe.expr.rewrites import rewrites
from srframe.select.gauge import CONSTANT_COST, DIVISION_COST, Gauge, Measured
from srframe.select.pruning import pruned
from srframe.select.snapping import snapped

_ROUNDS = 6
_CANONICAL_SLACK = 30.0  # Nats. The canonical form is taken unless it fits clearly worse.
_BEAM = 3
_MOST_REWRITES = 150


def tidy(gauge: Gauge, current: Measured) -> Expression:
    """Simplify, prune, snap and rewrite for as long as the description gets shorter."""
    budget = gauge.context.budget
    current = gauge.better(current, [gauge.simplified(current.expression)], slack=_CANONICAL_SLACK)
    current = gauge.better(current, [gauge.simplified(current.expression.transform(_unsigned))])
    for _ in range(_ROUNDS):
        before = current
        current = pruned(gauge, snapped(gauge, current, coefficients=False))
        if gauge.problem.template is None and not budget.is_overdrawn:
            current = gauge.better(current, _short_forms(gauge, current.expression))
        if current is before or budget.is_overdrawn:
            break
    return snapped(gauge, current, coefficients=True).expression


def _unsigned(node: Expression) -> Expression:
    """u in place of abs(u) or sqrt(u**2): such parts can cancel in pairs."""
    if node.op == "sqrt" and node.args[0].op == "pow" and node.args[0].args[1].value == 2:
        return node.args[0].args[0]
    return node.args[0] if node.op == "abs" else node


def _short_forms(gauge: Gauge, formula: Expression) -> list[Expression]:
    """The best forms that a beam search over rewrites comes across."""
    algebra, start = gauge.context.algebra, gauge.simplified(formula)
    seen, beam, spent = {start: _weight(start)}, [start], 0
    for _ in range(4):
        found = []
        for rewrite in (rewrite for form in beam for rewrite in rewrites(algebra, form)):
            if (spent := spent + 1) > _MOST_REWRITES:
                break
            if (form := rewrite()) not in seen:
                seen[form] = _weight(form)
                found.append(form)
        beam = sorted(found, key=seen.__getitem__)[:_BEAM]
    return sorted(seen, key=seen.__getitem__)[:6]


def _weight(formula: Expression) -> float:
    divisions = sum(node.op == "div" for node in formula.walk())
    return formula.cost + CONSTANT_COST * len(formula.constants) + DIVISION_COST * divisions
