"""When a fit counts as exact."""

from typing import Any

import numpy as np

from srframe.expr import Expression
from srframe.kernels import Rows
from srframe.kernels.rows import typical_size
from srframe.problem.problem import Problem

# Stacked corrections imitate a function to about 1e-8, so the bar is far below that.
EXACT_ERROR = 1e-12
_COUNTED_ROWS = 2048


def relative_error(expression: Expression, problem: Problem, rows: Rows) -> float:
    """The RMS of each row's error over its own size, with small targets taken as typical."""
    predictions = problem.predict(expression, rows)
    with np.errstate(all="ignore"):
        errors = (predictions - rows.y) / (np.abs(rows.y) + typical_size(rows.y))
        return float(
            np.nan_to_num(np.sqrt(np.average(errors**2, weights=rows.weights > 0)), nan=np.inf)
        )


def rounding_loss(rows: Rows) -> float:
    """The loss under which fits on these rows are all equally exact."""
    return max(rows.loss_of(rows.y + EXACT_ERROR * (np.abs(rows.y) + typical_size(rows.y))), 1e-150)


def is_overdetermined(rows: int, constants: Any) -> Any:
    return rows >= 1.5 * constants + 1


def is_exact(expression: Expression, problem: Problem, rows: Rows) -> bool:
    """Whether the error is rounding alone, and too few constants are free to force that."""
    if relative_error(expression, problem, rows) > EXACT_ERROR:
        return False
    used = [place for place, name in enumerate(problem.names) if name in expression.variables]
    if not used:
        return True
    spread = slice(None, None, len(rows) // _COUNTED_ROWS + 1)
    table = rows.X[spread][:, used]
    if rows.groups is not None:
        table = np.column_stack([table, rows.groups[spread]])
    return is_overdetermined(
        len(np.unique(table, axis=0)), sum(np.size(leaf.value) for leaf in expression.constants)
    )


def stands_out(expression: Expression, smaller_losses: list[float]) -> bool:
    """False for an exact fit that only crowns a series of ever better approximations."""
    return len(expression.constants) < 4 or not any(1e-25 < loss < 1e-17 for loss in smaller_losses)
