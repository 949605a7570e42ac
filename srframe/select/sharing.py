"""Decides by the evidence which constants the groups share."""

from srframe.expr import constant
from srframe.select.criterion import Criterion, Hypothesis, mean_over_groups


def with_best_sharing(criterion: Criterion, current: Hypothesis) -> Hypothesis:
    """Share one constant more, or one fewer, for as long as that shortens the description."""
    groups, declared = criterion.rows.group_count, {c.name for c in criterion.problem.constants}
    while not criterion.context.budget.is_overdrawn:
        leaves = current.expression.constants
        shared = [mean_over_groups(leaf).value for leaf in leaves]
        values = [leaf.value for leaf in leaves]
        free = [place for place, leaf in enumerate(leaves) if leaf.name not in declared]
        trials = [
            [
                *values[:k],
                shared[k] if values[k] != shared[k] else [shared[k]] * groups,
                *values[k + 1 :],
            ]
            for k in free
        ]
        # Constants that make up for each other are only worth sharing together.
        trials += [[*shared[:k], constant(value=values[k]).value, *shared[k + 1 :]] for k in free]
        variants = [current._replace(expression=current.expression.with_values(v)) for v in trials]
        best = criterion.ranked(variants)
        if not best or best[0].length > current.length - 0.01:
            break
        current = best[0]
    return current
