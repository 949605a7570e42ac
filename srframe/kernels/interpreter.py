"""Evaluates one expression on a block of rows, and differentiates it in reverse mode."""

import threading
from typing import NamedTuple

import numpy as np

from srframe.expr.expression import MAX_NODES
from srframe.expr.operators import BUILT_IN, UnitRule
from srframe.kernels.jit import inner
from srframe.kernels.nodes import CONSTANT, NUMBER, POW, VARIABLE, arities, code_of
from srframe.kernels.operations import SLOPE_A, SLOPE_B, addresses, operate
from srframe.kernels.simd import BLOCK, aligned, load, store

SLOTS = 8  # Blocks whose values can be kept between passes.

# Rows of `Machine.plan`, which has a column for each node.
CODE, LEFT, RIGHT, FIRST, LIVE = range(5)
# Rows of `Machine.table`, which has a column for each code.
ARITY, ADDRESS = range(2)

_FIXED_POWERS = [entry for entry in BUILT_IN if entry.units is UnitRule.POWER]
_EXPONENTS = tuple(float(entry.power) for entry in _FIXED_POWERS)
_POWER_CODES = tuple(code_of(entry.name) for entry in _FIXED_POWERS)


class Machine(NamedTuple):
    """One thread's working memory for one expression at a time."""

    table: np.ndarray
    plan: np.ndarray
    numbers: np.ndarray  # The current value of each number and constant, by node.
    values: np.ndarray  # slot x node x row
    adjoints: np.ndarray  # node x row: the derivative of the output by each node


_threads = threading.local()


def operator_table() -> np.ndarray:
    return np.array([arities(), addresses()])


def machine_for(table: np.ndarray, purpose: str = "formula", size: int = MAX_NODES) -> Machine:
    """This thread's machine for a purpose, with room for `size` nodes."""
    memory = getattr(_threads, purpose, None)
    if memory is None or len(memory[1]) < size:
        size = max(size, MAX_NODES)
        plan = np.zeros((LIVE + 1, size), np.int64)
        memory = plan, np.zeros(size), aligned(SLOTS, size, BLOCK), aligned(size, BLOCK)
        setattr(_threads, purpose, memory)
    return Machine(table, *memory)


@inner
def prepare(machine: Machine, nodes: np.ndarray) -> None:
    """Plan an expression: each node's arguments, first descendant, and whether a fit moves it."""
    plan = machine.plan
    for i in range(len(nodes)):
        code = nodes[i].code + 0
        machine.numbers[i] = nodes[i].value
        if machine.table[ARITY, code] == 0:
            left, right, first, live = nodes[i].index + 0, -1, i, int(code == CONSTANT)
        else:
            right = i - 1
            left = plan[FIRST, right] - 1 if machine.table[ARITY, code] == 2 else right
            first, live = plan[FIRST, left], plan[LIVE, left] | plan[LIVE, right]
            if code == POW and nodes[right].code == NUMBER:
                for k in range(len(_EXPONENTS)):
                    if nodes[right].value == _EXPONENTS[k]:
                        code = _POWER_CODES[k]
        plan[CODE, i], plan[LEFT, i], plan[RIGHT, i] = code, left, right
        plan[FIRST, i], plan[LIVE, i] = first, live


@inner
def forward(machine: Machine, size: int, columns: np.ndarray, slot: int, only_live: bool) -> None:
    """Evaluate every node on one block into `machine.values[slot]`."""
    plan, values = machine.plan, machine.values[slot]
    for i in range(size):
        if only_live and not plan[LIVE, i]:
            continue
        code, out = plan[CODE, i], values[i]
        if code > VARIABLE:
            a, b = values[plan[LEFT, i]], values[plan[RIGHT, i]]
            operate(machine.table[ADDRESS, code], 3 * code, a, b, out, out, out)
        elif code == VARIABLE:
            store(out, load(columns[plan[LEFT, i]]))
        else:
            store(out, machine.numbers[i])


@inner
def backward(machine: Machine, size: int, slot: int, only_live: bool) -> None:
    """Carry the root's adjoint, which the caller has set, down to the other nodes."""
    plan, values, adjoints = machine.plan, machine.values[slot], machine.adjoints
    for i in range(size - 1, 0, -1):
        code = plan[CODE, i]
        if code <= VARIABLE or (only_live and not plan[LIVE, i]):
            continue
        left, right, address = plan[LEFT, i], plan[RIGHT, i], machine.table[ADDRESS, code]
        a, b, y, g = values[left], values[right], values[i], adjoints[i]
        if plan[LIVE, left] or not only_live:
            operate(address, 3 * code + SLOPE_A, a, b, y, g, adjoints[left])
        if machine.table[ARITY, code] == 2 and (plan[LIVE, right] or not only_live):
            operate(address, 3 * code + SLOPE_B, a, b, y, g, adjoints[right])
        elif left != right and not only_live:
            store(adjoints[right], 0.0)  # A fixed exponent.
