"""What a column's header says: its name, its unit, and the symbol that stands for it."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from srframe.errors import InputError
from srframe.expr import OPERATORS, is_reserved
from srframe.expr.units import parse_unit
from srframe.tables.cells import is_time, split_quantity

_BRACKETED = re.compile(
    r"(?P<name>.*?\S)(?P<gap>[\s_]*)(?:\[(?P<square>[^\[\]]*)\]|\((?P<round>.*)\))"
)
_SLASHED = re.compile(r"(?P<name>[^/]*\S) / (?P<unit>.+)")
_FUNCTIONS = re.compile(
    r".*\b(?:ln|lg|log\d*|exp|sqrt|a?(?:sin|cos|tan)h?|abs|mean|std|sd|max|min)"
)
_LONG_WORD = re.compile(r"(?<![\w.])[^\W\d]\w{2,}")
_WIDE_BRACKETS = str.maketrans("（）［］", "()[]")
_TEMPERATURE = re.compile(r"T(?:[_ \d].*|[a-z]{1,3})?|(?i:.*temp.*)")
SINCE = re.compile(r"\[(?P<unit>[^\W\d]+) since (?P<origin>[-\d :.T]+)\]$")
_NO_UNIT = frozenset({"", "-", "–", "1"})


def is_unit(text: str) -> bool:
    try:
        unit = parse_unit(text)
    except InputError:
        return False
    # Pint reads an abbreviation such as "s.d." as a product.
    return not text.endswith(".") or "arbitrary" in str(unit)


def is_measure(cell: str) -> bool:
    """Whether text that is no plain number still states a value: "12.5 kg", a date or a time."""
    parts = split_quantity(cell := cell.strip())
    return is_time(cell) or (parts is not None and is_unit(parts[1]))


def unit_for(name: str, unit: str) -> str:
    """A temperature in C or F is not in coulombs or farads."""
    return f"°{unit}" if unit in ("C", "F") and _TEMPERATURE.fullmatch(name) else unit


def split_header(header: str) -> tuple[str, str | None]:
    """Split off the unit of "v [m/s]", "T (K)" or "p / kPa". "log(P)" and "x(t)" have none."""
    if since := SINCE.search(header):
        name = split_header(header[: since.start()].strip() or "time")[0]
        return name, since["unit"] if is_unit(since["unit"]) else None
    if match := _BRACKETED.fullmatch(header.translate(_WIDE_BRACKETS)):
        name, unit = match["name"], match["square"] or match["round"] or ""
        is_call = match["round"] is not None and not match["gap"] and unit == "t"
        if is_call or _FUNCTIONS.fullmatch(name.lower()):
            return header, None
    elif match := _SLASHED.fullmatch(header):
        name, unit = match["name"], match["unit"]
    else:
        return header, None
    unit = unit.strip()
    if unit in _NO_UNIT and match.re is _BRACKETED and (match["gap"] or unit != "1"):
        return name, "1"
    if not unit.isdigit() and is_unit(unit):
        return name, unit_for(name, unit)
    return name if header.endswith(f" [{unit}]") else header, None  # As in "size [beans]".


def symbols_for(headers: Sequence[str], reserved: Collection[str] = ()) -> list[str]:
    """A distinct identifier for each header. A header that is a free identifier keeps it."""

    def is_free(name: str) -> bool:
        return not (keyword.iskeyword(name) or is_reserved(name) or name in reserved)

    stems = [_identifier(split_header(header)[0]) for header in headers]
    taken = {stem for stem, header in zip(stems, headers, strict=True) if stem == header}
    symbols: list[str] = []
    for stem, header in zip(stems, headers, strict=True):
        symbol, copies = stem if is_free(stem) else f"{stem}_", 1
        while symbol in symbols or (symbol != header and symbol in taken):
            copies += 1
            symbol = f"{stem}_{copies}"
        symbols.append(symbol)
    return symbols


def find_header(name: str, headers: Sequence[str]) -> int | None:
    """The column that `name` means: by its header, without its unit, or in another letter case."""
    name = name.strip()
    spellings = [
        lambda header: header,
        lambda header: SINCE.sub("", header).strip(),
        lambda header: split_header(header)[0],
        lambda header: _identifier(split_header(header)[0]),
    ]
    for fold in (str, str.casefold):
        for spell in spellings:
            found = [i for i, header in enumerate(headers) if fold(spell(header)) == fold(name)]
            if len(found) > 1:
                matches = ", ".join(f"{headers[i]!r} (column {i + 1})" for i in found)
                raise InputError(f"{name!r} may mean {matches}. Give the columns distinct names.")
            if found:
                return found[0]
    return None


def in_symbols(
    formula: str,
    columns: Mapping[str, str],
    constants: Collection[str] = (),
    target: str | None = None,
) -> str:
    """Put symbols in place of the columns' own names, in a formula that a user wrote.

    A name may be in another letter case, but not the target's, and never a declared constant's.

    >>> in_symbols("gamma(gamma) * wind speed", {"gamma_": "gamma", "w": "wind speed [m/s]"})
    'gamma(gamma_) * w'
    """
    symbols: dict[str, str] = {}
    for symbol, header in columns.items():
        name = split_header(header)[0]
        symbols |= {f"{mark}{text}{mark}": symbol for text in (header, name) for mark in "'\"`"}
        if name not in columns and re.fullmatch(r"[^\W\d][\w ]*", name):
            symbols.setdefault(name, symbol)
    choices = [
        re.escape(text) + (r"(?!\s*\()" if text in OPERATORS else "")
        for text in sorted(symbols, key=len, reverse=True)
    ]
    pattern = rf"(?<![\w.])(?:{'|'.join(choices)})(?!\w)"
    formula = re.sub(pattern, lambda match: symbols[match[0]], formula)
    inputs = [symbol for symbol, header in columns.items() if header != target]
    return _in_case_of(inputs, formula, [*columns, *constants])


def _in_case_of(symbols: Collection[str], formula: str, kept: Collection[str]) -> str:
    """Give a formula's words the letter case of the symbols, unless they are among `kept`.

    Up to two letters, the case tells quantities apart, as with g and G. So it does where the
    formula has both spellings.

    >>> _in_case_of(["Length", "G"], "sqrt(length/g)", [])
    'sqrt(Length/g)'
    """
    unused = set(symbols) - set(_LONG_WORD.findall(formula))

    def respelled(match: re.Match[str]) -> str:
        word = match[0]
        alike = [symbol for symbol in symbols if symbol.casefold() == word.casefold()]
        is_clear = len(alike) == 1 and alike[0] in unused
        return alike[0] if is_clear and word not in kept and not is_reserved(word) else word

    return _LONG_WORD.sub(respelled, formula)


def _identifier(name: str) -> str:
    # Python reads identifiers in NFKC, so any other form would not survive an export.
    name = unicodedata.normalize("NFKC", name)
    if name.isidentifier():
        return name
    legal = "".join(letter if f"_{letter}".isidentifier() else " " for letter in name)
    joined = "_".join(legal.split())
    return joined if joined.isidentifier() else f"x{joined}"
