"""A formula as source code that needs no srframe. Column names appear only as quoted text."""

import json
from collections.abc import Callable, Collection, Mapping

from srframe.errors import InputError
from srframe.expr import OPERATORS, Dialect, Expression, evaluate, number, to_infix, variable
from srframe.expr.operators import BUILT_IN
from srframe.expr.printing import every_digit, latex_name
from srframe.report.spreadsheet import to_spreadsheet
from srframe.runs.formula import Formula
from srframe.tables.headers import split_header, symbols_for

SHEETS = ("excel", "spreadsheet")
_NUMPY_NAMES = {
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "Min": "minimum",
    "Max": "maximum",
}
_TORCH_NAMES = {"Min": "minimum", "Max": "maximum"}
_IN_SCIPY = ("gamma", "erf")
_C_NAMES = {"abs": "fabs", "gamma": "tgamma", "Min": "fmin", "Max": "fmax", "Heaviside": "step"}
_C_STEP = "static double step(double x) { return 0.5 + 0.5*((x > 0) - (x < 0)); }"
_TORCH_GAMMA = """
def gamma(x):
    sign = torch.where(x > 0, 1.0, torch.sign(torch.sin(torch.pi * x)))
    return sign * torch.exp(torch.lgamma(x))

"""


def export(
    formula: Formula,
    language: str,
    digits: int | None = None,
    cells: Mapping[str, str] | None = None,
) -> str:
    """`digits` rounds LaTeX, and code keeps every digit. `cells` places a spreadsheet's inputs."""
    if language == "latex":
        return _latex(formula, digits)
    if language not in _WRITERS:
        raise InputError(f"Unknown format {language!r}. Choose from latex, {', '.join(_WRITERS)}.")
    opaque = formula.explicit.operators - {entry.name for entry in BUILT_IN}
    if opaque and not (language == "sympy" and all(OPERATORS[op].sympy for op in opaque)):
        raise InputError(
            f"The operator {min(opaque)!r} is a Python function, which cannot be written as "
            f"{language} source. Define it by a formula instead."
        )
    return to_spreadsheet(formula, cells) if language in SHEETS else _WRITERS[language](formula)


def _python(formula: Formula) -> str:
    taken = {"np", "scipy", "group", "GROUPS", "LEVELS", *formula.group_constants}
    names = _python_names(formula, taken)
    stems = symbols_for([c.header for c in formula.categories], {*taken, *names.values()})
    labelled = dict(zip(formula.categories, stems, strict=True))
    given = [labelled.get(formula.category_of.get(s), name) for s, name in names.items()]  # type: ignore[arg-type]
    arguments = ", ".join(dict.fromkeys(given))

    def function(op: str) -> str:
        return f"scipy.special.{op}" if op in _IN_SCIPY else f"np.{_NUMPY_NAMES.get(op, op)}"

    code = to_infix(_with_signs(formula.explicit), Dialect(function=function, names=names))
    if not formula.explicit.variables and names:
        code += f" + np.zeros(np.shape({given[0]}))"
    lines = ["import numpy as np"]
    lines += ["import scipy.special"] * bool(formula.explicit.operators.intersection(_IN_SCIPY))
    lines += ["", *_legend(formula, names, "#")]
    body = [f"{n} = np.asarray({n}, dtype=np.float64)" for n in names.values() if n in given]
    levels = {labelled[c]: {x: k for k, x in enumerate(c.levels)} for c in formula.used_categories}
    lines += [f"LEVELS = {levels!r}  # Any other label raises KeyError."] * bool(levels)
    for category in formula.used_categories:
        name = labelled[category]
        body.append(
            f"{name} = np.vectorize(LEVELS[{name!r}].__getitem__)(np.asarray({name}).astype(str))"
        )
        body += [
            f"{names[symbol]} = 1.0*({name} == {place})"
            for place, symbol in enumerate(category.symbols)
            if symbol in formula.explicit.variables
        ]
    if formula.group_constants:
        arguments += ", group"
        positions = {label: place for place, label in enumerate(formula.group_labels)}
        lines.append(f"GROUPS = {positions!r}")
        body.append("group = np.vectorize(GROUPS.__getitem__)(np.asarray(group).astype(str))")
        body += [f"{name} = np.array({values})[group]" for name, values in _per_group(formula)]
    lines += ["", "", f"def predict({arguments}):"]
    return "\n".join(lines + [f"    {line}" for line in (*body, f"return {code}")])


def _sympy(formula: Formula) -> str:
    names = _python_names(formula, {"sp", "distribute", "expression", *formula.group_constants})

    def exact(value: float) -> str:
        is_plain = (2 * value).is_integer() and abs(value) < 1e6
        return f"sp.Rational({every_digit(value)})" if is_plain else f'sp.Float("{value!r}", 17)'

    code = to_infix(
        formula.explicit, Dialect(exact, lambda op: f"sp.{OPERATORS[op].sympy or op}", names)
    )
    symbols = {**names, **{name: name for name in formula.group_constants}}
    lines = ["import sympy as sp", "from sympy.core.parameters import distribute", ""]
    lines += _legend(formula, names, "#")
    lines += [f"{name} = sp.Symbol({symbol!r})" for symbol, name in symbols.items()]
    lines += ["with distribute(False):", f"    expression = {code}"]
    if formula.group_constants:
        lines.append(f"group_constants = {formula.group_constants!r}")
    return "\n".join(lines)


def _c(formula: Formula) -> str:
    # An array, because any column's name may be a keyword or a macro in C.
    names = {symbol: f"x[{place}]" for place, symbol in enumerate(formula.symbols)}
    lines = ["#include <math.h>", "", *_legend(formula, names, "//")]
    arguments, body = "const double x[]", []
    if formula.group_constants:
        arguments += ", int group"
        lines += [f"// group {i}: {json.dumps(g)}" for i, g in enumerate(formula.group_labels)]
    for place, (name, values) in enumerate(_per_group(formula)):
        names[name] = f"c{place}[group]"
        body.append(f"static const double c{place}[] = {{{', '.join(map(repr, values))}}};")
    if not formula.explicit.variables:
        body.append("(void)x;")
    dialect = Dialect(repr, lambda op: _C_NAMES.get(op, op), names, power_is_call=True)
    code = to_infix(formula.explicit, dialect)
    lines += [_C_STEP] * ("Heaviside" in formula.explicit.operators)
    lines += [f"double predict({arguments})", "{"]
    return "\n".join(lines + [f"    {line}" for line in (*body, f"return {code};")] + ["}"])


def _torch(formula: Formula) -> str:
    names = {symbol: f"X[..., {place}]" for place, symbol in enumerate(formula.symbols)}
    lines = ["import torch", "", *_legend(formula, names, "#")]
    if formula.group_constants:
        lines.append(f"GROUPS = {list(formula.group_labels)!r}  # `group` holds positions in this.")
    values: dict[object, object] = {}

    def as_tensor(node: Expression) -> Expression:
        if node.args and all(arg.op == "number" for arg in node.args):
            return number(float(evaluate(node, {})))  # torch's functions take no plain numbers.
        if node.op in _TORCH_NAMES:
            tensors = (
                variable(f"X.new_tensor({a.value!r})") if a.op == "number" else a for a in node.args
            )
            return node._replace(args=tuple(tensors))
        if node.op != "constant":
            return node
        key = node.name or len(values)
        values[key] = list(node.value) if isinstance(node.value, tuple) else node.value
        index = "[group]" if isinstance(node.value, tuple) else ""
        return variable(f"self.constants[{list(values).index(key)}]{index}")

    expression = _with_signs(formula.explicit.transform(as_tensor))
    code = to_infix(
        expression,
        Dialect(
            function=lambda op: op if op == "gamma" else f"torch.{_TORCH_NAMES.get(op, op)}",
            names=names,
        ),
    )
    if not formula.explicit.variables:
        code += " + X.new_zeros(X.shape[:-1])"
    helper = _TORCH_GAMMA if "gamma" in expression.operators else ""
    return "\n".join(lines) + (
        f"\n\n{helper}\n"
        "class Formula(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        f"        values = {list(values.values())}\n"
        "        self.constants = torch.nn.ParameterList(\n"
        "            torch.tensor(value, dtype=torch.float64) for value in values\n"
        "        )\n\n"
        f"    def forward(self, X{', group' if formula.group_constants else ''}):\n"
        "        X = X.to(torch.float64)\n"
        f"        return {code}"
    )


def _latex(formula: Formula, digits: int | None) -> str:
    lines = [f"{latex_name(split_header(formula.target)[0])} = {formula.latex(digits)}"]
    lines += [f"% {name}: {json.dumps(values)}" for name, values in formula.group_constants.items()]
    return "\n".join(lines)


def _with_signs(expression: Expression) -> Expression:
    """Steps written with the sign function, which takes one argument in every library."""
    return expression.transform(
        lambda node: 0.5 + 0.5 * node._replace(op="sign") if node.op == "Heaviside" else node
    )


def _python_names(formula: Formula, taken: Collection[str]) -> dict[str, str]:
    reserved = {*taken, "__debug__"}
    return dict(zip(formula.symbols, symbols_for(list(formula.symbols), reserved), strict=True))


def _legend(formula: Formula, names: dict[str, str], mark: str) -> list[str]:
    quote = repr if mark == "#" else json.dumps
    target = quote(formula.target)
    if formula.outcomes:
        target = f"the probability that {target} is {quote(formula.outcomes[1])}"
    meanings = {symbol: quote(column) for symbol, column in formula.symbols.items()} | {
        symbol: f"1 where {quote(category.header)} is {quote(category.marked[symbol])}, else 0"
        for symbol, category in formula.category_of.items()
    }
    return [f"{mark} Predicts {target} from:"] + [
        f"{mark}   {names[symbol]}: {meaning}" for symbol, meaning in meanings.items()
    ]


def _per_group(formula: Formula) -> list[tuple[str, list[float]]]:
    return [(name, list(values.values())) for name, values in formula.group_constants.items()]


_WRITERS: dict[str, Callable[[Formula], str]] = {
    "python": _python,
    "sympy": _sympy,
    "c": _c,
    "torch": _torch,
    **dict.fromkeys(SHEETS, to_spreadsheet),
}
