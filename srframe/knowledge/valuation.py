"""What each symbol is worth to the search, and so which to build on and which to evict."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from srframe.expr import Expression, written_out
from srframe.knowledge.symbols import Symbol

Elite = tuple[Expression, float]  # A formula and its reward.

_PLAIN_BONUS, _COMPOSITE_BONUS = 0.15, 0.1


def value(symbol: Symbol, elites: Sequence[Elite]) -> float:
    """The mean, over the elites that hold the symbol, of their reward times its share of them."""
    size = written_out(symbol.expression).size
    shares = [
        reward * count * size / _shapes(formula).total()
        for formula, reward in elites
        if (count := occurrences(symbol.expression, formula))
    ]
    return sum(shares) / len(shares) if shares else 0.0


def bonus(symbol: Symbol, age: int, times_picked: int, picked: int) -> float:
    """An upper-confidence bonus for a symbol that has been in the library for `age` evolutions."""
    weight = _COMPOSITE_BONUS if symbol.expression.args else _PLAIN_BONUS
    return math.sqrt(weight * math.log(picked * (age + 1)) / (times_picked + 1)) if age else 0.0


def occurrences(term: Expression, formula: Expression) -> int:
    """How often the term is a subtree, up to commutation and the values of constants."""
    return _shapes(formula)[_shape(written_out(term), Counter())]


@lru_cache(maxsize=4096)
def _shapes(formula: Expression) -> Counter[str]:
    counts: Counter[str] = Counter()
    _shape(written_out(formula), counts)
    return counts


def _shape(node: Expression, counts: Counter[str]) -> str:
    if node.args:
        inner = [_shape(arg, counts) for arg in node.args]
        shape = f"{node.op}({','.join(sorted(inner) if node.op in ('add', 'mul') else inner)})"
    else:
        shape = {"variable": node.name, "number": repr(node.value)}.get(node.op, "?")
    counts[shape] += 1
    return shape
