"""The quantities of car-following, and the three classic models."""

from srframe.expr import Constant, Expression, parse
from srframe.problem.problem import Variable

# With this sign of dv, all three classics have positive constants and need no negation.
INPUTS = (
    Variable("s", unit="m", description="gap to the leader"),
    Variable("v", unit="m/s", description="speed of the follower"),
    Variable("dv", unit="m/s", description="speed of the leader minus that of the follower"),
)
INPUT_NAMES = tuple(column.name for column in INPUTS)
TARGET = Variable("acceleration", unit="m/s**2", description="acceleration of the follower")

# The bounds are those of the SR-LLM paper.
CONSTANTS = tuple(
    Constant(name, unit, low, high, scope="group", description=description)
    for name, unit, low, high, description in (
        ("a", "m/s**2", 1.0, 3.0, "greatest acceleration"),
        ("b", "m/s**2", 1.0, 4.0, "comfortable deceleration"),
        ("v0", "m/s", 10.0, 30.0, "desired speed"),
        ("T", "s", 0.0, 3.0, "desired time headway"),
        ("s0", "m", 1.0, 10.0, "gap at standstill"),
        ("c", "1", 0.1, 2.0, "sensitivity"),
        ("k1", "1/s", 0.1, 1.0, "gain on the speed difference"),
        ("k2", "1/s**2", 0.1, 1.0, "gain on the gap"),
    )
)

CLASSICS = {
    "IDM": "a*(1 - (v/v0)**4 - ((s0 + v*T - v*dv/(2*sqrt(a*b)))/s)**2)",
    "GHR": "c*v*dv/s",
    "Helly": "k1*dv + k2*(s - s0)",
}


def read_model(text: str) -> Expression:
    """A classic by its name, or a formula in the inputs and constants."""
    classics = {name.lower(): formula for name, formula in CLASSICS.items()}
    return parse(classics.get(text.lower(), text), INPUT_NAMES, [c.name for c in CONSTANTS])
