"""The loss of one expression on a set of rows, with its Gauss-Newton normal equations."""

import math
from typing import NamedTuple

import numpy as np

from srframe.kernels.interpreter import CODE, SLOTS, Machine, backward, forward
from srframe.kernels.jit import inlined, inner
from srframe.kernels.nodes import CONSTANT, VARIABLE
from srframe.kernels.rows import Packed, ResidualMap
from srframe.kernels.simd import BLOCK, dot, each, finite_part, load, store, total
from srframe.kernels.vecmath import asinh, exp, hypot_one, log
from srframe.links import SMALLEST_RATE, Kind

_ASINH, _ROOT, _POISSON, _LOGIT = map(int, (Kind.ASINH, Kind.ROOT, Kind.POISSON, Kind.LOGIT))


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
    if rows.residual_map is not None:
        return _linearise_mapped(objective, rows.residual_map, size, count, point[0], normal[0])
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
    return max(loss, 0.0)  # A deviance may round to below zero.


@inner
def _linearise_mapped(
    objective: Objective,
    residual_map: ResidualMap | None,
    size: int,
    count: int,
    point: np.ndarray,
    normal: np.ndarray,
) -> float:
    """For rows of one group, whose residuals fill fewer than `SLOTS` blocks."""
    if residual_map is None:  # Numba drops the rest, so other fits do not compile it.
        return 0.0
    machine, rows, jacobian = objective.machine, objective.rows, objective.jacobian
    matrix, blocks = residual_map.matrix, len(residual_map.offsets)
    for i in range(size if count else 0):
        if machine.plan[CODE, i] == CONSTANT:
            machine.numbers[i] = point[objective.parameter_of[i]]
    for j in range(count + 1):
        for out in range(blocks):
            store(jacobian[j, out], load(residual_map.offsets[out]) * (1.0 if j == count else 0.0))
    for block in range(len(rows.target)):
        forward(machine, size, rows.columns[block], np.int64(0), np.bool_(False))
        if not weigh(objective, size, block, np.int64(0), jacobian[count, -1]) < math.inf:
            return math.inf
        backward(machine, size, np.int64(0), np.bool_(True))
        for j in range(count + 1):
            column = jacobian[j, -1]
            if j < count:
                store(column, 0.0)
                for i in range(size):
                    if machine.plan[CODE, i] == CONSTANT and objective.parameter_of[i] == j:
                        store(column, load(column) + finite_part(load(machine.adjoints[i])))
            for out in range(blocks):
                sums = load(jacobian[j, out])
                for lane in range(BLOCK):
                    sums = sums + load(matrix[block, out, lane]) * column[lane]
                store(jacobian[j, out], sums)
    for j in range(count + 1):
        for k in range(j, count + 1):
            normal[j, k] = dot(jacobian[j], jacobian[k], blocks)
    return normal[count, count] if normal[count, count] < math.inf else math.inf


@inner
def weigh(objective: Objective, size: int, block: int, slot: int, residual: np.ndarray) -> float:
    """One block's loss. Also sets its weighted residual, and the root's adjoint to match.

    Losses other than squares are minimised as reweighted least squares.
    """
    rows, root = objective.rows, objective.machine.adjoints[size - 1]
    output = load(objective.machine.values[slot, size - 1])
    target, scale = load(rows.target[block]), load(rows.scales[block])
    if len(rows.loss):
        return _weigh_by_formula(
            objective, objective.machine.values[slot, size - 1], block, root, residual
        )
    if rows.link == _POISSON:
        # Fisher scoring. The root of a negative rate makes the loss NaN.
        spread = each(_root, output + SMALLEST_RATE)
        store(root, scale / spread)
        store(residual, (target - output) * scale / spread)
        ratio = each(log, (target + SMALLEST_RATE) / (spread * spread))
        return 2 * total(scale * scale * (output - target + target * ratio))
    if rows.link == _LOGIT:
        odds = each(exp, each(_within_reach, output) * 0.5)
        spread = 1.0 / (odds + 1.0 / odds)
        store(root, scale * spread)
        store(residual, (target - odds * spread) * scale / spread)
        return 2 * total(scale * scale * each(_softplus, (1.0 - 2.0 * target) * output))
    if rows.link == _ASINH:
        output = output / rows.softness
        store(root, scale / (rows.softness * each(hypot_one, output)))
        output = each(asinh, output)
    elif rows.link == _ROOT:
        output = output / rows.softness
        spread = each(_root_of_one_plus_size, output)
        store(root, scale / (rows.softness * spread))
        output = 2.0 * output / (spread + 1.0)
    else:
        store(root, scale)
    error = (target - output) * scale
    store(residual, error)
    return total(error * error)


@inner
def _weigh_by_formula(
    objective: Objective, outputs: np.ndarray, block: int, root: np.ndarray, residual: np.ndarray
) -> float:
    rows, machine, pair = objective.rows, objective.loss_machine, objective.pair
    output, target, scale = load(outputs), load(rows.target[block]), load(rows.scales[block])
    store(pair[0], output)
    store(pair[1], target)
    forward(machine, len(rows.loss), pair, np.int64(0), np.bool_(False))
    excess = load(machine.values[0, len(rows.loss) - 1]) - load(rows.least_losses[block])
    loss = total(scale * scale * excess + 0.0 * output)
    if rows.is_linear:
        # The loss is least at the target, so each row's weight is its slope over twice its error.
        # An error of zero would have an infinite weight, and hold its row fast for good.
        least = 1e-10 * rows.typical[-1]
        error = each(_away_from_zero, (output - target) / least) * least
        store(pair[0], target + error)
        _loss_derivative(objective, residual)
        weight = finite_part(each(_root_of_size, 0.5 * load(residual) / error))
        store(residual, (target - output) * scale * weight)
    else:
        # Newton's method, with the curvature from a difference of derivatives.
        _loss_derivative(objective, residual)
        step = 1e-5 * (each(_size, output) + rows.typical[-1])
        store(pair[0], output + step)
        _loss_derivative(objective, root)
        weight = finite_part(each(_root_of_size, 0.5 * (load(root) - load(residual)) / step))
        store(residual, finite_part(-0.5 * load(residual) * scale / weight))
    store(root, scale * weight)
    return loss


@inner
def _loss_derivative(objective: Objective, out: np.ndarray) -> None:
    """The loss's derivative by the prediction, at `objective.pair`."""
    machine, nodes = objective.loss_machine, objective.rows.loss
    forward(machine, len(nodes), objective.pair, np.int64(0), np.bool_(False))
    store(machine.adjoints[len(nodes) - 1], 1.0)
    backward(machine, len(nodes), np.int64(0), np.bool_(False))
    store(out, 0.0)
    for i in range(len(nodes)):
        if nodes[i].code == VARIABLE and nodes[i].index == 0:
            store(out, load(out) + load(machine.adjoints[i]))


@inlined
def _size(value: float) -> float:
    return abs(value)


@inlined
def _root(value: float) -> float:
    return math.sqrt(value)


@inlined
def _root_of_one_plus_size(value: float) -> float:
    return math.sqrt(1 + abs(value))


@inlined
def _within_reach(log_odds: float) -> float:
    """Beyond these log-odds a row's weight would vanish, and with it the pull of a wrong row."""
    return math.copysign(30.0, log_odds) if abs(log_odds) > 30 else log_odds


@inlined
def _softplus(value: float) -> float:
    return 0.5 * (value + abs(value)) + log(1 + exp(-abs(value)))


@inlined
def _away_from_zero(value: float) -> float:
    return math.copysign(1.0, value) if abs(value) < 1 else value


@inlined
def _root_of_size(value: float) -> float:
    return math.sqrt(abs(value))
