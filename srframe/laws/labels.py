"""What the form of a header says: whether it is a placeholder, a transform, or ends in a unit."""

import re
from collections.abc import Iterator
from string import ascii_lowercase

from srframe.laws.words import spelled_out
from srframe.problem.problem import Problem, Variable
from srframe.tables.headers import is_unit, split_header, unit_for

MOST_CHARACTERS = 300
_PLACEHOLDER = re.compile(
    r"(?i)[xyz]?[ _]?\d*|(?:col|column|var|variable|feature|feat|input|output|target|unnamed:?)"
    r"[ _]?\d*"
)
_TRANSFORMS = {
    "log": r"\b(?:natural |decimal )?(?i:logarithm|log|ln)(?:10|2|e)?(?![a-z])(?: of\b)?",
    "inverse": r"^(?:10*\s*/|(?i:inverse|reciprocal|inv|one over)(?![a-z])(?: of\b)?)",
    "square": r"(?:\^2|\*\*2|²| squared| sq)$|^squared?(?: of\b|(?= period| time))",
    "root": r"^(?:sqrt|√|square root(?: of\b)?)",
}
_UNIT_WORD = re.compile(
    r"(?i)[kMGcmuµμnp]?(?:[kcm]?m[23]|m|s2?|cp|watts?|g|l|mol|pa|bar|v|a|hz|n|j|w|ohms?|ev|t|gy|f)|[kchd]|hpa|ha|"
    r"sec|min|hrs?|yrs?|(?:second|minute|hour|day|week|year|gram|meter|metre|volt|degree)s?|"
    r"deg[cf]?|celsius|kelvin|rad|atm|psi|torr|mmhg|pct|percent|ppm|rpm|mph|kph|ft|lbs?|db|dbm|"
    r"cps|cpm|lux|au|per|°[cf]|%"
)
_MOST_UNIT_WORDS = 4


def is_anonymous(problem: Problem) -> bool:
    """Whether nothing says what was measured, as with x1, x2 and y, or A, B and C."""
    columns = (*problem.inputs, problem.target)
    if problem.description or problem.domain or any(each.description for each in columns):
        return False
    names = [name_of(each) for each in columns]
    is_alphabet = sorted(map(str.lower, names)) == list(ascii_lowercase[: len(names)])
    is_numbered = all(re.fullmatch(r"V\d+", name) for name in names)  # As R names them.
    return is_alphabet or is_numbered or all(map(_PLACEHOLDER.fullmatch, names))


def name_of(column: Variable) -> str:
    """The header without the unit that was read from it."""
    label = column.label[:MOST_CHARACTERS]
    return split_header(label)[0] if column.unit else label


def split_transform(text: str) -> tuple[str, str]:
    """The logarithm of a dose is no dose, so "log10(dose)" is "log" and "dose"."""
    text = text.replace("_", " ").strip()
    for transform, pattern in _TRANSFORMS.items():
        rest, found = re.subn(pattern, "", text, count=1)
        if found and (rest := rest.strip(" ()")):
            return transform, rest
    return "", text


def unit_endings(name: str) -> Iterator[tuple[str, str]]:
    """The ways to read "temp_C", "T/K" or "conc_mg_per_l" as a name and a unit, longest first.

    They are guesses: the s of V_s is no second.
    """
    head, slash, tail = name.partition("/")
    if slash and " " not in head.strip() and not head.startswith("1") and is_unit(tail):
        yield head.strip(), unit_for(head.strip(), tail.strip())
    words = re.split(r"[\s./]+|(?<=[a-z]{4})(?=[A-Z]$)", name.strip())
    for first in range(max(1, len(words) - _MOST_UNIT_WORDS), len(words)):
        if all(map(_UNIT_WORD.fullmatch, words[first:])):
            rest = " ".join(words[:first]).removesuffix(" in")
            unit = "/".join(word for word in words[first:] if word != "per")
            unit = f"1/{unit}" if words[first] == "per" else unit
            for spelling in _spellings(unit):
                if is_unit(spelling):
                    yield rest, unit_for(rest, spelling)


def symbols_in(name: str) -> tuple[str, str]:
    """The name as a symbol, and its letter without a subscript: V_out and V. Either may be ""."""
    whole = "_".join(re.findall(r"[^\W_]+", spelled_out(name)))
    whole = re.sub(r"^([A-Za-z])o$", r"\g<1>0", whole)  # Vo is typed for V0.
    letter = re.fullmatch(r"([A-Za-z]+?)(?:_\w+|\d+)|([A-Z])[a-z]{1,3}|([a-z])[A-Za-z]", whole)
    return whole, letter[letter.lastindex or 0] if letter else ""


def _spellings(unit: str) -> list[str]:
    """Headers in one letter case lose the difference between mm and mM, or k and K."""
    lower = unit.lower()
    capital = lower[:-1] + lower[-1:].upper()
    named = lower.replace("pa", "Pa").replace("hz", "Hz").replace("db", "dB").replace("hg", "Hg")
    return list(dict.fromkeys([unit, lower, capital, named]))
