"""Equal ways to write a fitted formula that people prefer."""

import math

import numpy as np

from srframe.expr import Expression, constant


def conventional(formula: Expression) -> Expression:
    """The formula with each phase between -π and π."""

    def reduced(node: Expression) -> Expression:
        angle = node.args[0] if node.op in ("sin", "cos") else node
        if angle is node or angle.op not in ("add", "sub"):
            return node
        phases = (
            constant(value=_within_a_turn(arg.value))
            if arg.op == "constant" and not arg.name
            else arg
            for arg in angle.args
        )
        return node._replace(args=(angle._replace(args=tuple(phases)),))

    return formula.transform(reduced) if formula.operators & {"sin", "cos"} else formula


def _within_a_turn(phase: float | tuple[float, ...]) -> float | tuple[float, ...]:
    turns = 2 * math.pi * np.round(np.divide(phase, 2 * math.pi))
    return tuple((phase - turns).tolist()) if isinstance(phase, tuple) else float(phase - turns)
