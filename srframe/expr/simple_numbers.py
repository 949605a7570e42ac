"""The numbers that people write: small fractions, alone or with a power of π."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

_PI_POWERS = (0, 1, -1, 2, -2)
_LARGEST = 64
_DENOMINATORS = (1, 2, 3, 4, 5, 6, 8)


class Simple(NamedTuple):
    ratio: Fraction
    pi_power: int


def as_simple(value: float) -> Simple | None:
    """What the value is, to within rounding."""
    for power in _PI_POWERS if 0 < abs(value) < 1e3 else ():
        ratio = Fraction(rest := value / math.pi**power).limit_denominator(_LARGEST)
        if abs(ratio.numerator) <= _LARGEST and math.isclose(ratio, rest, rel_tol=1e-14):
            return Simple(ratio, power)
    return None


def simple_near(value: float, with_pi: bool = True) -> Iterator[float]:
    """The nearest simple number of each kind."""
    for power in _PI_POWERS if with_pi else (0,):
        for parts in _DENOMINATORS:
            if 0 < abs(whole := round(value * parts / math.pi**power)) <= _LARGEST // 2:
                yield whole * math.pi**power / parts
