"""Whether any signal is left in a formula's residuals."""

import numpy as np

from srframe.expr import Expression
from srframe.kernels import Rows
from srframe.links import Kind
from srframe.problem.problem import Problem

_TESTED_ROWS = 512
_SIGMAS = 3.0


def neighbours(X: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """For each row, the nearest other row of its group by the columns' ranks."""
    ranks = X.argsort(axis=0, kind="stable").argsort(axis=0).astype(np.float32)
    distances = (ranks**2).sum(axis=1) - 2 * ranks @ ranks.T
    if groups is not None:
        distances[groups[:, None] != groups] = np.finfo(np.float32).max
    np.fill_diagonal(distances, np.inf)
    return distances.argmin(axis=1)


def leaves_only_noise(problem: Problem, rows: Rows, formula: Expression) -> bool:
    """Whether neighbouring rows' residuals agree in sign no more than chance has them.

    Neighbours are judged by the inputs that the formula uses, together and one by one. Of
    replicates only one counts.
    """
    used = [problem.names.index(name) for name in sorted(formula.variables)]
    rows = rows.take(np.sort(np.unique(rows.cells(), return_index=True)[1])[:_TESTED_ROWS])
    with np.errstate(all="ignore"):
        residuals = np.nan_to_num(rows.link.residuals(problem.predict(formula, rows), rows.y))
    # Low counts are skewed, so most of their residuals have the same sign.
    signs = np.sign(residuals) - np.mean(np.sign(residuals)) * rows.link.is_discrete
    if rows.link.kind == Kind.LOGIT:  # A residual's sign is the answer itself.
        signs = np.sign(residuals) * -np.expm1(-(residuals**2) / 2)  # Answer less probability.
    choices = [used or slice(None), *([place] for place in used if len(used) > 1)]
    agreement = max(signs @ signs[neighbours(rows.X[:, each], rows.groups)] for each in choices)
    return bool(agreement <= _SIGMAS * (signs @ signs) / np.sqrt(len(rows)))
