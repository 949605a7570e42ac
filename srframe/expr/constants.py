"""Declared constants."""

import math
from dataclasses import dataclass
from typing import Literal

from srframe.errors import InputError


@dataclass(frozen=True)
class Constant:
    """A named constant that formulas may use. Equal bounds fix its value."""

    name: str
    unit: str | None = None
    low: float = -math.inf
    high: float = math.inf
    start: float | None = None
    scope: Literal["shared", "group"] = "shared"
    description: str = ""

    def __post_init__(self) -> None:
        if not self.low <= self.high:
            raise InputError(f"The lower bound of {self.name} is above its upper bound.")
        if self.start is not None and not self.low <= self.start <= self.high:
            raise InputError(f"The start of {self.name} lies outside its bounds.")
        if self.scope not in ("shared", "group"):
            raise InputError(f"The scope of {self.name} must be 'shared' or 'group'.")

    @property
    def first_guess(self) -> float:
        """The start, or else the middle of finite bounds, or else NaN."""
        if self.start is not None:
            return self.start
        return (self.low + self.high) / 2 if self.high - self.low < math.inf else math.nan
