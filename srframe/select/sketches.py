"""Named forms bound to a problem's inputs, and the ways to combine them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from srframe.core.selection import Label
from srframe.expr import Expression, constant, parse, variable
from srframe.objective.laws import Law, Role
from srframe.select.criterion import Hypothesis, typical
from srframe.select.starts import Starts

# How far beyond its starts a constant often lies: in factors of e, or as a share of their range.
_USUAL_FACTORS, _USUAL_SHARE = 1.5, 0.4


class Slot(NamedTuple):
    """A constant of a sketch, with its starts. `value` is that of an earlier fit, or NaN."""

    name: str
    role: Role
    pool: np.ndarray | None
    value: float = math.nan

    @classmethod
    def linear(cls, name: str, meaning: str) -> "Slot":
        return cls(name, Role(meaning), None)

    @property
    def surprise(self) -> float:
        """The nats for a value outside the range of its starts.

        An experiment is planned to show the curve's features, so a peak's centre, say, seldom
        lies far from the rows.
        """
        if self.pool is None or self.role.start == "turn":
            return 0.0
        low, high, value = float(self.pool.min()), float(self.pool.max()), self.value
        if self.role.sign and low > 0 and value > 0:
            distance = max(math.log(low / value), math.log(value / high), 0) / _USUAL_FACTORS
        else:
            distance = max(low - value, value - high, 0) / (_USUAL_SHARE * (high - low) or math.inf)
        return 2 * math.log1p(min(distance, 1e6) ** 2)


class Sketch(NamedTuple):
    """Its constants' names are keys of `slots`, and are unique by a tag for each part."""

    expression: Expression
    slots: Mapping[str, Slot]
    prior: float
    name: str
    weight: float = 1.0
    argument: Expression | None = None  # What a one-input shape is a function of.
    is_law: bool = False  # It comes from a law that the columns' names call up.
    shape: Expression | None = None  # Of such a law, the standard shape that is the same curve.

    def hypothesis(self, fitted: Expression) -> Hypothesis:
        """Of a sketch that `fitted_as` returned."""
        slots = list(self.slots.values())
        labels = tuple(Label(slot.name, slot.role.meaning, slot.role.unit) for slot in slots)
        return Hypothesis(
            fitted, self.prior + sum(slot.surprise for slot in slots), self.name, labels
        )

    def fitted_as(self, fitted: Expression) -> "Sketch":
        pairs = zip(self.expression.constants, fitted.constants, strict=True)
        values = {own.name: found.value for own, found in pairs}
        slots = {k: self.slots[k]._replace(value=typical(value)) for k, value in values.items()}
        return self._replace(slots=slots)


def bind(
    law: Law, arguments: Mapping[str, Expression], starts: Starts, prior: float, tag: str = ""
) -> Sketch:
    """The law with `arguments` in place of its inputs."""
    form = law.expression if not law.argument else law.expression + _argument_of(law)
    slots, leaves = {}, dict(arguments)
    for leaf in form.constants:
        name = _spoken(leaf.name, arguments)
        slots[f"{leaf.name}@{tag}"] = slot_of(name, law.roles[leaf.name], arguments, starts)
        leaves[leaf.name] = constant(f"{leaf.name}@{tag}")
    only = next(iter(arguments.values())) if len(arguments) == 1 else None
    return Sketch(form.substitute(leaves), slots, prior, law.name, law.weight, only)


def slot_of(name: str, role: Role, arguments: Mapping[str, Expression], starts: Starts) -> Slot:
    return Slot(name, role, starts.pool(role.start, arguments) if role.start else None)


def twisted(base: Sketch, twist: Sketch, is_argument: bool) -> Sketch:
    """`twist` is a twist that was bound to the input that it alters."""
    slots = {**base.slots, **twist.slots}
    if any(node.op == "pow" and node.args[1].constants for node in twist.expression.walk()):
        # A fitted power of the input changes the units of the law's constants.
        slots = {k: own._replace(role=own.role._replace(unit="")) for k, own in slots.items()}
    if is_argument:
        inner = twist.expression.args[1]
        form = base.expression.transform(lambda node: inner if node == twist.argument else node)
    else:
        form = _spliced(twist.expression, base.expression)
    name = twist.name.format(base.name)
    return Sketch(form, slots, base.prior + twist.prior, name, is_law=base.is_law)


def product_of(factors: Sequence[Sketch], prior: float) -> Sketch:
    """A coefficient times the factors. Those that are inverses go under one line."""
    forms = [factor.expression for factor in factors]
    below = [form.args[1] for form in forms if _is_inverse(form)]
    top = reduce(times, (form for form in forms if not _is_inverse(form)), constant("a@"))
    form = top / reduce(Expression.__mul__, below) if below else top
    return _joined(form, factors, {"a@": _coefficient("a")}, prior, " × ")


def sum_of(terms: Sequence[Sketch], prior: float, has_intercept: bool) -> Sketch:
    names = [f"{letter}@" for letter in "abcdefgh"[: len(terms)]]
    forms = [times(constant(n), term.expression) for n, term in zip(names, terms, strict=True)]
    slots = {name: _coefficient(name[0]) for name in names}
    if has_intercept:
        forms.append(constant("y0@"))
        slots["y0@"] = Slot.linear("y0", "intercept")
    return _joined(reduce(Expression.__add__, forms), terms, slots, prior, " + ")


def _joined(
    form: Expression, parts: Iterable[Sketch], slots: dict[str, Slot], prior: float, sign: str
) -> Sketch:
    for part in parts:
        slots, prior = slots | dict(part.slots), prior + part.prior
    return Sketch(form, slots, prior, sign.join(part.name for part in parts))


def _coefficient(name: str) -> Slot:
    return Slot.linear(name, "coefficient")


def _is_inverse(form: Expression) -> bool:
    return form.op == "div" and form.args[0].value == 1


def times(left: Expression, right: Expression) -> Expression:
    """The product, written without brackets around a ratio."""
    if right.op != "div":
        return left * right
    return (left if _is_inverse(right) else left * right.args[0]) / right.args[1]


def _spliced(twist: Expression, base: Expression) -> Expression:
    return twist.substitute({"f": base})


def _argument_of(twist: Law) -> Expression:
    return parse(twist.argument, None, twist.roles)


def _spoken(name: str, arguments: Mapping[str, Expression]) -> str:
    """x0 is t0 where the input is t."""
    argument = arguments.get("x", variable("x"))
    is_short = argument.op == "variable" and len(argument.name) == 1
    return argument.name + name[1:] if is_short and name[0] == "x" else name
