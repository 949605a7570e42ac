import pytest
import sympy

from srframe.bench.judge import Truth, count_nodes, judge
from srframe.bench.ranges import Input
from srframe.expr import parse


def truth_of(formula, low=1.0, high=3.0):
    expression = parse(formula)
    return Truth(expression, tuple(Input(n, low, high) for n in sorted(expression.variables)))


@pytest.mark.parametrize(
    ("truth", "formula"),
    [
        ("x*(y + 2)", "2*x + y*x"),
        ("sin(2*x)", "2*sin(x)*cos(x)"),
        ("cos(x)", "sin(x + 1.5707963267948966)"),
        ("tanh(x*y)", "1 - 2/(exp(2*x*y) + 1)"),
        ("1/(1/x + 1/y)", "x*y/(x + y)"),
        ("log(x/y)", "log(x) - log(y)"),
        ("x/(4*pi*y**2)", "0.07957747154594767*x/y**2"),
        ("2.5**x", "exp(0.9162907318741551*x)"),
        ("6.6e-34*x/y", "x/(1.5151515151515152e33*y)"),
        ("y/sqrt(1 - x**2/10)", "y*(1 - 0.1*x*x)**-0.5"),  # Not finite in part of the wider box.
    ],
)
def test_accepts_equal_forms(truth, formula):
    assert judge(formula, truth_of(truth)).recovered


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(
    ("truth", "formula"),
    [
        ("sin(x/10)", "0.1*x - 0.00016666666666666666*x**3 + 8.333333333333334e-8*x**5"),
        ("exp(x/10)", "(1200 + 60*x + x**2)/(1200 - 60*x + x**2)"),
        ("log(1 + x/20)", "x*(120 + x)/(2400 + 80*x)"),
        ("x*y", "x*y + 1e-6*x + 1e-6*y"),
        ("x/(y + 3)", "x/(y + 3) + 1e-5*sin(x) + 1e-4"),
        ("x*y", "x"),
        ("sqrt((x - 0.9)**2)*y", "(x - 0.9)*y"),  # Equal on the training box only.
    ],
)
def test_refuses_near_misses(truth, formula, refit):
    assert not judge(formula, truth_of(truth), refit).recovered


@pytest.mark.parametrize(
    ("truth", "formula"),
    [
        ("2.5*x*y", "2.5000001*x*y"),
        ("x*y", "x*y + 1e-7"),
        ("3.1e-23*exp(-1.7*x)/(y + 0.4)", "3.2e-23*exp(-1.69*x)/(y + 0.43) + 1e-27"),
        ("x**1.5*y", "0.99*x**1.52*y"),
        ("2.02*x + y", "2*x + y"),
        ("x*y + 1", "1.001*(0.998*x*y + 0.5) + 0.51"),
        ("x**2*y", "1.0000002*(x - 1e-7)**2*y"),
    ],
)
def test_inexact_numbers_pass_only_after_a_refit(truth, formula):
    assert not judge(formula, truth_of(truth)).recovered
    assert judge(formula, truth_of(truth), refit=True).recovered


def test_a_refitted_exponent_may_meet_negative_inputs():
    assert judge("1.01*x**2.003", truth_of("x**2", 0.0, 2.0), refit=True).recovered
    assert judge("2*x**2 + 0.99*x", truth_of("2.01*x**2 + x", -2.0, 2.0), refit=True).recovered


def test_size_decides_between_tidy_recovered_and_neither():
    truth = truth_of("x*y")  # 3 nodes: tidy up to 6, recovered up to 16.
    assert judge("y*x", truth).tidy
    untidy = judge("x*y*(sin(x)**2 + cos(x)**2)", truth)
    assert (untidy.recovered, untidy.tidy, untidy.nodes) == (True, False, 12)
    assert not judge("x*y*(sin(x)**2 + cos(x)**2)*(sin(y)**2 + cos(y)**2)", truth).recovered


@pytest.mark.parametrize(
    "formula",
    ["exp(-x**2/2)/sqrt(2*pi)", "x - y", "x/y", "sqrt(0.5*x)", "-pi*x**1.5", "2*(x + 1.2)", "x*x"],
)
def test_nodes_are_those_of_sympy(formula):
    expected = len(list(sympy.preorder_traversal(sympy.sympify(formula))))
    assert count_nodes(parse(formula)) == expected


@pytest.mark.parametrize(
    ("box", "wider"), [((4, 6), (3, 7)), ((1, 5), (0.5, 7)), ((-1, 1), (-2, 2)), ((0, 2), (-1, 3))]
)
def test_the_test_box_is_twice_as_wide_and_stays_positive(box, wider):
    widened = Input("x", *box).widened()
    assert (widened.low, widened.high) == wider
