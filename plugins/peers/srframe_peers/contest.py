"""What every peer is given, and what it hands back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from srframe.expr import Expression, call, evaluate, number, variable

_ROUNDING = 1e-13


@dataclass(frozen=True)
class Contest:
    """Rescaled rows, and the budget. A peer's formula calls the columns X1, X2, ..."""

    X: np.ndarray
    y: np.ndarray
    operators: tuple[str, ...]
    seconds: float
    candidates: float
    seed: int
    cores: int
    dimensions: np.ndarray | None  # Under strict units: a row an input, then the target's.
    clock: Callable[[], float]  # The seconds spent.

    @property
    def names(self) -> list[str]:
        return [f"X{index + 1}" for index in range(self.X.shape[1])]

    def predict(self, formula: Expression) -> np.ndarray:
        return evaluate(formula, dict(zip(self.names, self.X.T, strict=True)))

    def linearly_scaled(self, formula: Expression) -> Expression:
        """The formula with the slope and offset that an objective blind to both takes as given."""
        values, y = self.predict(formula), self.y
        with np.errstate(all="ignore"):
            slope = np.cov(values, y, bias=True)[0, 1] / values.var()
        if not np.isfinite(slope):
            return number(y.mean())
        offset = y.mean() - slope * values.mean()
        formula = formula if abs(slope - 1) < _ROUNDING else slope * formula
        return formula if abs(offset) < _ROUNDING * y.std() else formula + offset

    def is_spent(self, candidates: int, rounds: int) -> bool:
        """Whether to stop after `rounds` rounds: a further one would end further from the limit."""
        ahead = 1 + 0.5 / max(rounds, 1)
        return self.clock() * ahead >= self.seconds or candidates * ahead >= self.candidates

    def translated(self, names: Mapping[str, Iterable[str]]) -> list[str]:
        """The allowed operators under a peer's names. Those that it lacks are left out."""
        return list(dict.fromkeys(name for op in self.operators for name in names.get(op, ())))


@dataclass(frozen=True)
class Answer:
    formula: Expression
    candidates: int
    # Seconds and candidates spent at the first exact fit, for a peer that searches on after it.
    exact_after: tuple[float, int] | None = None


def from_protected_prefix(tokens: Iterable[str | float], contest: Contest) -> Expression:
    """The formula of a program in prefix order whose operators are protected.

    A protection that the training rows set off is written out, so the formula predicts what the
    peer scored.
    """
    remaining = iter(tokens)

    def read() -> Expression:
        token = next(remaining)
        if not isinstance(token, str):
            return number(token)
        if token in contest.names:
            return variable(token)
        args = [read() for _ in range(2 if token in ("add", "sub", "mul", "div", "pow") else 1)]
        last = contest.predict(args[-1])
        if token in ("div", "inv", "log") and np.all(np.abs(last) <= 1e-3):
            return number(token == "div")
        if token in ("sqrt", "log") and np.any(last < 0):
            return call(token, call("abs", *args))
        return call(token, *args)

    return read()
