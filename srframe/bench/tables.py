"""Comparisons as terminal tables, Markdown, CSV and JSON."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from srframe.bench.comparison import Comparison, Entry, Estimate, describe_budget

Grid = list[list[str]]  # The first row is the header.


def _share(value: float) -> str:
    return f"{100 * min(max(value, 0), 1):.0f}%"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{max(value, 0):.3g}"


def _r2(value: float) -> str:
    return f"{min(value, 1):.5f}" if value > -10 else f"{value:.2g}"


_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "recovery": ("Recovered", _share),
    "tidiness": ("Tidy", _share),
    "among_rivals": ("Among the rivals", _share),
    "right_when_sure": ("Right when over 0.9", _share),
    "error_ratio": ("Error over the true form's", _amount),
    "as_good": ("As good and as plain", _share),
    "coverage": ("Coverage inside", _share),
    "coverage_ood": ("Coverage beyond", _share),
    "r2": ("R²", _r2),
    "wmape": ("WMAPE", _amount),
    "wmape_ood": ("WMAPE, OOD", _amount),
    "size": ("Nodes", _amount),
    "seconds_to_solution": ("Seconds to solution", _amount),
    "candidates_to_solution": ("Candidates to solution", _amount),
    "llm_calls": ("LLM calls", _amount),
}


def print_tables(comparisons: Sequence[Comparison], console: Console, by_problem: bool) -> None:
    for comparison in comparisons:
        console.print(Text(comparison.title, style="bold"))
        summary, *details = _grids(comparison, by_problem)
        # Pipelines are fewer than figures, so on a terminal they make the columns.
        for header, *rows in [[list(row) for row in zip(*summary, strict=True)], *details]:
            table = Table(box=box.SIMPLE_HEAD)
            for title in header:
                table.add_column(Text(title), overflow="fold")
            for row in rows:
                table.add_row(*map(Text, row))
            console.print(table)
        for warning in comparison.warnings:
            console.print(Text(f"Not like for like: {warning}", style="yellow"))


def to_markdown(comparisons: Sequence[Comparison], by_problem: bool = False) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\|*`<\[])", r"\\\1", " ".join(text.split()))

    blocks = []
    for comparison in comparisons:
        blocks.append(f"### {escape(comparison.title)}")
        for header, *rows in _grids(comparison, by_problem):
            lines = [header, ["-"] * len(header), *rows]
            blocks.append("\n".join(f"| {' | '.join(map(escape, line))} |" for line in lines))
        blocks += [f"**Not like for like:** {escape(text)}" for text in comparison.warnings]
        machines = {o.hardware for e in comparison.entries for o in e.outcomes if o.hardware}
        if machines:
            blocks.append(f"Hardware: {escape('; '.join(sorted(machines)))}.")
    return "\n\n".join(blocks) + "\n"


def to_csv(comparisons: Sequence[Comparison]) -> str:
    """One row for each entry, with every digit."""
    import pandas as pd

    def as_text(value: object) -> object:
        # A spreadsheet runs a cell that starts like a formula.
        return f"'{value}" if isinstance(value, str) and value[:1] in "=+-@" else value

    rows = []
    for comparison in comparisons:
        for entry in comparison.entries:
            row = {"suite": comparison.suite, **comparison.conditions.model_dump()}
            row |= {"pipeline": entry.name, **entry.budget}
            row |= {"runs": len(entry.outcomes), "failures": entry.failures}
            for name, estimate in entry.figures.items():
                row[name] = estimate and estimate.value
                row[f"{name}_low"] = estimate and estimate.low
                row[f"{name}_high"] = estimate and estimate.high
            row["warnings"] = " ".join(comparison.warnings) or None
            rows.append({name: as_text(value) for name, value in row.items()})
    return pd.DataFrame(rows).to_csv(index=False, lineterminator="\n")


def to_json(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    def describe(entry: Entry) -> dict[str, Any]:
        return {
            "pipeline": entry.name,
            "budget": entry.budget,
            "runs": len(entry.outcomes),
            "failures": entry.failures,
            "recovered": sum(outcome.recovered for outcome in entry.outcomes),
        } | {name: estimate and asdict(estimate) for name, estimate in entry.figures.items()}

    return {
        "comparisons": [
            {
                "suite": comparison.suite,
                **comparison.conditions.model_dump(),
                "pipelines": [describe(entry) for entry in comparison.entries],
                "head_to_head": [asdict(pair) for pair in comparison.head_to_head],
                "warnings": comparison.warnings,
            }
            for comparison in comparisons
        ]
    }


def _grids(comparison: Comparison, by_problem: bool) -> list[Grid]:
    grids = [_summary(comparison.entries)]
    if comparison.head_to_head:
        grids.append(_head_to_head(comparison))
    if by_problem:
        grids.append(_by_problem(comparison.entries))
    return grids


def _summary(entries: list[Entry]) -> Grid:
    def says_something(name: str) -> bool:
        estimates = [estimate for entry in entries if (estimate := entry.figures[name])]
        return any(e.value for e in estimates) if name == "llm_calls" else bool(estimates)

    shown = [name for name in _COLUMNS if says_something(name)]
    grid = [["Pipeline", "Budget", "Runs", *(_COLUMNS[name][0] for name in shown)]]
    for entry in entries:
        runs = f"{len(entry.outcomes)}" + (f" ({entry.failures} failed)" if entry.failures else "")
        cells = [_cell(entry.figures[name], _COLUMNS[name][1]) for name in shown]
        grid.append([entry.name, describe_budget(entry.budget), runs, *cells])
    return grid


def _cell(estimate: Estimate | None, show: Callable[[float], str]) -> str:
    if estimate is None:
        return "–"
    if estimate.low is None or estimate.high is None:
        return show(estimate.value)
    low, high = show(estimate.low), show(estimate.high)
    return show(estimate.value) + ("" if low == high else f" ({low} to {high})")


def _head_to_head(comparison: Comparison) -> Grid:
    grid = [["Faster", "Slower", "Runs both solved", "Median seconds", "Ratio"]]
    for pair in comparison.head_to_head:
        (fast, faster), (slow, slower) = sorted(
            [(pair.first_seconds, pair.first), (pair.second_seconds, pair.second)]
        )
        seconds = f"{_amount(fast)} against {_amount(slow)}"
        ratio = f"{_amount(slow / fast)}×" if fast else "–"
        grid.append([faster, slower, str(pair.both_solved), seconds, ratio])
    return grid


def _by_problem(entries: list[Entry]) -> Grid:
    """For each problem, the median WMAPE over seeds and how many seeds recovered it."""

    def cell(entry: Entry, problem: str) -> str:
        runs = [outcome for outcome in entry.outcomes if outcome.trial.problem == problem]
        if not runs:
            return "–"
        words = [f"{sum(r.recovered for r in runs)}/{len(runs)} recovered"] * bool(
            runs[0].trial.truth
        )
        held = "test" if any("test" in run.errors for run in runs) else "train"
        for rows, title in [(held, "WMAPE"), ("ood", "OOD")]:
            if any(rows in run.errors for run in runs):
                values = [r.errors[rows].wmape if rows in r.errors else math.inf for r in runs]
                words.append(f"{title} {_amount(median(values))}")
        if failed := sum(run.failure is not None for run in runs):
            words.append(f"{failed} failed")
        return ", ".join(words)

    problems = dict.fromkeys(o.trial.problem for entry in entries for o in entry.outcomes)
    header = ["Problem", *(entry.name for entry in entries)]
    return [header, *([name, *(cell(entry, name) for entry in entries)] for name in problems)]
