"""Problems that are simulated from a formula, and the TOML files that list them."""

import tomllib
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat, PositiveInt, ValidationError

from srframe.bench.judge import Truth
from srframe.bench.ranges import Input
from srframe.bench.tasks import Instance, Suite, Task
from srframe.errors import InputError
from srframe.expr import DEFAULT_OPERATORS, operator_names, parse
from srframe.problem.problem import Problem, Variable
from srframe.problem.study import HeldRows

DEFAULT_ROWS = 200
DEFAULT_TEST_ROWS = 1000
_PLAIN_TARGET = Variable("y")


@dataclass(frozen=True)
class FormulaTask(Task):
    name: str
    formula: str
    inputs: tuple[Input, ...]
    target: Variable = _PLAIN_TARGET
    ood_inputs: tuple[Input, ...] = ()  # Without them, the judge's wider box.
    strict_units: bool = False
    rows: int = DEFAULT_ROWS
    test_rows: int = DEFAULT_TEST_ROWS

    def load(self, rng: np.random.Generator, rows: int | None = None) -> Instance:
        truth = Truth(parse(self.formula, [entry.name for entry in self.inputs]), self.inputs)

        def draw(inputs: tuple[Input, ...], count: int) -> HeldRows:
            columns, y = truth.sample(inputs, rng, count)
            return HeldRows(np.column_stack(list(columns.values())), y)

        train = draw(self.inputs, rows or self.rows)
        outside = self.ood_inputs or tuple(entry.widened() for entry in self.inputs)
        tests = {"test": draw(self.inputs, self.test_rows), "ood": draw(outside, self.test_rows)}
        inputs = tuple(Variable(i.name, "", i.unit or None, i.description) for i in self.inputs)
        problem = Problem(
            train.X, train.y, inputs, self.target, strict_units=self.strict_units, name=self.name
        )
        return Instance(problem, tests, truth)


_Range = tuple[FiniteFloat, FiniteFloat]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    formula: str
    inputs: dict[str, tuple[FiniteFloat, FiniteFloat, str, str] | _Range]
    target: tuple[str, str, str] = ("y", "", "")
    part: str = ""
    ood: dict[str, _Range] = {}
    integers: list[str] = []
    logarithmic: list[str] = []
    rows: PositiveInt = DEFAULT_ROWS
    test_rows: PositiveInt = DEFAULT_TEST_ROWS

    def to_task(self, strict_units: bool) -> FormulaTask:
        if unknown := {*self.ood, *self.integers, *self.logarithmic} - self.inputs.keys():
            raise InputError(f"{', '.join(sorted(unknown))} is not among its inputs.")
        inputs = tuple(
            replace(
                Input(name, *facts),
                integer=name in self.integers,
                logarithmic=name in self.logarithmic,
            )
            for name, facts in self.inputs.items()
        )
        ood_inputs = tuple(
            replace(entry, low=low, high=high)
            for entry in (inputs if self.ood else ())
            for low, high in [self.ood.get(entry.name, (entry.low, entry.high))]
        )
        if parse(self.formula, self.inputs).constants:
            raise InputError("Its formula has free constants. Write their values.")
        name, unit, description = self.target
        target = Variable(name, "", unit or None, description)
        return FormulaTask(
            self.name, self.formula, inputs, target, ood_inputs, strict_units, self.rows,
            self.test_rows,
        )  # fmt: skip


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1]
    strict_units: bool = False
    operators: tuple[str, ...] = DEFAULT_OPERATORS
    problem: list[_Entry]


def read_formula_suite(path: Path) -> Suite:
    try:
        file = _File.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:4]))
        raise InputError(f"{path} is not a suite file. At {place}: {first['msg']}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not a suite file. {error}") from None
    tasks: dict[str, Task] = {}
    parts = defaultdict(list)
    for entry in file.problem:
        try:
            if entry.name in tasks:
                raise InputError("An earlier problem has that name.")
            tasks[entry.name] = entry.to_task(file.strict_units)
        except InputError as error:
            raise InputError(f"{path}, problem {entry.name!r}: {error}") from None
        if entry.part:
            parts[entry.part].append(entry.name)
    return Suite.of(tasks.values(), parts=dict(parts), operators=operator_names(file.operators))
