import json
import pickle

import numpy as np
import pytest
import sympy
from formulas import NAMES, random_columns, random_formula, steady_rows

from srframe.errors import InputError
from srframe.expr import (
    ParseError,
    constant,
    evaluate,
    from_data,
    from_sympy,
    operator_names,
    parse,
    to_data,
    to_display,
    to_latex,
    to_python,
    to_sympy,
    variable,
)


@pytest.mark.parametrize("seed", range(4))
def test_printed_text_means_the_same_to_our_parser_and_to_sympy(seed):
    rng, checked = np.random.default_rng(seed), 0
    for _ in range(40):
        formula, columns = random_formula(rng, depth=3), random_columns(rng)
        rows, values = steady_rows(formula, columns), evaluate(formula, columns)
        if not rows.any():
            continue
        text, row = to_python(formula), int(rows.argmax())
        np.testing.assert_array_equal(evaluate(parse(text, NAMES), columns)[rows], values[rows])
        point = {name: column[row] for name, column in columns.items()}
        for symbolic in (sympy.sympify(text), to_sympy(formula)):
            assert complex(symbolic.subs(point).evalf()) == pytest.approx(values[row], rel=1e-7)
        checked += 1
    assert checked > 15


def test_sympy_formulas_come_back():
    formula = from_sympy(sympy.sympify("Abs(x)**2*erf(y)/3 - pi*sqrt(z) + x*y*z"))
    assert evaluate(formula, {"x": -2.0, "y": 0.5, "z": 4.0}) == pytest.approx(-9.589186)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("x +", "syntax"),
        ("2x", "syntax"),
        ("x.real", "syntax"),
        ("'x'", "syntax"),
        ("x[0]", "syntax"),
        ("lambda: 1", "syntax"),
        ("x if y else z", "syntax"),
        ("sin(x, y)", "syntax"),
        ("x\0", "syntax"),
        ("?", "syntax"),
        ("True", "syntax"),
        ("open(x)", "unknown function"),
        ("speed", "unknown name"),
        ("9**9**9**9", "not finite"),
        ("1e999", "not finite"),
        ("(" * 3000 + "x" + ")" * 3000, "too deep"),
        ("+".join("x" * 500), "too large"),
        ("x" * 10_000, "too large"),
        ("+".join(f"c{k}" for k in range(70)), "too large"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_text_is_refused_with_a_reason(text, reason):
    with pytest.raises(ParseError) as refusal:
        parse(text, NAMES)
    assert refusal.value.reason == reason


def test_random_text_is_parsed_or_refused():
    rng, pieces = np.random.default_rng(0), [*"xyz()+-*/^., 12e_[]'", "sin", "c0", "**", "pi"]
    accepted = 0
    for _ in range(3000):
        try:
            accepted += parse("".join(rng.choice(pieces, rng.integers(1, 7))), NAMES).size > 0
        except ParseError:
            continue
    assert 100 < accepted < 2000


def test_usual_spellings_are_understood():
    formula = parse("2×µ^2 − ln(µ) + log10(100) + pow(µ, 0)", ["µ"])
    assert evaluate(formula, {"µ": 3.0}) == pytest.approx(21 - np.log(3))


def test_only_the_display_rounds():
    formula = constant(value=1e16 + 2) * variable("x") - parse("0.07957747154594767*y")
    assert to_python(formula) == "1.0000000000000002e+16*x - y/(4*pi)"
    assert to_display(formula, {"x": "wind speed"}) == "1e+16*wind speed - y/(4*π)"


def test_names_stay_text_in_latex():
    text = to_latex(parse("x/sqrt(theta_1)"), {"x": r"\input{a} 5%"})
    assert text == r"\frac{\mathrm{\backslash{}input\{a\}\ 5\%}}{\sqrt{\theta_{1}}}"


def test_named_constants_share_a_value_and_groups_have_their_own():
    formula = parse("c0*x + c0 + c1").with_values([2.0, (10.0, 20.0)])
    assert evaluate(formula, {"x": np.ones(2)}, np.array([1, 0])).tolist() == [24, 14]
    assert from_data(json.loads(json.dumps(to_data(formula)))) == formula
    assert pickle.loads(pickle.dumps(formula)) == formula


def test_operator_lists():
    assert operator_names(["+", " ×", "EXP", "^", "+"]) == ("add", "mul", "exp", "pow")
    with pytest.raises(InputError, match="bessel"):
        operator_names(["bessel"])
