"""The range from which an input of a simulated problem is drawn."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from srframe.errors import InputError


@dataclass(frozen=True)
class Input:
    name: str
    low: float
    high: float
    unit: str = ""
    description: str = ""
    integer: bool = False
    logarithmic: bool = False

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise InputError(f"The range of {self.name} must give its lower bound first.")
        if self.logarithmic and self.low <= 0:
            raise InputError(f"The range of {self.name} must be positive to be logarithmic.")

    def draw(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        if self.integer:
            low, high = int(np.ceil(self.low)), int(self.high)
            return rng.integers(low, high, rows, endpoint=True).astype(np.float64)
        if self.logarithmic:
            return np.exp(rng.uniform(np.log(self.low), np.log(self.high), rows))
        return rng.uniform(self.low, self.high, rows)

    def widened(self) -> "Input":
        """Twice as wide about the same centre, but a positive lower bound at most halves."""
        margin = (self.high - self.low) / 2
        low = max(self.low - margin, self.low / 2) if self.low > 0 else self.low - margin
        return replace(self, low=low, high=self.high + margin)


def draw_columns(
    inputs: Iterable[Input], rng: np.random.Generator, rows: int
) -> dict[str, np.ndarray]:
    return {entry.name: entry.draw(rng, rows) for entry in inputs}
