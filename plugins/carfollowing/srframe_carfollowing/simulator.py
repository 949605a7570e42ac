"""The compiled closed-loop simulator. A block of pairs advances together, one in each lane."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srframe.expr import Expression, variable
from srframe.kernels import (
    BLOCK,
    Batch,
    Machine,
    Symbols,
    aligned,
    forward,
    inner,
    kernel,
    machine_for,
    operator_table,
    prepare,
    spread,
)
from srframe_carfollowing.models import INPUT_NAMES
from srframe_carfollowing.pairs import Pairs

_REAR, _LEADER_SPEED, _POSITION, _SPEED, _BEGINS = range(5)
_FIRST_CONSTANT = len(INPUT_NAMES)
# Closer than this many metres, and than the driver came, a gap counts many times over.
_SAFE_GAP, _DANGER = 0.5, 20.0
_NUDGE = 1e-7


class Trajectories(NamedTuple):
    """Model x pair x step."""

    gap: np.ndarray
    speed: np.ndarray


class Simulator:
    """Replays each leader and lets a model drive the follower:

        v <- max(0, v + acceleration*step), then x <- x + v*step

    Constants come as an array of model x pair x constant, in the order of `model.constants`.
    """

    def __init__(self, pairs: Pairs, jobs: int = 1) -> None:
        self.pairs, self.jobs = pairs, jobs
        lengths = pairs.observed.sum(axis=1)
        order = np.argsort(-lengths, kind="stable")
        # Pairs of like length share a block. Spare lanes repeat the last pair.
        self._lanes = np.pad(order, (0, -len(order) % BLOCK), "edge").reshape(-1, BLOCK)
        self._lengths = lengths[self._lanes[:, 0]]
        arrays = [pairs.leader_rear, pairs.leader_speed, pairs.position, pairs.speed, pairs.begins]
        self._tracks = np.ascontiguousarray(np.stack(arrays)[:, self._lanes].transpose(1, 3, 0, 2))

    def run(self, models: Batch, constants: np.ndarray) -> Trajectories:
        """`models` come from `compile_models`."""
        out = np.zeros((2, len(models), *self.pairs.gap.shape))
        self._launch(models, constants, np.zeros(len(models), np.int64), out, np.zeros((0,) * 4))
        return Trajectories(*out)

    def normals(self, models: Batch, constants: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For each model and pair, AᵀA, where A holds the gap's errors and then their derivatives
        by the model's first `counts` constants."""
        width = constants.shape[2] + 1
        out = np.zeros((len(models), len(self.pairs), width, width))
        self._launch(models, constants, counts, np.zeros((0,) * 4), out)
        return out

    def _launch(
        self,
        models: Batch,
        constants: np.ndarray,
        counts: np.ndarray,
        traces: np.ndarray,
        normals: np.ndarray,
    ) -> None:
        table, constants = operator_table(), np.ascontiguousarray(constants, np.float64)
        road = self._tracks, self._lanes, self._lengths, self.pairs.step

        def task(start: int, stop: int) -> None:
            copies = constants.shape[2] + 1
            columns = aligned(copies, _FIRST_CONSTANT + copies, BLOCK)
            sums = aligned(copies, copies, BLOCK)
            positions, errors, nudges = aligned(3, copies, BLOCK)
            work = _Work(columns, positions, errors, nudges, sums)
            batch = models.nodes, models.offsets, constants, counts
            _simulate(machine_for(table), road, batch, work, start, stop, traces, normals)

        spread(task, len(models), self.jobs)


def compile_models(models: Sequence[Expression]) -> Batch:
    """The models with their constants as further columns, since each lane has its own values."""
    width = max((len(model.constants) for model in models), default=0)
    names = [f"#{place}" for place in range(width)]

    def with_columns(model: Expression) -> Expression:
        numbered = model.with_values(range(len(model.constants)))
        return numbered.transform(
            lambda node: variable(names[int(node.value)]) if node.op == "constant" else node
        )

    return Batch.of(map(with_columns, models), Symbols((*INPUT_NAMES, *names)))


class _Work(NamedTuple):
    """Copy 0 of a follower has the given constants, and copy k has constant k - 1 nudged."""

    columns: np.ndarray  # copy x column x lane
    positions: np.ndarray  # copy x lane, like the next two
    errors: np.ndarray
    nudges: np.ndarray
    sums: np.ndarray  # copy x copy x lane


@kernel
def _simulate(
    machine: Machine,
    road: tuple[np.ndarray, np.ndarray, np.ndarray, float],
    batch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    work: _Work,
    start: int,
    stop: int,
    traces: np.ndarray,
    normals: np.ndarray,
) -> None:
    tracks, lanes, lengths, step = road
    nodes, offsets, constants, counts = batch
    for item in range(start, stop):
        size, copies = offsets[item + 1] - offsets[item], counts[item] + 1
        prepare(machine, nodes[offsets[item] : offsets[item + 1]])
        for block in range(len(lanes)):
            _set_constants(constants[item], lanes[block], copies, work.columns, work.nudges)
            work.sums[:] = 0.0
            track = tracks[block, : lengths[block]]
            _drive(machine, size, track, step, copies, work, traces, item, lanes[block])
            for lane in range(BLOCK if len(normals) else 0):
                for i in range(copies):
                    for j in range(copies):
                        total = work.sums[max(i, j), min(i, j), lane]
                        normals[item, lanes[block, lane], i, j] = total


@inner
def _drive(
    machine: Machine,
    size: int,
    track: np.ndarray,
    step: float,
    copies: int,
    work: _Work,
    traces: np.ndarray,
    item: int,
    pairs: np.ndarray,
) -> None:
    accelerations, errors = machine.values[0, size - 1], work.errors
    for moment in range(len(track)):
        for copy in range(copies):
            inputs = work.columns[copy]
            if moment:
                forward(machine, size, inputs, np.int64(0), np.bool_(False))
            _move(track[moment], accelerations, step, work.positions[copy], inputs, errors[copy])
        if not len(traces):
            _accumulate(errors, work.nudges, copies, work.sums)
            continue
        for lane in range(BLOCK):
            for field in range(2):
                traces[field, item, pairs[lane], moment] = work.columns[0, field, lane]


@inner
def _set_constants(
    constants: np.ndarray, pairs: np.ndarray, copies: int, columns: np.ndarray, nudges: np.ndarray
) -> None:
    for lane in range(BLOCK):
        for k in range(constants.shape[1]):
            value = constants[pairs[lane], k]
            for copy in range(copies):
                columns[copy, _FIRST_CONSTANT + k, lane] = value
            if k + 1 < copies:
                nudges[k + 1, lane] = _NUDGE * (abs(value) + 0.01)
                columns[k + 1, _FIRST_CONSTANT + k, lane] += nudges[k + 1, lane]


@inner
def _move(
    track: np.ndarray,
    accelerations: np.ndarray,
    step: float,
    positions: np.ndarray,
    inputs: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Advance one step, and leave the gap, the speed and their difference in `inputs`."""
    for lane in range(BLOCK):
        acceleration = accelerations[lane]
        # Adding acceleration*0 keeps an undefined or infinite model from passing as a stop.
        speed = max(inputs[1, lane] + acceleration * step, 0.0) + acceleration * 0.0
        position = positions[lane] + speed * step
        if track[_BEGINS, lane]:
            speed, position = track[_SPEED, lane], track[_POSITION, lane]
        gap, true_gap = track[_REAR, lane] - position, track[_REAR, lane] - track[_POSITION, lane]
        positions[lane], inputs[0, lane], inputs[1, lane] = position, gap, speed
        inputs[2, lane] = track[_LEADER_SPEED, lane] - speed
        errors[lane] = gap - true_gap + _DANGER * min(gap - min(true_gap, _SAFE_GAP), 0.0)


@inner
def _accumulate(errors: np.ndarray, nudges: np.ndarray, copies: int, sums: np.ndarray) -> None:
    for i in range(1, copies):
        for lane in range(BLOCK):
            errors[i, lane] = (errors[i, lane] - errors[0, lane]) / nudges[i, lane]
    for i in range(copies):
        for j in range(i + 1):
            for lane in range(BLOCK):
                sums[i, j, lane] += errors[i, lane] * errors[j, lane]
