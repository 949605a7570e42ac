"""The prior against formulas that fit the rows but break down between or just beside them."""

import numpy as np

from srframe.expr import MAX_NODES
from srframe.kernels import Batch, Rows
from srframe.kernels.interpreter import LEFT, Machine, forward, machine_for, operator_table, prepare
from srframe.kernels.jit import kernel
from srframe.kernels.nodes import DIV, POW
from srframe.kernels.rows import in_blocks
from srframe.kernels.simd import BLOCK
from srframe.objective.residuals import neighbours

_PROBED_ROWS = 400
_MARGIN = 0.03  # How far probes may leave the data, as a share of a column's range.
_FAULT_NATS = 3.0
_NATS_PER_ROW = 0.15  # On many rows a fault is as bad as an error that is a sixth larger.


class Fragility:
    """Nats for a pole among the rows, and for undefined or wild values near them."""

    def __init__(self, rows: Rows, probes_per_row: int = 4) -> None:
        X = rows.X[:: len(rows) // _PROBED_ROWS + 1]
        extremes = rows.X[np.unique([rows.X.argmin(0), rows.X.argmax(0)])]
        seen, near = _packed(np.vstack([X, extremes])), _packed(_probes(X, probes_per_row))
        self._points, self._seen_blocks = np.concatenate([seen, near]), len(seen)
        low, high = float(rows.y.min()), float(rows.y.max())
        reach = 2 * (high - low) + 1e-9 * abs(high) if rows.packed.is_linear else 1e3 * (high + 1)
        self._tame = low - reach, high + reach

    def nats(self, batch: Batch, rows: int) -> np.ndarray:
        """For each formula, as fitted on that many rows."""
        faults = np.zeros(len(batch))
        machine = machine_for(operator_table(), size=int(batch.sizes.max(initial=MAX_NODES)))
        nodes = batch.nodes
        if batch.group_values is not None:
            # The mean of the groups' constants may suit none of them.
            nodes = nodes.copy()
            nodes["value"] = batch.group_values[:, 0]
        _inspect(machine, nodes, batch.offsets, self._points, self._seen_blocks, self._tame, faults)
        return (_FAULT_NATS + _NATS_PER_ROW * rows) * faults


def _probes(X: np.ndarray, per_row: int) -> np.ndarray:
    """Points around neighbouring rows. Columns that are never negative stay so."""
    near = X[neighbours(X)]
    shares = np.random.default_rng(0).uniform(-0.5, 1.0, (per_row, *X.shape))
    low, high = X.min(axis=0), X.max(axis=0)
    margin = _MARGIN * (high - low)
    floor = np.where(low >= 0, np.maximum(low - margin, 0.8 * low), low - margin)
    return np.clip(X + shares * (near - X), floor, high + margin).reshape(-1, X.shape[1])


def _packed(X: np.ndarray) -> np.ndarray:
    return in_blocks(X, np.arange(len(X) + -len(X) % BLOCK) % len(X))


@kernel
def _inspect(
    machine: Machine,
    nodes: np.ndarray,
    offsets: np.ndarray,
    points: np.ndarray,
    seen_blocks: int,
    tame: tuple[float, float],
    faults: np.ndarray,
) -> None:
    values = machine.values[0]
    low, high = np.empty((len(values), BLOCK)), np.empty((len(values), BLOCK))
    for item in range(len(faults)):
        own = nodes[offsets[item] : offsets[item + 1]]
        prepare(machine, own)
        wild = 0
        for block in range(len(points)):
            forward(machine, len(own), points[block], np.int64(0), np.bool_(False))
            for lane in range(BLOCK):
                wild += not tame[0] <= values[len(own) - 1, lane] <= tame[1]
            for i in range(len(own) if block < seen_blocks else 0):
                for lane in range(BLOCK):
                    value = values[i, lane]
                    low[i, lane] = min(low[i, lane], value) if block else value
                    high[i, lane] = max(high[i, lane], value) if block else value
        has_pole = False
        for i in range(1, len(own)):
            code, last = own[i].code, i - 1
            if code == DIV or (code == POW and high[last].max() < 0):
                divisor = last if code == DIV else machine.plan[LEFT, i]
                has_pole |= low[divisor].min() < 0 < high[divisor].max()
        faults[item] = np.int64(has_pole) + (wild > 0)
