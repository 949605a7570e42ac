"""Every export is run or compiled, and must give the numbers that `predict` gives."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from srframe.expr import call, constant, number, parse, variable
from srframe.expr.operators import BUILT_IN
from srframe.report.exports import export
from srframe.runs.formula import Formula
from srframe.tables.headers import symbols_for

AWKWARD = ["N", "S", "I", "beta", "gamma", "pi", "exp", "class", "c0", "np", "sp", "int", "温度"]
AWKWARD += ['wind "speed" */ \\', "x\nraise SystemExit", "self", "torch", "group", "X"]
x, z = variable("x"), variable("z")


def plain(expression, **groups):
    return Formula(expression, "y", {"x": "x", "z": "z"}, **groups)


def awkward_names():
    symbols = symbols_for(AWKWARD)
    terms = [constant(value=place + 1.5) * variable(s) for place, s in enumerate(symbols)]
    total = call("exp", 0.01 * sum(terms[1:], terms[0])) * np.pi
    return Formula(total, "y\n*/", dict(zip(symbols, AWKWARD, strict=True)))


def every_operator():
    terms = [call(entry.name, *[x, z][: entry.arity]) for entry in BUILT_IN]
    return plain(sum(terms, call("gamma", -x) - -z - constant(value=-2.0) * z))


FORMULAS = {
    "every operator": every_operator(),
    "awkward names": awkward_names(),
    "cancelling": plain(
        constant(value=1.2345678901234567e15) * (x + 1e-3) / x - 1.2345678901234562e15
    ),
    "whole numbers": plain(parse("1/2*x + 2**(-1)*z + sqrt(2) - (-3)**2", ["x", "z"])),
    "a constant": plain(constant(value=1e-30)),
    "a number": plain(number(2)),
    "groups": plain(
        constant(value=(1.5, -2.5)) * x + constant("k", (3.0, 4.0)) * z / constant("m", 0.3),
        group="run",
        group_labels=("7", 'b"\n'),
    ),
}


def run_python(source, formula, X, groups, tmp_path):
    exec(source, scope := {})  # noqa: S102
    labels = [] if groups is None else [[formula.group_labels[g] for g in groups]]
    return scope["predict"](*X.T, *labels)


def run_sympy(source, formula, X, groups, tmp_path):
    import sympy

    exec(source, scope := {})  # noqa: S102
    results = []
    for place, row in enumerate(X):
        values = dict(zip(formula.symbols, row, strict=True))
        for name, by_group in scope.get("group_constants", {}).items():
            values[name] = by_group[formula.group_labels[groups[place]]]
        exact = {sympy.Symbol(name): sympy.Float(value, 30) for name, value in values.items()}
        results.append(float(scope["expression"].xreplace(exact)))
    return results


def run_c(source, formula, X, groups, tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    (tmp_path / "f.c").write_text(source + "\n")
    command = "cc -std=c99 -Wall -Wextra -Werror -shared -fPIC f.c -o f.so -lm"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    predict = ctypes.CDLL(str(tmp_path / "f.so")).predict
    predict.restype = ctypes.c_double
    extras = [[]] * len(X) if groups is None else [[int(group)] for group in groups]
    return [predict(row.ctypes, *extra) for row, extra in zip(X, extras, strict=True)]


def run_torch(source, formula, X, groups, tmp_path):
    import torch

    exec(source, scope := {})  # noqa: S102
    extra = [] if groups is None else [torch.tensor(groups)]
    return scope["Formula"]()(torch.tensor(X), *extra).detach().numpy()


@pytest.mark.parametrize("run", [run_python, run_sympy, run_c, run_torch])
@pytest.mark.parametrize("case", FORMULAS)
def test_an_export_equals_predict(case, run, tmp_path):
    formula = FORMULAS[case]
    X = np.random.default_rng(0).uniform(0.1, 0.9, (4, len(formula.symbols)))
    groups = np.array([0, 1, 1, 0]) if formula.group_labels else None
    source = export(formula, run.__name__.removeprefix("run_"))
    expected = formula.predict(X, groups)
    assert np.isfinite(expected).all()
    values = run(source, formula, X, groups, tmp_path)
    assert np.shape(values) == (4,)
    np.testing.assert_allclose(values, expected, rtol=1e-12)


def test_python_export_takes_integers_whose_product_overflows():
    exec(export(plain(x * z), "python"), scope := {})  # noqa: S102
    assert scope["predict"](np.array([2**40]), np.array([2**40])).tolist() == [2.0**80]


def test_latex_keeps_every_digit_unless_asked_and_escapes_names():
    formula = Formula(constant(value=365.2563630041) * x**1.5, "P [day]", {"x": "50% a_b [AU]"})
    assert export(formula, "latex") == r"P = 365.2563630041 \, {\mathrm{50\%\ a\_b}}^{1.5}"
    assert export(formula, "latex", digits=4).startswith(r"P = 365.3 \,")


def test_predict_in_blocks_and_threads_equals_numpy():
    X = np.random.default_rng(0).uniform(1, 2, (400_003, 2))
    assert (plain(call("sin", x) / z).predict(X, jobs=2) == np.sin(X[:, 0]) / X[:, 1]).all()
