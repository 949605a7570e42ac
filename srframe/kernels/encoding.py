"""From expressions to flat arrays of nodes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from srframe.errors import InputError
from srframe.expr import Constant, Expression
from srframe.kernels.nodes import (
    ANONYMOUS,
    CONSTANT,
    NODE,
    NUMBER,
    PER_GROUP,
    SHARED,
    USUAL,
    VARIABLE,
    code_names,
)


@dataclass(frozen=True)
class Symbols:
    """What the indices in a batch's nodes stand for."""

    variables: tuple[str, ...]
    constants: tuple[Constant, ...] = ()


def encode(
    expressions: Iterable[Expression], symbols: Symbols, scoped: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The `nodes`, `offsets` and `group_values` of a batch."""
    operators = {name: (code, 0, 0, ANONYMOUS, 0.0) for code, name in enumerate(code_names())}
    columns = {name: (VARIABLE, 0, 0, k, 0.0) for k, name in enumerate(symbols.variables)}
    declared = {entry.name: slot for slot, entry in enumerate(symbols.constants)}
    records: list[tuple[int, int, int, int, float]] = []
    offsets, by_group = [0], {}
    for expression in expressions:
        slots = dict(declared)
        for op, args, name, value in expression.walk():
            if args:
                records.append(operators[op])
            elif op == "number":
                records.append((NUMBER, 0, 0, ANONYMOUS, value))
            elif op == "constant":
                scope = SHARED if scoped and value is not None else USUAL
                if isinstance(value, tuple):
                    by_group[len(records)], value = value, sum(value) / len(value)
                    scope = PER_GROUP if scoped else USUAL
                slot = slots.setdefault(name, len(slots)) if name else ANONYMOUS
                records.append((CONSTANT, 0, scope, slot, math.nan if value is None else value))
            elif name in columns:
                records.append(columns[name])
            else:
                raise InputError(f"{expression} uses {name or '?'}, which is not an input.")
        offsets.append(len(records))
    nodes = np.array(records, NODE)
    group_values = None
    if by_group:
        group_count = max(map(len, by_group.values()))
        by_group = {place: own for place, own in by_group.items() if len(own) == group_count}
        group_values = np.repeat(nodes["value"][:, None], group_count, axis=1)
        group_values[list(by_group)] = list(by_group.values())
    return nodes, np.array(offsets), group_values
