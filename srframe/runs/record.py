"""What a run found: all that showing, predicting and exporting need, without the data."""

import math
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from srframe.calibrate.uncertainty import Uncertainty
from srframe.errors import InputError
from srframe.expr import OPERATORS, from_data, to_data, to_python
from srframe.runs.formula import Formula


@dataclass(frozen=True)
class Errors:
    """Unweighted errors. `invalid` counts rows where the formula is not finite."""

    rmse: float
    r2: float
    wmape: float
    rows: int
    invalid: int = 0

    @classmethod
    def of(cls, predictions: np.ndarray, y: np.ndarray) -> "Errors":
        if invalid := int(np.count_nonzero(~np.isfinite(predictions))):
            return cls(math.inf, -math.inf, math.inf, len(y), invalid)
        size = float(np.abs(y).max()) or 1.0  # Squares of values near 1e-170 would vanish.
        with np.errstate(all="ignore"):
            residuals, scaled = (predictions - y) / size, y / size
            error, variance = np.mean(residuals * residuals), scaled.var()
            r2 = 1 - error / variance if variance > 1e-30 else error < 1e-24
            wmape = np.abs(residuals).sum() / (np.abs(scaled).sum() or len(y))
        return cls(size * math.sqrt(error), float(r2), float(wmape), len(y))


class FittedConstant(NamedTuple):
    name: str
    group: str | None
    value: float
    standard_error: float | None
    unit: str | None


@dataclass(frozen=True, eq=False)
class Equation:
    """One formula of the front."""

    formula: Formula
    complexity: int
    train: Errors
    validation: Errors | None = None
    test: Errors | None = None
    uncertainty: Uncertainty | None = None
    units: list[str] | None = None

    def constants(self) -> list[FittedConstant]:
        """From left to right. Those that are printed as numbers have no name."""
        errors = self.uncertainty.standard_errors() if self.uncertainty else None
        listed = []
        for place, leaf in enumerate(self.formula.explicit.constants):
            by_group: dict[Any, float] = self.formula.group_constants.get(leaf.name) or {
                None: leaf.value
            }
            for row, (group, value) in enumerate(by_group.items()):
                error = math.nan if errors is None else float(errors[row, place])
                unit = self.units[place] if self.units else None
                listed.append(
                    FittedConstant(leaf.name, group, value, error if error >= 0 else None, unit)
                )
        return listed

    def interval(
        self, X: np.ndarray, groups: np.ndarray | None = None, level: float = 0.95
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bounds within which a new measurement lies, with probability `level`."""
        if not 0 < level < 1:
            raise InputError(
                f"The level of an interval lies between 0 and 1, as 0.95, not {level}."
            )
        if self.uncertainty is None:
            raise InputError("There is no interval: the formula has as many constants as rows.")
        columns = dict(zip(self.formula.symbols, X.T, strict=True))
        half = self.uncertainty.half_widths(self.formula.explicit, columns, groups, level)
        predictions = self.formula.predict(X, groups)
        return predictions - half, predictions + half

    def summary(self) -> dict[str, Any]:
        groups = self.formula.group_constants
        return {
            "expression": to_python(self.formula.explicit),
            "complexity": self.complexity,
            **self._errors(),
            "constants": [constant._asdict() for constant in self.constants()],
            **({"group_constants": groups} if groups else {}),
        }

    def to_data(self) -> dict[str, Any]:
        return {
            "expression": to_python(self.formula.explicit),
            "tree": to_data(self.formula.explicit),
            "complexity": self.complexity,
            **self._errors(),
            "uncertainty": self.uncertainty and self.uncertainty.to_data(),
            "units": self.units,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], columns: dict[str, Any]) -> "Equation":
        _require_operators(data["tree"])
        errors = [data[key] and Errors(**data[key]) for key in ("train", "validation", "test")]
        return cls(
            Formula(from_data(data["tree"]), **columns),
            data["complexity"],
            errors[0],
            errors[1],
            errors[2],
            data["uncertainty"] and Uncertainty.from_data(data["uncertainty"]),
            data["units"],
        )

    def _errors(self) -> dict[str, Any]:
        errors = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: value and asdict(value) for name, value in errors.items()}


@dataclass(frozen=True, eq=False)
class Run:
    pipeline: str
    seed: int
    front: tuple[Equation, ...]
    """Simplest first."""
    chosen: int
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
    folder: Path | None = None

    @property
    def best(self) -> Equation:
        return self.front[self.chosen]

    def equation(self, index: int | None = None) -> Equation:
        """The formula at `index` of the front, by default the chosen one."""
        if index is not None and not -len(self.front) <= index < len(self.front):
            raise InputError(f"The front has formulas 0 to {len(self.front) - 1}, not {index}.")
        return self.best if index is None else self.front[index]

    def is_outside(self, X: np.ndarray, index: int | None = None) -> np.ndarray:
        """Marks the rows in which an input that the formula uses leaves its training range."""
        formula, outside = self.equation(index).formula, np.zeros(len(X), dtype=bool)
        for symbol, values, (low, high) in zip(formula.symbols, X.T, self.ranges, strict=True):
            if symbol in formula.explicit.variables:
                outside |= (values < low) | (values > high)
        return outside

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        formula = self.best.formula
        plain = (
            "reason",
            "warnings",
            "candidates",
            "unique",
            "seconds",
            "stop_reason",
            "data_notes",
        )
        return {
            "pipeline": self.pipeline,
            "seed": self.seed,
            "target": formula.target,
            "rows": self.best.train.rows,
            "symbols": dict(formula.symbols),
            "group": formula.group,
            "best": self.best.summary(),
            "front": [equation.summary() for equation in self.front],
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
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], folder: Path | None = None) -> "Run":
        columns = {**data["columns"], "group_labels": tuple(data["columns"]["group_labels"])}
        front = tuple(Equation.from_data(entry, columns) for entry in data["front"])
        known = {f.name: data[f.name] for f in fields(cls) if f.name in data}
        return cls(**{**known, "front": front, "folder": folder})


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
