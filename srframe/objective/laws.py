"""Named forms, which carry extra weight in the prior. shapes.toml holds the standard ones."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from srframe.expr import Expression, parse

_SHAPES_FILE = Path(__file__).with_name("shapes.toml")
_SIGNS = {"+": 1, "-": -1, "": 0}


class Role(NamedTuple):
    """What a law says of one of its constants. `start` is a formula in features of the data."""

    meaning: str = ""
    sign: int = 0
    start: str = ""


@dataclass(frozen=True, eq=False)
class Law:
    name: str
    formula: str
    weight: float
    roles: Mapping[str, Role]
    argument: str = ""  # For a twist: what takes the place of the input.

    @cached_property
    def expression(self) -> Expression:
        return parse(self.formula, None, self.roles)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(sorted(self.expression.variables))


class Shapes(NamedTuple):
    laws: tuple[Law, ...]
    twists: tuple[Law, ...]
    factors: tuple[Law, ...]


@cache
def standard_shapes() -> Shapes:
    content = tomllib.loads(_SHAPES_FILE.read_text("utf-8"))
    usual = _roles(content["constants"])

    def laws(kind: str) -> tuple[Law, ...]:
        return tuple(
            Law(roles=usual | _roles(entry.pop("constants", {})), **entry)
            for entry in content[kind]
        )

    return Shapes(laws("law"), laws("twist"), laws("factor"))


def nats_among(law: Law, laws: tuple[Law, ...] | list[Law]) -> float:
    return math.log(sum(other.weight for other in laws) / law.weight)


def _roles(tables: Mapping[str, Any]) -> dict[str, Role]:
    return {
        name: Role(facts.get("meaning", ""), _SIGNS[facts.get("sign", "")], facts.get("start", ""))
        for name, facts in tables.items()
    }
