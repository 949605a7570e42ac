"""How hard a fit tries, and when there is nothing left to gain."""

from typing import NamedTuple

# The relative error of an exact fit. Stacked corrections imitate a function to about 1e-8.
EXACT_ERROR = 1e-12
EXACT_LOSS = EXACT_ERROR**2


class Effort(NamedTuple):
    """After `iterations`, a fit goes on only while it gains a tenth a step."""

    starts: int = 1
    iterations: int = 12
    most_iterations: int = 60
    tolerance: float = 1e-3  # The relative gain at which a fit counts as converged.


EVALUATE_ONLY = Effort(starts=0)
CONVERGE = Effort(iterations=200, most_iterations=400, tolerance=1e-14)
