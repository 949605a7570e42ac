"""`srframe.fit` and `srframe.load_run`."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from srframe.errors import InputError
from srframe.expr import to_python
from srframe.runs import storage
from srframe.runs.record import Equation, FittedConstant, Run

if TYPE_CHECKING:
    from srframe.core import RunOptions
    from srframe.problem.study import Study


@dataclass(frozen=True, eq=False)
class FittedFormula:
    """The most probable of the given formulas. `run.rivals` has them all.

    With groups, a constant that differs between them maps each group to its value.
    """

    study: "Study"
    run: Run
    options: "RunOptions"

    @property
    def rss(self) -> float:
        """The sum of squared residuals, each times its row's weight if there are any."""
        problem = self.study.problem
        squares = (self.equation.formula.predict(problem.X, problem.groups) - problem.y) ** 2
        return float(squares.sum() if problem.weights is None else problem.weights @ squares)

    @property
    def degrees_of_freedom(self) -> int:
        problem = self.study.problem
        fitted = [c for c in self.equation.constants() if c.name not in problem.fixed_constants]
        return int((problem.rows.weights > 0).sum()) - len(fitted)

    @property
    def equation(self) -> Equation:
        return self.run.best

    @property
    def expression(self) -> str:
        return to_python(self.equation.formula.explicit)

    @property
    def constants(self) -> dict[str, Any]:
        return self._by_name(lambda constant: constant.value)

    @property
    def standard_errors(self) -> dict[str, Any]:
        """0 for a constant that its bounds fix, and NaN for one that the data cannot determine."""
        fixed = self.study.problem.fixed_constants
        errors = self._by_name(lambda c: math.nan if c.standard_error is None else c.standard_error)
        return errors | dict.fromkeys(fixed & errors.keys(), 0.0)

    @property
    def data_notes(self) -> tuple[str, ...]:
        return tuple(self.run.data_notes)

    def saved(self, out: Path | None) -> "FittedFormula":
        """Save it as a run: in `out`, or else in the next numbered folder."""
        from srframe.runs.given import save

        return replace(self, run=save(self.study, self.run, self.options, storage.new_folder(out)))

    def summary(self) -> dict[str, Any]:
        """The object that `srframe fit --json` prints."""
        own = ("constants", "standard_errors", "rss", "degrees_of_freedom")
        whole = self.run.summary()
        return {**whole, **whole["best"], **{name: getattr(self, name) for name in own}}

    def _by_name(self, figure: Callable[[FittedConstant], float]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for each in self.equation.constants():
            by_group = {**found.get(each.name, {}), each.group: figure(each)}
            found[each.name] = figure(each) if each.group is None else by_group
        return found


def fit(
    data: Any,
    formula: str | Sequence[str],
    *,
    start: Mapping[str, float] | None = None,
    calibrator: str = "least-squares",
    seed: int = 0,
    jobs: int | None = None,
    out: str | Path | None = None,
    listeners: Iterable[Callable[[Any], None]] = (),
    **problem: Any,
) -> FittedFormula:
    """Fit the constants of a formula, or compare several. A name that is no column is a constant.

    `data` is the path of a table or a problem file, a data frame, or a mapping of columns.
    `problem` takes the keys of a problem file, such as `target`, `errors`, `group` and `loss`.
    With `out`, the result is saved as a run.

    >>> result = fit({"t": [1, 2, 3], "s": [4.9, 19.6, 44.1]}, "g*t**2/2", target="s")
    >>> round(result.constants["g"], 6)
    9.8
    """
    from srframe.core import RunOptions
    from srframe.core.registry import load_operators
    from srframe.problem.problem_file import study_for_formulas
    from srframe.runs import given

    load_operators()
    formulas = [formula] if isinstance(formula, str) else list(formula)
    if not formulas:
        raise InputError("Give at least one formula.")
    study, texts, loss = study_for_formulas(data, formulas, **problem)
    if out is not None:
        storage.refuse_saved_run(Path(out))
    options = RunOptions.checked({"seed": seed, "jobs": jobs})
    infers_noise = len(texts) > 1 or loss == "auto"
    run = given.fit_given(study, texts, start or {}, calibrator, options, listeners, infers_noise)
    fitted = FittedFormula(study, run, options)
    return fitted if out is None else fitted.saved(Path(out))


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
