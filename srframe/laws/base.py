"""The shipped laws and the quantities that they relate."""

import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from srframe.objective.laws import Law, read_law, standard_shapes

_FOLDER = Path(__file__).parent
FIELDS = _FOLDER / "fields"
ANYTHING = "anything"


class Quantity(NamedTuple):
    name: str
    kind: str = ""  # The broader quantity.
    units: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    phrases: tuple[str, ...] = ()


@cache
def shipped_quantities() -> Mapping[str, Quantity]:
    tables = tomllib.loads((_FOLDER / "quantities.toml").read_text("utf-8"))["quantities"]

    def units_of(name: str) -> str:
        return tables[name].get("units") or units_of(tables[name]["kind"])

    return {
        name: Quantity(
            name,
            facts.get("kind", ""),
            tuple(units_of(name).split()),
            tuple(facts.get("symbols", "").split()),
            (name, *filter(None, facts.get("words", "").split(", "))),
        )
        for name, facts in tables.items()
    }


def broader_than(name: str) -> Iterator[str]:
    """The quantities of which this one is a kind, the nearest first."""
    quantities = shipped_quantities()
    while name in quantities and (name := quantities[name].kind):
        yield name


@cache
def shipped_laws() -> Mapping[str, tuple[Law, ...]]:
    """By field."""
    usual = standard_shapes().constants
    return {
        path.stem: tuple(
            read_law(entry, usual) for entry in tomllib.loads(path.read_text("utf-8"))["law"]
        )
        for path in sorted(FIELDS.glob("*.toml"))
    }
