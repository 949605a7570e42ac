"""The scales on which a formula is compared with the target.

Noise that grows with the value is constant after a variance-stabilising transform of both sides
(Carroll and Ruppert, 1984). Counts and yes/no targets are compared by their deviance.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from srframe.expr import Expression, call, number

SMALLEST_RATE = 1e-300
_ONE = number(1)


class Kind(IntEnum):
    """With softness s, the noise at the value v is in proportion to what the comment gives."""

    IDENTITY = 0  # 1
    ASINH = 1  # hypot(v, s): log-normal as s goes to zero.
    ROOT = 2  # sqrt(|v| + s)
    POISSON = 3  # The formula is the rate.
    LOGIT = 4  # The formula is the log-odds of a yes.


class Link(NamedTuple):
    kind: Kind = Kind.IDENTITY
    softness: float = 0.0

    @property
    def is_discrete(self) -> bool:
        return self.kind in (Kind.POISSON, Kind.LOGIT)

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.kind == Kind.ASINH:
            return np.arcsinh(values / self.softness)
        if self.kind == Kind.ROOT:
            return 2 * values / (np.sqrt(np.abs(values) / self.softness + 1) + 1) / self.softness
        return values

    def invert(self, values: np.ndarray) -> np.ndarray:
        if self.kind == Kind.ASINH:
            return self.softness * np.sinh(values)
        if self.kind == Kind.ROOT:
            return self.softness * values * (1 + np.abs(values) / 4)
        return values

    def derivative(self, values: np.ndarray) -> np.ndarray:
        """What turns a small error at each value into one of constant variance."""
        if self.kind == Kind.ASINH:
            return 1 / np.hypot(values, self.softness)
        if self.kind == Kind.ROOT:
            return 1 / np.sqrt(np.abs(values) / self.softness + 1) / self.softness
        if self.kind == Kind.POISSON:
            return 1 / np.sqrt(np.maximum(values, SMALLEST_RATE))
        if self.kind == Kind.LOGIT:
            return 0.5 / np.cosh(values / 2)
        return np.ones(np.shape(values))

    def residuals(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Errors whose squares add up to the loss: for discrete targets, deviance residuals."""
        if self.kind == Kind.POISSON:
            deviance = predictions - y + y * np.log(np.where(y > 0, y / predictions, 1.0))
            deviance = np.where(predictions < 0, np.nan, np.maximum(deviance, 0))
            return np.sign(y - predictions) * np.sqrt(2 * deviance)
        if self.kind == Kind.LOGIT:
            return (2 * y - 1) * np.sqrt(2 * np.logaddexp(0, (1 - 2 * y) * predictions))
        return self.apply(y) - self.apply(predictions)

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        mean = np.average(self.apply(y), weights=weights)
        if self.kind == Kind.LOGIT:
            return float(np.log(np.clip(mean, 1e-9, 1) / np.clip(1 - mean, 1e-9, 1)))
        return float(self.invert(mean))

    def mean_formula(self, formula: Expression) -> Expression:
        """The formula for the target itself, given one as it is fitted."""
        if self.kind != Kind.LOGIT:
            return formula
        if formula.op == "neg":
            return 1 / (1 + call("exp", formula.args[0]))
        return formula.args[0] if formula.op == "logit" else call("sigmoid", formula)

    def fitted_formula(self, formula: Expression) -> Expression:
        """The inverse of `mean_formula`."""
        if self.kind != Kind.LOGIT:
            return formula
        return log_odds_in(formula) or call("logit", formula)


def log_odds_in(formula: Expression) -> Expression | None:
    """The u of sigmoid(u), 1/(1 + exp(-u)) or exp(u)/(1 + exp(u)), with none of its digits lost."""
    if formula.op == "sigmoid":
        return formula.args[0]
    if formula.op != "div" or formula.args[1].op != "add" or _ONE not in formula.args[1].args:
        return None
    top, (first, last) = formula.args[0], formula.args[1].args
    odds = last if first == _ONE else first
    if odds.op != "exp" or top not in (_ONE, odds):
        return None
    power = odds.args[0]
    return power if top == odds else power.args[0] if power.op == "neg" else -power


IDENTITY = Link()
