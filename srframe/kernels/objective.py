"""The loss of one expression on a set of rows, with its Gauss-Newton normal equations."""

import math
from typing import NamedTuple

import numpy as np

from srframe.kernels.interpreter import CODE, SLOTS, Machine, backward, forward
from srframe.kernels.jit import inlined, inner
from srframe.kernels.nodes import CONSTANT, VARIABLE
from srframe.kernels.rows import Packed
from srframe.kernels.simd import dot, each, finite_part, load, store, total
from srframe.kernels.vecmath import asinh, hypot_one


class Objective(NamedTuple):
    machine: Machine
    loss_machine: Machine
    rows: Packed
    parameter_of: np.ndarray  # For each constant's node, its place among the parameters.
    jacobian: np.ndarray  # parameter x slot x row, then the residual
    pair: np.ndarray  # The prediction and the target: the inputs of the loss.


@inner
def linearise(
    objective: Objective,
    size: int,
    count: int,
    point: np.ndarray,
    normal: np.ndarray,
    is_first: bool,
) -> float:
    """The loss at `point`, which has `count` parameters for each group.

    `normal[group]` gets the upper triangle of [J r]'[J r]. `is_first` must be set on the first
    call for an expression; later calls skip the subtrees that no parameter moves.
    """
    machine, rows, jacobian = objective.machine, objective.rows, objective.jacobian
    is_kept = len(rows.target) <= SLOTS
    loss = 0.0
    for group in range(len(rows.group_starts) - 1):
        for i in range(size):
            if machine.plan[CODE, i] == CONSTANT and count:
                machine.numbers[i] = point[group, objective.parameter_of[i]]
        for j in range(count + 1):
            for k in range(j, count + 1):
                normal[group, j, k] = 0.0
        filled, end = 0, rows.group_starts[group + 1]
        for block in range(rows.group_starts[group], end):
            slot = block if is_kept else 0
            forward(machine, size, rows.columns[block], slot, is_kept and not is_first)
            loss += weigh(objective, size, block, slot, jacobian[count, filled])
            if not loss < math.inf:
                return math.inf
            if not count:
                continue
            backward(machine, size, slot, np.bool_(True))
            for j in range(count):
                store(jacobian[j, filled], 0.0)
            for i in range(size):
                if machine.plan[CODE, i] == CONSTANT:
                    column = jacobian[objective.parameter_of[i], filled]
                    store(column, load(column) + finite_part(load(machine.adjoints[i])))
            filled += 1
            if filled == SLOTS or block == end - 1:
                for j in range(count + 1):
                    for k in range(j, count + 1):
                        normal[group, j, k] += dot(jacobian[j], jacobian[k], filled)
                filled = 0
    return loss


@inner
def weigh(objective: Objective, size: int, block: int, slot: int, residual: np.ndarray) -> float:
    """One block's loss. Also sets its weighted residual, and the root's adjoint to match."""
    rows, root = objective.rows, objective.machine.adjoints[size - 1]
    output = load(objective.machine.values[slot, size - 1])
    target, scale = load(rows.target[block]), load(rows.scales[block])
    if len(rows.loss):
        # Reweighted least squares: each row's weight is the loss's slope over twice its error.
        machine, pair, last = objective.loss_machine, objective.pair, len(rows.loss) - 1
        store(pair[0], output)
        store(pair[1], target)
        forward(machine, last + 1, pair, np.int64(0), np.bool_(False))
        loss = total(scale * scale * load(machine.values[0, last]) + 0.0 * output)
        # An error of zero would have an infinite weight, and hold its row fast for good.
        least = 1e-10 * rows.typical[-1]
        error = each(_away_from_zero, (output - target) / least) * least
        store(pair[0], target + error)
        forward(machine, last + 1, pair, np.int64(0), np.bool_(False))
        store(machine.adjoints[last], 1.0)
        backward(machine, last + 1, np.int64(0), np.bool_(False))
        slope = 0.0 * scale
        for i in range(last + 1):
            if rows.loss[i].code == VARIABLE and rows.loss[i].index == 0:
                slope = slope + load(machine.adjoints[i])
        scale = scale * finite_part(each(_root_of_size, 0.5 * slope / error))
        store(root, scale)
        store(residual, (target - output) * scale)
        return loss
    if rows.softness > 0:
        output = output / rows.softness
        store(root, scale / (rows.softness * each(hypot_one, output)))
        output = each(asinh, output)
    else:
        store(root, scale)
    error = (target - output) * scale
    store(residual, error)
    return total(error * error)


@inlined
def _away_from_zero(value: float) -> float:
    return math.copysign(1.0, value) if abs(value) < 1 else value


@inlined
def _root_of_size(value: float) -> float:
    return math.sqrt(abs(value))
