"""The two plots of a comparison: recovery against time, and error against size."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from srframe.bench.comparison import Comparison

_ERROR_RANGE = (1e-16, 10.0)


def save_plots(comparisons: Sequence[Comparison], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for comparison in comparisons:
        stem = re.sub(r"[^\w.]+", "-", comparison.title).strip("-.")[-120:]
        for name, draw in [("recovery", _recovery_against_time), ("error", _error_against_size)]:
            figure = Figure(figsize=(6.4, 4), layout="constrained")
            axes = figure.subplots()
            draw(axes, comparison)
            if not axes.has_data():
                continue
            axes.set_title(comparison.title, parse_math=False)
            axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
            for text in axes.legend().get_texts():
                text.set_parse_math(False)
            paths.append(folder / f"{stem}-{name}.png")
            figure.savefig(paths[-1], dpi=130)
    return paths


def _recovery_against_time(axes: Axes, comparison: Comparison) -> None:
    runs = [run for entry in comparison.entries for run in entry.outcomes]
    times = [run.seconds_to_solution for run in runs if run.recovered and run.seconds_to_solution]
    if not times:
        return
    first, last = min(times) / 2, max(run.seconds or 0 for run in runs)
    for index, entry in enumerate(comparison.entries):
        judged = [run for run in entry.outcomes if run.trial.truth]
        solved = sorted(run.seconds_to_solution or first for run in judged if run.recovered)
        shares = np.append(np.arange(len(solved) + 1), len(solved)) / max(len(judged), 1)
        axes.step([first, *solved, last], shares, where="post", label=entry.name, c=f"C{index}")
    axes.set(xscale="log", ylim=(-0.02, 1.02), xlabel="Seconds", ylabel="Runs recovered")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _error_against_size(axes: Axes, comparison: Comparison) -> None:
    for index, entry in enumerate(comparison.entries):
        points = [
            (run.nodes, np.clip(errors.wmape, *_ERROR_RANGE))
            for run in entry.outcomes
            if (errors := run.errors.get("test") or run.errors.get("train"))
        ]
        if points:
            sizes, wmapes = zip(*points, strict=True)
            axes.scatter(sizes, wmapes, s=16, alpha=0.6, label=entry.name, c=f"C{index}", lw=0)
    axes.set(xscale="log", yscale="log", xlabel="Nodes", ylabel="WMAPE")
