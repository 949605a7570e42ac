"""Puts the laws that match a problem among its shapes, and extends them to further inputs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from srframe.core import Context
from srframe.core.settings import FinishSettings
from srframe.expr import Expression, constant
from srframe.laws import MatchedLaw, matched_laws
from srframe.objective.laws import standard_shapes
from srframe.select.sketches import Sketch, Slot, bind, slot_of, times
from srframe.select.starts import Starts

OWN_LAWS = "own laws"  # The service through which a run gives the user's laws.
_NAMING_SHARE = 0.4  # Of the laws that are one curve, the likeliest gives its name if it has this.
_USUAL_PROBABILITY = 0.1  # A curve this likely gets all its twists, however it fits without them.
_TAG = "law"
# How a table depends on an input that its law lacks. In the rest, the law is of no use.
_UNUSED, _BY_AMPLITUDE, _BY_CONSTANT, _BY_TERM = 0.05, 0.4, 0.15, 0.02
_LAW_AS_FACTOR = 0.5
_USUAL_FACTOR_NATS = 3.2  # Only factors this likely are tried on constants besides the amplitude.


def laws_of(context: Context) -> list[MatchedLaw]:
    """The laws that a run's columns call up, the likeliest first. They are matched once."""

    def match(_: Context) -> list[MatchedLaw]:
        is_wanted = context.settings_for("finish", FinishSettings).laws
        # The formulas of a yes/no target are log-odds, which no law here gives.
        if (
            not is_wanted
            or context.options.knowledge == "none"
            or context.problem.loss == "bernoulli"
        ):
            return []
        return matched_laws(context.problem, context.services.get(OWN_LAWS, ()))

    return context.service("laws", match)


class KnownLaws:
    """Priors here are odds against the prior of a table with no names, which so stays as it is."""

    def __init__(self, matches: Sequence[MatchedLaw], starts: Starts, inputs: int) -> None:
        self._starts, self._inputs = starts, inputs
        self._rest = 1 - sum(each.probability for each in matches)
        curves: dict[object, list[MatchedLaw]] = defaultdict(list)
        for each in matches:
            curves[each.shape or each.law, *each.arguments.values()].append(each)
        self.whole = [sketch for group in curves.values() if (sketch := self._curve(group))]

    def among(self, shapes: Iterable[Sketch]) -> list[Sketch]:
        """The shapes and the laws. A curve that is both has the sum of their priors."""
        found = {sketch.expression: sketch for sketch in shapes}
        laws = []
        for law in self.whole:
            unused = min(self._inputs - len(law.expression.variables), 2)
            prior = law.prior - unused * math.log(_UNUSED)
            if shape := found.get(law.shape or law.expression):
                prior = -float(np.logaddexp(-prior, -shape.prior))
            if law.expression in found:
                found[law.expression] = law._replace(prior=prior)
            else:
                laws.append(law._replace(prior=prior))
        return [*laws, *found.values()]

    def factors(self, name: str) -> list[Sketch]:
        """The laws of one input without their amplitudes, with their shares as factors."""
        laws = [law for law in self.whole if law.expression.variables == {name}]
        laws = [law for law in laws if law.is_law and _amplitude(law.expression)][:4]
        total = sum(math.exp(-law.prior) for law in laws) + 0.02
        return [
            _as_factor(law, name)._replace(prior=law.prior + math.log(total / _LAW_AS_FACTOR))
            for law in laws
        ]

    def _curve(self, laws: list[MatchedLaw]) -> Sketch | None:
        """One sketch for laws that are the same curve. It is named only if one stands out."""
        first, total = laws[0], sum(each.probability for each in laws)
        prior, shape = math.log(self._rest / total), None
        weight = math.inf if total > _USUAL_PROBABILITY else 1.0
        if first.shape:
            law = next(law for law in standard_shapes().laws if law.name == first.shape)
            (x,) = first.arguments.values()
            shape = bind(law, {"x": x}, self._starts, prior)
            weight = max(weight, shape.weight)
        if not first.is_clear or first.probability < _NAMING_SHARE * total:
            return shape and shape._replace(weight=weight)
        slots = {
            f"{name}@{_TAG}": slot_of(name, role, first.arguments, self._starts)
            for name, role in first.constants.items()
        }
        form = _tagged(first.expression, {name: f"{name}@{_TAG}" for name in first.constants})
        only = next(iter(first.arguments.values())) if len(first.arguments) == 1 else None
        return Sketch(
            form, slots, prior, first.name, weight, only, True, shape and shape.expression
        )


class Change(NamedTuple):
    """How one further input enters a law: as a factor of a constant, or with no key as a term."""

    key: str
    factor: Sketch


def changes(law: Sketch, factors: Sequence[Sketch]) -> Iterator[Change]:
    amplitude = _amplitude(law.expression)
    for factor in factors:
        others = [*law.slots, ""] if factor.prior < _USUAL_FACTOR_NATS else []
        keys = dict.fromkeys([amplitude, *others])
        yield from (Change(key, factor) for key in keys if key is not None)


def extended(law: Sketch, made: Mapping[str, Change], inputs: int) -> Sketch:
    """The law with a change for each of some further inputs."""
    form, slots, name, prior = law.expression, dict(law.slots), law.name, law.prior
    amplitude = _amplitude(form)
    for column, (key, factor) in sorted(made.items(), key=lambda item: item[1].key != amplitude):
        slots |= factor.slots
        if not key:
            key = f"b@{column}@"
            form, name = form + times(constant(key), factor.expression), f"{name} + {factor.name}"
            slots[key], share = Slot.linear("b", "coefficient"), _BY_TERM
        else:
            own = law.slots[key]
            slots[key] = Slot.linear(own.name, f"coefficient of the {own.role.meaning}")
            if key == amplitude:
                form, name = times(form, factor.expression), f"{name} × {factor.name}"
                share = _BY_AMPLITUDE
            else:
                form = form.substitute({key: times(constant(key), factor.expression)})
                name = f"{name}, with {own.name} {factor.name}"
                share = (_BY_CONSTANT + _BY_AMPLITUDE * (not amplitude)) / len(law.slots)
        prior += factor.prior - math.log(share)
    unused = min(inputs - len(form.variables), 2)
    return Sketch(form, slots, prior - unused * math.log(_UNUSED), name, is_law=True)


def _amplitude(form: Expression) -> str | None:
    """The constant that the whole form is a multiple of, if it stands nowhere else."""
    first = form
    while first.op in ("mul", "div"):
        first = first.args[0]
    is_alone = first.op == "constant" and sum(node == first for node in form.walk()) == 1
    return first.name if is_alone else None


def _as_factor(law: Sketch, column: str) -> Sketch:
    def bare(node: Expression) -> Expression:
        left, right = node.args
        if left.op != "constant":
            return node._replace(args=(bare(left), right))
        return right if node.op == "mul" else 1 / right

    keys = {key: key + column for key in law.slots if key != _amplitude(law.expression)}
    slots = {new: law.slots[key] for key, new in keys.items()}
    return Sketch(_tagged(bare(law.expression), keys), slots, law.prior, f"{law.name} in {column}")


def _tagged(form: Expression, keys: Mapping[str, str]) -> Expression:
    return form.substitute({name: constant(key) for name, key in keys.items()})
