"""`srframe.fit` and `srframe.load_run`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from srframe.errors import InputError
from srframe.expr import to_python
from srframe.runs import storage
from srframe.runs.record import Equation, Run


@dataclass(frozen=True, eq=False)
class FittedFormula:
    """With groups, a constant that differs between them maps each group to its value."""

    equation: Equation
    constants: dict[str, Any]
    standard_errors: dict[str, Any]
    rss: float
    degrees_of_freedom: int
    data_notes: tuple[str, ...]

    @property
    def expression(self) -> str:
        return to_python(self.equation.formula.explicit)

    def summary(self) -> dict[str, Any]:
        """The object that `srframe fit --json` prints."""
        formula, own = self.equation.formula, vars(self)
        return {
            **self.equation.summary(),
            **{name: value for name, value in own.items() if name != "equation"},
            "target": formula.target,
            "rows": self.equation.train.rows,
            "symbols": dict(formula.symbols),
        }


def fit(
    data: Any,
    formula: str,
    *,
    start: Mapping[str, float] | None = None,
    calibrator: str = "least-squares",
    seed: int = 0,
    jobs: int | None = None,
    listeners: Iterable[Callable[[Any], None]] = (),
    **problem: Any,
) -> FittedFormula:
    """Fit the constants of a formula. Every name in it that is no column is a constant.

    `data` is the path of a table or a problem file, a data frame, or a mapping of columns.
    `problem` takes the keys of a problem file, such as `target`, `errors`, `group` and `loss`.

    >>> result = fit({"t": [1, 2, 3], "s": [4.9, 19.6, 44.1]}, "g*t**2/2", target="s")
    >>> round(result.constants["g"], 6)
    9.8
    """
    from srframe.calibrate.formula import fit_formula
    from srframe.core.registry import load_operators
    from srframe.problem.problem_file import study_for_formula
    from srframe.runs.assessment import equation_of

    load_operators()
    study, text = study_for_formula(data, formula, **problem)
    found = fit_formula(
        study.problem,
        text,
        start=start,
        calibrator=calibrator,
        seed=seed,
        jobs=jobs,
        listeners=listeners,
    )

    def by_group(values: dict[str, Any]) -> dict[str, Any]:
        labels = study.problem.group_labels
        return {
            name: dict(zip(labels, value, strict=True)) if isinstance(value, tuple) else value
            for name, value in values.items()
        }

    return FittedFormula(
        equation_of(study, found.expression, study.problem.rows),
        by_group(found.constants),
        by_group(found.standard_errors),
        found.rss,
        found.degrees_of_freedom,
        study.notes,
    )


def load_run(path: str | Path) -> Run:
    """Open a saved run. One that has not ended gives its best so far."""
    runs = load_runs(path)
    if len(runs) > 1:
        folders = ", ".join(str(run.folder) for run in runs)
        raise InputError(f"{path} has several targets. Open one of: {folders}.")
    return runs[0]


def load_runs(path: str | Path) -> list[Run]:
    """Open a saved run with one target or more."""
    return [_load(folder) for folder in storage.run_folders(Path(path))]


def _load(folder: Path) -> Run:
    if not (folder / storage.RESULT).exists():
        from srframe.runs.session import from_checkpoint

        return from_checkpoint(folder)
    with storage.reading(folder / storage.RESULT):
        return Run.from_data(storage.read(folder / storage.RESULT), folder)
