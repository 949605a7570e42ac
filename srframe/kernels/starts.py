"""Starting values for constants, from the sizes of the data."""

import math

import numpy as np

from srframe.expr.operators import BUILT_IN, UnitRule
from srframe.kernels.interpreter import CODE, LEFT, RIGHT, Machine
from srframe.kernels.jit import inner
from srframe.kernels.nodes import CONSTANT, DIV, FIRST_OPERATOR, MUL, POW, VARIABLE, code_of, draw

# For each built-in code, the power that it raises a size to; 0 where it wants arguments near 1.
_POWERS = np.array(
    [0.0] * FIRST_OPERATOR
    + [0.0 if entry.units in (UnitRule.PURE, UnitRule.SIGN) else entry.power for entry in BUILT_IN]
)
_EXTREMES = code_of("Min"), code_of("Max")
SIZE, IS_FREE, WANTED = range(3)


@inner
def balance(machine: Machine, count: int, sizes: np.ndarray, work: np.ndarray) -> None:
    """Give each constant that has no value the one that balances the formula.

    Terms of a sum get like sizes, arguments of functions come near 1, and the whole comes near
    the target. `sizes` has each input's size and then the target's. Logarithms are used
    throughout, so SI magnitudes cannot overflow.
    """
    plan, numbers = machine.plan, machine.numbers
    size, is_free, wanted = work[SIZE], work[IS_FREE], work[WANTED]
    for i in range(count):
        code, left, right = plan[CODE, i], plan[LEFT, i], plan[RIGHT, i]
        if code <= VARIABLE:
            value = sizes[left] if code == VARIABLE else numbers[i]
            size[i] = math.log(abs(value)) if abs(value) > 0 else 0.0
            is_free[i] = code == CONSTANT and value != value
        elif code in (MUL, DIV):
            size[i] = size[left] + (size[right] if code == MUL else -size[right])
            is_free[i] = is_free[left] or is_free[right]
        elif left != right and (code < POW or code in _EXTREMES):
            is_free[i] = is_free[left] and is_free[right]
            size[i] = max(size[left], size[right])
            if is_free[left] != is_free[right]:
                size[i] = size[left] if is_free[right] else size[right]
        else:
            power = _power(machine, i)
            size[i], is_free[i] = power * size[left], is_free[left] and power != 0
    wanted[count - 1] = math.log(sizes[-1])
    for i in range(count - 1, -1, -1):
        code, left, right = plan[CODE, i], plan[LEFT, i], plan[RIGHT, i]
        goal = wanted[i] if is_free[i] else size[i]
        if code <= VARIABLE:
            if is_free[i]:
                numbers[i] = math.exp(goal)
        elif code in (MUL, DIV):
            sign = 1.0 if code == MUL else -1.0
            wanted[left] = goal - sign * size[right]
            wanted[right] = size[right] if is_free[left] else sign * (goal - size[left])
        elif left != right and (code < POW or code in _EXTREMES):
            wanted[left] = wanted[right] = goal
        else:
            power = _power(machine, i)
            wanted[right] = 0.0
            wanted[left] = goal / power if power != 0 else 0.0


@inner
def _power(machine: Machine, node: int) -> float:
    code, right = machine.plan[CODE, node], machine.plan[RIGHT, node]
    if code != POW:
        return _POWERS[code] if code < len(_POWERS) else 0.0
    if machine.plan[CODE, right] >= VARIABLE:
        return 0.0
    return machine.numbers[right] if machine.numbers[right] == machine.numbers[right] else 1.0


@inner
def scatter(value: float, low: float, high: float, random: np.ndarray) -> float:
    """Another start: anywhere between finite bounds, or near `value` in size with either sign."""
    if high - low < math.inf:
        return low + draw(random) * (high - low)
    spread = (0.0, 1.0, 2.0, 4.0)[int(4 * draw(random))]
    value *= math.exp(spread * (draw(random) + draw(random) - 1))
    if draw(random) < 0.4 or not low <= value <= high:
        value = -value
    return min(max(value, low), high)
