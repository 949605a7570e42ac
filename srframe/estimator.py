"""The scikit-learn estimator."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import field, make_dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from srframe.errors import InputError
from srframe.expr import OPERATORS, register_operator, to_python
from srframe.options import ProblemOptions, SearchOptions, Use, names
from srframe.runs import storage
from srframe.runs.api import load_runs
from srframe.runs.formula import Formula
from srframe.runs.record import Equation, Run
from srframe.tables import levels
from srframe.tables.headers import SINCE
from srframe.tables.matrices import MissingValues, column_like, labels_of, levels_like, matrix_of
from srframe.tables.readers.frames import array_of, named_columns
from srframe.tables.selection import number_groups
from srframe.tables.table import list_some
from srframe.threads import usable_cores

if TYPE_CHECKING:
    from srframe.core import RunOptions
    from srframe.problem.spec import ProblemSpec
    from srframe.runs.session import Ended

PROBLEM_PARAMETERS = tuple(ProblemOptions.offered(Use.ESTIMATOR))
_SEARCH_PARAMETERS = tuple(SearchOptions.offered(Use.ESTIMATOR))
_CHECKED_CELLS = 10_000


def parameters(of_problem: Sequence[str]) -> Any:
    """A base class whose `__init__` stores each option, as scikit-learn requires."""
    declared = {name: getattr(SearchOptions, name) for name in _SEARCH_PARAMETERS}
    declared |= {name: getattr(ProblemOptions, name) for name in of_problem}
    defaults: dict[str, Any] = {n: v if isinstance(v, str) else None for n, v in declared.items()}
    defaults |= {"random_state": 0, "n_jobs": None, "out": None, "verbose": False}
    fields = [(n, Any, field(default=v, kw_only=n != "pipeline")) for n, v in defaults.items()]
    return make_dataclass("Parameters", fields, repr=False, eq=False)


class SymbolicEstimator(BaseEstimator):
    """What the regressor and the classifier share. It has a run for each target."""

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        outcomes: Sequence[Sequence[str]] = (),
        errors: Any = None,
        groups: Any = None,
        split_by: Any = None,
        X_units: Sequence[str] | Mapping[str, str] | None = None,
        y_units: str | Sequence[str] | None = None,
        variable_names: Sequence[str] | None = None,
        descriptions: Mapping[str, str] | None = None,
    ) -> Self:
        """`outcomes` has the labels of each target's 0 and 1, if they are no and yes."""
        from srframe.problem.study import place_of, pose
        from srframe.runs import session

        categories = names(self.categories or ())
        has_names, missing = _has_text_labels(X), MissingValues(self.missing)
        inputs = matrix_of(X, X_units if isinstance(X_units, Mapping) else None, categories)
        outputs = matrix_of(y)
        as_floats = {
            "dtype": np.float64,
            "ensure_all_finite": "allow-nan" if missing.takes_nan else True,
        }
        checks = (as_floats | {"order": "F"}, as_floats | {"ensure_2d": False})
        X, y = validate_data(self, inputs.values, outputs.values, validate_separately=checks)
        check_consistent_length(X, y, groups, split_by)
        Y, self.column_labels_ = y.reshape(len(X), -1), inputs.labels
        if inputs.labels and has_names:
            self.feature_names_in_ = np.array(inputs.labels, dtype=object)
        headers = _names(
            inputs.labels if variable_names is None else variable_names, "x", X.shape[1]
        )
        targets = _names(outputs.labels, "y", Y.shape[1])
        targets = [f"{name} (target)" if name in headers else name for name in targets]
        options, units = self._options(), _units(X_units, headers) | _units(y_units, targets)
        headers = [header + inputs.times.get(k, "") for k, header in enumerate(headers)]
        said, coded = descriptions or {}, inputs.coded
        for place in {place_of(name, headers, "categorical") for name in categories} - set(coded):
            coded[place], X = levels.coded(labels_of(X[:, place])), X.copy(order="F")
            X[:, place] = coded[place].numbers
        labelled: dict[str, Sequence[str]] = {headers[k]: own.levels for k, own in coded.items()}
        labelled |= dict(zip(targets, outcomes, strict=False))
        per_row = {
            "weights": _per_row(sample_weight, "sample_weight", len(X)),
            "errors": _per_row(errors, "errors", len(X)),
            "groups": None if groups is None else _complete(labels_of(groups), "groups"),
            "split_keys": None if split_by is None else _split_keys(split_by),
        }
        studies = []
        for target, values in zip(targets, Y.T, strict=True):
            others = set(targets) - {target}
            columns = [*zip(X.T, headers, strict=True), (values, target)]
            rows, notes = missing.complete_rows(columns, labelled)
            notes += [note for own in coded.values() for note in own.notes]
            study = pose(
                self._spec(
                    *({k: v for k, v in d.items() if k not in others} for d in (units, said))
                ),
                X[rows],
                np.ascontiguousarray(values[rows]),
                headers,
                target,
                **{name: v if v is None else v[rows] for name, v in per_row.items()},
                levels=labelled,
                seed=options.seed,
            )
            # In scikit-learn, a weight of 2 and a repeated row mean the same.
            studies.append(replace(study, sorts_rows=True, notes=(*notes, *study.notes)))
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
            own = self._options().model_dump(include={"jobs", "llm", "model", "knowledge", "learn"})
            return self._take(
                session.resume(Path(self.out), time_limit, max_candidates, listeners, **own)
            )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A fitted estimator from a saved run, made here or by `srframe run`."""
        runs = load_runs(path)
        model = cls(runs[0].pipeline, random_state=runs[0].seed, out=path)
        model._adopt(runs)
        return model

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        groups: Any = None,
        index: int | None = None,
        errors: Any = None,
    ) -> Any:
        """A data frame of prediction, lower, upper and outside (the training range).

        The interval averages over the rivals, unless `index` picks one formula. If `fit` had
        `errors`, give those of the new rows too.
        """
        import pandas as pd

        rows = X.index if isinstance(X, pd.DataFrame) else None
        formulas = [each.formula for run in self._fitted_runs() for each in run.averaged(index)]
        edges = {edge[0] for run in self.runs_ for edge in run.region}
        columns, count = self._columns(X, formulas, edges)
        sigmas = _per_row(errors, "errors", count)
        X = np.zeros((count, len(formulas[0].symbols)), order="F")
        numbers = self._group_numbers(count, groups)
        for place in {place for formula in formulas for place in formula.places} | edges:
            X[:, place] = columns[place]

        def frame(run: Run) -> Any:
            equation = run.equation(index)
            lower, upper = run.interval(
                X, numbers, level, index, None if sigmas is None else sigmas**-2.0
            )
            values = {"prediction": equation.formula.predict(X, numbers), "lower": lower}
            return pd.DataFrame(
                values | {"upper": upper, "outside": run.is_outside(X, index)}, rows
            )

        return self._each(frame)

    def sympy(self, index: int | None = None) -> Any:
        return self._each(lambda run: run.equation(index).formula.sympy())

    def latex(self, index: int | None = None, digits: int | None = 4) -> Any:
        return self._each(lambda run: run.equation(index).formula.latex(digits))

    def export(self, language: str = "python", index: int | None = None) -> Any:
        """The formula as source: python, sympy, c, torch, latex or excel."""
        from srframe.report.exports import export

        return self._each(lambda run: export(run.equation(index).formula, language))

    @property
    def run_(self) -> Any:
        """The `Run`, with the reason for the choice, warnings and standard errors."""
        return self._each(lambda run: run)

    @property
    def rivals_(self) -> Any:
        """The plausible forms as a data frame, likeliest first. Its index is that of `predict`."""
        return self._each(lambda run: _frame_of(run, run.rivals))

    @property
    def equations_(self) -> Any:
        """The front as a data frame, simplest first."""
        return self._each(lambda run: _frame_of(run, run.front))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = MissingValues(self.missing).takes_nan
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
        from srframe.runs.unused_options import UNUSED, sentence_on

        self._adopt(ended.runs)
        if unused := ended.runs[0].notes.get(UNUSED):
            warnings.warn(sentence_on(unused, self.pipeline), stacklevel=3)
        if ended.failure:
            raise ended.failure  # The best so far is in place all the same.
        return self

    def _adopt(self, runs: list[Run]) -> None:
        from srframe.expr.operators import BUILT_IN

        self.runs_ = runs
        headers = [SINCE.sub("", h).rstrip() for h in dict.fromkeys(runs[0].best.formula.headers)]
        if not hasattr(self, "n_features_in_"):
            self.n_features_in_, self.column_labels_ = len(headers), None
            if headers != _names(None, "x", len(headers)):
                self.feature_names_in_ = np.array(headers, dtype=object)
        used = {op for run in runs for e in run.equations for op in e.formula.explicit.operators}
        self.operators_ = [OPERATORS[op] for op in sorted(used) if OPERATORS[op] not in BUILT_IN]

    def _fitted_runs(self) -> list[Run]:
        check_is_fitted(self, "runs_")
        return self.runs_

    def _values(self, X: Any, formulas: list[Formula], groups: Any) -> list[np.ndarray]:
        columns, count = self._columns(X, formulas)
        numbers = None if groups is None else self._group_numbers(count, groups)
        return [formula.on_columns(columns, count, numbers, self._jobs()) for formula in formulas]

    def _columns(
        self, X: Any, formulas: list[Formula], more: Iterable[int] = ()
    ) -> tuple[Any, int]:
        """The columns that the formulas read, by position, and their length."""
        missing, headers = MissingValues(self.missing), formulas[0].headers
        places = {place for formula in formulas for place in formula.places} | set(more)
        if (named := named_columns(X)) is None:
            checks = {"dtype": np.float64, "reset": False, "ensure_all_finite": False}
            X = validate_data(self, array_of(X), **checks)
            given, count = X.T, len(X)
        else:
            self._check_labels(X, [label for label, _ in named])
            given, count = [values for _, values in named], len(named[0][1])
        # Checking the other columns of a large table would take most of the time.
        checked = range(len(headers)) if count * len(headers) <= _CHECKED_CELLS else places
        sources = dict(zip(dict.fromkeys(headers), given, strict=True))
        symbols, spans, columns = list(formulas[0].symbols), self.runs_[0].ranges, {}
        for k in (k for k in checked if symbols[k] not in formulas[0].category_of):
            values = sources[headers[k]]
            values = values if named is None else column_like(values, headers[k])
            columns[k] = missing.as_nan(values, headers[k], spans[k])
        for category in filter(None, {formulas[0].category_of.get(symbols[k]) for k in places}):
            own = levels_like(sources[category.header], category, missing.takes_nan)
            columns |= {symbols.index(symbol): values for symbol, values in own.items()}
        return columns, count

    def _check_labels(self, X: Any, labels: list[str]) -> None:
        known = self.column_labels_ or list(getattr(self, "feature_names_in_", ()))
        if hasattr(self, "feature_names_in_") and not _has_text_labels(X):
            warnings.warn(
                "X has no feature names, so its columns are taken in order.", stacklevel=4
            )
        elif known and labels != known:
            raise InputError(
                "The feature names should match those that were passed during fit. "
                f"X has the columns {list_some(labels, 30)}, but fit had {list_some(known, 30)}."
            )
        if len(labels) != self.n_features_in_:
            raise InputError(f"X has {len(labels)} features, but fit had {self.n_features_in_}.")

    def _group_numbers(self, count: int, groups: Any) -> np.ndarray | None:
        known = self.runs_[0].best.formula.group_labels
        if groups is None or not known:
            return None
        if len(labels := labels_of(groups)) != count:
            raise InputError(f"groups has {len(labels)} labels, but there are {count} rows.")
        return number_groups(labels, known)

    def _jobs(self) -> int:
        """None and -1 are all cores, and -2 all but one."""
        jobs = self.n_jobs or -1
        return jobs if jobs > 0 else max(usable_cores() + 1 + jobs, 1)

    def _options(self) -> "RunOptions":
        from srframe.core import RunOptions

        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return RunOptions.from_config(
            None,
            **{name: getattr(self, name) for name in _SEARCH_PARAMETERS},
            seed=int(seed),
            jobs=None if self.n_jobs in (None, -1) else self._jobs(),
        )

    def _spec(self, units: dict[str, str], descriptions: dict[str, str]) -> "ProblemSpec":
        from srframe.problem.spec import ProblemSpec

        return ProblemSpec.read(
            None,
            **{name: getattr(self, name) for name in PROBLEM_PARAMETERS if hasattr(self, name)}
            | {
                "custom_operators": self._register_operators(),
                "units": units,
                "columns": descriptions,
            },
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


class SymbolicRegressor(parameters(PROBLEM_PARAMETERS), RegressorMixin, SymbolicEstimator):  # type: ignore[misc]
    """Finds a formula for y in the columns of X. The parameters are those of `srframe run`.

    `constants` is as in a problem file, and `settings` is `--set`. Nothing is saved unless `out`
    names a folder. With several targets, what is one value for a target becomes a list.

    >>> X = np.linspace(1, 3, 20).reshape(-1, 1)
    >>> model = SymbolicRegressor(max_candidates=2000).fit(X, 3 / X[:, 0])
    >>> model.sympy()
    3/x1
    """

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
        return self._fit(
            X,
            y,
            sample_weight,
            errors=errors,
            groups=groups,
            split_by=split_by,
            X_units=X_units,
            y_units=y_units,
            variable_names=variable_names,
            descriptions=descriptions,
        )

    def predict(self, X: Any, *, groups: Any = None, index: int | None = None) -> np.ndarray:
        """`index` picks a row of `equations_` in place of the chosen one."""
        values = self._values(X, [r.equation(index).formula for r in self._fitted_runs()], groups)
        return values[0] if len(values) == 1 else np.column_stack(values)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """R² of the predictions."""
        from sklearn.metrics import r2_score

        predictions, y = self.predict(X, groups=groups), np.asarray(matrix_of(y).values, np.float64)
        check_consistent_length(predictions, y)
        weights, targets = _per_row(sample_weight, "sample_weight", len(y)), y.reshape(len(y), -1).T
        rows, _ = MissingValues(self.missing).complete_rows((values, "y") for values in targets)
        return r2_score(
            y[rows], predictions[rows], sample_weight=weights if weights is None else weights[rows]
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _frame_of(run: Run, equations: Sequence[Equation]) -> Any:
    import pandas as pd

    rows = (
        {
            "expression": to_python(equation.formula.explicit),
            "complexity": equation.complexity,
            **{k: v for k, v in equation.train.to_data().items() if k not in ("rows", "invalid")},
            **({"validation_rmse": equation.validation.rmse} if equation.validation else {}),
            "chosen": equation is run.best,
            "probability": equation.probability,
            "law": equation.law,
        }
        for equation in equations
    )
    return pd.DataFrame(rows, [run.equations.index(equation) for equation in equations])


def _has_text_labels(frame: Any) -> bool:
    """scikit-learn keeps the names of columns only if they are strings. pandas allows others."""
    return not hasattr(frame, "iloc") or all(isinstance(label, str) for label in frame.columns)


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
    values = np.full(rows, values) if np.isscalar(values) else array_of(values)
    values = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if values.shape != (rows,):
        raise InputError(f"{name} has shape {values.shape}, but there are {rows} rows.")
    if not values.any():
        raise InputError(f"{name} must not be zero on every row.")
    return values


def _complete(labels: np.ndarray, name: str) -> np.ndarray:
    if (labels == "").any():
        raise InputError(f"{name} is missing in row {np.argmax(labels == '')}.")
    return labels


def _split_keys(split_by: Any) -> np.ndarray:
    _complete(labels_of(split_by), "split_by")
    return np.asarray(array_of(split_by, is_label=True))
