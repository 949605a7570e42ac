"""What the sampler may write, checked with the expression package's own rules."""

import numpy as np
import pytest

from srframe.core import assemble
from srframe.expr import Constant, evaluate, variable
from srframe.expr.units import dimension_of
from srframe.pipelines.srllm.environment import VIOLATION_REWARD, FormulaEnv
from srframe.pipelines.srllm.library import Library, SymbolRefused
from srframe.pipelines.srllm.vocabulary import MASKED, Vocabulary
from srframe.pipelines.srllm.writing import Writer

UNITS = {"m": "kg", "v": "m/s", "c": "m/s", "h": "m", "g": "m/s**2", "y": "J"}
ENERGY = "m*g*h + m*v**3/c"
TRIGONOMETRIC = {"sin", "cos", "tanh"}


def first_batch(problem, options):
    batch = assemble(problem, options).parts["proposer"].propose()
    return [formula for formula in batch if str(formula) != "0/0"], len(batch)


@pytest.fixture
def play(make_problem, make_options):
    """Feeds named tokens to one episode. Returns the environment and its last step."""

    def run(names, formula=ENERGY, units=UNITS, preset=None):
        options = make_options(1, {"proposer.batch_size": 1}, preset=preset)
        context, parts = assemble(make_problem(formula, units), options)
        settings = parts["proposer"].settings
        library = Library(context, settings)
        vocabulary = Vocabulary(context, library.operators, [*library.symbols.values()], settings)
        env = FormulaEnv(context, vocabulary, Writer(context), library.most_tokens, settings)
        observations, _ = env.reset(seed=0)
        assert env.observation_space.contains(observations)
        for name in names.split():
            step = env.step(np.array([vocabulary.names.index(name)]))
        return env, step

    return run


def priors(env, step):
    return dict(zip(env.vocabulary.names, step[-1]["log_prior"][0], strict=True))


def test_every_formula_has_the_unit_of_the_target(make_problem, make_options):
    problem = make_problem(ENERGY, UNITS)
    formulas, count = first_batch(problem, make_options(1))
    assert len(formulas) > 0.95 * count
    assert {problem.objection(formula) for formula in formulas} == {None}


def test_declared_constants_supply_missing_units(make_problem, make_options):
    gravity = Constant("g", "m/s**2", 1, 20)
    problem = make_problem("sqrt(h)", {"h": "m", "y": "s"}, constants=(gravity,))
    formulas, _ = first_batch(problem, make_options(1))
    assert all("g" in {leaf.name for leaf in formula.constants} for formula in formulas)
    assert {problem.objection(formula) for formula in formulas} == {None}


def test_the_published_priors_hold(make_problem, make_options):
    formulas, _ = first_batch(make_problem("a*b"), make_options(1, preset="paper"))
    assert len(formulas) > 900
    assert all(4 <= formula.size <= 30 for formula in formulas)
    assert 12 < np.mean([formula.size for formula in formulas]) < 22
    for node in (node for formula in formulas for node in formula.walk() if node.args):
        below = {part.op for arg in node.args for part in arg.walk()}
        assert not (node.op in TRIGONOMETRIC and below & TRIGONOMETRIC)
        assert not (node.op in ("exp", "log", "pow") and node.op in below)
        assert {node.op, node.args[0].op} not in ({"exp", "log"}, {"sqrt", "square"})
        assert node.op != "pow" or node.args[0].op == "variable"


def test_published_masks_leave_only_consistent_formulas(make_problem, make_options):
    problem = make_problem("a*b/c", {"a": "m", "b": "m", "c": "m", "y": "m"})
    formulas, _ = first_batch(problem, make_options(1, preset="paper"))
    assert len(formulas) > 20
    assert {problem.objection(formula) for formula in formulas} == {None}


@pytest.mark.parametrize("operators", ["+,*", "+,-", "+,-,*,/", "*,/,sqrt,sin"])
def test_only_the_given_operators_are_written(make_problem, make_options, operators):
    units = UNITS if "/" in operators else None
    problem = make_problem(ENERGY, units, operators=operators.split(","))
    formulas, _ = first_batch(problem, make_options(1))
    assert set().union(*(formula.operators for formula in formulas)) <= set(problem.operators)
    assert any(formula.constants for formula in formulas)


def test_the_leaf_one_takes_the_unit_that_is_missing(play):
    env, (_, reward, is_over, _, _) = play("mul square v 1")
    assert is_over[0]
    assert reward[0] == 0
    assert str(env.formulas(bare=True)[0]) == "v**2*m"


def test_coefficients_go_where_they_are_not_redundant(play):
    env, _ = play("mul exp a add b sqrt sub 1 a", "a*b", None)
    assert str(env.formulas()[0]) == "exp(1*a)*(c0*b + c1*sqrt(1 - 1*a))"
    assert len(env.formulas()[0].constants) == 4


def test_a_wrong_unit_is_all_but_masked_and_ends_the_episode(play):
    chances = priors(*play("mul m mul g", preset="paper"))
    assert chances["v"] - chances["h"] == pytest.approx(np.log(1.2e-7), abs=1e-4)
    env, (_, reward, is_over, _, _) = play("mul m mul g v", preset="paper")
    assert (reward[0], is_over[0]) == (VIOLATION_REWARD, True)
    assert np.isnan(evaluate(env.formulas()[0], {}))


def test_a_subtree_cannot_cancel_itself(play):
    chances = priors(*play("div mul a b mul a", "a*b", None))
    assert chances["b"] == MASKED < chances["a"]


def test_derived_leaves_follow_from_the_units(make_problem, make_options):
    problem = make_problem(ENERGY, UNITS)
    symbols = assemble(problem, make_options(1)).parts["proposer"].library.symbols
    groups = [s.expression for name, s in symbols.items() if name.startswith("group")]
    assert {"v/c", "c/v", "v**2/(g*h)"} <= set(map(str, groups))
    assert not any(dimension_of(group, problem.dimensions).any() for group in groups)


def test_composites_are_checked_expanded_and_sampled(make_problem, make_options):
    problem = make_problem(ENERGY, UNITS)
    proposer = assemble(problem, make_options(1)).parts["proposer"]
    library, (m, v, c, g, h) = proposer.library, map(variable, "mvcgh")
    library.add("gain", v - c)
    lifted = library.add("lifted", m * variable("gain") ** 2 + m * g * h).expression
    assert lifted.variables == set("mvcgh")
    for reason, name, expression in [
        ("used name", "gain", v + c),
        ("unknown name", "new", v + variable("w")),
        ("wrong units", "new", m + v),
        ("duplicate", "new", -(c - v)),
        ("too large", "new", sum([variable("lifted")] * 3, variable("lifted"))),
    ]:
        with pytest.raises(SymbolRefused) as refusal:
            library.add(name, expression)
        assert refusal.value.reason == reason
    assert any(lifted in formula.walk() for formula in proposer.propose())
