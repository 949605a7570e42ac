import numpy as np
import pytest
import sympy
from formulas import ALL, ARITHMETIC, NAMES, random_columns, random_formula, steady_rows

from srframe.expr import (
    DEFAULT_OPERATORS,
    OPERATORS,
    Algebra,
    call,
    canonical,
    derivative,
    evaluate,
    parse,
    to_sympy,
    variable,
)
from srframe.expr.rewrites import rewrites

COMMON = (*ARITHMETIC * 4, "pow", "sqrt", "square", "exp", "log", "sin", "cos", "abs", "neg")


@pytest.mark.parametrize(("low", "positive"), [(-2.0, ()), (0.1, NAMES)])
def test_canonical_forms_and_rewrites_keep_the_value(low, positive):
    rng, algebra, rewritten = np.random.default_rng(1), Algebra(positive=positive), 0
    for _ in range(300):
        formula, columns = random_formula(rng, COMMON), random_columns(rng, low=low)
        rows, short = steady_rows(formula, columns), algebra.simplify(formula)
        forms = [short, *(rewrite() for rewrite in rewrites(algebra, short)[:4])]
        rewritten += len(forms) > 1
        for form in forms:
            np.testing.assert_allclose(
                evaluate(form, columns)[rows],
                evaluate(formula, columns)[rows],
                1e-5,
                1e-6,
                err_msg=f"{formula} -> {form}",
            )
    assert rewritten > 50


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x*(y*z) + 1", "1 + z*x*y"),
        ("x - (y - z)", "z + x - y"),
        ("sqrt(x**4)", "x*x"),
        ("sqrt(x*x)", "abs(x)"),
        ("x/y/z", "x/(z*y)"),
        ("x*x*x/x", "square(x)"),
        ("exp(x)*exp(y)", "exp(y + x)"),
        ("sin(x + pi/2)", "cos(-x)"),
        ("(2*x + 2*y)/2", "x + y"),
    ],
)
def test_equal_formulas_have_one_form(first, second):
    assert canonical(parse(first)) == canonical(parse(second))


def test_a_sum_may_meet_its_own_negative():
    formula, point = parse("-2*(x - 1)*sqrt(1 - x)"), {"x": 0.3}
    assert evaluate(canonical(formula), point) == pytest.approx(evaluate(formula, point))


def test_no_rewrite_takes_a_root_of_what_may_be_negative():
    algebra, point = Algebra(), {"x": -3.0}
    options = rewrites(algebra, algebra.simplify(parse("x/(x + 0.9)**2")))
    assert options
    assert [evaluate(rewrite(), point) for rewrite in options] == pytest.approx(
        [-3 / 2.1**2] * len(options)
    )


def test_roots_of_squares_need_a_positive_input():
    formula = parse("sqrt(x**2)")
    assert str(Algebra(DEFAULT_OPERATORS).simplify(formula)) == "sqrt(x**2)"
    assert str(Algebra(DEFAULT_OPERATORS, ["x"]).simplify(formula)) == "x"


def test_only_allowed_operators_are_written():
    short = Algebra(["add", "mul"]).simplify(parse("x*x*2*y*x + -3*y + y"))
    assert short.operators == {"add", "mul"}
    assert sympy.expand(to_sympy(short)) == sympy.sympify("2*x**3*y - 2*y")


@pytest.mark.parametrize("name", ALL)
def test_derivatives_agree_with_sympy(name):
    formula = call(name, *map(variable, NAMES[: OPERATORS[name].arity]))
    point = {"x": 0.3, "y": 0.8}
    for symbol in formula.variables:
        real = {sympy.Symbol(key): sympy.Symbol(key, real=True) for key in point}
        expected = to_sympy(formula).subs(real).diff(real[sympy.Symbol(symbol)])
        expected = expected.subs({real[sympy.Symbol(key)]: value for key, value in point.items()})
        assert evaluate(derivative(formula, symbol), point) == pytest.approx(float(expected))
