"""What a run found: all that showing, predicting and exporting need, without the data."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from srframe.errors import InputError
from srframe.expr import OPERATORS, from_data, to_data, to_python
from srframe.objective.intervals import Predictive, interval
from srframe.objective.uncertainty import Uncertainty
from srframe.runs.formula import Formula
from srframe.runs.measures import Errors
from srframe.tables.categories import Category

FITTED = "fitted"  # The stop reason of `srframe fit`, which does not search.


class FittedConstant(NamedTuple):
    name: str
    group: str | None
    value: float
    standard_error: float | None
    unit: str | None
    meaning: str = ""


@dataclass(frozen=True, eq=False)
class Equation:
    """One formula of the front, or one of the rivals."""

    formula: Formula
    complexity: int
    train: Errors
    validation: Errors | None = None
    test: Errors | None = None
    uncertainty: Uncertainty | None = None
    units: list[str] | None = None
    loss: float | None = None
    """What the fit minimised, as a share of the best constant's."""
    digits: int = 4
    """The significant digits that the constants need in print."""
    probability: float | None = None
    """Of being the law, if it is among the rivals."""
    law: str = ""
    meanings: dict[str, str] = field(default_factory=dict)
    rounded: list[dict[str, Any]] = field(default_factory=list)
    """The constants that were fixed at simple values, with their fits before that."""
    is_guess: bool = False

    def constants(self) -> list[FittedConstant]:
        """From left to right."""
        errors = self.uncertainty.standard_errors() if self.uncertainty else None
        listed = []
        for place, leaf in enumerate(self.formula.explicit.constants):
            by_group: Any = self.formula.group_constants.get(leaf.name) or {None: leaf.value}
            unit = self.units[place] if self.units else None
            meaning = self.meanings.get(leaf.name, "")
            for row, (group, value) in enumerate(by_group.items()):
                error = math.nan if errors is None else float(errors[row, place])
                known = error if error >= 0 else None
                listed.append(FittedConstant(leaf.name, group, value, known, unit, meaning))
        return listed

    def display(self, least_digits: int = 4) -> str:
        return self.formula.display(max(least_digits, self.digits))

    def predictive(
        self, X: np.ndarray, groups: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Predictive:
        if self.uncertainty is None:
            raise InputError("There is no interval: the formula has as many constants as rows.")
        columns = dict(zip(self.formula.symbols, X.T, strict=True))
        return Predictive.of(self.formula.explicit, self.uncertainty, columns, groups, weights)

    def interval(
        self, X: np.ndarray, groups: np.ndarray | None = None, level: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bounds within which a new measurement lies, if this form is the law."""
        return interval([self.predictive(X, groups)], [1.0], level)

    def summary(self) -> dict[str, Any]:
        groups = self.formula.group_constants
        rounded = [{k: v for k, v in each.items() if k != "place"} for each in self.rounded]
        extras = {
            "group_constants": groups,
            "law": self.law,
            "rounded": rounded,
            "guess": self.is_guess,
        }
        return {
            "expression": to_python(self.formula.explicit),
            "complexity": self.complexity,
            **self._errors(),
            "loss": self.loss,
            "constants": [constant._asdict() for constant in self.constants()],
            **({} if self.probability is None else {"probability": self.probability}),
            **{key: value for key, value in extras.items() if value},
        }

    def to_data(self) -> dict[str, Any]:
        return {
            **{f.name: getattr(self, f.name) for f in fields(self)[1:]},
            "expression": to_python(self.formula.explicit),
            "tree": to_data(self.formula.explicit),
            **self._errors(),
            "uncertainty": self.uncertainty and self.uncertainty.to_data(),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], columns: dict[str, Any]) -> "Equation":
        _require_operators(data["tree"])
        known = {f.name: data[f.name] for f in fields(cls) if f.name in data}
        known |= {key: data[key] and Errors(**data[key]) for key in ("train", "validation", "test")}
        known["uncertainty"] = data["uncertainty"] and Uncertainty.from_data(data["uncertainty"])
        return cls(Formula(from_data(data["tree"]), **columns), **known)

    def _errors(self) -> dict[str, Any]:
        errors = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: value and value.to_data() for name, value in errors.items()}


@dataclass(frozen=True, eq=False)
class Run:
    pipeline: str
    seed: int
    front: tuple[Equation, ...]
    """Simplest first."""
    chosen: int
    """The answer's place in `equations`."""
    rivals: tuple[Equation, ...]
    """The forms that remain plausible and the user's guesses, likeliest first."""
    reason: str
    warnings: list[str]
    ranges: list[list[float]]
    """The lowest and the highest training value of each input."""
    candidates: int
    unique: int
    seconds: float
    stop_reason: str
    description: str = ""
    data_notes: list[str] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    """What the pipeline's parts had to say."""
    history: list[list[float]] = field(default_factory=list)
    """Seconds, candidates and the lowest loss, at each gain."""
    noise: str | None = None
    noise_description: str = ""
    ignored_rows: list[int] = field(default_factory=list)
    """Their lines in the file; for data that had none, their places counted from 1."""
    region: list[list[Any]] = field(default_factory=list)
    """Where the formula does not hold: for each edge an input's place, a value, and if above it."""
    measure_next: dict[str, Any] | None = None
    weights: list[str] | None = None
    """The column that weighted the rows, and whether it held "weights" or "errors"."""
    parts: dict[str, str] = field(default_factory=dict)
    """The name of the part that ran in each role. `swapped` has the roles that the user filled."""
    swapped: list[str] = field(default_factory=list)
    folder: Path | None = None

    @property
    def label(self) -> str:
        own = ", ".join(f"{role} {self.parts[role]}" for role in self.swapped)
        return f"{self.pipeline} (with {own})" if own else self.pipeline

    @cached_property
    def equations(self) -> tuple[Equation, ...]:
        """The front, and then the rivals that are not on it. `--index` counts along these."""
        return tuple(dict.fromkeys([*self.front, *self.rivals]))

    @property
    def best(self) -> Equation:
        return self.equations[self.chosen]

    def equation(self, index: int | None = None) -> Equation:
        """By default the chosen one. A negative index counts from the end of the front."""
        if index is None:
            return self.best
        if not -len(self.front) <= index < len(self.equations):
            raise InputError(f"The run has formulas 0 to {len(self.equations) - 1}, not {index}.")
        return self.front[index] if index < 0 else self.equations[index]

    def averaged(self, index: int | None = None) -> list[Equation]:
        """The formulas behind an interval: the rivals, unless one formula is asked for."""
        plausible = [
            e for e in self.rivals if e.probability and e.uncertainty and e is not self.best
        ]
        return [
            self.equation(index),
            *(plausible if index is None and self.best.probability else []),
        ]

    def interval(
        self,
        X: np.ndarray,
        groups: np.ndarray | None = None,
        level: float = 0.95,
        index: int | None = None,
        weights: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bounds within which a new measurement lies, with probability `level`.

        A rival has no say on rows where an input of its own is NaN.
        """
        first, *rest = self.averaged(index)
        rest = [each for each in rest if groups is not None or not each.formula.group_constants]
        predictives = [each.predictive(X, groups, weights) for each in (first, *rest)]
        return interval(predictives, [each.probability or 1.0 for each in (first, *rest)], level)

    def is_outside(self, X: np.ndarray, index: int | None = None) -> np.ndarray:
        """Marks the rows beyond the training range of a used input, or where the formula fails."""
        outside = self.is_in_region(X)
        for place in self.equation(index).formula.places:
            outside |= (X[:, place] < self.ranges[place][0]) | (X[:, place] > self.ranges[place][1])
        return outside

    def is_in_region(self, X: np.ndarray) -> np.ndarray:
        inside = np.full(len(X), bool(self.region))
        for place, value, is_above in self.region:
            inside &= X[:, place] > value if is_above else X[:, place] < value
        return inside

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        formula = self.best.formula
        plain = (
            "reason", "warnings", "noise", "noise_description", "ignored_rows", "measure_next",
            "candidates", "unique", "seconds", "stop_reason", "data_notes", "parts",
        )  # fmt: skip
        return {
            "pipeline": self.pipeline,
            "seed": self.seed,
            "target": formula.target,
            "rows": self.best.train.rows,
            "symbols": dict(formula.symbols),
            "categories": {
                c.header: {level: s or None for level, s in zip(c.levels, c.symbols, strict=True)}
                for c in formula.categories
            },
            "outcomes": dict(zip(("no", "yes"), formula.outcomes, strict=False)) or None,
            "group": formula.group,
            "best": self.best.summary(),
            "front": [equation.summary() for equation in self.front],
            "rivals": [{"index": self.equations.index(e), **e.summary()} for e in self.rivals],
            **{name: getattr(self, name) for name in plain},
            "llm": self.notes.get("llm", {"calls": 0, "failures": 0, "accepted": 0}),
            "notes": {name: note for name, note in self.notes.items() if name != "llm"},
            "run": self.folder and str(self.folder),
        }

    def to_data(self) -> dict[str, Any]:
        formula = self.best.formula
        return {
            **{f.name: getattr(self, f.name) for f in fields(self) if f.name != "folder"},
            "columns": {f.name: getattr(formula, f.name) for f in fields(formula)[1:]},
            "front": [equation.to_data() for equation in self.front],
            "others": [equation.to_data() for equation in self.equations[len(self.front) :]],
            "rivals": [self.equations.index(equation) for equation in self.rivals],
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], folder: Path | None = None) -> "Run":
        columns = {k: tuple(v) if isinstance(v, list) else v for k, v in data["columns"].items()}
        columns["categories"] = Category.from_data(columns.get("categories", ()))
        listed = [Equation.from_data(entry, columns) for entry in data["front"] + data["others"]]
        known = {f.name: data[f.name] for f in fields(cls) if f.name in data}
        known["front"] = tuple(listed[: len(data["front"])])
        known["rivals"] = tuple(listed[place] for place in data["rivals"])
        return cls(**{**known, "folder": folder})


def _require_operators(tree: list[Any]) -> None:
    op, *rest = tree
    if not isinstance(rest[0], list):
        return
    if op not in OPERATORS:
        from srframe.core.registry import load_operators

        load_operators()
    if op not in OPERATORS:
        raise InputError(f"The run uses the operator {op!r}. Register it before loading the run.")
    for argument in rest:
        _require_operators(argument)
