"""The report's figures, as SVG.

A figure has a layer for each formula of the run. The page's style shows the one that is picked.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from srframe.problem.study import HeldRows
from srframe.runs.record import Equation, Run
from srframe.tables.categories import Category

MOST_POINTS = 1500
_OTHER_POINTS = 300  # For the formulas that were not chosen, which keeps the page small.
_MOST_GROUPS, _MOST_EFFECTS, _CURVE_POINTS = 10, 12, 160
_LOGARITHMIC_RATIO = 30
_STYLE: Any = {
    "svg.fonttype": "none",  # The browser has fonts for every script.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_BLUE, _ORANGE, _GREEN, _GREY = "#2563eb", "#ea580c", "#059669", "#6b7280"
_COLOURS = {"training": _BLUE, "validation": _ORANGE, "test": _GREEN}
_MARKERS = {"training": "o", "validation": "s", "test": "^", "ignored": "x"}
_WIDE, _SMALL = (9.2, 4.4), (4.6, 3.2)


def figures(run: Run, data: dict[str, HeldRows], tag: str) -> dict[str, str]:
    """Each figure by its caption, the main one first. `data` has the rows to draw, by their role.

    The layers of formula k have ids that start with "{tag}-{k}-".
    """
    plots, inputs = _Plots(run, data, tag), _inputs_of(run)
    drawings: dict[str, Callable[[Any], None]] = {}
    formula = run.best.formula
    others = "their medians" + " or commonest levels" * bool(formula.used_categories)
    if data and plots.is_curve:
        drawings["The data and the curve, with its 95% band"] = partial(
            plots.curve, place=inputs[0]
        )
    elif data:
        if plots.is_binary:
            drawings["The share of yes against its predicted probability"] = plots.calibration
        else:
            drawings["Measured against predicted"] = plots.agreement
        for place in inputs[:_MOST_EFFECTS]:
            name = list(formula.names.values())[place]
            caption = f"The effect of {name}, with the other inputs at {others}"
            drawings[caption] = partial(plots.curve, place=place)
        for category in formula.used_categories[:_MOST_EFFECTS]:
            caption = f"The effect of {category.header}, with the other inputs at {others}"
            drawings[caption] = partial(plots.levels, category=category)
    if data and not plots.is_binary:
        drawings["Residuals"] = lambda axes: plots.residuals(axes, inputs)
    if len(run.front) > 1:
        drawings["Loss against size"] = plots.front
    if run.history:
        drawings["Progress"] = plots.progress
    return {
        caption: _svg(draw, _SMALL if place or not data else _WIDE, f"{tag}{place}")
        for place, (caption, draw) in enumerate(drawings.items())
    }


class _Plots:
    def __init__(self, run: Run, data: dict[str, HeldRows], tag: str) -> None:
        self.run, self.data, self.tag, self.serials = run, data, tag, count()
        self.formula = run.best.formula
        self.is_grouped = any(each.formula.group_constants for each in run.equations)
        self.is_binary = run.noise == "bernoulli"
        used = self.formula.used_categories
        # One input and a few levels are drawn as they are, with a curve for each level.
        is_few = len(used) == 1 and len(used[0].levels) <= _MOST_GROUPS and not self.formula.group
        self.is_curve = len(_inputs_of(run)) == 1 and (is_few or not used)
        self.coloured = used[0] if used and self.is_curve else None

    def curve(self, axes: Any, place: int) -> None:
        """Of several inputs, each point is moved by what the others add to it."""
        run, X = self.run, np.vstack([rows.X for rows in self.data.values()])
        x_is_log, y_is_log = _is_logarithmic(X[:, place]), self._has_logarithmic_target()
        low, high = X[:, place].min(), X[:, place].max()
        along = (np.geomspace if x_is_log else np.linspace)(low, high, _CURVE_POINTS)
        grid = np.tile(self._typical, (_CURVE_POINTS, 1))
        grid[:, place] = along
        if self.is_curve or self.is_binary:
            self._points(axes, lambda rows: (rows.X[:, place], rows.y))
        else:
            self._in_layers(axes, lambda e, rows: (rows.X[:, place], self._moved(e, rows, [place])))
        self._frame(axes, x_is_log, y_is_log)
        labels = self.coloured.levels if self.coloured else self.formula.group_labels
        is_split = self.is_grouped or self.coloured
        groups = range(min(len(labels), _MOST_GROUPS)) if is_split else [0]
        for index, equation in enumerate(run.equations):
            with self._layer(axes, index):
                for group in groups:
                    own = np.full(_CURVE_POINTS, group) if self.is_grouped else None
                    colour = f"C{group}" if is_split else "black"
                    if self.coloured:
                        self._set_levels(grid, self.coloured, np.full(_CURVE_POINTS, group))
                    axes.plot(
                        along, equation.formula.predict(grid, own), color=colour, linewidth=1.2
                    )
                    if equation.uncertainty and len(groups) <= _MOST_GROUPS // 2:
                        band = run.interval(
                            grid, own, index=None if equation is run.best else index
                        )
                        axes.fill_between(along, *band, color=colour, alpha=0.1, linewidth=0)
        axes.set(xlabel=list(self.formula.symbols.values())[place], ylabel=self._target)

    def levels(self, axes: Any, category: Category) -> None:
        """The formula's value at each level, among points that are moved as in `curve`."""
        places = [list(self.formula.symbols).index(symbol) for symbol in category.marked]
        numbers = np.arange(len(category.levels))
        grid = np.tile(self._typical, (len(numbers), 1))
        self._set_levels(grid, category, numbers)
        groups = np.zeros(len(numbers), int) if self.is_grouped else None

        def point(equation: Equation, rows: HeldRows) -> tuple[np.ndarray, np.ndarray]:
            apart = np.random.default_rng(0).uniform(-0.25, 0.25, len(rows.y))
            y = rows.y if self.is_binary else self._moved(equation, rows, places)
            return self._levels_in(rows, category) + apart, y

        self._in_layers(axes, point)
        self._frame(axes, False, self._has_logarithmic_target())
        for index, equation in enumerate(self.run.equations):
            with self._layer(axes, index):
                values = equation.formula.predict(grid, groups)
                axes.hlines(values, numbers - 0.35, numbers + 0.35, color="black", linewidth=1.5)
        is_crowded = sum(map(len, category.levels)) > 40
        axes.set_xticks(numbers, [x[:20] for x in category.levels], rotation=90 * is_crowded)
        axes.set(xlabel=category.header, ylabel=self._target, xlim=(-0.5, len(numbers) - 0.5))

    def calibration(self, axes: Any) -> None:
        def point(equation: Equation, rows: HeldRows) -> tuple[np.ndarray, np.ndarray]:
            chances = equation.formula.predict(rows.X, rows.groups)
            bins = np.array_split(np.argsort(chances), np.clip(len(chances) // 20, 1, 10))
            x, y = ([values[own].mean() for own in bins] for values in (chances, rows.y))
            return np.array(x), np.array(y)

        for index, equation in enumerate(self.run.equations):
            with self._layer(axes, index):
                for role, rows in self.data.items():
                    label = role if equation is self.run.best else None
                    style = f"{_MARKERS[role]}-"
                    axes.plot(*point(equation, rows), style, color=_COLOURS.get(role), label=label)
        axes.plot([0, 1], [0, 1], color=_GREY, linewidth=0.8)
        axes.legend(frameon=False)
        axes.set(xlabel=self._target, ylabel="share among rows of like probability")

    def agreement(self, axes: Any) -> None:
        self._in_layers(
            axes, lambda equation, rows: (equation.formula.predict(rows.X, rows.groups), rows.y)
        )
        is_log = self._has_logarithmic_target()
        self._frame(axes, is_log, is_log)
        axes.plot(axes.get_ylim(), axes.get_ylim(), color=_GREY, linewidth=0.8)
        axes.set(
            xlabel=f"predicted {self.formula.target}", ylabel=f"measured {self.formula.target}"
        )

    def residuals(self, axes: Any, inputs: list[int]) -> None:
        """On the scale that the fit used, where they should look alike from end to end."""
        uncertainty = self.run.best.uncertainty

        def point(equation: Equation, rows: HeldRows) -> tuple[np.ndarray, np.ndarray]:
            values = equation.formula.predict(rows.X, rows.groups)
            errors = rows.y - values
            if uncertainty and uncertainty.link.kind:
                errors = uncertainty.link.residuals(values, rows.y) / (uncertainty.noise or 1)
            return rows.X[:, inputs[0]] if len(inputs) == 1 else values, errors

        self._in_layers(axes, point, skipped="ignored", has_legend=False)
        x = np.concatenate([point(self.run.best, rows)[0] for rows in self.data.values()])
        reach = 1.5 * max(np.abs(axes.get_ylim()))
        self._frame(axes, _is_logarithmic(x), False)
        axes.axhline(0, color=_GREY, linewidth=0.8)
        is_scaled = uncertainty and uncertainty.link.kind
        along = (
            list(self.formula.symbols.values())[inputs[0]]
            if len(inputs) == 1
            else f"predicted {self.formula.target}"
        )
        axes.set(
            xlabel=along,
            ylim=(-reach, reach),
            ylabel="measured − predicted" + ", over the noise" * bool(is_scaled),
        )

    def front(self, axes: Any) -> None:
        """By the loss that the fit minimised. Runs of format 1 stored only the RMSE."""
        run, has_loss = self.run, self.run.best.loss is not None

        def height(equation: Equation) -> float:
            return max((equation.loss or 0.0) if has_loss else equation.train.rmse, 1e-32)

        axes.plot(
            [e.complexity for e in run.front],
            list(map(height, run.front)),
            "o-",
            color=_BLUE,
            markersize=3,
        )
        for index, equation in enumerate(run.equations):
            with self._layer(axes, index):
                axes.plot(
                    equation.complexity,
                    height(equation),
                    "o",
                    color="black",
                    fillstyle="none",
                    markersize=10,
                )
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.set(
            xlabel="size", ylabel=f"loss: {run.noise} (a constant has 1)" if has_loss else "RMSE"
        )
        _logarithmic(axes, "y")

    def progress(self, axes: Any) -> None:
        seconds, _, losses = np.transpose(self.run.history)
        axes.step(seconds, np.maximum(losses, 1e-32), ".-", where="post", color=_BLUE)
        axes.set(xlabel="seconds", ylabel="lowest loss in the search")
        _logarithmic(axes, "y")

    @cached_property
    def _typical(self) -> np.ndarray:
        """A row with each input at its median, or at its commonest level."""
        rows = self.data["training"]
        row = np.median(rows.X, axis=0, keepdims=True)
        for category in self.formula.categories:
            commonest = np.bincount(self._levels_in(rows, category)).argmax(0, keepdims=True)
            self._set_levels(row, category, commonest)
        return row[0]

    @property
    def _target(self) -> str:
        target, outcomes = self.formula.target, self.formula.outcomes
        return f"probability that {target} is {outcomes[1]}" if outcomes else target

    def _moved(self, equation: Equation, rows: HeldRows, kept: list[int]) -> np.ndarray:
        """The targets, had all inputs but those at the places `kept` been typical."""
        typical = np.tile(self._typical, (len(rows.y), 1))
        typical[:, kept] = rows.X[:, kept]
        own, usual = (equation.formula.predict(X, rows.groups) for X in (rows.X, typical))
        is_factor = self._has_logarithmic_target() or self.run.noise == "poisson"
        return rows.y * usual / own if is_factor else rows.y + usual - own

    def _levels_in(self, rows: HeldRows, category: Category) -> np.ndarray:
        return category.numbers(dict(zip(self.formula.symbols, rows.X.T, strict=True)))

    def _set_levels(self, X: np.ndarray, category: Category, numbers: np.ndarray) -> None:
        for symbol, values in category.indicators(numbers).items():
            X[:, list(self.formula.symbols).index(symbol)] = values

    def _in_layers(
        self,
        axes: Any,
        point: Callable[[Equation, HeldRows], Any],
        skipped: str = "",
        has_legend: bool = True,
    ) -> None:
        """The chosen formula's points set the limits of the axes."""
        run = self.run
        for equation in sorted(run.equations, key=lambda each: each is not run.best):
            is_best = equation is run.best
            with self._layer(axes, run.equations.index(equation)):
                most = MOST_POINTS if is_best else _OTHER_POINTS
                self._points(axes, partial(point, equation), most, skipped, is_best and has_legend)
            if is_best:
                limits = axes.dataLim.frozen(), axes.dataLim.minpos.copy()
        axes.dataLim.set(limits[0])
        axes.dataLim.minpos[:] = limits[1]
        axes.autoscale_view()

    def _points(
        self,
        axes: Any,
        point: Callable[[HeldRows], Any],
        most: int = MOST_POINTS,
        skipped: str = "",
        has_legend: bool = True,
    ) -> None:
        """Groups have their colours, and the sets of rows their markers."""
        labels = self.coloured.levels if self.coloured else self.formula.group_labels
        handles: dict[str, Any] = {}
        for role, every in self.data.items():
            rows = HeldRows._make(None if part is None else part[:most] for part in every)
            (x, y), is_dense = point(rows), len(rows.y) > 200
            style = {"markersize": 2.5 if is_dense else 4.5, "alpha": 0.5 if is_dense else 0.85}
            style["markeredgewidth"] = 1.2 * (role == "ignored")
            kinds = self._levels_in(rows, self.coloured) if self.coloured else rows.groups
            shades = np.zeros(len(x), int) if kinds is None else kinds % _MOST_GROUPS
            for shade in np.unique(shades) if role != skipped else ():
                colour = _COLOURS.get(role, "red") if kinds is None else f"C{shade}"
                (line,) = axes.plot(
                    x[shades == shade], y[shades == shade], _MARKERS[role], color=colour, **style
                )
                is_group = role == "training" and 0 < len(labels) <= _MOST_GROUPS
                handles.setdefault(labels[shade] if is_group else role, line)
        if has_legend and len(handles) > 1:
            axes.legend(
                handles.values(), handles, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
            )

    def _frame(self, axes: Any, x_is_log: bool, y_is_log: bool) -> None:
        """Fix the limits at the data, so that a pole between two rows does not flatten it."""
        for name in "x" * x_is_log + "y" * y_is_log:
            _logarithmic(axes, name)
        axes.margins(0.03, 0.14)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())

    def _has_logarithmic_target(self) -> bool:
        y = self.data["training"].y
        return self.run.noise == "relative" and bool(0 < _LOGARITHMIC_RATIO * y.min() < y.max())

    @contextmanager
    def _layer(self, axes: Any, index: int) -> Iterator[None]:
        before = {*axes.lines, *axes.collections}
        yield
        for artist in (a for a in (*axes.lines, *axes.collections) if a not in before):
            artist.set_gid(f"{self.tag}-{index}-{next(self.serials)}")


def _svg(draw: Callable[[Any], None], size: tuple[float, float], salt: str) -> str:
    """An element for a page. The salt keeps its ids apart from those of the other figures."""
    with (
        mpl.rc_context({**_STYLE, "svg.hashsalt": salt}),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, layout="constrained")
        draw(figure.subplots())
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text := io.StringIO(), format="svg", metadata=blank)
    element = text.getvalue()[text.getvalue().index("<svg") :]
    return re.sub(
        r"(?<=\d\.\d\d)\d+(?=[ \"\n][^<>]*/>)", "", element
    )  # Hundredths of a point will do.


def _logarithmic(axes: Any, name: str) -> None:
    getattr(axes, f"set_{name}scale")("log")
    axis, (low, high) = getattr(axes, f"{name}axis"), getattr(axes, f"get_{name}lim")()
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("{x:g}" if high < 10 * low else "")


def _is_logarithmic(values: np.ndarray) -> bool:
    """Whether the values span decades and crowd at the low end, as a dilution series does."""
    low, high = values.min(), values.max()
    return bool(0 < _LOGARITHMIC_RATIO * low < high and np.median(values) < high / 5)


def _inputs_of(run: Run) -> list[int]:
    """The places of the numbers that the answer uses; of a constant, the first."""
    formula = run.best.formula
    numbers = [k for k, symbol in enumerate(formula.symbols) if symbol not in formula.category_of]
    return [k for k in numbers if k in formula.places] if formula.places else numbers[:1]
