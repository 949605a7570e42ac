"""Writes docs/reference.md from the docstrings: python tests/reference.py"""

import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

from srframe.expr.operators import BUILT_IN, SPELLINGS

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
# For each module, its names. A class lists the members after its colon.
PUBLIC = {
    "srframe.expr": [
        "Expression: walk with_subtrees transform substitute with_values size depth variables "
        "constants",
        *("variable", "number", "constant", "call", "parse", "evaluate"),
    ],
    "srframe.core": [
        "Part: setup state restore nominate conclude close",
        "Proposer: propose observe seed",
        "Calibrator: calibrate polish",
        "Scorer: score",
        "Memory: unseen record recall",
        "Selector: select",
        "Context: fit score admits notify service",
        "Budget: seconds_left candidates_left stop spend",
        "Batch: of take on keys sizes",
        "Fits: measure",
        "Scored: best take",
        *("Candidate", "Selection", "Rival", "RunOptions", "Pipeline"),
    ],
    "srframe.problem.problem": ["Problem: from_arrays parse batch predict"],
    "srframe.runs": ["solve", "Result"],
    "srframe.kernels": ["fit", "predict", "Effort"],
}


def entry(name, thing):
    is_value = isinstance(thing, property | cached_property)
    if inspect.isclass(thing):
        fields = [*getattr(thing, "model_fields", inspect.get_annotations(thing))]
        name += f"({', '.join(fields)})" if fields and not hasattr(thing, "Settings") else ""
    elif not is_value:
        parameters = inspect.signature(thing).parameters.values()
        plain = (each.replace(annotation=each.empty) for each in parameters if each.name != "self")
        name += f"({', '.join(map(str, plain))})"
    text = inspect.cleandoc(thing.__doc__).partition(">>>")[0]
    return f"`{name}`", re.sub(r"\s+", " ", text).strip()


def page():
    lines = [
        "# Reference",
        "",
        "What a [plugin](plugins.md) uses. `python tests/reference.py` writes this page.",
    ]
    for module, names in PUBLIC.items():
        lines += ["", f"## `{module}`", ""]
        for name, _, members in (each.partition(":") for each in names):
            thing = getattr(import_module(module), name)
            lines.append("- **{}** {}".format(*entry(name, thing)))
            lines += ["  - {} {}".format(*entry(m, getattr(thing, m))) for m in members.split()]
    lines += [
        "",
        "## Operators",
        "",
        "The names that `call` takes, and that `Expression.op` and `context.operators` hold.",
        "",
    ]
    for arity in (2, 1):
        names = (each.name for each in BUILT_IN if each.arity == arity)
        lines.append(f"- `OPERATORS[name].arity` is {arity}: " + ", ".join(f"`{n}`" for n in names))
    spelled = ", ".join(f"`{text}` for `{name}`" for text, name in SPELLINGS.items())
    return "\n".join([*lines, f"- Formulas and `--operators` also take {spelled}.", ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
