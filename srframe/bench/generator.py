"""Random formulas that are hard for honest reasons.

A formula is built from the leaves up, with its values on probe rows at hand. Each constant is
chosen from those values, so every term matters, every function bends within the box, and no pole
lies in it, whatever the magnitudes of the inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from srframe.bench.formulas import FormulaTask
from srframe.bench.judge import count_nodes
from srframe.bench.ranges import Input
from srframe.expr import parse

MIN_NODES, MAX_NODES = 10, 35
_PROBE_ROWS = 256
_SI_SHARE = 1 / 3
_INPUT_COUNT_ODDS = np.array([0.12, 0.25, 0.25, 0.18, 0.12, 0.08])


def generate(seed: int) -> FormulaTask:
    """The problem of this seed: 1 to 6 inputs and 10 to 35 nodes, all sizes about equally often."""
    rng = np.random.default_rng(seed)
    count = 1 + int(rng.choice(len(_INPUT_COUNT_ODDS), p=_INPUT_COUNT_ODDS))
    size = int(rng.integers(max(MIN_NODES, 3 * count), MAX_NODES + 1))
    in_si = rng.random() < _SI_SHARE
    inputs = tuple(_draw_input(f"x{i + 1}", in_si, rng) for i in range(count))
    leaves = [_Term(i.name, i.draw(rng, _PROBE_ROWS)) for i in inputs]
    while True:
        with np.errstate(all="ignore"):
            try:
                term = _Builder(leaves, rng).build(size)
            except _Unsuitable:
                continue
        if in_si:
            term = term.times(10 ** rng.uniform(-12, 12) / term.size)
        if any(leaf.text not in term.text for leaf in leaves):
            continue
        nodes = count_nodes(parse(term.text))
        if MIN_NODES <= nodes <= MAX_NODES and abs(nodes - size) <= 3:
            return FormulaTask(name=str(seed), formula=term.text, inputs=inputs)


def _draw_input(name: str, in_si: bool, rng: np.random.Generator) -> Input:
    scale = 10.0 ** rng.integers(-9, 10) if in_si else 1.0
    high = rng.uniform(1.5, 6)
    low = -high * rng.uniform(0.5, 1) if rng.random() < 0.2 else high / rng.uniform(3, 12)
    return Input(name, _round(low * scale, 2), _round(high * scale, 2))


def _round(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


class _Unsuitable(Exception):
    """The formula so far is flat, spiky or not finite."""


@dataclass(frozen=True)
class _Term:
    text: str
    values: np.ndarray
    is_sum: bool = False
    functions: tuple[str, ...] = ()  # The deepest chain of functions in it.

    @property
    def size(self) -> float:
        return float(np.sqrt(np.mean(self.values**2)))

    @property
    def spread(self) -> float:
        low, high = np.percentile(self.values, [2, 98])
        return float(high - low)

    @property
    def is_positive(self) -> bool:
        return bool(self.values.min() > 0.02 * self.size)

    @property
    def factor(self) -> str:
        return f"({self.text})" if self.is_sum else self.text

    def times(self, number: float) -> "_Term":
        number = _round(number)
        return _Term(f"{number!r}*{self.factor}", number * self.values, False, self.functions)

    def plus(self, number: float) -> "_Term":
        number = _round(number)
        text = f"{self.text} {'-' if number < 0 else '+'} {abs(number)!r}"
        return _Term(text, self.values + number, True, self.functions)

    def inside(self, function: str) -> "_Term":
        if function in self.functions or len(self.functions) >= 2:
            raise _Unsuitable
        values = getattr(np, function)(self.values)
        return _Term(f"{function}({self.text})", values, False, (*self.functions, function))

    def raised(self, exponent: float) -> "_Term":
        base = self.text if self.text.isalnum() else f"({self.text})"
        return _Term(f"{base}**{exponent!r}", self.values**exponent, False, self.functions)


class _Builder:
    def __init__(self, leaves: list[_Term], rng: np.random.Generator) -> None:
        self._leaves = leaves
        self._unused = [leaves[i] for i in rng.permutation(len(leaves))]
        self._rng = rng

    def build(self, size: int) -> _Term:
        """A term of roughly this many nodes."""
        if size <= 3:
            return self._leaf(size)
        moves: list[tuple[float, Callable[[int], _Term]]] = [
            (3.0 if size > 4 else 0.0, self._sum),
            (2.5, self._product),
            (1.5 if size > 5 else 0.0, self._quotient),
            (4.5 if size <= 12 else 0.7, self._function),
        ]
        odds = np.array([weight for weight, _ in moves])
        term = moves[self._rng.choice(len(moves), p=odds / odds.sum())][1](size)
        magnitudes = np.abs(term.values)
        is_tame = np.isfinite(term.size) and magnitudes.max() < 300 * np.median(magnitudes)
        if not (is_tame and term.spread > 0.1 * term.size):
            raise _Unsuitable
        return term

    def _leaf(self, size: int) -> _Term:
        rng = self._rng
        leaf = self._unused.pop() if self._unused else self._leaves[rng.integers(len(self._leaves))]
        if size < 3 or rng.random() < 0.3:
            return leaf
        return self._power(leaf)

    def _pair(self, size: int) -> tuple[_Term, _Term]:
        left = int(self._rng.integers(1, size))
        first, second = self.build(left), self.build(size - left)
        if abs(np.corrcoef(first.values, second.values)[0, 1]) > 0.995:
            raise _Unsuitable
        return first, second

    def _sum(self, size: int) -> _Term:
        first, second = self._pair(size - 2)
        second = self._scaled(second, first.spread / second.spread * self._between(0.35, 2.8))
        if self._rng.random() < 0.4:
            text, values = f"{first.text} - {second.factor}", first.values - second.values
        else:
            text, values = f"{first.text} + {second.text}", first.values + second.values
        return _Term(text, values, True, max(first.functions, second.functions, key=len))

    def _product(self, size: int) -> _Term:
        first, second = self._pair(size)
        functions = max(first.functions, second.functions, key=len)
        text = f"{first.factor}*{second.factor}"
        return _Term(text, first.values * second.values, False, functions)

    def _quotient(self, size: int) -> _Term:
        top, bottom = self._pair(size - 4)
        if not bottom.is_positive or self._rng.random() < 0.7:
            bottom = self._lifted(bottom)
        functions = max(top.functions, bottom.functions, key=len)
        return _Term(f"{top.factor}/({bottom.text})", top.values / bottom.values, False, functions)

    def _function(self, size: int) -> _Term:
        rng = self._rng
        name = str(
            rng.choice(
                ["exp", "sin", "cos", "log", "tanh", "sqrt", "power"],
                p=[0.25, 0.14, 0.12, 0.13, 0.09, 0.11, 0.16],
            )
        )
        inner = self.build(size - 3)
        reach = float(np.abs(inner.values).max())
        if name == "exp":
            sign = -1 if rng.random() < 0.7 else 1
            return inner.times(sign * self._between(1.5, 4.5) / reach).inside(name)
        if name == "tanh":
            return self._scaled(inner, self._between(1.5, 4) / reach).inside(name)
        if name in ("sin", "cos"):
            angle = self._scaled(inner, self._between(2.5, 9) / np.ptp(inner.values))
            return (angle.plus(rng.uniform(0.3, 2.8)) if rng.random() < 0.3 else angle).inside(name)
        if not (inner.is_positive and inner.is_sum):
            inner = self._lifted(inner)
        if name == "log" and not 0.1 < inner.size < 100:
            inner = inner.times(self._between(1.5, 8) / inner.size)
        return self._power(inner) if name == "power" else inner.inside(name)

    def _power(self, base: _Term) -> _Term:
        rng = self._rng
        if base.is_positive and rng.random() < 0.5:
            exponent = round(rng.uniform(0.25, 0.8) + int(rng.choice([-2, -1, 0, 1, 2])), 2)
            return base.raised(exponent)
        return base.raised(int(rng.choice([2, 2, 2, 3])))

    def _lifted(self, term: _Term) -> _Term:
        """The term plus a constant that keeps it well above zero."""
        return term.plus(max(-term.values.min(), 0) + term.spread * self._between(0.15, 0.9))

    def _scaled(self, term: _Term, factor: float) -> _Term:
        return term if 0.7 < factor < 1.4 else term.times(factor)

    def _between(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self._rng.random())
