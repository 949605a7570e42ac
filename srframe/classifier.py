"""The scikit-learn classifier."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from srframe.errors import InputError
from srframe.estimator import PROBLEM_PARAMETERS, SymbolicEstimator, parameters
from srframe.links import Kind, Link
from srframe.runs.formula import Formula
from srframe.runs.record import Run
from srframe.tables.matrices import labels_of
from srframe.tables.readers.frames import array_of, series_name

_FOR_NUMBERS = ("loss", "input_errors", "tolerance")
_PARAMETERS = [name for name in PROBLEM_PARAMETERS if name not in _FOR_NUMBERS]


class SymbolicClassifier(parameters(_PARAMETERS), ClassifierMixin, SymbolicEstimator):  # type: ignore[misc]
    """Finds a formula for the probability of `classes_[1]`, by maximum likelihood.

    Of more classes each gets a formula against the rest, with the whole budget, and what is one
    value for two classes becomes a list. The parameters are those of `SymbolicRegressor`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **about: Any) -> Self:
        """`about` takes `groups`, `variable_names` and the like, as in `SymbolicRegressor.fit`."""
        if y is None:
            raise InputError(
                "SymbolicClassifier requires y to be passed, but the target y is None."
            )
        name, y = series_name(y) or "y", column_or_1d(array_of(y, is_label=True), warn=True)
        if y.dtype.kind == "O" and (labels_of(y) == "").any():
            raise InputError(f"y is missing in row {np.argmax(labels_of(y) == '')}.")
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("A classifier needs two classes or more, but y has one class.")
        labels = labels_of(classes).tolist()
        if len(classes) == 2:
            answers, outcomes = {name: numbers}, [labels]
        else:
            answers = {f"{name} is {label}": numbers == k for k, label in enumerate(labels)}
            outcomes = [[f"not {label}", label] for label in labels]
        self.classes_ = classes
        return self._fit(X, answers, sample_weight, outcomes=outcomes, **about)

    def decision_function(
        self, X: Any, *, groups: Any = None, index: int | None = None
    ) -> np.ndarray:
        """The log-odds. Where the formula has no value, the closest simpler one stands in."""
        runs = self._fitted_runs()
        formulas = [_log_odds(run.equation(index).formula) for run in runs]
        table = np.array(self._values(X, formulas, groups))
        if (is_undefined := np.isnan(table).any(axis=0)).any():
            warnings.warn(
                f"The formula has no value in {is_undefined.sum():,} of {len(is_undefined):,} "
                "rows, so a simpler one stands in there.",
                stacklevel=2,
            )
        for values, run in zip(table, runs, strict=True):
            for each in run.front[::-1]:
                if each.complexity < run.equation(index).complexity and np.isnan(values).any():
                    (simpler,) = self._values(X, [_log_odds(each.formula)], groups)
                    np.copyto(values, simpler, where=np.isnan(values))
        table = np.nan_to_num(table)
        return table[0] if len(table) == 1 else table.T

    def predict_proba(self, X: Any, *, groups: Any = None, index: int | None = None) -> np.ndarray:
        """A column for each of `classes_`."""
        odds = self.decision_function(X, groups=groups, index=index)
        return expit(np.c_[-odds, odds]) if odds.ndim == 1 else softmax(log_expit(odds), axis=1)

    def predict(self, X: Any, *, groups: Any = None, index: int | None = None) -> np.ndarray:
        """The likeliest class."""
        odds = self.decision_function(X, groups=groups, index=index)
        return self.classes_[(odds > 0).astype(int) if odds.ndim == 1 else odds.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """The accuracy."""
        from sklearn.metrics import accuracy_score

        y = array_of(y, is_label=True)
        return accuracy_score(y, self.predict(X, groups=groups), sample_weight=sample_weight)

    def _adopt(self, runs: list[Run]) -> None:
        outcomes = [run.best.formula.outcomes for run in runs]
        if not all(outcomes):
            raise InputError("The run's target is not yes or no. Load it as a SymbolicRegressor.")
        super()._adopt(runs)
        if not hasattr(self, "classes_"):
            self.classes_ = _typed(outcomes[0] if len(runs) == 1 else [o[1] for o in outcomes])


def _log_odds(formula: Formula) -> Formula:
    return replace(formula, expression=Link(Kind.LOGIT).fitted_formula(formula.explicit))


def _typed(labels: Any) -> np.ndarray:
    """A saved run has its classes as text."""
    texts = np.array(labels)
    if texts.tolist() == ["False", "True"]:
        return texts == "True"
    with suppress(ValueError):
        return texts.astype(np.int64)
    return texts
