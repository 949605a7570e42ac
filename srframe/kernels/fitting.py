"""Fits the constants of a whole batch."""

import math
import threading
from dataclasses import replace

import numpy as np

from srframe.expr import MAX_CONSTANTS, MAX_NODES
from srframe.kernels.atomic import claim, new_cursor
from srframe.kernels.batch import Batch, join_nodes
from srframe.kernels.effort import EXACT_LOSS, Effort
from srframe.kernels.interpreter import LEFT, RIGHT, SLOTS, machine_for, operator_table, prepare
from srframe.kernels.jit import inner, kernel
from srframe.kernels.levenberg import CURRENT, HIGH, IS_LINEAR, LOW, Solver, minimise
from srframe.kernels.nodes import ADD, CONSTANT, DIV, MUL, NEG, PER_GROUP, POW, SUB, VARIABLE, draw
from srframe.kernels.objective import Objective, linearise
from srframe.kernels.rows import Packed
from srframe.kernels.simd import BLOCK, aligned
from srframe.kernels.starts import balance, scatter
from srframe.threads import begin

_INVALID_RETRIES = 3  # Further draws for a start at which the formula is undefined.
_START, _IS_LOCAL = 2, 3  # Columns of the declared constants, after LOW and HIGH.
_FEW_GROUPS = 16
_threads = threading.local()


def fit(batch: Batch, effort: Effort, seed: int = 0, jobs: int = 1) -> tuple[Batch, np.ndarray]:
    """The batch with its constants fitted on `batch.rows`, and each expression's loss.

    The loss is infinite for an expression that is not finite on every row, or is past the limits
    on size. The result depends on the expression, its rows and the seed alone.
    """
    if batch.rows.is_reweighted and effort.starts and np.isnan(batch.nodes["value"]).any():
        # Reweighting only converges from a fair start.
        batch = fit(batch.on(batch.rows.squared), effort, seed, jobs)[0].on(batch.rows)
    table, rows = operator_table(), batch.rows.packed
    nodes, losses = join_nodes([batch.nodes]), np.empty(len(batch))
    values = batch.values_by_group(batch.rows.group_count)
    declared, seeds, cursor = declared_table(batch), batch.keys ^ np.uint64(seed), new_cursor()

    def work() -> None:
        objective, solver = objective_for(table, rows), solver_for(batch)
        _fit_items(
            objective, solver, nodes, batch.offsets, values, declared, effort, seeds, cursor, losses
        )

    begin(work, len(batch), jobs)()
    group_values = values if batch.rows.group_count > 1 else None
    return replace(batch, nodes=nodes, group_values=group_values), losses


def objective_for(table: np.ndarray, rows: Packed) -> Objective:
    """This thread's working memory for evaluating on `rows`."""
    if not hasattr(_threads, "buffers"):
        jacobian = aligned(MAX_CONSTANTS + 1, SLOTS, BLOCK)
        _threads.buffers = np.zeros(MAX_NODES, np.int64), jacobian, aligned(2, BLOCK)
    return Objective(machine_for(table), machine_for(table, "loss"), rows, *_threads.buffers)


def declared_table(batch: Batch) -> np.ndarray:
    """A row for each declared constant: its bounds, its start, and whether it is per group."""
    facts = [(c.low, c.high, c.first_guess, c.scope == "group") for c in batch.symbols.constants]
    return np.array(facts, np.float64).reshape(-1, 4)


def solver_for(batch: Batch) -> Solver:
    """This thread's solver. With many groups it is no wider than the batch needs."""
    groups, width = batch.rows.group_count, MAX_CONSTANTS + 1
    if groups > _FEW_GROUPS:
        width = min(int(batch.constant_counts.max(initial=0)) + 1, width)
    held = _threads.solver.steps.shape if hasattr(_threads, "solver") else (0, 0)
    if held[0] != groups or held[1] < width:
        odd = width + 1  # Rows of a power of two in length would share cache sets.
        _threads.solver = Solver(
            np.zeros((IS_LINEAR + 1, width)),
            np.zeros((3, groups, width)),
            np.zeros((3, groups, width, odd)),
            np.zeros((groups, width, odd)),
            np.zeros((groups, width)),
        )
    return _threads.solver


@kernel
def _fit_items(
    objective: Objective,
    solver: Solver,
    nodes: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    declared: np.ndarray,
    effort: Effort,
    seeds: np.ndarray,
    cursor: np.ndarray,
    losses: np.ndarray,
) -> None:
    work = np.empty((4, max(MAX_NODES, len(objective.rows.typical))))
    given, point = np.empty(MAX_NODES), solver.points[CURRENT]
    prepare(objective.loss_machine, objective.rows.loss)
    while True:
        item = claim(cursor)
        if item >= len(losses):
            return
        own = nodes[offsets[item] : offsets[item + 1]]
        by_group, random = values[offsets[item] : offsets[item + 1]], seeds[item:]
        losses[item] = math.inf
        if len(own) > MAX_NODES:
            continue
        prepare(objective.machine, own)
        count, local = number_parameters(objective, solver, own, declared)
        if count > MAX_CONSTANTS:
            continue
        is_blind = _read_starts(own, declared, given)
        is_linear = _mark_linear(objective, solver, own, work)
        starts = 1 if is_linear else max(effort.starts, 1)
        for attempt in range(starts + (_INVALID_RETRIES if is_blind and not is_linear else 0)):
            if losses[item] < (EXACT_LOSS if attempt < starts else math.inf):
                break
            _start(objective, solver, own, given, by_group, attempt > 0, work, random)
            if effort.starts:
                loss = minimise(objective, solver, len(own), count, local, effort)
            else:
                # With no parameters the constants stand as they are, and nothing is differentiated.
                moving = count if len(point) > 1 else 0
                loss = linearise(
                    objective, len(own), moving, point, solver.normals[CURRENT], np.bool_(True)
                )
            if loss < losses[item]:
                losses[item] = loss
                _keep(own, by_group, point, objective.parameter_of, local)


@inner
def _keep(
    nodes: np.ndarray, by_group: np.ndarray, point: np.ndarray, parameter_of: np.ndarray, local: int
) -> None:
    for i in range(len(nodes)):
        if nodes[i].code == CONSTANT:
            mean = 0.0
            for group in range(len(point)):
                by_group[i, group] = point[group, parameter_of[i]]
                mean += by_group[i, group] / len(point)
            nodes[i].value = mean if parameter_of[i] < local else by_group[i, 0]


@inner
def _read_starts(nodes: np.ndarray, declared: np.ndarray, given: np.ndarray) -> bool:
    """Each node's own or declared value. Returns whether any constant came without its own."""
    is_blind = False
    for i in range(len(nodes)):
        given[i] = nodes[i].value
        if nodes[i].code == CONSTANT and given[i] != given[i]:
            is_blind = True
            if 0 <= nodes[i].index < len(declared):
                given[i] = declared[nodes[i].index, _START]
    return is_blind


@inner
def number_parameters(
    objective: Objective, solver: Solver, nodes: np.ndarray, declared: np.ndarray
) -> tuple[int, int]:
    """Give each constant its parameter and bounds. Returns how many: in all, and per group."""
    parameter_of, count, local = objective.parameter_of, 0, 0
    has_groups = len(solver.steps) > 1
    for i in range(len(nodes)):
        parameter_of[i] = -1
    for per_group in (True, False):
        local = count
        for i in range(len(nodes)):
            slot = nodes[i].index
            if nodes[i].code != CONSTANT or parameter_of[i] >= 0:
                continue
            is_declared = 0 <= slot < len(declared)
            is_exponent = i + 1 < len(nodes) and nodes[i + 1].code == POW
            is_local = nodes[i].scope == PER_GROUP if nodes[i].scope else not is_exponent
            if is_declared:
                is_local = declared[slot, _IS_LOCAL] > 0
            if per_group and not (has_groups and is_local):
                continue
            if count == MAX_CONSTANTS:
                return count + 1, 0
            for other in range(len(nodes) if slot >= 0 else 0):
                if nodes[other].code == CONSTANT and nodes[other].index == slot:
                    parameter_of[other] = count
            parameter_of[i] = count
            solver.traits[LOW, count] = declared[slot, LOW] if is_declared else -math.inf
            solver.traits[HIGH, count] = declared[slot, HIGH] if is_declared else math.inf
            solver.traits[IS_LINEAR, count] = True
            count += 1
    return count, local


@inner
def _mark_linear(objective: Objective, solver: Solver, nodes: np.ndarray, work: np.ndarray) -> bool:
    """Mark a largest set of parameters that enter jointly linearly. Returns whether all do."""
    plan, linear_count, is_linear = objective.machine.plan, work[0], work[1]
    for i in range(len(nodes)):
        code = nodes[i].code
        linear_count[i] = code == CONSTANT
        if code in (ADD, SUB):
            linear_count[i] = linear_count[plan[LEFT, i]] + linear_count[plan[RIGHT, i]]
        elif code == MUL:
            linear_count[i] = max(linear_count[plan[LEFT, i]], linear_count[plan[RIGHT, i]])
        elif code in (DIV, NEG):
            linear_count[i] = linear_count[plan[LEFT, i]]
    is_linear[len(nodes) - 1], all_linear = objective.rows.is_linear, True
    for i in range(len(nodes) - 1, -1, -1):
        code, left, right = nodes[i].code, plan[LEFT, i], plan[RIGHT, i]
        if code > VARIABLE:
            is_linear[left] = is_linear[right] = is_linear[i] if code in (ADD, SUB, NEG) else 0.0
            if code in (MUL, DIV):
                side = right if code == MUL and linear_count[right] > linear_count[left] else left
                is_linear[side] = is_linear[i]
        elif code == CONSTANT and not is_linear[i]:
            solver.traits[IS_LINEAR, objective.parameter_of[i]] = all_linear = False
    return all_linear


@inner
def _start(
    objective: Objective,
    solver: Solver,
    nodes: np.ndarray,
    given: np.ndarray,
    by_group: np.ndarray,
    is_random: bool,
    work: np.ndarray,
    random: np.ndarray,
) -> None:
    """Set the current point: the given values, the rest balanced, and scattered if `is_random`."""
    machine, rows, point = objective.machine, objective.rows, solver.points[CURRENT]
    sizes, is_complete = work[3, : len(rows.typical)], True
    for i in range(len(nodes)):
        machine.numbers[i] = given[i]
        is_complete &= given[i] == given[i]
    if not is_complete:
        # Sizes from one row put offsets and centres somewhere inside the data.
        row = int(draw(random) * len(rows.target) * BLOCK)
        for column in range(len(sizes)):
            sizes[column] = rows.typical[column]
            if is_random and column < len(sizes) - 1:
                sizes[column] = (
                    abs(rows.columns[row // BLOCK, column, row % BLOCK]) or sizes[column]
                )
        balance(machine, len(nodes), sizes, work)
    for i in range(len(nodes)):
        if nodes[i].code != CONSTANT:
            continue
        j, value = objective.parameter_of[i], machine.numbers[i]
        low, high = solver.traits[LOW, j], solver.traits[HIGH, j]
        if is_random:
            value = scatter(value, low, high, random)
        for group in range(len(point)):
            is_known = not is_random and by_group[i, group] == by_group[i, group]
            point[group, j] = machine.numbers[i] = min(
                max(by_group[i, group] if is_known else value, low), high
            )
