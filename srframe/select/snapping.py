"""Fixes constants at simple values that the data cannot tell them from."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from srframe.expr import Expression, constant, number
from srframe.expr.expression import is_numeric
from srframe.expr.units import scale_offset
from srframe.kernels import jacobian
from srframe.select.gauge import Gauge, Measured

_MOST_ERRORS = 3.0  # How many standard errors a constant may move.
_CHANCE = 0.03  # The odds that may be taken of a simple value lying that near by accident.
_EXACT_PRECISION = 1e-10
_FRACTIONS = (1, 2, 3, 4, 5, 6, 8)
_HIGHEST_ROOT = 8  # Larger exponents are whole, or else were fitted.
_PI_POWERS = (0.0, 1.0, -1.0, 2.0, -2.0)


class _Snap(NamedTuple):
    doubt: float
    place: int
    value: float


def snapped(gauge: Gauge, current: Measured, *, coefficients: bool) -> Measured:
    """Snap exponents, phases and factors of one, which shorten a formula; or also the rest."""
    if not current.expression.variables and current.loss > gauge.floor:
        return current  # Rounding the mean would explain nothing, and fit worse than the mean.
    refused: set[tuple[int, float]] = set()
    while True:
        snaps = [s for s in sorted(_snaps(gauge, current, coefficients)) if s[1:] not in refused]
        if not snaps or (refused and gauge.context.budget.is_overdrawn):
            return current
        # All at once is the usual case on exact data, and much quicker.
        for chosen in [snaps[::-1], snaps[:1]] if current.loss <= gauge.floor else [snaps[:1]]:
            values = {snap.place: number(snap.value) for snap in chosen}
            formula = current.expression.with_subtrees(values)
            fixed = gauge.better(current, [formula if coefficients else gauge.simplified(formula)])
            if fixed is not current:
                current, refused = fixed, set()
                break
        else:
            refused.add(snaps[0][1:])


def with_short_decimals(gauge: Gauge, formula: Expression) -> Expression:
    """An exact formula with the rounding error taken out of constants such as 2.4999999999."""
    loss = gauge.loss_of(formula)
    for digits in (6, 10):
        short = {
            place: constant(leaf.name, rounded)
            for place, leaf in enumerate(formula.walk())
            if leaf.op == "constant"
            and is_numeric(leaf)
            and math.isclose(
                rounded := float(f"{leaf.value:.{digits}g}"),
                leaf.value,
                rel_tol=1e-13 if digits > 6 else 1e-10,
            )
        }
        trial = formula.with_subtrees(short)
        if short and gauge.loss_of(trial) <= 1e-3 * gauge.floor + 4 * loss:
            formula = trial
    return formula


def unsnapped(formula: Expression) -> Expression:
    """The formula with its numbers free again, but for ones and whole exponents."""
    if formula.op == "number":
        return formula if abs(formula.value) == 1 else constant(value=formula.value)
    args = tuple(map(unsnapped, formula.args))
    if formula.op == "pow" and formula.args[1].op == "number" and formula.args[1].value % 1 == 0:
        args = (args[0], formula.args[1])
    return formula._replace(args=args)


def _snaps(gauge: Gauge, current: Measured, coefficients: bool) -> Iterator[_Snap]:
    nodes = list(current.expression.walk())
    errors = iter(_standard_errors(gauge, current))
    # With few rows to spare the errors are themselves uncertain: Student's t, to second order.
    spare = max(len(gauge.rows) - len(current.expression.constants), 1)
    reach, seen = _MOST_ERRORS * (1 + 2.5 / spare + 5.75 / spare**2), set()
    for place, leaf in enumerate(nodes):
        if leaf.op != "constant" or (leaf.name and leaf.name in seen):
            continue
        seen.add(leaf.name)
        error = next(errors)
        if leaf.name or not is_numeric(leaf):
            continue
        above = [node.op for node in nodes[place + 1 : place + 3]]
        if current.loss <= gauge.floor:
            error = max(error, _EXACT_PRECISION * abs(leaf.value))
        offsets = _absolute_zeros(gauge, nodes[place - 1 : place + 2])
        for value, spacing in (*offsets, *_simple_values(leaf.value, above, coefficients)):
            distance = abs(value - leaf.value)
            if value and distance <= reach * error and 2 * error <= spacing:
                yield _Snap(distance / spacing + error / spacing, place, value)
                break


def _absolute_zeros(gauge: Gauge, nodes: list[Expression]) -> Iterator[tuple[float, float]]:
    """Like `_simple_values`, where the nodes add a constant to a temperature in °C or °F."""
    if nodes and nodes[-1].op == "add":
        for column in gauge.problem.inputs:
            if column.name == nodes[0].name and (offset := scale_offset(column.unit)):
                yield offset, offset / 2


def _simple_values(
    value: float, above: list[str], coefficients: bool
) -> Iterator[tuple[float, float]]:
    """Nearby simple values, each with the standard error under which it is convincing."""
    if not abs(value) < 1e6:
        return
    if above[:1] == ["pow"]:
        for parts in _FRACTIONS[: 5 if abs(value) < _HIGHEST_ROOT else 1]:
            yield round(value * parts) / parts, 1 / parts if parts < 3 else _CHANCE
        return
    yield math.copysign(1.0, value), 0.1
    if above in ([sign, wave] for sign in ("add", "sub") for wave in ("sin", "cos")):
        yield round(value / (math.pi / 2)) * (math.pi / 2), 0.3
    for power in _PI_POWERS if coefficients else ():
        for parts in _FRACTIONS:
            unit = math.pi**power / parts
            if 0 < abs(whole := round(value / unit)) <= 32:
                yield (
                    whole * math.pi**power / parts,
                    _CHANCE * unit / (parts * (10 if power else 1) * abs(whole)),
                )


def _standard_errors(gauge: Gauge, current: Measured) -> np.ndarray:
    rows = gauge.rows
    predictions, slopes = jacobian(current.expression, gauge.problem.symbols, rows.X)
    if rows.group_count > 1 or len(rows) <= slopes.shape[1]:
        return np.zeros(slopes.shape[1])
    roots = np.sqrt(rows.weights)
    slopes = np.nan_to_num(slopes * roots[:, None], posinf=0.0, neginf=0.0)
    units = np.abs(slopes).max(axis=0, initial=1e-300)
    errors = np.abs(predictions - rows.y) * roots
    spread = np.linalg.norm(errors) / math.sqrt(len(rows) - len(units))
    if rows.loss is not None:  # Such a fit gives outliers little say, so they have none here.
        spread = min(spread, 2 * np.median(errors))
    return spread * np.linalg.norm(np.linalg.pinv(slopes / units, rcond=1e-13), axis=1) / units
