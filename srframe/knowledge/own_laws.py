"""The entries of a user's knowledge bases, as laws for the prior."""

from functools import lru_cache

from srframe.core import Context
from srframe.knowledge.entry import Entry
from srframe.knowledge.files import SHIPPED, load_entries
from srframe.knowledge.reflection import PART_OF
from srframe.knowledge.retrieval import named_bases
from srframe.knowledge.splitting import UNNAMED_CONSTANT
from srframe.laws.base import Quantity
from srframe.laws.columns import Column, shipped_vocabulary
from srframe.laws.matching import OwnLaw
from srframe.objective.laws import Law, Port, Role
from srframe.problem.problem import Variable

_WEIGHT = 20.0  # As usual as the most usual of the shipped laws.
_MOST_INPUTS, _LONGEST_SYMBOL = 5, 3


def own_laws(context: Context) -> list[OwnLaw]:
    """From `--knowledge` and `--learn`. The shipped bases hold terms, which are no whole laws."""
    paths = named_bases(context)
    entries = load_entries(path for path in paths if path.resolve().parent != SHIPPED)
    return [_as_law(entry) for entry in entries if _is_whole(entry)]


def _is_whole(entry: Entry) -> bool:
    inputs = sum(not part.constant for part in entry.key)
    return 0 < inputs <= _MOST_INPUTS and not entry.meaning.startswith(PART_OF)


@lru_cache(4096)
def _known_as(meaning: str) -> list[str]:
    """The shipped quantities that a meaning names, through which other headers can match it."""
    return Column(Variable("", description=meaning), shipped_vocabulary()).likeliest()


def _as_law(entry: Entry) -> OwnLaw:
    sides = [(entry.target, entry.meaning, entry.unit)]
    sides += [(part.name, part.meaning, part.unit) for part in entry.key if not part.constant]
    # An ingredient may have the target's name.
    symbols = ["the target", *(name for name, _, _ in sides[1:])]
    ports, quantities = {}, []
    for symbol, (name, meaning, unit) in zip(symbols, sides, strict=True):
        words = name.replace("_", " ").rstrip("0123456789 ")
        phrases = (meaning, words) if len(words) > _LONGEST_SYMBOL else (meaning,)
        own = Quantity(f"{name}: {meaning} [{unit}]", "", (unit or "*",), (name,), phrases)
        ports[symbol] = Port((own.name, *_known_as(meaning)), unit or "")
        quantities.append(own)
    roles = {
        part.name: Role(part.meaning * (part.meaning != UNNAMED_CONSTANT), unit=part.unit or "")
        for part in entry.key
        if part.constant
    }
    law = Law(f"your law {entry.target}", entry.formula, _WEIGHT, roles, ports=ports)
    return OwnLaw(law, tuple(quantities))
