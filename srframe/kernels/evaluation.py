"""Values and derivatives of whole batches."""

import numpy as np

from srframe.expr import Expression
from srframe.kernels.batch import Batch, Symbols
from srframe.kernels.interpreter import (
    Machine,
    backward,
    forward,
    machine_for,
    operator_table,
    prepare,
)
from srframe.kernels.jit import inner, kernel
from srframe.kernels.nodes import VARIABLE
from srframe.kernels.simd import BLOCK, aligned, load, store
from srframe.threads import spread


def predict(batch: Batch, X: np.ndarray, jobs: int = 1) -> np.ndarray:
    """Each expression's value on each row of `X`, with its constants as they stand."""
    table, X = operator_table(), np.asarray(X, np.float64)
    blocks = -(-len(X) // BLOCK)
    out = np.empty((len(batch), blocks, BLOCK))
    longest = int(batch.sizes.max(initial=0))

    def task(start: int, stop: int) -> None:
        machine, columns = machine_for(table, size=longest), aligned(X.shape[1], BLOCK)
        _predict(machine, batch.nodes, batch.offsets, _any_layout(X), columns, start, stop, out)

    spread(task, blocks, jobs)
    return out.reshape(len(batch), blocks * BLOCK)[:, : len(X)]


def node_adjoints(
    expression: Expression, symbols: Symbols, X: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's values, and the output's derivative by it, in the order of `walk`."""
    nodes, X = Batch.of([expression], symbols).nodes, np.asarray(X, np.float64)
    out = np.empty((2, len(nodes), -(-len(X) // BLOCK), BLOCK))
    machine = machine_for(operator_table(), size=len(nodes))
    _differentiate(machine, nodes, _any_layout(X), aligned(X.shape[1], BLOCK), out)
    values, adjoints = out.reshape(2, len(nodes), -1)[:, :, : len(X)]
    return values, adjoints


def jacobian(
    expression: Expression, symbols: Symbols, X: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The predictions, and their derivatives with a column for each of `expression.constants`."""
    values, adjoints = node_adjoints(expression, symbols, X)
    columns: dict[str | int, np.ndarray] = {}
    for place, node in enumerate(expression.walk()):
        if node.op == "constant":
            key = node.name or place
            columns[key] = columns.get(key, 0.0) + adjoints[place]
    return values[-1], np.array(list(columns.values())).reshape(len(columns), len(X)).T


def _any_layout(X: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """A table as flat memory and steps, so that one compiled kernel serves every layout."""
    by_column = X.flags.f_contiguous
    flat = X.ravel("F" if by_column else "C").view()
    flat.flags.writeable = False
    return (flat, len(X), 1, len(X)) if by_column else (flat, len(X), X.shape[1], 1)


@inner
def _gather(
    table: tuple[np.ndarray, int, int, int], column: int, block: int, out: np.ndarray
) -> None:
    flat, row_count, row_step, column_step = table
    if row_step == 1 and (block + 1) * BLOCK <= row_count:
        store(out, load(flat[column * column_step + block * BLOCK :]))
        return
    for lane in range(BLOCK):
        out[lane] = flat[min(block * BLOCK + lane, row_count - 1) * row_step + column * column_step]


@kernel
def _predict(
    machine: Machine,
    nodes: np.ndarray,
    offsets: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    columns: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    is_used = np.empty(len(columns), np.bool_)
    for item in range(len(offsets) - 1):
        own = nodes[offsets[item] : offsets[item + 1]]
        prepare(machine, own)
        is_used[:] = False
        for node in own:
            if node.code == VARIABLE:
                is_used[node.index] = True
        for block in range(start, stop):
            for column in range(len(columns)):
                if is_used[column]:
                    _gather(table, column, block, columns[column])
            forward(machine, len(own), columns, np.int64(0), np.bool_(False))
            store(out[item, block], load(machine.values[0, len(own) - 1]))


@kernel
def _differentiate(
    machine: Machine,
    nodes: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    columns: np.ndarray,
    out: np.ndarray,
) -> None:
    prepare(machine, nodes)
    for block in range(out.shape[2]):
        for column in range(len(columns)):
            _gather(table, column, block, columns[column])
        forward(machine, len(nodes), columns, np.int64(0), np.bool_(False))
        store(machine.adjoints[len(nodes) - 1], 1.0)
        backward(machine, len(nodes), np.int64(0), np.bool_(False))
        for i in range(len(nodes)):
            store(out[0, i, block], load(machine.values[0, i]))
            store(out[1, i, block], load(machine.adjoints[i]))
