"""Rows that a simple rule on the inputs picks out are a regime, and get a term of their own."""

from functools import reduce

from srframe.core import Context, Rows
from srframe.expr import Expression, call, constant, variable
from srframe.objective.outliers import region_of
from srframe.select.criterion import Hypothesis, per_group
from srframe.select.noise_model import Inference

_LEADERS = 4


def with_regime(context: Context, table: Rows, inference: Inference) -> list[Hypothesis]:
    """The leading forms with a step, a factor or a ramp in the region where the suspects lie."""
    edges = [] if inference.outlying is None else region_of(table.X, inference.outlying)
    if not edges:
        return []
    names = context.problem.names
    distances = [
        variable(names[edge.place]) - edge.value
        if edge.is_above
        else edge.value - variable(names[edge.place])
        for edge in edges
    ]
    inside = reduce(Expression.__mul__, (call("Heaviside", distance) for distance in distances))
    forms = [
        form
        for law in (each.expression for each in inference.robust[:_LEADERS])
        for form in (
            law + constant() * inside,
            law * (1 + constant(value=0.0) * inside),
            law + constant() * distances[0] * inside,
        )
    ]
    return [
        Hypothesis(per_group(form, table.group_count)) for form in forms if context.admits(form)
    ]
