"""Named forms, which carry extra weight in the prior. shapes.toml holds the standard ones."""

import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from srframe.expr import Expression, parse

_SHAPES_FILE = Path(__file__).with_name("shapes.toml")
_SIGNS = {"+": 1, "-": -1, "": 0}
_FIRST_INPUT = re.compile(r"\bx(?=_|\b)")


class Role(NamedTuple):
    """What a law says of one of its constants. `start` is a formula in features of the data."""

    meaning: str = ""
    sign: int = 0
    start: str = ""
    unit: str = ""
    typical: float | None = None
    value: float | None = None  # Of a constant of nature, which is not fitted.


class Port(NamedTuple):
    """A law's target or one of its inputs: the quantities that it may be, and a typical range."""

    quantities: tuple[str, ...]
    unit: str = ""
    range: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Law:
    """A standard shape is a law with no ports: it relates any columns."""

    name: str
    formula: str
    weight: float
    roles: Mapping[str, Role]
    argument: str = ""  # For a twist: what takes the place of the input.
    ports: Mapping[str, Port] = field(default_factory=dict)  # By symbol. The target's is first.
    shape: str = ""  # The standard shape that is the same curve.
    about: str = ""  # Words that a description of such an experiment may use.

    @cached_property
    def expression(self) -> Expression:
        return parse(self.formula, list(self.ports)[1:] or None, self.roles)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.ports)[1:] or tuple(sorted(self.expression.variables))

    @property
    def target(self) -> str:
        return next(iter(self.ports))


class Shapes(NamedTuple):
    laws: tuple[Law, ...]
    twists: tuple[Law, ...]
    factors: tuple[Law, ...]
    constants: Mapping[str, Role]


@cache
def standard_shapes() -> Shapes:
    content = tomllib.loads(_SHAPES_FILE.read_text("utf-8"))
    usual = {name: _role(facts) for name, facts in content["constants"].items()}

    def laws(kind: str) -> tuple[Law, ...]:
        return tuple(read_law(entry, usual) for entry in content[kind])

    return Shapes(laws("law"), laws("twist"), laws("factor"), usual)


def read_law(entry: Mapping[str, Any], usual: Mapping[str, Role]) -> Law:
    """A shape may use the `usual` constants, and a law's own may be `like` them."""
    fields = dict(entry)
    tables = fields.pop("target", {}) | fields.pop("inputs", {})
    ports = {symbol: _port(facts) for symbol, facts in tables.items()}
    roles = {} if ports else dict(usual)
    for name, facts in fields.pop("constants", {}).items():
        roles[name] = _role(facts)
        if "like" in facts:
            start = _FIRST_INPUT.sub(list(ports)[1], usual[facts["like"]].start)
            roles[name] = roles[name]._replace(start=start)
    return Law(roles=roles, ports=ports, **fields)


def nats_among(law: Law, laws: tuple[Law, ...] | list[Law]) -> float:
    return math.log(sum(other.weight for other in laws) / law.weight)


def _role(facts: Mapping[str, Any]) -> Role:
    texts = (facts.get(key, "") for key in ("meaning", "sign", "start", "unit"))
    meaning, sign, start, unit = texts
    return Role(meaning, _SIGNS[sign], start, unit, facts.get("typical"), facts.get("value"))


def _port(facts: Mapping[str, Any]) -> Port:
    named = facts["quantity"]
    quantities = (named,) if isinstance(named, str) else tuple(named)
    return Port(quantities, facts.get("unit", ""), tuple(facts.get("range", ())))
