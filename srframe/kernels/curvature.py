"""What Laplace's approximation needs to know about a batch of fitted expressions."""

import math
from typing import NamedTuple

import numpy as np

from srframe.expr import MAX_CONSTANTS, MAX_NODES
from srframe.kernels.batch import Batch
from srframe.kernels.fitting import (
    declared_table,
    number_parameters,
    objective_for,
    solver_for,
)
from srframe.kernels.interpreter import forward, operator_table, prepare
from srframe.kernels.jit import kernel
from srframe.kernels.levenberg import CURRENT, Solver
from srframe.kernels.nodes import CONSTANT
from srframe.kernels.objective import Objective, linearise
from srframe.kernels.simd import BLOCK


class Curvature(NamedTuple):
    """The first three have a place for each constant of the expression with the most."""

    normals: np.ndarray  # expression x group x constant x constant: JᵀJ, in units of the loss
    places: np.ndarray  # expression x constant: its first leaf among the nodes, or -1
    is_local: np.ndarray  # expression x constant: whether each group has its own value
    lows: np.ndarray  # Each node's lowest value on the rows.
    highs: np.ndarray
    predictions: np.ndarray  # expression x row


def curvature(batch: Batch) -> Curvature:
    """At the constants as they stand, on `batch.rows`."""
    rows, width = batch.rows, min(int(batch.constant_counts.max(initial=1)), MAX_CONSTANTS)
    found = Curvature(
        np.zeros((len(batch), rows.group_count, width, width)),
        np.full((len(batch), width), -1),
        np.zeros((len(batch), width), bool),
        np.full(len(batch.nodes), np.inf),
        np.full(len(batch.nodes), -np.inf),
        np.full((len(batch), rows.packed.target.size), np.nan),
    )
    _measure_items(
        objective_for(operator_table(), rows.packed),
        solver_for(batch),
        batch.nodes,
        batch.offsets,
        batch.values_by_group(rows.group_count),
        declared_table(batch),
        found,
    )
    return found._replace(predictions=found.predictions[:, rows.packed_places])


@kernel
def _measure_items(
    objective: Objective,
    solver: Solver,
    nodes: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    declared: np.ndarray,
    found: Curvature,
) -> None:
    machine, rows, point = objective.machine, objective.rows, solver.points[CURRENT]
    prepare(objective.loss_machine, rows.loss)
    for item in range(len(offsets) - 1):
        start, own = offsets[item], nodes[offsets[item] : offsets[item + 1]]
        if len(own) > MAX_NODES:
            continue
        prepare(machine, own)
        count, local = number_parameters(objective, solver, own, declared)
        if count > MAX_CONSTANTS:
            continue
        for group in range(len(point)):
            for i in range(len(own)):
                if own[i].code == CONSTANT:
                    point[group, objective.parameter_of[i]] = values[start + i, group]
                    machine.numbers[i] = values[start + i, group]
            for block in range(rows.group_starts[group], rows.group_starts[group + 1]):
                forward(machine, len(own), rows.columns[block], np.int64(0), np.bool_(False))
                for i in range(len(own)):
                    for value in machine.values[0, i]:
                        found.lows[start + i] = min(found.lows[start + i], value)
                        found.highs[start + i] = max(found.highs[start + i], value)
                for lane in range(BLOCK):
                    value = machine.values[0, len(own) - 1, lane]
                    found.predictions[item, block * BLOCK + lane] = value
        normal = solver.normals[CURRENT]
        if linearise(objective, len(own), count, point, normal, np.bool_(True)) == math.inf:
            continue
        for i in range(len(own) - 1, -1, -1):
            if own[i].code == CONSTANT:
                found.places[item, objective.parameter_of[i]] = start + i
        for j in range(count):
            found.is_local[item, j] = j < local
            for group in range(len(point)):
                for k in range(count):
                    found.normals[item, group, j, k] = normal[group, min(j, k), max(j, k)]
