from dataclasses import replace

import numpy as np
import pytest
import sympy
from law_tables import LAWS, simulated

from srframe.core import RunOptions, assemble
from srframe.expr import is_reserved
from srframe.expr.units import parse_unit
from srframe.laws import matched_laws, shipped_laws
from srframe.laws.base import FIELDS, shipped_quantities
from srframe.objective.laws import standard_shapes
from srframe.runs import solve
from srframe.select.shapes import plain_shapes

SHAPES = {law.name: law for law in standard_shapes().laws}


def test_the_base_is_broad_and_says_who_wrote_it():
    assert len({law.name for law in LAWS}) == len(LAWS) >= 500
    assert len(shipped_laws()) >= 10
    assert all("Model-written" in path.read_text("utf-8")[:200] for path in FIELDS.iterdir())


def test_every_law_is_fully_described():
    quantities = shipped_quantities()
    for law in LAWS:
        assert law.expression.variables == set(law.inputs), law.name
        assert {leaf.name for leaf in law.expression.constants} == set(law.roles), law.name
        for name in (name for port in law.ports.values() for name in port.quantities):
            assert name in quantities or name.partition(" ")[2] in quantities, law.name
        for name, role in law.roles.items():
            assert role.meaning, law.name
            assert role.sign * (role.value or role.typical) >= 0, law.name
            # Constants that differ between groups are exported by name.
            assert not (is_reserved(name) or hasattr(sympy, name)), law.name


def unit_of(node, law):
    """By Pint's own arithmetic. A constant that states no unit is any that a power needs."""
    one = parse_unit("1")
    if not node.args:
        own = law.ports.get(node.name) or law.roles.get(node.name)
        text = own.unit.replace("delta_degC", "K").replace("degC", "K") if own else "1"
        return parse_unit(text) if text else None
    if node.op == "log" and node.args[0].op == "variable":
        return one  # The logarithm of its value in its unit.
    units = [unit_of(arg, law) for arg in node.args]
    known = [unit for unit in units if unit is not None]
    if node.op in ("add", "sub", "Min", "Max"):
        known = known[:1] if node.args[1].value == 0 else known
        assert all(is_same(known[0], unit) for unit in known), law.name
        return known[0] if known else None
    if node.op == "pow" and not node.args[1].variables:
        assert is_same(units[1], one), law.name
        if node.args[1].constants or units[0] is None:
            return one if units[0] is not None and is_same(units[0], one) else None
        return units[0] ** float(sympy.sympify(str(node.args[1])))
    if node.op in ("mul", "div", "sqrt", "neg"):
        first, last = units[0], units[-1]
        if len(known) < len(units):
            return None
        return {"mul": first * last, "div": first / last, "sqrt": first**0.5, "neg": first}[node.op]
    assert all(is_same(unit, one) for unit in known), law.name
    return one


def is_same(first, second):
    ratio = (1.0 * (first / second)).to_base_units()
    is_pure = all(abs(power) < 1e-9 for power in ratio.dimensionality.values())
    return is_pure and ratio.magnitude == pytest.approx(1)


def test_the_units_of_every_law_agree():
    for law in LAWS:
        found, wanted = unit_of(law.expression, law), law.ports[law.target].unit
        wanted = wanted.replace("delta_degC", "K").replace("degC", "K")
        assert found is None or not wanted or is_same(found, parse_unit(wanted)), law.name
        has_fitted_power = any(
            node.op == "pow" and node.args[1].constants for node in law.expression.walk()
        )
        assert has_fitted_power or all(role.unit for role in law.roles.values()), law.name


def test_the_check_of_units_can_fail():
    law = next(law for law in LAWS if law.name == "simple pendulum")
    assert not is_same(unit_of(replace(law, formula="sqrt(g/L)").expression, law), parse_unit("s"))
    with pytest.raises(AssertionError):
        unit_of(replace(law, formula="sqrt(L/g) + L").expression, law)


def misfit(problem, formula):
    return np.sqrt(np.mean((problem.predict(formula) - problem.y) ** 2)) / problem.y.std()


@pytest.mark.parametrize("field", shipped_laws())
def test_every_law_is_matched_and_fitted_on_its_own_table(field):
    for law in shipped_laws()[field]:
        problem = simulated(law)
        matches = [each for each in matched_laws(problem) if each.law is law]
        assert matches, law.name
        context, _ = assemble(problem, RunOptions(jobs=1))
        context.services["laws"] = [each._replace(probability=0.5) for each in matches[:1]]
        fits = plain_shapes(context, frozenset(problem.names), context.rows, only_laws=True)
        assert [each.law for each in fits] == [law.name]
        assert misfit(problem, fits[0].expression) < 1e-4, law.name


@pytest.mark.parametrize("seed", range(6))
def test_a_whole_run_recovers_a_law_under_noise(seed):
    law = LAWS[np.random.default_rng(seed).integers(len(LAWS))]
    result = solve(simulated(law, seed, noise=0.003), RunOptions(max_candidates=3100, jobs=1))
    assert result.rivals[0].law == law.name
    assert misfit(simulated(law, seed), result.best.expression) < 0.02


def test_a_law_is_the_shape_that_it_names():
    shaped = [law for law in LAWS if law.shape]
    for law in shaped:
        fitted = sum(role.value is None for role in law.roles.values())
        assert fitted == len(SHAPES[law.shape].expression.constants), law.name
    for law in shaped[::20]:
        problem = simulated(law)
        context, _ = assemble(problem, RunOptions(jobs=1))
        context.services["laws"] = []
        fits = plain_shapes(context, frozenset(problem.names), context.rows, only_laws=False)
        errors = [misfit(problem, each.expression) for each in fits if each.law == law.shape]
        assert min(errors) < 1e-4, law.name
