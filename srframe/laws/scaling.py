"""How a law's constants follow the units of its target and inputs."""

from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from srframe.expr import Expression, evaluate, number, written_out
from srframe.expr.units import follow_units
from srframe.objective.laws import Law

_TOLERANCE = 1e-9
Powers = dict[str, float]


class Scaling(NamedTuple):
    """Each unit as powers of the units of the symbols that may have any.

    The other symbols are `bound`: the argument of a sine, say, or the second of two lengths that
    are added. Their columns must be converted.
    """

    constants: dict[str, Powers]
    bound: dict[str, Powers]
    unitless: frozenset[str]  # The constants whose unit depends on a fitted exponent.


@lru_cache(256)
def scaling_of(law: Law) -> Scaling:
    (constants, bound), (others, _) = (_solved(law, nudge) for nudge in (1.0137, 1.0291))
    changing = {name for name in constants if constants[name] != others[name]}
    return Scaling(constants, bound, frozenset(changing))


def _solved(law: Law, nudge: float) -> tuple[dict[str, Powers], dict[str, Powers]]:
    """`nudge` moves the fitted exponents off their typical values, which may be special."""
    free = [name for name, role in law.roles.items() if role.value is None]
    names = [*law.ports, *law.roles]
    equations = _equations(law, dict(zip(names, np.eye(len(names)), strict=True)), nudge)
    order = [law.target, *reversed(law.inputs)]
    for bound in (each for n in range(len(order) + 1) for each in combinations(order, n)):
        unknown = [*free, *bound]
        bases = [name for name in names if name not in unknown]
        left, right = (equations[:, [names.index(n) for n in some]] for some in (unknown, bases))
        solution = np.linalg.lstsq(left, -right)[0] if unknown else np.zeros((0, len(bases)))
        if np.abs(left @ solution + right).max(initial=0) < _TOLERANCE:
            break
    powers = {
        name: {base: power for base, power in zip(bases, row, strict=True) if power}
        for name, row in zip(unknown, solution.round(9).tolist(), strict=True)
    }
    return {name: powers[name] for name in free}, {name: powers[name] for name in bound}


def _equations(law: Law, units: dict[str, np.ndarray], nudge: float) -> np.ndarray:
    """A row for each sum of the symbols' log units that must vanish."""
    none, equations = 0 * units[law.target], list[np.ndarray]()
    values = {
        name: (role.typical or 1.0) * nudge ** (place + 1)
        for place, (name, role) in enumerate(law.roles.items())
    }

    def plain(node: Expression) -> Expression:
        if node.op == "log" and node.args[0].op == "variable":
            return number(1)  # Its unit only shifts an intercept.
        if node.op == "Max" and node.args[1] == number(0):
            return node.args[0]  # Zero has any unit.
        if node.op != "pow" or node.args[1].variables or not node.args[1].constants:
            return node
        base, exponent = node.args
        equations.append(follow_units(exponent, unit_of, equations))
        fixed = exponent.with_values(values[leaf.name] for leaf in exponent.constants)
        return base ** float(evaluate(fixed, {}))

    def unit_of(leaf: Expression) -> np.ndarray:
        return units.get(leaf.name, none)

    formula = written_out(law.expression).transform(plain)
    equations.append(follow_units(formula, unit_of, equations) - units[law.target])
    return np.array(equations)
