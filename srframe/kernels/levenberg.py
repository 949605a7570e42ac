"""Bounded Levenberg-Marquardt with variable projection, for shared and per-group constants.

Constants that enter linearly are never damped, and are solved again exactly whenever that pays.
"""

import math
from typing import NamedTuple

import numpy as np

from srframe.kernels.effort import Effort
from srframe.kernels.jit import inner
from srframe.kernels.objective import Objective, linearise

# Rows of `Solver.traits`, which has a column for each parameter.
LOW, HIGH, IS_LINEAR = range(3)
CURRENT, TRIAL, SETTLED = range(3)
_CONVERGED_LOSS = 1e-31  # Residuals of one unit in the last place.
_RANK_TOLERANCE = 1e-14


class Solver(NamedTuple):
    """Working memory. Parameters with one value a group come first."""

    traits: np.ndarray
    points: np.ndarray  # CURRENT, TRIAL, SETTLED x group x parameter
    normals: np.ndarray  # CURRENT, TRIAL, SETTLED x group x parameter x parameter
    reduced: np.ndarray  # group x parameter x parameter
    steps: np.ndarray  # group x parameter


@inner
def minimise(
    objective: Objective, solver: Solver, size: int, count: int, local: int, effort: Effort
) -> float:
    """Improve `solver.points[CURRENT]`, whose first `local` parameters are per group."""
    points, normals = solver.points, solver.normals
    loss = linearise(objective, size, count, points[CURRENT], normals[CURRENT], np.bool_(True))
    if count == 0 or loss == math.inf:
        return loss
    has_linear = False
    for j in range(count):
        has_linear |= solver.traits[IS_LINEAR, j] > 0
    if has_linear:
        loss = _settle(objective, solver, size, count, local, np.int64(CURRENT), loss, math.inf)
    damping, failures = 1e-4, 0
    for iteration in range(effort.most_iterations):
        if loss < _CONVERGED_LOSS:
            break
        gain = _step(solver, count, local, np.int64(CURRENT), np.int64(TRIAL), damping)
        if not gain > effort.tolerance * loss:
            # Damping hides the gain along a narrow valley, so look once without it.
            if failures or damping < 1e-10:
                break
            damping = 1e-13
            gain = _step(solver, count, local, np.int64(CURRENT), np.int64(TRIAL), damping)
            if not gain > effort.tolerance * loss:
                break
        trial = linearise(objective, size, count, points[TRIAL], normals[TRIAL], np.bool_(False))
        if has_linear and trial < math.inf:
            trial = _settle(objective, solver, size, count, local, np.int64(TRIAL), trial, loss)
        is_overtime = iteration >= effort.iterations
        if trial < loss:
            _adopt(solver, count, np.int64(TRIAL), np.int64(CURRENT))
            progress, agreement = 1 - trial / loss, (loss - trial) / gain
            loss, failures = trial, 0
            damping *= 0.1 if agreement > 0.6 else 0.5 if agreement > 0.2 else 2.0
            if is_overtime and progress < 0.1:
                break
        else:
            failures += 1
            damping = max(damping * 4.0**failures, math.sqrt(damping) * 1e-3)
            if failures > 8 or (is_overtime and failures > 2) or (loss < 1e-27 and failures > 1):
                break
    return loss


@inner
def _settle(
    objective: Objective,
    solver: Solver,
    size: int,
    count: int,
    local: int,
    which: int,
    loss: float,
    bar: float,
) -> float:
    """Solve the linear parameters if that halves the loss or brings it under `bar`."""
    gain = _step(solver, count, local, which, np.int64(SETTLED), math.inf)
    if loss - gain < bar and (loss >= bar or gain > 0.5 * loss):
        point, normal = solver.points[SETTLED], solver.normals[SETTLED]
        settled = linearise(objective, size, count, point, normal, np.bool_(False))
        if settled < loss:
            _adopt(solver, count, np.int64(SETTLED), which)
            return settled
    return loss


@inner
def _adopt(solver: Solver, count: int, source: int, target: int) -> None:
    for group in range(solver.points.shape[1]):
        for j in range(count + 1):
            solver.points[target, group, j] = solver.points[source, group, j]
            for k in range(j, count + 1):
                solver.normals[target, group, j, k] = solver.normals[source, group, j, k]


@inner
def _step(
    solver: Solver, count: int, local: int, source: int, target: int, damping: float
) -> float:
    """Take a damped Gauss-Newton step and return its expected gain.

    Infinite damping moves the linear parameters alone. Each group's own parameters are
    eliminated first, so the cost grows linearly with the number of groups.
    """
    normal, reduced, point = solver.normals[source], solver.reduced, solver.points[source]
    groups, gain = len(point), 0.0
    for group in range(groups):
        for j in range(count):
            for k in range(j, count + 1):
                reduced[group, j, k] = normal[group, j, k]
    for j in range(count):
        if j == local:
            for group in range(1, groups):
                for row in range(local, count):
                    for k in range(row, count + 1):
                        reduced[0, row, k] += reduced[group, row, k]
        for group in range(groups if j < local else 1):
            scale, pull = 0.0, 0.0
            for member in range(group, group + 1 if j < local else groups):
                scale, pull = scale + normal[member, j, j], pull + normal[member, j, count]
            matrix = reduced[group]
            pivot = matrix[j, j] + (0.0 if solver.traits[IS_LINEAR, j] else damping * scale)
            is_at_bound = point[group, j] == solver.traits[HIGH if pull > 0 else LOW, j]
            if is_at_bound or not _RANK_TOLERANCE * scale < pivot < math.inf:
                matrix[j, j] = 0.0
                continue
            matrix[j, j] = 1 / pivot
            gain += matrix[j, count] * matrix[j, j] * matrix[j, count]
            for row in range(j + 1, count):
                ratio = matrix[j, row] * matrix[j, j]
                for k in range(row, count + 1):
                    matrix[row, k] -= ratio * matrix[j, k]
    for group in range(groups):
        steps = solver.steps[group]
        for j in range(count - 1, -1, -1):
            matrix = reduced[group if j < local else 0]
            rest = matrix[j, count]
            for k in range(j + 1, count):
                rest -= matrix[j, k] * steps[k]
            steps[j] = rest * matrix[j, j] if matrix[j, j] else 0.0
            moved = max(point[group, j] + steps[j], solver.traits[LOW, j])
            solver.points[target, group, j] = min(moved, solver.traits[HIGH, j])
    return gain
