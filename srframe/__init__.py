"""Symbolic regression with parts that can be swapped."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from srframe.classifier import SymbolicClassifier
    from srframe.estimator import SymbolicRegressor
    from srframe.runs.api import fit, load_run

__all__ = ["SymbolicClassifier", "SymbolicRegressor", "fit", "load_run"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts at once.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"SymbolicRegressor": "estimator", "SymbolicClassifier": "classifier"}.get(
        name, "runs.api"
    )
    return getattr(import_module(f"srframe.{module}"), name)
