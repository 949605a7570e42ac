"""The sentences and table cells that the terminal, the notebook and the web page share."""

import re
from typing import Any

from srframe.runs.record import Equation, Errors, Run
from srframe.tables.headers import split_header

_STOPS = {
    "exact": "the fit is exact",
    "time_limit": "the time limit was reached",
    "max_candidates": "the limit on candidates was reached",
    "noise_floor": "only noise seems to be left",
    "finished": "the pipeline had no more to propose",
    "interrupted": "it was interrupted",
    "failed": "a part failed",
}
_MOST_CONSTANTS = 40


def target_name(equation: Equation) -> str:
    return split_header(equation.formula.target)[0]


def effort(run: Run) -> str:
    ending = f"Stopped because {_STOPS[run.stop_reason]}." if run.stop_reason in _STOPS else ""
    return (
        f"{run.pipeline} tried {run.candidates:,} formulas ({run.unique:,} distinct) "
        f"in {run.seconds:.1f} s. {ending}"
    ).strip()


def model_use(run: Run) -> str | None:
    if not (llm := run.notes.get("llm")):
        return None
    rejected = ", ".join(f"{n} {why}" for why, n in llm.get("rejected", {}).items())
    return (
        f"Language model: {llm['calls']} calls, {llm['failures']} failed, "
        f"{llm['accepted']} accepted" + (f"; rejected: {rejected}." if rejected else ".")
    )


def explanations(run: Run) -> list[tuple[str, str]]:
    """What the pipeline said about its formula, as headings and texts."""
    said = []
    if parts := run.notes.get("parts"):
        said.append(("In named parts", str(parts["formula"])))
        for part in parts["parts"]:
            unit = f" [{part['unit']}]" if part.get("unit") else ""
            mark = " (model-written)" if part.get("model_written") else ""
            said.append(
                (f"{part['name']} = {part['formula']}{unit}", f"{part['explanation']}{mark}")
            )
    if commentary := run.notes.get("commentary"):
        said.append((f"On {commentary['formula']}", f"{commentary['text']} (model-written)"))
    return [(_rounded(heading), _rounded(text)) for heading, text in said]


def front_table(run: Run) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows of figures, without the formulas."""
    held = [name for name in ("validation", "test") if getattr(run.best, name)]
    headings = ["#", "Size", "RMSE", "R²", *(f"{name.capitalize()} RMSE" for name in held)]
    return headings, [
        [
            str(index),
            str(equation.complexity),
            f"{equation.train.rmse:.4g}",
            _r2(equation.train.r2),
            *(f"{getattr(equation, name).rmse:.4g}" for name in held),
        ]
        for index, equation in enumerate(run.front)
    ]


def error_lines(equation: Equation) -> list[str]:
    sets = {"Training": equation.train, "Validation": equation.validation, "Test": equation.test}
    return [f"{name}: {_errors(errors)}" for name, errors in sets.items() if errors]


def constants_table(equation: Equation, digits: int = 6) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of the formula's constants, without the columns that are empty."""
    constants = equation.constants()
    columns: dict[str, list[Any]] = {
        "Constant": [c.name for c in constants],
        "Group": [c.group for c in constants],
        "Value": [f"{c.value:.{digits}g}" for c in constants],
        "Standard error": [
            None if c.standard_error is None else f"{c.standard_error:.2g}" for c in constants
        ],
        "Unit": [c.unit for c in constants],
    }
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    rows = [[cell or "" for cell in row] for row in zip(*filled.values(), strict=True)]
    if len(rows) > _MOST_CONSTANTS:
        rest = f"and {len(rows) - _MOST_CONSTANTS:,} more"
        rows[_MOST_CONSTANTS:] = [[rest] + [""] * (len(filled) - 1)]
    return list(filled), rows


def _rounded(text: str) -> str:
    return re.sub(r"\d+\.\d{7,}(?:e[-+]\d+)?", lambda number: f"{float(number[0]):.6g}", text)


def _errors(errors: Errors) -> str:
    return (
        f"RMSE {errors.rmse:.4g}, R² {_r2(errors.r2)}, WMAPE {100 * errors.wmape:.3g}% "
        f"on {errors.rows:,} rows"
    )


def _r2(value: float) -> str:
    return f"{round(value, 6) + 0.0:.6f}" if value > -100 else f"{value:.3g}"
