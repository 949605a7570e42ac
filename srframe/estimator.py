"""The scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from srframe.errors import InputError
from srframe.expr import OPERATORS, Operator, register_operator, to_python
from srframe.runs import storage
from srframe.runs.api import load_runs
from srframe.runs.formula import Formula
from srframe.runs.record import Run
from srframe.tables.readers import header_of, table_of
from srframe.tables.selection import number_groups
from srframe.threads import usable_cores

if TYPE_CHECKING:
    from srframe.core import RunOptions
    from srframe.problem.spec import ProblemSpec
    from srframe.runs.session import Ended

_PROBLEM_PARAMETERS = (
    "operators", "loss", "guesses", "template", "constants", "required", "max_size", "max_depth",
    "validation", "split", "description",
)  # fmt: skip
_SMALL_CELLS = 10_000
_MERGED_ROWS = 20_000  # Sorting larger tables costs more than the search that follows.


class SymbolicRegressor(RegressorMixin, BaseEstimator):
    """Finds a formula for y in the columns of X. The parameters are those of `srframe run`.

    `constants` is as in a problem file, and `settings` is `--set`. Nothing is saved unless `out`
    names a folder. With several targets, what is one value for a target becomes a list.

    >>> X = np.linspace(1, 3, 20).reshape(-1, 1)
    >>> model = SymbolicRegressor(max_candidates=2000).fit(X, 3 / X[:, 0])
    >>> model.sympy()
    3/x1
    """

    def __init__(
        self,
        pipeline: str = "auto",
        *,
        preset: str | None = None,
        time_limit: float | None = None,
        max_candidates: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
        operators: str | Sequence[str] | None = None,
        custom_operators: Mapping[str, str] | Sequence[Operator] | None = None,
        loss: str | None = None,
        guesses: str | Sequence[str] | None = None,
        template: str | None = None,
        constants: Mapping[str, Any] | None = None,
        required: Sequence[str] | None = None,
        max_size: int | None = None,
        max_depth: int | None = None,
        validation: float | None = None,
        split: str | None = None,
        description: str = "",
        llm: str | None = None,
        model: str | None = None,
        knowledge: str | None = None,
        learn: str | None = None,
        settings: Mapping[str, Any] | None = None,
        out: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        self.pipeline = pipeline
        self.preset = preset
        self.time_limit = time_limit
        self.max_candidates = max_candidates
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.operators = operators
        self.custom_operators = custom_operators
        self.loss = loss
        self.guesses = guesses
        self.template = template
        self.constants = constants
        self.required = required
        self.max_size = max_size
        self.max_depth = max_depth
        self.validation = validation
        self.split = split
        self.description = description
        self.llm = llm
        self.model = model
        self.knowledge = knowledge
        self.learn = learn
        self.settings = settings
        self.out = out
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        errors: Any = None,
        groups: Any = None,
        split_by: Any = None,
        X_units: Sequence[str] | Mapping[str, str] | None = None,
        y_units: str | Sequence[str] | None = None,
        variable_names: Sequence[str] | None = None,
        descriptions: Mapping[str, str] | None = None,
    ) -> Self:
        """Search for a formula for each column of y.

        `errors` are the measurement errors of y. With `groups`, one label a row, each group gets
        its own constants. `split_by` holds the groups or times of the validation split.
        """
        from srframe.problem.study import pose
        from srframe.runs import session

        labels, target_labels = _labels_of(X), _labels_of(y)
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, multi_output=True)
        Y = np.asarray(y, np.float64).reshape(len(X), -1)
        self.column_labels_ = labels
        headers = _names(variable_names if variable_names is not None else labels, "x", X.shape[1])
        targets = _names(target_labels, "y", Y.shape[1])
        targets = [f"{name} (target)" if name in headers else name for name in targets]
        check_consistent_length(X, groups, split_by)
        options, units = self._options(), _units(X_units, headers) | _units(y_units, targets)
        said = descriptions or {}
        studies = []
        for target, values in zip(targets, Y.T, strict=True):
            others = set(targets) - {target}
            study = pose(
                self._spec(
                    *({k: v for k, v in d.items() if k not in others} for d in (units, said))
                ),
                X,
                np.ascontiguousarray(values),
                headers,
                target,
                weights=_per_row(sample_weight, "sample_weight", len(X)),
                errors=_per_row(errors, "errors", len(X)),
                groups=_as_labels(groups),
                split_keys=np.asarray(split_by) if split_by is not None else None,
                seed=options.seed,
            )
            # In scikit-learn, a weight of 2 and a repeated row mean the same.
            studies.append(replace(study, merges_repeats=len(X) <= _MERGED_ROWS))
        folder = None if self.out is None else storage.new_folder(Path(self.out))
        with ExitStack() as stack:
            return self._take(session.start(studies, options, folder, self._listeners(stack)))

    def resume(self, time_limit: float | None = None, max_candidates: int | None = None) -> Self:
        """Search for this much more, from the run that is saved in `out`."""
        from srframe.runs import session

        if self.out is None:
            raise InputError("Only a saved run can be resumed. Set `out` before fitting.")
        self._register_operators()
        with ExitStack() as stack:
            listeners = self._listeners(stack)
            return self._take(session.resume(Path(self.out), time_limit, max_candidates, listeners))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A fitted estimator from a saved run, made here or by `srframe run`."""
        runs = load_runs(path)
        model = cls(runs[0].pipeline, random_state=runs[0].seed, out=path)
        model._adopt(runs)
        return model

    def predict(self, X: Any, *, groups: Any = None, index: int | None = None) -> np.ndarray:
        """`index` picks a row of `equations_` in place of the chosen one."""
        formulas = [run.equation(index).formula for run in self._fitted_runs()]
        columns, count = self._columns(X, formulas)
        numbers = None if groups is None else self._group_numbers(X, groups)
        jobs = self._jobs() if count > _SMALL_CELLS else 1
        values = [formula.on_columns(columns, count, numbers, jobs) for formula in formulas]
        return values[0] if len(values) == 1 else np.column_stack(values)

    def predict_interval(
        self, X: Any, level: float = 0.95, *, groups: Any = None, index: int | None = None
    ) -> Any:
        """A data frame of prediction, lower, upper and outside (the training range)."""
        import pandas as pd

        rows = getattr(X, "index", None) if hasattr(X, "columns") else None
        check_is_fitted(self, "runs_")
        X, numbers = _finite(self._validated(X)), self._group_numbers(X, groups)

        def frame(run: Run) -> Any:
            equation = run.equation(index)
            lower, upper = equation.interval(X, numbers, level)
            values = {"prediction": equation.formula.predict(X, numbers), "lower": lower}
            return pd.DataFrame(
                values | {"upper": upper, "outside": run.is_outside(X, index)}, rows
            )

        return self._each(frame)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """R² of the predictions."""
        from sklearn.metrics import r2_score

        return r2_score(y, self.predict(X, groups=groups), sample_weight=sample_weight)

    def sympy(self, index: int | None = None) -> Any:
        return self._each(lambda run: run.equation(index).formula.sympy())

    def latex(self, index: int | None = None, digits: int | None = 4) -> Any:
        return self._each(lambda run: run.equation(index).formula.latex(digits))

    def export(self, language: str = "python", index: int | None = None) -> Any:
        """The formula as source: python, sympy, c, torch or latex."""
        from srframe.report.exports import export

        return self._each(lambda run: export(run.equation(index).formula, language))

    @property
    def run_(self) -> Any:
        """The `Run`, with the reason for the choice, warnings and standard errors."""
        return self._each(lambda run: run)

    @property
    def equations_(self) -> Any:
        """The front as a data frame, simplest first."""
        return self._each(_front_frame)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.non_deterministic = self.max_candidates is None or self.time_limit is not None
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for entry in state.get("operators_", ()):
            register_operator(entry)

    @property
    def _repr_html_(self) -> Any:
        return self._front_html if hasattr(self, "runs_") else super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        own = {"text/html": self._front_html()} if hasattr(self, "runs_") else {}
        return super()._repr_mimebundle_(**options) | own

    def _front_html(self) -> str:
        from srframe.report.page import render_front

        return render_front(self.runs_)

    def _each(self, of: Any) -> Any:
        """One value, or a list of them if there are several targets."""
        values = [of(run) for run in self._fitted_runs()]
        return values[0] if len(values) == 1 else values

    def _take(self, ended: "Ended") -> Self:
        self._adopt(ended.runs)
        if ended.failure:
            raise ended.failure  # The best so far is in place all the same.
        return self

    def _adopt(self, runs: list[Run]) -> None:
        from srframe.expr.operators import BUILT_IN

        self.runs_ = runs
        headers = list(runs[0].best.formula.symbols.values())
        if not hasattr(self, "n_features_in_"):
            self.n_features_in_, self.column_labels_ = len(headers), None
            if headers != _names(None, "x", len(headers)):
                self.feature_names_in_ = np.array(headers, dtype=object)
        used = {op for run in runs for e in run.front for op in e.formula.explicit.operators}
        self.operators_ = [OPERATORS[op] for op in sorted(used) if OPERATORS[op] not in BUILT_IN]

    def _fitted_runs(self) -> list[Run]:
        if "runs_" not in vars(self):  # scikit-learn's own check takes longer than a small table.
            check_is_fitted(self, "runs_")
        return self.runs_

    def _columns(self, X: Any, formulas: list[Formula]) -> tuple[Any, int]:
        """The checked columns by position, and their length.

        Of a large table only those that the formulas read: the others would take most of the time.
        """
        is_plain = (
            type(X) is np.ndarray
            and X.dtype == np.float64
            and X.shape[1:] == (self.n_features_in_,)
            and X.size > 0
            and "feature_names_in_" not in vars(self)
        )
        if not is_plain:
            is_frame = hasattr(X, "iloc") and X.ndim == 2 and X.size > _SMALL_CELLS
            X = self._validated(X, skip_check_array=is_frame)
        if X.size <= _SMALL_CELLS:
            return _finite(X).T, len(X)
        places = {place for formula in formulas for place in formula.places}
        if isinstance(X, np.ndarray):
            return {place: _finite(X[:, place]) for place in places}, len(X)
        return {place: _finite(_as_floats(X.iloc[:, place])) for place in places}, len(X)

    def _validated(self, X: Any, **options: bool) -> Any:
        # scikit-learn compares the names of columns only if they are strings.
        if not hasattr(self, "feature_names_in_") and self.column_labels_:
            labels = _labels_of(X)
            if labels and labels != self.column_labels_:
                raise InputError(f"X has the columns {labels}, but fit had {self.column_labels_}.")
        return validate_data(
            self, X, dtype=np.float64, reset=False, ensure_all_finite=False, **options
        )

    def _group_numbers(self, X: Any, groups: Any) -> np.ndarray | None:
        known = self.runs_[0].best.formula.group_labels
        if groups is None or not known:
            return None
        check_consistent_length(X, groups)
        return number_groups(_as_labels(groups), known)

    def _jobs(self) -> int:
        """None and -1 are all cores, and -2 all but one."""
        jobs = self.n_jobs or -1
        return jobs if jobs > 0 else max(usable_cores() + 1 + jobs, 1)

    def _options(self) -> "RunOptions":
        from srframe.core import RunOptions

        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        names = ("pipeline", "preset", "time_limit", "max_candidates", "device", "llm", "model")
        paths = {name: getattr(self, name) for name in ("knowledge", "learn")}
        return RunOptions.from_config(
            None,
            **{name: getattr(self, name) for name in (*names, "settings")},
            **{name: path and str(path) for name, path in paths.items()},
            seed=int(seed),
            jobs=None if self.n_jobs in (None, -1) else self._jobs(),
        )

    def _spec(self, units: dict[str, str], descriptions: dict[str, str]) -> "ProblemSpec":
        from srframe.problem.spec import ProblemSpec

        return ProblemSpec.read(
            None,
            **{name: getattr(self, name) for name in _PROBLEM_PARAMETERS},
            custom_operators=self._register_operators(),
            units=units,
            columns=descriptions,
        )

    def _register_operators(self) -> dict[str, Any]:
        from srframe.core.registry import load_operators

        load_operators()
        if isinstance(self.custom_operators, Mapping):
            return dict(self.custom_operators)
        return {entry.name: register_operator(entry) for entry in self.custom_operators or ()}

    def _listeners(self, stack: ExitStack) -> list[Any]:
        if not self.verbose:
            return []
        from srframe.report.progress import ProgressView

        return [stack.enter_context(ProgressView())]


def _front_frame(run: Run) -> Any:
    import pandas as pd

    return pd.DataFrame(
        {
            "expression": to_python(equation.formula.explicit),
            "complexity": equation.complexity,
            **{name: getattr(equation.train, name) for name in ("rmse", "r2", "wmape")},
            **({"validation_rmse": equation.validation.rmse} if equation.validation else {}),
            "chosen": equation is run.best,
        }
        for equation in run.front
    )


def _labels_of(table: Any) -> list[str] | None:
    if hasattr(table, "columns"):
        return [header_of(label) for label in table.columns]
    name = getattr(table, "name", None)
    return None if name is None else [header_of(name)]


def _names(labels: Sequence[str] | None, stem: str, count: int) -> list[str]:
    if labels is None:
        return ["y"] if (stem, count) == ("y", 1) else [f"{stem}{k + 1}" for k in range(count)]
    if not len(labels) == len(set(labels)) == count:
        raise InputError(f"{count} distinct names are needed, but got {list(labels)}.")
    return list(labels)


def _units(units: Any, names: list[str]) -> dict[str, str]:
    if units is None or isinstance(units, Mapping):
        return dict(units or {})
    listed = [units] if isinstance(units, str) else list(units)
    if len(listed) != len(names):
        raise InputError(f"Give one unit for each of {names}, not {listed}.")
    return {name: str(unit or "1") for name, unit in zip(names, listed, strict=True)}


def _per_row(values: Any, name: str, rows: int) -> np.ndarray | None:
    if values is None:
        return None
    values = np.full(rows, values) if np.isscalar(values) else values
    values = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if values.shape != (rows,):
        raise InputError(f"{name} has shape {values.shape}, but there are {rows} rows.")
    if not values.any():
        raise InputError(f"{name} must not be zero on every row.")
    return values


def _as_labels(groups: Any) -> Any:
    if groups is None:
        return None
    array = np.ravel(groups)
    if array.dtype.kind == "f":
        return table_of({"groups": array}).columns[0].labels()  # 7.0 is "7".
    return array.astype(str).astype(object)


def _as_floats(column: Any) -> np.ndarray:
    if column.dtype == np.float64:
        return column.to_numpy()
    return check_array(column, ensure_2d=False, dtype=np.float64, input_name="X")


def _finite(values: np.ndarray) -> np.ndarray:
    if np.count_nonzero(np.isfinite(values)) < values.size:
        assert_all_finite(values, input_name="X")  # For scikit-learn's own message.
    return values
