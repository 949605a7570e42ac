"""What the residuals say about the noise: outliers, its kind, and whether any signal is left."""

import numpy as np

from srframe.core import Rows
from srframe.core.exactness import EXACT_ERROR
from srframe.kernels.rows import typical_size

_NEIGHBOUR_ROWS = 512
_FEW_OUTLIERS, _MOST_OUTLIERS = 0.06, 0.12  # Shares of the rows.
_MAD_TO_SIGMA = 1.4826


def relative_weights(values: np.ndarray, softness: float) -> np.ndarray:
    """Weights for errors that grow with values larger than `softness` times the typical one."""
    return 1 / ((values / typical_size(values)) ** 2 + softness**2)


def reweighted(rows: Rows, weights: np.ndarray) -> Rows:
    return Rows(rows.X, rows.y, rows.weights * weights, rows.groups, rows.loss)


def neighbours(X: np.ndarray, rows: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """For each of `rows`, the nearest other row of its group by the columns' ranks."""
    ranks = X.argsort(axis=0, kind="stable").argsort(axis=0).astype(np.float32)
    distances = (ranks**2).sum(axis=1) - 2 * ranks[rows] @ ranks.T
    if groups is not None:
        distances[groups[rows, None] != groups] = np.finfo(np.float32).max
    distances[np.arange(len(rows)), rows] = np.inf
    return distances.argmin(axis=1)


def is_white(X: np.ndarray, residuals: np.ndarray, groups: np.ndarray | None = None) -> bool:
    """Whether neighbouring rows' residuals agree in sign no more than chance has them."""
    X, signs = X[:_NEIGHBOUR_ROWS], np.sign(residuals[:_NEIGHBOUR_ROWS])
    near = neighbours(X, np.arange(len(X)), None if groups is None else groups[: len(X)])
    agreement = np.mean(signs * signs[near])
    return bool(agreement < 3 / np.sqrt(len(X)))


def outlier_bar(rows: Rows, predictions: np.ndarray, sigmas: float) -> float:
    """The error beyond which rows are outliers; infinite if there are none.

    Outliers are few, make up most of the squared error, and have ordinary neighbours. A region
    that the formula misses is none. More than a few count only if the rest is noise.
    """
    errors = outlier_errors(rows, predictions)
    bar = max(
        sigmas * _MAD_TO_SIGMA * float(np.median(errors)), 1e3 * EXACT_ERROR * typical_size(rows.y)
    )
    suspects = np.flatnonzero(errors > bar)
    share = len(suspects) / len(rows)
    if not 0 < share <= _MOST_OUTLIERS or not np.isfinite(errors).all():
        return np.inf
    if share > _FEW_OUTLIERS and not is_white(rows.X, predictions - rows.y, rows.groups):
        return np.inf
    if np.sum((errors[suspects] / errors.max()) ** 2) < 0.5 * np.sum((errors / errors.max()) ** 2):
        return np.inf
    around = errors[neighbours(rows.X, suspects, rows.groups)]
    # The median of several neighbours varies less than a single one's error does.
    ordinary = bar * (0.3 + 0.3 / len(suspects))
    return bar if np.median(around) < ordinary else np.inf


def outlier_errors(rows: Rows, predictions: np.ndarray) -> np.ndarray:
    """Weighted errors, less weight going to large predictions, which may have larger noise."""
    with np.errstate(all="ignore"):
        allowance = np.maximum(np.abs(predictions) / typical_size(rows.y), 1.0)
        return np.abs(predictions - rows.y) * np.sqrt(rows.weights) / allowance
