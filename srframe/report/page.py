"""A run as HTML: a self-contained page with no script, and a fragment for notebooks."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
import numpy as np
from latex2mathml.converter import convert
from markupsafe import Markup, escape

from srframe.expr import Expression, to_latex, to_python, variable
from srframe.report import wording
from srframe.report.picking import picked
from srframe.runs import storage
from srframe.runs.record import Equation, Run

_PLAIN_NAME = re.compile(r"[A-Za-z]+_?[A-Za-z0-9]*")


def render_page(runs: Sequence[Run], index: int | None = None) -> str:
    runs = [picked(run, index) for run in runs]
    return _template("page.html").render(
        runs=[(run, _images(run, f"layer{k}")) for k, run in enumerate(runs)]
    )


def render_front(runs: Sequence[Run]) -> str:
    return _template("notebook.html").render(runs=runs)


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("srframe.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "wording": wording,
        "typeset": _typeset,
        "python": to_python,
        "zip": zip,
    }
    return environment.get_template(name)


def _typeset(equation: Equation, with_target: bool = False, named: bool = False) -> Markup:
    """MathML, which browsers typeset by themselves."""
    texts: list[str] = []
    shown, names = equation.formula.shown(named)

    def latex(expression: Expression, names: dict[str, str]) -> str:
        # The converter does not escape what it is given, so a user's text goes in afterwards.
        safe = {}
        for symbol, name in names.items():
            safe[symbol] = name if _PLAIN_NAME.fullmatch(name) else f"@{len(texts)}@"
            texts.append(name)
        source = to_latex(expression, safe, max(equation.digits, 5 if with_target else 4))
        return source.replace(r"\mathrm", r"\text").replace(r"\_", "_")

    source = latex(shown, {leaf.name: leaf.name for leaf in shown.walk() if leaf.name} | names)
    if with_target:
        source = f"{latex(variable('y'), {'y': wording.target_name(equation)})} = {source}"
    mathml = convert(source, display="block")
    return Markup(re.sub(r"@(\d+)@", lambda match: escape(texts[int(match[1])]), mathml))


def _images(run: Run, tag: str) -> list[tuple[str, Markup]]:
    """Matplotlib escapes the text that it writes into an SVG."""
    from srframe.report.plots import figures

    return [
        (caption, Markup(svg)) for caption, svg in figures(run, _rows_to_draw(run), tag).items()
    ]


def _rows_to_draw(run: Run) -> dict[str, Any]:
    from srframe.problem.study import HeldRows
    from srframe.report.plots import MOST_POINTS

    if run.folder is None or not (run.folder / storage.STUDY).exists():
        return {}
    saved = storage.read(run.folder / storage.STUDY)
    rows = HeldRows(*(saved["problem"][name] for name in HeldRows._fields))
    held, test = saved["study"]["held_out"], saved["study"]["test"]
    lines = saved["study"].get("lines")
    ignored = np.isin(np.arange(1, len(rows.y) + 1) if lines is None else lines, run.ignored_rows)
    roles = {"training": (rows, ~ignored if held is None else ~held & ~ignored)}
    if ignored.any():
        roles["ignored"] = rows, ignored
    if held is not None:
        roles["validation"] = rows, held & ~ignored
    if test is not None:
        roles["test"] = HeldRows(*test), np.ones(len(test[1]), dtype=bool)
    drawn = {}
    for role, (source, marked) in roles.items():
        taken = np.random.default_rng(0).permutation(np.flatnonzero(marked))[:MOST_POINTS]
        drawn[role] = HeldRows._make(None if part is None else part[taken] for part in source)
    return drawn
