"""The sentences and table cells that the terminal, the notebook and the web page share."""

import math
import re
from collections.abc import Callable
from typing import Any

from srframe.expr import number, to_display
from srframe.runs.measures import Errors
from srframe.runs.record import FITTED, Equation, Run
from srframe.tables.headers import split_header

_STOPS = {
    "exact": "the fit is exact",
    "time_limit": "the time limit was reached",
    "max_candidates": "the limit on candidates was reached",
    "noise_floor": "no more probable formula was turning up",
    "finished": "the pipeline had no more to propose",
    "interrupted": "it was interrupted",
    "failed": "a part failed",
}
_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "rmse": ("RMSE", "{:.4g}".format),
    "r2": ("R²", lambda value: _r2(value)),
    "wmape": ("WMAPE", lambda value: f"{100 * value:.3g}%"),
    "log_loss": ("Log-loss", "{:.4g}".format),
    "accuracy": ("Accuracy", "{:.1%}".format),
    "auc": ("AUC", "{:.3f}".format),
    "deviance": ("Deviance", "{:.4g}".format),
}
_MOST_CONSTANTS = 40


def target_name(equation: Equation) -> str:
    return split_header(equation.formula.target)[0]


def effort(run: Run) -> str:
    if run.stop_reason == FITTED:
        return ""
    ending = f"Stopped because {_STOPS[run.stop_reason]}." if run.stop_reason in _STOPS else ""
    return (
        f"{run.label} tried {run.candidates:,} formulas ({run.unique:,} distinct) "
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
    shown = _measures(run.best.train)
    has_loss = shown[0] == "rmse" and (
        run.noise not in (None, "absolute") or bool(run.ignored_rows)
    )
    headings = [
        "#",
        "Size",
        *(_MEASURES[measure][0] for measure in shown),
        *["Loss"] * has_loss,
        *(f"{name.capitalize()} {_within_text(shown[0])}" for name in held),
    ]
    return headings, [
        [
            str(index),
            str(equation.complexity),
            *(_figure(equation.train, measure) for measure in shown),
            *([f"{equation.loss:.3g}"] if has_loss else []),
            *(_figure(getattr(equation, name), shown[0]) for name in held),
        ]
        for index, equation in enumerate(run.front)
    ]


def rivals_table(
    run: Run, most: int | None = None
) -> tuple[list[Equation], list[str], list[list[str]]]:
    """The likeliest rivals and every guess, with the headings and the rows of their figures."""
    shown = [
        each for rank, each in enumerate(run.rivals) if each.is_guess or rank < (most or rank + 1)
    ]
    measure = _measures(run.best.train)[0]
    rows = [
        [
            str(run.equations.index(each)),
            _share(each.probability or 0),
            _figure(each.train, measure),
        ]
        for each in shown
    ]
    return (shown if len(shown) > 1 else []), ["#", "Probability", _MEASURES[measure][0]], rows


def form_name(run: Run, equation: Equation) -> str:
    is_marked = equation.is_guess and run.stop_reason != FITTED
    return ", ".join(filter(None, [equation.law, "your guess" * is_marked]))


def title(equation: Equation) -> str:
    return equation.law[:1].upper() + equation.law[1:] or "Form"


def named_form(equation: Equation) -> str | None:
    """The formula with its constants' names, where it has any."""
    if not any(leaf.name for leaf in equation.formula.explicit.constants):
        return None
    heading = "Form" if named_values(equation) else title(equation)
    return f"{heading}: {equation.formula.display(equation.digits, named=True)}"


def named_values(equation: Equation) -> str | None:
    """Such as "Michaelis-Menten: Vmax = 47.0 ± 1.1 µM/min, Km = 3.70 ± 0.21 mM"."""
    constants = equation.constants()
    if not (equation.law and constants) or any(each.group is not None for each in constants):
        return None
    values = (
        f"{each.name} = {_measured(each.value, each.standard_error)}"
        + (f" {each.unit}" if each.unit not in (None, "", "1") else "")
        for each in constants
    )
    return f"{title(equation)}: {', '.join(values)}"


def roundings(equation: Equation) -> list[str]:
    return [
        f"The {each['meaning']} {to_display(number(each['value']))} is rounded from "
        f"{_with_error(each['fitted'], each['standard_error'])}."
        for each in equation.rounded
    ]


def verdict(run: Run) -> str:
    """Why the formula was chosen, and how probable it is."""
    share = run.best.probability
    has_rivals = share is not None and len(run.rivals) > 1
    return run.reason + (f" Its probability is {_share(share)}." if has_rivals and share else "")


def error_lines(equation: Equation) -> list[str]:
    sets = {"Training": equation.train, "Validation": equation.validation, "Test": equation.test}
    return [f"{name}: {_errors(errors)}" for name, errors in sets.items() if errors]


def constants_table(equation: Equation, digits: int = 6) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of the formula's constants, without the columns that are empty."""
    constants = equation.constants()
    columns: dict[str, list[Any]] = {
        "Constant": [c.name for c in constants],
        "Meaning": [c.meaning for c in constants],
        "Group": [c.group for c in constants],
        "Value": [f"{c.value:.{max(digits, equation.digits)}g}" for c in constants],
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


def _share(value: float) -> str:
    return f"{value:.0%}" if 0.005 <= value <= 0.995 else ">99%" if value > 0.5 else "<1%"


def _with_error(value: float, error: float) -> str:
    digits = max(math.ceil(math.log10(abs(value) / error)), 0) + 2 if error > 0 and value else 6
    return f"{value:.{digits}g} ± {error:.2g}"


def _measured(value: float, error: float | None) -> str:
    """The error to two digits, and the value to the same place."""
    if not error or not 1e-7 * abs(value) < error < math.inf:
        return f"{value:.6g}"
    power = math.floor(math.log10(max(abs(value), error)))
    power = 0 if -3 <= power <= 5 else power
    places = 1 - math.floor(math.log10(error)) + power
    pair = " ± ".join(
        f"{round(each / 10.0**power, places):.{max(places, 0)}f}" for each in (value, error)
    )
    return f"({pair})e{power}" if power else pair


def _rounded(text: str) -> str:
    return re.sub(r"\d+\.\d{7,}(?:e[-+]\d+)?", lambda number: f"{float(number[0]):.6g}", text)


def _errors(errors: Errors) -> str:
    shown = _measures(errors)
    shown += ["wmape"] * ("rmse" in shown)
    figures = ", ".join(f"{_within_text(name)} {_figure(errors, name)}" for name in shown)
    return f"{figures} on {errors.rows:,} rows"


def _measures(errors: Errors) -> list[str]:
    """Those that suit the target, the main one first."""
    if errors.log_loss is not None:
        return ["log_loss", "accuracy", "auc"]
    return ["deviance"] * (errors.deviance is not None) + ["rmse", "r2"]


def _figure(errors: Errors, measure: str) -> str:
    return _MEASURES[measure][1](getattr(errors, measure))


def _within_text(measure: str) -> str:
    heading = _MEASURES[measure][0]
    return heading if heading.isupper() else heading.lower()


def _r2(value: float) -> str:
    return f"{round(value, 6) + 0.0:.6f}" if value > -100 else f"{value:.3g}"
