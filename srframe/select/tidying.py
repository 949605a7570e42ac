"""The shortest form of a formula that the data supports."""

from srframe.expr import Expression
from srframe.expr.rewrites import rewrites
from srframe.select.criterion import Criterion, Hypothesis
from srframe.select.pruning import pruned
from srframe.select.rounding import snapped

_ROUNDS = 6
_CANONICAL_SLACK = 30.0  # Nats. The canonical form is taken unless it fits clearly worse.
_BEAM, _FINALISTS = 3, 6
_MOST_REWRITES = 150


def tidy(criterion: Criterion, current: Hypothesis, is_exact: bool = False) -> Hypothesis:
    """Simplify, prune and rewrite for as long as the description gets shorter."""
    budget, simplified = criterion.context.budget, criterion.simplified
    current = criterion.better(current, [simplified(current.expression)], slack=_CANONICAL_SLACK)
    current = criterion.better(current, [simplified(current.expression.transform(_unsigned))])
    for _ in range(_ROUNDS):
        before = current
        current = snapped(criterion, current, coefficients=False) if is_exact else current
        current = pruned(criterion, current)
        if criterion.problem.template is None and not budget.is_overdrawn:
            current = criterion.better(current, _short_forms(criterion, current.expression), -0.01)
        if current is before or budget.is_overdrawn:
            break
    return snapped(criterion, current, coefficients=True) if is_exact else current


def _unsigned(node: Expression) -> Expression:
    """u in place of abs(u) or sqrt(u**2): such parts can cancel in pairs."""
    if node.op == "sqrt" and node.args[0].op == "pow" and node.args[0].args[1].value == 2:
        return node.args[0].args[0]
    return node.args[0] if node.op == "abs" else node


def _short_forms(criterion: Criterion, formula: Expression) -> list[Expression]:
    """The shortest forms that a beam search over rewrites comes across."""
    algebra, start = criterion.context.algebra, criterion.simplified(formula)
    seen, beam, spent = {start: start.cost}, [start], 0
    for _ in range(4):
        found = []
        for rewrite in (rewrite for form in beam for rewrite in rewrites(algebra, form)):
            if (spent := spent + 1) > _MOST_REWRITES:
                break
            if (form := rewrite()) not in seen:
                seen[form] = form.cost
                found.append(form)
        beam = sorted(found, key=seen.__getitem__)[:_BEAM]
    return sorted(seen, key=seen.__getitem__)[:_FINALISTS]
