"""When a fit counts as exact."""

from typing import Any

import numpy as np

from srframe.expr import Expression
from srframe.kernels import Rows
from srframe.kernels.effort import EXACT_ERROR
from srframe.kernels.rows import typical_size
from srframe.problem.problem import Problem

NEARLY_EXACT = 1e-14  # The loss under which a fit may turn out exact once it has converged.
_COUNTED_ROWS = 2048
_LAST_PLACES = 8 * np.finfo(float).eps


def tolerances(y: np.ndarray) -> np.ndarray:
    """The error of each row that rounding alone explains.

    A target that hardly varies is held to its last places, or a constant would be exact.
    """
    sizes = np.abs(y) + typical_size(y) * y.any()
    return (
        np.clip(1e3 * EXACT_ERROR * np.ptp(y), _LAST_PLACES * sizes, EXACT_ERROR * sizes) + 1e-300
    )


def rounding_loss(rows: Rows) -> float:
    """The loss under which fits on these rows are all equally exact."""
    if rows.link.is_discrete or (rows.loss is not None and not rows.packed.is_linear):
        return EXACT_ERROR**2
    return max(rows.loss_of(rows.y + tolerances(rows.y)), 1e-150)


def is_exact(expression: Expression, problem: Problem, rows: Rows) -> bool:
    """Whether the error is rounding alone, and too few constants are free to force that."""
    with np.errstate(all="ignore"):
        errors = (problem.predict(expression, rows) - rows.y) / tolerances(rows.y)
        if not np.average(errors**2, weights=rows.weights > 0) <= 1:
            return False
    used = [place for place, name in enumerate(problem.names) if name in expression.variables]
    if not used:
        return True
    spread = slice(None, None, len(rows) // _COUNTED_ROWS + 1)
    table = rows.X[spread][:, used]
    if rows.groups is not None:
        table = np.column_stack([table, rows.groups[spread]])
    fitted = sum(np.size(leaf.value) for leaf in expression.constants)
    return is_overdetermined(len(np.unique(table, axis=0)), fitted * len(table) / len(rows))


def is_overdetermined(rows: int, fitted: Any) -> Any:
    return rows >= 1.5 * fitted + 1


def stands_out(expression: Expression, smaller_losses: list[float]) -> bool:
    """False if smaller formulas are nearly exact too: then this one is only a longer series."""
    return len(expression.constants) < 4 or not any(1e-25 < loss < 1e-17 for loss in smaller_losses)
