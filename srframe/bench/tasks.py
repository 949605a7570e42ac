"""Benchmark problems and suites of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from srframe.bench.judge import Truth
from srframe.errors import InputError
from srframe.expr import DEFAULT_OPERATORS, Expression, constant, number, parse
from srframe.problem.problem import Problem
from srframe.problem.study import HeldRows


@dataclass(frozen=True, eq=False)
class Instance:
    """A problem with its rows drawn. `tests` may hold "test" and "ood" (out of distribution)."""

    problem: Problem
    tests: Mapping[str, HeldRows] = field(default_factory=dict)
    truth: Truth | None = None
    is_noisy: bool = False
    # The truth with its constants free and their values as starts, a tuple where groups differ.
    form: Expression | None = None
    typo_row: int | None = None  # The training row whose target was mistyped.


class Task(ABC):
    """One problem of a suite. `formula` is the truth, where that is known."""

    name: str
    formula: str | None

    @abstractmethod
    def load(self, rng: np.random.Generator, rows: int | None = None) -> Instance:
        """The problem with all its names, units and descriptions, and `rows` rows if given."""


@dataclass(frozen=True)
class Suite:
    """Problems by name. `make` may know more names than the listed ones, and raises KeyError."""

    names: Sequence[str]
    make: Callable[[str], Task]
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    operators: tuple[str, ...] = DEFAULT_OPERATORS  # What every pipeline may use on it.

    @classmethod
    def of(cls, tasks: Iterable[Task], **facts: Any) -> "Suite":
        by_name = {task.name: task for task in tasks}
        return cls(list(by_name), by_name.__getitem__, **facts)

    def task(self, name: str) -> Task:
        listed = {known.casefold(): known for known in self.names}
        try:
            return self.make(name if name in self.names else listed.get(name.casefold(), name))
        except KeyError:
            close = get_close_matches(name, self.names, n=3) or self.names[:3]
            raise InputError(
                f"The suite has no problem {name!r}. It has {', '.join(close)} and others, "
                "which `srframe bench SUITE --list` shows."
            ) from None

    def select(self, problems: Sequence[str] = (), part: str = "", every: int = 1) -> list[Task]:
        """Every n-th of the named problems, or of a part. "7..9" stands for 7, 8 and 9."""
        if part and part not in self.parts:
            known = f"Its parts are {', '.join(self.parts)}." if self.parts else "It has no parts."
            raise InputError(f"The suite has no part {part!r}. {known}")
        if part and problems:
            raise InputError("Give either --part or --problems.")
        names = [name for item in problems for name in _expand(item)]
        names = list(dict.fromkeys(names or self.parts.get(part, self.names)))
        return list({(task := self.task(name)).name: task for name in names[::every]}.values())


def _expand(item: str) -> list[str]:
    first, _, last = item.partition("..")
    if not (first.isdecimal() and last.isdecimal()):
        return [item]
    if not 0 <= int(last) - int(first) < 100_000:
        raise InputError(f"The range {item} must run upwards, over at most 100,000 problems.")
    return [str(number) for number in range(int(first), int(last) + 1)]


def read_form(text: str, inputs: Iterable[str], values: Mapping[str, Any]) -> Expression:
    """A formula whose named constants hold these values."""
    constants = {name: constant(name, value) for name, value in values.items()}
    return parse(text, inputs, constants).substitute(constants)


def first_group(formula: Expression) -> Expression:
    """The formula with numbers for its constants: the first group's, where groups differ."""
    return formula.transform(
        lambda node: number(np.ravel(node.value)[0]) if node.op == "constant" else node
    )


def thinned(problem: Problem, rng: np.random.Generator, rows: int | None) -> Problem:
    """A random choice of a measured problem's rows, or all of them if it has no more."""
    if rows is None or rows >= len(problem):
        return problem
    return problem.take(np.sort(rng.choice(len(problem), rows, replace=False)))
