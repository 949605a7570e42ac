"""Small tables as a laboratory records them, simulated from the entries of problems/lab.toml."""

import math
import tomllib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from srframe.bench.judge import Truth
from srframe.bench.ranges import Input, draw_columns
from srframe.bench.tasks import Instance, Suite, Task, first_group, read_form, thinned
from srframe.expr import WIDE_OPERATORS, Expression, evaluate
from srframe.problem.problem import Problem, Variable
from srframe.problem.study import HeldRows

TEST_ROWS = 200
_INPUT_DIGITS = 3
_PLAIN_TYPO = 8  # In standard deviations. A smaller slip would pass for noise.


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Design(_Entry):
    """How the values of one input are chosen. It has one of the first four fields."""

    steps: tuple[float, float, int] | None = None  # First, last and how many.
    dilutions: tuple[float, float, int] | None = None  # Highest, factor and how many.
    levels: tuple[float, ...] = ()
    scattered: tuple[float, float] | None = None
    log: bool = False
    blank: bool = False  # A control at zero, beside levels that are spaced in the logarithm.
    decimals: int | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)  # Where the law holds.

    def planned(self) -> np.ndarray:
        """The levels that the experimenter sets. A scattered input has one, which is not known."""
        if self.scattered:
            return np.array([math.nan])
        levels = np.array(self.levels)
        if self.dilutions:
            highest, factor, count = self.dilutions
            levels = self.recorded(highest / factor ** np.arange(count)[::-1])
        elif self.steps and self.log:
            levels = self.recorded(np.geomspace(*self.steps))
        elif self.steps:
            levels = _to_digits(np.linspace(*self.steps), 4)
        return np.append(0.0, levels) if self.blank else levels

    def recorded(self, values: np.ndarray) -> np.ndarray:
        if self.decimals is None:
            return _to_digits(values, _INPUT_DIGITS)
        return values.round(self.decimals)

    def spanning(self, name: str, values: np.ndarray) -> Input:
        """The range of these values, less the blank."""
        values = values[values > 0] if self.blank else values
        is_log = self.log or bool(self.dilutions)
        return Input(name, float(values.min()), float(values.max()), logarithmic=is_log)

    def beyond(self, span: Input) -> Input:
        """Half a range more each way, within the limits. An input keeps its sign."""
        wide = span.widened()
        if span.logarithmic:
            factor = math.sqrt(span.high / span.low)
            wide = replace(span, low=span.low / factor, high=span.high * factor)
        low = span.low if self.blank or span.low == 0 else max(wide.low, self.limits[0])
        return replace(wide, low=low, high=min(wide.high, self.limits[1]))


class Noise(_Entry):
    """Standard deviations. `absolute` and `relative` together are mixed noise."""

    absolute: float = 0
    relative: float = 0
    lognormal: float = 0
    counts: bool = False

    def deviation(self, y: np.ndarray) -> np.ndarray:
        if self.counts:
            return np.sqrt(np.abs(y))
        return np.hypot(self.absolute, math.hypot(self.relative, self.lognormal) * y)

    def added_to(self, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.counts:
            return rng.poisson(y).astype(np.float64)
        if self.lognormal:
            return y * rng.lognormal(0, self.lognormal, len(y))
        return rng.normal(y, self.deviation(y))


class Experiment(_Entry):
    """One entry of lab.toml, whose opening comment explains the fields."""

    name: str
    part: Literal["tuning", "held-out"]
    domain: str
    description: str
    form: str
    constants: dict[str, float | tuple[float, ...]]
    textbook: str = ""
    twist: Literal["term", "factor", "offset", "exponent", "function"] | None = None
    target: tuple[str, str, str]
    inputs: dict[str, tuple[str, str, Design]]
    points: int = 1
    groups: tuple[str, ...] = ()
    replicates: int = 1
    noise: Noise
    shared_noise: Noise = Noise()
    digits: int = 4
    decimals: int | None = None
    typo: Literal["point", "swap"] | None = None

    @property
    def law(self) -> Expression:
        return read_form(self.form, self.inputs, self.constants)

    @property
    def designs(self) -> dict[str, Design]:
        return {name: design for name, (_, _, design) in self.inputs.items()}

    def settings(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """The inputs and the group of each sample: every combination of the planned levels."""
        levels = [design.planned() for design in self.designs.values()]
        grid = np.repeat(list(product(range(len(self.groups) or 1), *levels)), self.points, axis=0)
        X = grid[:, 1:]
        for place, (name, design) in enumerate(self.designs.items()):
            if design.scattered:
                span = design.spanning(name, np.array(design.scattered))
                X[:, place] = design.recorded(span.draw(rng, len(X)))
        return X, grid[:, 0].astype(np.int64) if self.groups else None

    def measure(
        self, X: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator, readings: int = 1
    ) -> HeldRows:
        """Prepare a sample at each row of X, and read it `readings` times."""
        exact = evaluate(self.law, dict(zip(self.inputs, X.T, strict=True)), groups)
        sample = np.repeat(np.arange(len(X)), readings)
        y = self.noise.added_to(self.shared_noise.added_to(exact, rng)[sample], rng)
        return HeldRows(X[sample], self._recorded(y), None if groups is None else groups[sample])

    def mistyped(self, y: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """The values with one slip, and its row."""
        if self.typo == "point":
            slips = y * 10.0 ** rng.choice([-1, 1])
        else:
            texts = (f"{value:+.8e}" for value in y)
            slips = np.array([float(t[0] + t[3] + "." + t[1] + t[4:]) for t in texts])
        sizes = np.abs(slips - y) / self.noise.deviation(y)
        row = int(rng.choice(np.flatnonzero(sizes >= min(_PLAIN_TYPO, sizes.max()))))
        return np.where(np.arange(len(y)) == row, _to_digits(slips, 9), y), row

    def _recorded(self, y: np.ndarray) -> np.ndarray:
        if self.noise.counts:
            return y
        return _to_digits(y, self.digits) if self.decimals is None else y.round(self.decimals) + 0.0


@dataclass(frozen=True)
class LabTask(Task):
    name: str
    formula: str
    experiment: Experiment

    def load(self, rng: np.random.Generator, rows: int | None = None) -> Instance:
        entry = self.experiment
        table = entry.measure(*entry.settings(rng), rng, entry.replicates)
        inputs = tuple(
            Variable(name, "", unit or None, text) for name, (unit, text, _) in entry.inputs.items()
        )
        name, unit, text = entry.target
        problem = Problem(
            table.X, table.y, inputs, Variable(name, "", unit or None, text),
            groups=table.groups, group_labels=entry.groups,
            name=self.name, description=entry.description, domain=entry.domain,
        )  # fmt: skip
        box = tuple(entry.designs[name].spanning(name, x) for name, x in problem.columns.items())
        tests = self._fresh_measurements(box, rng)
        problem, typo_row = thinned(problem, rng, rows), None
        if entry.typo:
            y, typo_row = entry.mistyped(problem.y, rng)
            problem = replace(problem, y=y)
        truth = Truth(first_group(entry.law), box)
        return Instance(problem, tests, truth, is_noisy=True, form=entry.law, typo_row=typo_row)

    def _fresh_measurements(
        self, box: tuple[Input, ...], rng: np.random.Generator
    ) -> dict[str, HeldRows]:
        entry = self.experiment

        def draw(spans: list[Input], count: int) -> np.ndarray:
            X = np.column_stack(list(draw_columns(spans, rng, count).values()))
            return np.where([d.decimals == 0 for d in entry.designs.values()], X.round(), X)

        wide = draw([entry.designs[span.name].beyond(span) for span in box], 50 * TEST_ROWS)
        is_outside = (wide < [span.low for span in box]) | (wide > [span.high for span in box])
        places = {"test": draw([*box], TEST_ROWS), "ood": wide[is_outside.any(axis=1)][:TEST_ROWS]}
        return {
            key: entry.measure(
                X, np.arange(len(X)) % len(entry.groups) if entry.groups else None, rng
            )
            for key, X in places.items()
        }


def _to_digits(values: np.ndarray, digits: int) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values])


@cache
def lab_suite() -> Suite:
    listing = tomllib.loads((Path(__file__).parent / "problems/lab.toml").read_text("utf-8"))
    tasks, parts = [], defaultdict(list)
    for entry in map(Experiment.model_validate, listing["problem"]):
        tasks.append(LabTask(entry.name, str(first_group(entry.law)), entry))
        kind = "twisted" if entry.twist else "textbook"
        for part in (entry.part, kind, f"{entry.part}-{kind}"):
            parts[part].append(entry.name)
    return Suite.of(tasks, parts=dict(parts), operators=WIDE_OPERATORS)
