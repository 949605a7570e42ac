"""Penalises formulas that fit the rows but break down between or just beside them."""

import math

import numpy as np

from srframe.core import Batch, Rows
from srframe.expr import MAX_NODES
from srframe.kernels.interpreter import (
    LEFT,
    Machine,
    forward,
    machine_for,
    operator_table,
    prepare,
)
from srframe.kernels.jit import kernel
from srframe.kernels.nodes import DIV, POW, code_of
from srframe.kernels.rows import in_blocks
from srframe.kernels.simd import BLOCK
from srframe.select.noise import neighbours

_PROBED_ROWS = 400
_MARGIN = 0.03  # How far probes may leave the data, as a share of a column's range.
_NATS_PER_ROW = 0.15  # As bad as an error that is a sixth larger.
# A wave can imitate any bend, and once it repeats, a search finds a frequency that fits the noise.
_NATS_PER_WAVE = 5.0
_SIN, _COS = map(code_of, ("sin", "cos"))


class Fragility:
    """Nats for a pole among the rows, for undefined or wild values near them, and for waves."""

    def __init__(self, rows: Rows, probes_per_row: int = 4) -> None:
        X = rows.X[:: len(rows) // _PROBED_ROWS + 1]
        extremes = rows.X[np.unique([rows.X.argmin(0), rows.X.argmax(0)])]
        seen, near = _packed(np.vstack([X, extremes])), _packed(_probes(X, probes_per_row))
        self._points, self._seen_blocks = np.concatenate([seen, near]), len(seen)
        low, high = float(rows.y.min()), float(rows.y.max())
        self._tame = low - 2 * (high - low), high + 2 * (high - low)

    def nats(self, batch: Batch, rows: int) -> np.ndarray:
        """For each formula, as fitted on that many rows."""
        faults, waves = self.counts(batch)
        return _NATS_PER_ROW * rows * faults + _NATS_PER_WAVE * waves

    def counts(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Each formula's faults (a pole, wild values) and waves."""
        faults, waves = np.zeros((2, len(batch)))
        machine = machine_for(operator_table(), size=int(batch.sizes.max(initial=MAX_NODES)))
        _inspect(
            machine, batch.nodes, batch.offsets, self._points, self._seen_blocks, self._tame,
            faults, waves,
        )  # fmt: skip
        return faults, waves


def _probes(X: np.ndarray, per_row: int) -> np.ndarray:
    """Points around neighbouring rows. Columns that are never negative stay so."""
    near = X[neighbours(X, np.arange(len(X)))]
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
    waves: np.ndarray,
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
            if code in (_SIN, _COS):
                waves[item] += 1 + (high[last].max() - low[last].min() > 2 * math.pi)
            elif code == DIV or (code == POW and high[last].max() < 0):
                divisor = last if code == DIV else machine.plan[LEFT, i]
                has_pole |= low[divisor].min() < 0 < high[divisor].max()
        faults[item] = np.int64(has_pole) + (wild > 0)
