"""The small formulas that growth builds with, written over placeholders.

`v` is the subtree being edited and `u` a term. The others become free constants: `c` starts at
the coefficient that the ranking found, `k` at a rate for `u`, `m` at one of its values, `s` near
its size, `p` at a phase and `e` at an exponent.
"""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from srframe.expr import OPERATORS, Expression, call, parse, variable
from srframe.expr.definitions import definition
from srframe.growth.borrow import viewing
from srframe.kernels import Batch, Symbols
from srframe.kernels.jit import inner
from srframe.kernels.nodes import CONSTANT, NODE, VARIABLE, code_of, draw

PLACEHOLDERS = ("v", "u", "c", "k", "m", "s", "p", "e")
V, U, C, K, M, S, P, E = range(len(PLACEHOLDERS))
PAIR, BASIC, PLAIN, TUNED, WRAP, SHIFT, SCALE, RAISE, VARY, LOGARITHM, OUTER = range(11)

# Each family's patterns, with how often each is drawn.
_FAMILIES: dict[int, dict[str, float]] = {
    PAIR: {
        "v*u": 8, "v/u": 6, "v - u": 2.5, "v + u": 1.5, "v*u**2": 1, "v/u**2": 1, "v**u": 0.3,
        "v + s*u": 1.5,
    },
    BASIC: {
        "u": 1, "1/u": 1, "u**2": 1, "log(u)": 1, "1/u**2": 1, "sqrt(u)": 1, "u**3": 1, "u*u": 1,
    },
    PLAIN: {
        "u": 10, "1/u": 2, "u**2": 4, "sqrt(u)": 1, "log(u)": 1.5, "sin(u)": 2, "cos(u)": 2,
        "exp(u)": 1, "exp(-u)": 1, "tanh(u)": 0.5, "1/(1 + u)": 0.7, "1 - u": 0.5, "u**4": 0.3,
        "1/(1 + u**2)": 0.3, "sqrt(1 - u**2)": 0.3, "exp(-u**2)": 0.3, "asin(u)": 0.2,
    },
    TUNED: {
        "exp(k*u)": 4, "sin(k*u + p)": 6, "sin(k*u)": 2, "cos(k*u)": 2, "1/(u + s)": 3,
        "u/(u + s)": 1.5, "log(u + s)": 2, "sqrt(u + s)": 0.7, "u**e": 1.5, "tanh(k*u)": 1.5,
        "tanh(k*(u - m))": 1, "exp(s/u)": 1, "exp(k*(u - m)**2)": 1.5, "exp(k*u**2)": 0.7,
        "1/(u**2 + s)": 1.5, "1/((u - m)**2 + s)": 0.5, "1/(1 + exp(k*(u - m)))": 1, "u - m": 0.5,
        "(u - m)**2": 0.7, "abs(u - m)": 0.3, "atan(k*u)": 0.2, "erf(k*u)": 0.1, "asin(k*u)": 0.2,
        "exp(k*u) - 1": 0.5, "gamma(k*u)": 0.2,
    },
    WRAP: {
        "u**e": 3, "sin(k*u)": 2, "sin(k*u + p)": 3, "cos(k*u)": 1, "tanh(k*u)": 2, "exp(k*u)": 3,
        "exp(k*u) - 1": 1.5, "log(u + s)": 2, "log(1 + k*u)": 1, "log(u)": 1, "1/(u + s)": 2,
        "u/(u + s)": 1, "sqrt(u + s)": 1.5, "(u + s)**e": 1, "1/sqrt(u + s)": 0.5,
        "sqrt(u**2 + s)": 0.7, "1/(u**2 + s)": 0.7, "exp(k*u**2)": 0.7, "exp(s/u)": 0.5,
        "asin(k*u)": 0.7, "1/(1 + exp(k*(u - m)))": 1, "1/(exp(k*u) - 1)": 0.5, "sin(u)": 0.5,
        "cos(u)": 0.5, "exp(u)": 0.5, "sqrt(u)": 0.5, "u**2": 0.7, "1/u": 0.5, "u": 0.5,
        "atan(k*u)": 0.3, "erf(k*u)": 0.2, "abs(u)": 0.2, "gamma(k*u)": 0.1, "acos(k*u)": 0.2,
    },
    SHIFT: {"v + u*c": 1},
    SCALE: {"v*(1 + u*c)": 3, "v/(1 - u*c)": 3, "v*exp(u*c)": 2, "v*(1 + u*k)**e": 1},
    RAISE: {"v*u**c": 1},
    VARY: {"v/u": 3, "v*u": 3, "v**2": 1, "v**e": 2, "(v/u)**2": 0.5},
    LOGARITHM: {"log(u)": 1},
    OUTER: {
        "u": 5, "exp(u)": 4, "1/u": 2.5, "sqrt(u)": 1.5, "1/sqrt(u)": 0.7, "u**2": 0.5,
        "log(u)": 0.7, "asin(u)": 0.3, "sin(u)": 0.3, "acos(u)": 0.1,
    },
}  # fmt: skip
_LONGEST = 12


class Patterns(NamedTuple):
    nodes: np.ndarray  # pattern x node
    sizes: np.ndarray
    starts: np.ndarray  # Each family's first pattern, and the number of patterns.
    odds: np.ndarray  # Running totals within each family.
    costs: np.ndarray  # By code: what a node costs; negative if its operator is not allowed.
    inverses: np.ndarray  # By code: the code that undoes it.


def patterns_for(allowed: Collection[str]) -> Patterns:
    """The patterns that use only these operators, and new ones for operators that have none."""
    return _patterns(frozenset(allowed), tuple(OPERATORS.values()))


@cache
def _parsed() -> dict[int, dict[Expression, float]]:
    return {
        family: {parse(text, PLACEHOLDERS): odds for text, odds in texts.items()}
        for family, texts in _FAMILIES.items()
    }


@cache
def _patterns(allowed: frozenset[str], table: tuple[object, ...]) -> Patterns:
    families = {
        family: {f: odds for f, odds in formulas.items() if f.operators <= allowed}
        for family, formulas in _parsed().items()
    }
    v, u, _, k = map(variable, PLACEHOLDERS[:4])
    used = {op for formulas in families.values() for f in formulas for op in f.operators}
    for name in sorted(allowed - used):
        entry = OPERATORS[name]
        if entry.arity == 2:
            families[PAIR][call(name, v, u)] = 3
        elif not definition(entry).operators <= used | {"neg"}:
            families[PLAIN][call(name, u)] = 2
            scaled = call(name, k * u if "mul" in allowed else u)
            families[TUNED][scaled] = families[WRAP][scaled] = 3
    formulas = [formula for family in families.values() for formula in family]
    batch = Batch.of(formulas, Symbols(PLACEHOLDERS))
    nodes = np.zeros((len(batch), _LONGEST), NODE)
    nodes[np.arange(_LONGEST) < batch.sizes[:, None]] = batch.nodes
    costs = [1.0, 2.0, 1.0] + [e.cost if e.name in allowed else -e.cost for e in OPERATORS.values()]
    inverses = [0, 0, 0] + [code_of(entry.inverse or entry.name) for entry in OPERATORS.values()]
    return Patterns(
        nodes,
        batch.sizes,
        np.cumsum([0, *map(len, families.values())]),
        np.concatenate([np.cumsum(list(family.values())) for family in families.values()]),
        np.array(costs, np.float64),
        np.array(inverses),
    )


@viewing
def pick(patterns: Patterns, family: int, random: np.ndarray) -> np.ndarray:
    """A random pattern of the family; empty if the allowed operators leave it none."""
    place, end = patterns.starts[family], patterns.starts[family + 1]
    if place == end:
        return patterns.nodes[0, :0]
    mark = draw(random) * patterns.odds[end - 1]
    while patterns.odds[place] < mark:
        place += 1
    return patterns.nodes[place, : patterns.sizes[place]]


@viewing
def build(
    out: np.ndarray, pattern: np.ndarray, v: np.ndarray, u: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """The start of `out`, filled with the pattern. Empty if that fails or `out` is too short."""
    size = 0
    for node in pattern:
        part = v if node.index == V else u
        if node.code == VARIABLE and node.index <= U:
            if not 0 < len(part) <= len(out) - size:
                return out[:0]
            for inside in part:
                out[size] = inside
                size += 1
        elif size == len(out):
            return out[:0]
        else:
            out[size] = node
            if node.code == VARIABLE:
                out[size].code, out[size].index, out[size].value = CONSTANT, -1, numbers[node.index]
            size += 1
    return out[:size]


@inner
def cost_of(patterns: Patterns, nodes: np.ndarray) -> float:
    cost = 0.0
    for node in nodes:
        cost += abs(patterns.costs[node.code])
    return cost
