"""Penalises formulas that fit the rows but break down between or just beside them."""

import numpy as np

from srframe.core import Rows
from srframe.expr import Expression
from srframe.kernels import Batch, Symbols, node_adjoints, predict
from srframe.search.noise import neighbours

_PROBED_ROWS = 400
_PROBES_PER_ROW = 4
_MARGIN = 0.03  # How far probes may leave the data, as a share of a column's range.
_NATS_PER_ROW = 0.15  # As bad as an error that is a sixth larger.


def probes(rows: Rows) -> np.ndarray:
    """Points around neighbouring rows. Columns that are never negative stay so."""
    rng, X = np.random.default_rng(0), rows.X[:: len(rows) // _PROBED_ROWS + 1]
    near = X[neighbours(X, np.arange(len(X)))]
    shares = rng.uniform(-0.5, 1.0, (_PROBES_PER_ROW, *X.shape))
    low, high = X.min(axis=0), X.max(axis=0)
    margin = _MARGIN * (high - low)
    floor = np.where(low >= 0, np.maximum(low - margin, 0.8 * low), low - margin)
    return np.clip(X + shares * (near - X), floor, high + margin).reshape(-1, X.shape[1])


def fragility(formula: Expression, symbols: Symbols, rows: Rows, points: np.ndarray) -> float:
    """Nats for a pole among the rows, and for undefined or wild values at the probes."""
    values = predict(Batch.of([formula], symbols), points)[0]
    low, high = rows.y.min(), rows.y.max()
    is_tame = (values >= low - 2 * (high - low)) & (values <= high + 2 * (high - low))
    return _NATS_PER_ROW * len(rows) * (_has_pole(formula, symbols, rows) + (not is_tame.all()))


def _has_pole(formula: Expression, symbols: Symbols, rows: Rows) -> bool:
    """Whether it divides by something that changes sign."""
    values, _ = node_adjoints(formula, symbols, rows.X)
    for place, node in enumerate(nodes := list(formula.walk())):
        divisor = place - 1
        if node.op == "pow" and values[divisor].max() < 0:
            divisor -= nodes[divisor].size
        elif node.op != "div":
            continue
        if values[divisor].min() < 0 < values[divisor].max():
            return True
    return False
