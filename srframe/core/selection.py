"""What a Selector returns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srframe.expr import Expression
from srframe.objective.noise import Noise


class Label(NamedTuple):
    name: str
    meaning: str = ""
    unit: str = ""  # Empty leaves it to be inferred from the formula.


class Rounding(NamedTuple):
    """A constant that was fixed at a simple value, and its fit before that."""

    meaning: str
    value: float
    fitted: float
    standard_error: float
    place: int = 0  # Among the constants of the formula before any was rounded.


class Rival(NamedTuple):
    """A fitted form that may be the law. `labels` go with `expression.constants`."""

    expression: Expression
    probability: float = 1.0
    law: str = ""
    labels: tuple[Label, ...] = ()
    roundings: tuple[Rounding, ...] = ()
    unrounded: "Rival | None" = None
    is_guess: bool = False


class Selection(NamedTuple):
    """The first rival is the answer. The run then refits them all on every row.

    `others` are further formulas for the front. `outliers` marks rows of the problem to leave out.
    """

    rivals: Sequence[Rival]
    reason: str = ""
    others: Sequence[Expression] = ()
    noise: Noise | None = None
    outliers: np.ndarray | None = None
