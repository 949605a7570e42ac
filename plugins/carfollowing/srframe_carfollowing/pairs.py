"""Leader-follower pairs: reading their table, and posing them as a regression problem."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from srframe.errors import InputError
from srframe.expr.units import parse_unit
from srframe.problem.problem import Problem
from srframe.tables.readers import read_table
from srframe.tables.table import Column, Table, list_some
from srframe_carfollowing.models import CONSTANTS, INPUTS, TARGET

DEFAULT_STEP = 0.5
UNITS = {
    "time": "s",
    "leader_position": "m",
    "leader_speed": "m/s",
    "leader_length": "m",
    "follower_position": "m",
    "follower_speed": "m/s",
}
_HOLE = 1.5  # A jump of more sampling intervals than this is a hole in the record.
_LEAST_STEPS = 4


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each array has a row for each pair and a column for each step, padded with its last value.

    `begins` marks the first step of each unbroken stretch, where a simulation takes up the
    observed state. `observed` is False in the padding.
    """

    labels: tuple[str, ...]
    step: float
    time: np.ndarray
    leader_rear: np.ndarray
    leader_speed: np.ndarray
    position: np.ndarray
    speed: np.ndarray
    begins: np.ndarray
    observed: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def gap(self) -> np.ndarray:
        return self.leader_rear - self.position

    @cached_property
    def simulated(self) -> np.ndarray:
        """The steps that a model has to reach by itself."""
        return self.observed & ~self.begins

    def take(self, places: Any) -> "Pairs":
        arrays = [getattr(self, field.name)[places] for field in fields(self)[2:]]
        return Pairs(tuple(np.array(self.labels)[places].tolist()), self.step, *arrays)

    def named(self, labels: Sequence[str]) -> "Pairs":
        if missing := [label for label in labels if label not in self.labels]:
            raise InputError(f"The pair table lacks the pairs {list_some(missing)}.")
        return self.take([self.labels.index(label) for label in labels])

    def split(self, held_out: float, seed: int = 0) -> tuple["Pairs", "Pairs"]:
        """The pairs to search on, and a random share that is left out."""
        order = np.random.default_rng(seed).permutation(len(self))
        count = min(round(held_out * len(self)), len(self) - 1)
        return self.take(np.sort(order[count:])), self.take(np.sort(order[:count]))

    def rms(self, errors: np.ndarray) -> np.ndarray:
        """Each pair's root mean square over its simulated steps."""
        with np.errstate(all="ignore"):
            return np.sqrt(np.mean(errors**2, axis=-1, where=self.simulated))

    def spread(self, values: np.ndarray) -> float:
        """The mean over the pairs of the standard deviation within each."""
        return float(np.std(values, axis=-1, where=self.observed).mean()) or 1.0

    def problem(self) -> Problem:
        """Acceleration, as the forward difference of speed, against gap and speeds."""
        rows = self.simulated[:, 1:]
        inputs = (self.gap, self.speed, self.leader_speed - self.speed)
        return Problem(
            np.column_stack([values[:, :-1][rows] for values in inputs]),
            np.diff(self.speed)[rows] / self.step,
            INPUTS,
            TARGET,
            groups=np.nonzero(rows)[0],
            group_labels=self.labels,
            strict_units=True,
            constants=CONSTANTS,
            description="How a driver accelerates behind another vehicle in the same lane.",
        )


def read_pairs(path: str | Path, step: float = DEFAULT_STEP) -> Pairs:
    """Read a table with a `pair` column and those of `UNITS`."""
    table = read_table(path)
    columns = {name: _in_unit(table.column(name), unit) for name, unit in UNITS.items()}
    frame = pd.DataFrame({"pair": table.column("pair").labels(), **columns})
    _refuse_overlaps(frame, table)
    return pairs_of(frame, step)


def pairs_of(frame: pd.DataFrame, step: float = DEFAULT_STEP) -> Pairs:
    """Average the rows in blocks of about `step` seconds. An incomplete row counts as a hole."""
    frame = frame[np.isfinite(frame[list(UNITS)]).all(axis=1) & (frame["pair"] != "")]
    frame = frame[["pair", *UNITS]].drop_duplicates().sort_values(["pair", "time"])
    jumps = frame.groupby("pair")["time"].diff()
    if (jumps == 0).any():
        row = frame[jumps == 0].iloc[0]
        raise InputError(f"The pair {row['pair']} has two different rows at {row['time']:g} s.")
    interval = jumps.median()
    if np.isnan(interval):
        raise InputError("No pair has two complete rows.")
    if (jumps < interval / _HOLE).any():
        row = frame[jumps < interval / _HOLE].iloc[0]
        raise InputError(
            f"Most rows are {interval:g} s apart, but not those of the pair {row['pair']} "
            f"at {row['time']:g} s. Resample the table to one rate."
        )
    interval = jumps[jumps <= _HOLE * interval].mean()
    size = max(round(step / interval), 1)
    stretch = (~(jumps <= _HOLE * interval)).cumsum().rename("stretch")
    block = (frame.groupby(stretch).cumcount() // size).rename("block")
    blocks = frame.groupby(["pair", stretch, block])
    means = blocks.mean()[blocks.size() == size].reset_index()
    means = means[means.groupby("stretch")["time"].transform("size") >= _LEAST_STEPS]
    if means.empty:
        raise InputError(f"No pair has {_LEAST_STEPS * size * interval:g} s without a hole.")
    return _padded(means, round(float(size * interval), 9))


def _padded(steps: pd.DataFrame, step: float) -> Pairs:
    labels, firsts, counts = np.unique(steps["pair"], return_index=True, return_counts=True)
    places = np.arange(counts.max())
    rows = firsts[:, None] + np.minimum(places, counts[:, None] - 1)
    observed = places < counts[:, None]
    column = {name: steps[name].to_numpy()[rows] for name in [*UNITS, "block"]}
    return Pairs(
        tuple(map(str, labels)),
        step,
        column["time"],
        column["leader_position"] - column["leader_length"],
        column["leader_speed"],
        column["follower_position"],
        column["follower_speed"],
        (column["block"] == 0) | ~observed,
        observed,
    )


def _in_unit(column: Column, unit: str) -> np.ndarray:
    """The values in `unit`, converted if the header names another, as in "speed [km/h]"."""
    if column.unit is None:
        return column.values
    given = 1.0 * parse_unit(column.unit)
    if not given.is_compatible_with(unit):
        raise InputError(f"The column {column.header!r} must have a unit like {unit}.")
    return column.values * given.m_as(unit)


def _refuse_overlaps(frame: pd.DataFrame, table: Table) -> None:
    gaps = frame["leader_position"] - frame["leader_length"] - frame["follower_position"]
    if (gaps <= 0).any():
        lines = list_some(table.lines[(gaps <= 0).to_numpy()].tolist())
        raise InputError(
            f"In {table.source} the follower is not behind its leader on lines {lines}. "
            "Positions are those of the front bumpers, and grow in the direction of travel."
        )
