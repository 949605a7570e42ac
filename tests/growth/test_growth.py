import numba
import numpy as np
import pytest
from formulas import ARITHMETIC, NAMES, random_columns, random_formula, steady_rows, table_of

from srframe.expr import DEFAULT_OPERATORS, evaluate, variable
from srframe.growth import Mix, grow
from srframe.growth.borrow import borrowed
from srframe.growth.normalise import normalise
from srframe.growth.patterns import patterns_for
from srframe.kernels import Batch, Effort, Symbols, fit
from srframe.kernels.nodes import NODE, arities

SYMBOLS = Symbols(NAMES)


@numba.njit
def normalised_size(*arrays):
    return len(normalise(*borrowed(arrays)))


@pytest.mark.parametrize("generators", [0, 1], ids=["in order", "shuffled"])
def test_normalising_keeps_the_value(generators):
    rng, costs, shortened = np.random.default_rng(0), patterns_for(DEFAULT_OPERATORS).costs, 0
    random = np.ones(generators, np.uint64)
    for _ in range(500):
        formula = random_formula(rng, (*ARITHMETIC * 3, "pow", "sqrt", "neg", "exp"))
        out, spare = np.zeros((2, 400), NODE)
        nodes = Batch.of([formula], SYMBOLS).nodes
        size = normalised_size(nodes, out, spare, np.zeros((400, 5)), arities(), costs, random)
        short, columns = Batch.from_sizes(out[:size], [size], SYMBOLS)[0], random_columns(rng)
        rows = steady_rows(formula, columns)
        if rows.any():
            expected = evaluate(formula, columns)[rows]
            np.testing.assert_allclose(
                evaluate(short, columns)[rows], expected, 1e-6, err_msg=f"{formula} -> {short}"
            )
        shortened += size < formula.size
    assert shortened > 100


def children_of(problem, parents, operators, mix, seed=0):
    fitted, losses = fit(problem.batch(parents), Effort())
    fitted, atoms = fitted.take(losses < np.inf), problem.batch(list(map(variable, NAMES)))
    rng, prunings = np.random.default_rng(seed), np.arange(len(fitted)) % 3
    mixes = [mix] * len(fitted)
    return grow(fitted, fitted, atoms, atoms.take([]), operators, mixes, prunings, seed, rng)()


@pytest.mark.parametrize("operators", [DEFAULT_OPERATORS, ARITHMETIC, ("add", "mul", "sin")])
def test_children_are_whole_trees_in_the_allowed_operators(operators):
    rng = np.random.default_rng(1)
    parents = [random_formula(rng, operators) for _ in range(60)]
    children = children_of(table_of("x*exp(y)/z", rows=64), parents, operators, Mix())
    assert len(children) > 300
    assert [child.size for child in children] == children.sizes.tolist()
    assert all(child.operators <= set(operators) for child in children)


def test_the_ranking_finds_a_missing_term_deep_inside():
    problem = table_of("exp(-x/(1.5 + 0.3*y + 0.1*y*z))", rows=64)
    only_insertions = Mix(insertions=6, removals=0, wraps=0, crossings=0, regrowths=0.0)
    children = children_of(
        problem, [problem.parse("exp(-x/(c0 + c1*y))")], DEFAULT_OPERATORS, only_insertions
    )
    assert fit(children, Effort())[1].min() < 1e-20
