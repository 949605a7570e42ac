"""The report's figures, as SVG."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from srframe.problem.study import HeldRows
from srframe.runs.record import Run

MOST_POINTS = 1500
_STYLE: Any = {
    "svg.fonttype": "none",  # The browser has fonts for every script.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_BLUE, _ORANGE, _GREEN, _GREY = "#2563eb", "#ea580c", "#059669", "#6b7280"
_COLOURS = {"training": _BLUE, "validation": _ORANGE, "test": _GREEN}


def figures(run: Run, data: dict[str, HeldRows]) -> dict[str, str]:
    """Each figure by its caption. `data` has the rows to draw, by their role."""
    drawings: dict[str, Callable[[Any], None]] = {}
    if data:
        drawings["Fit"] = lambda axes: _fit(axes, run, data)
        drawings["Residuals"] = lambda axes: _residuals(axes, run, data)
    drawings["Error against size"] = lambda axes: _front(axes, run)
    if run.history:
        drawings["Progress"] = lambda axes: _progress(axes, run)
    return {caption: _svg(draw) for caption, draw in drawings.items()}


def _svg(draw: Callable[[Any], None]) -> str:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.6, 3.2), layout="constrained")
        draw(figure.subplots())
        figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    return text.getvalue()


def _fit(axes: Any, run: Run, data: dict[str, HeldRows]) -> None:
    formula, place = run.best.formula, _only_input(run)
    if place is None:
        for role, rows in data.items():
            _points(axes, formula.predict(rows.X, rows.groups), rows.y, role)
        middle = float(np.median(data["training"].y))
        axes.axline((middle, middle), slope=1, color=_GREY, linewidth=0.8)
        axes.set(xlabel=f"predicted {formula.target}", ylabel=f"measured {formula.target}")
    else:
        for role, rows in data.items():
            _points(axes, rows.X[:, place], rows.y, role)
        axes.set_ylim(axes.get_ylim())  # A pole between two rows must not flatten the data.
        seen = np.concatenate([rows.X[:, place] for rows in data.values()])
        grid = np.unique([*np.linspace(seen.min(), seen.max(), 300), *seen[:300]])
        X = np.repeat(grid[:, None], len(formula.symbols), axis=1)
        axes.plot(grid, formula.predict(X), color="black", linewidth=1.2, label="formula")
        if run.best.uncertainty:
            band = run.best.interval(X)
            axes.fill_between(
                grid, *band, color=_GREY, alpha=0.2, linewidth=0, label="95% interval"
            )
        axes.set(xlabel=list(formula.symbols.values())[place], ylabel=formula.target)
    axes.legend(frameon=False)


def _residuals(axes: Any, run: Run, data: dict[str, HeldRows]) -> None:
    formula, place = run.best.formula, _only_input(run)
    for role, rows in data.items():
        predictions = formula.predict(rows.X, rows.groups)
        _points(
            axes, predictions if place is None else rows.X[:, place], rows.y - predictions, role
        )
    axes.axhline(0, color=_GREY, linewidth=0.8)
    along = (
        f"predicted {formula.target}" if place is None else list(formula.symbols.values())[place]
    )
    axes.set(xlabel=along, ylabel="measured − predicted")


def _front(axes: Any, run: Run) -> None:
    sizes = [equation.complexity for equation in run.front]
    least = 1e-16 * max(equation.train.rmse for equation in run.front) or 1e-16
    for role, field in zip(_COLOURS, ("train", "validation", "test"), strict=True):
        if getattr(run.best, field):
            errors = [max(getattr(equation, field).rmse, least) for equation in run.front]
            axes.plot(sizes, errors, "o-", color=_COLOURS[role], markersize=3, label=role)
    chosen = run.best.complexity, max(run.best.train.rmse, least)
    axes.plot(*chosen, "o", color="black", fillstyle="none", markersize=10, label="chosen")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="size", ylabel="RMSE")
    _logarithmic(axes)
    axes.legend(frameon=False)


def _progress(axes: Any, run: Run) -> None:
    seconds, _, losses = np.transpose(run.history)
    axes.step(seconds, np.maximum(losses, 1e-32), ".-", where="post", color=_BLUE)
    axes.set(xlabel="seconds", ylabel="lowest loss (a constant has 1)")
    _logarithmic(axes)


def _logarithmic(axes: Any) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")


def _points(axes: Any, x: np.ndarray, y: np.ndarray, role: str) -> None:
    is_dense = len(x) > 200
    style = {"markersize": 2 if is_dense else 4, "alpha": 0.5 if is_dense else 0.8}
    axes.plot(x, y, "o", color=_COLOURS[role], markeredgewidth=0, label=role, **style)


def _only_input(run: Run) -> int | None:
    """The place of the formula's input, if it is a curve in one."""
    formula = run.best.formula
    used = [i for i, symbol in enumerate(formula.symbols) if symbol in formula.explicit.variables]
    if formula.group_constants or (len(used) != 1 and len(formula.symbols) > 1):
        return None
    return used[0] if used else 0
