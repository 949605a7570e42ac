"""A category in a formula: for each level an indicator, which is 1 in its rows and 0 elsewhere."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from srframe.errors import InputError
from srframe.expr.syntax import FREE_CONSTANT
from srframe.tables.headers import find_header, split_header, symbols_for
from srframe.tables.levels import places_among
from srframe.tables.table import list_some

# [species=Gentoo], or Vmax[state].
_BRACKETS = re.compile(
    r"(?P<name>[^\W\d]\w*)?\[(?P<column>[^\[\]=]+)(?:==?(?P<level>(?:[^\[\]]|\[[^\[\]]*\])+))?\]"
)
_WORD = re.compile(r"(?<![\w.'\"`])[^\W\d]\w*(?![\w'\"`(])")


class Category(NamedTuple):
    header: str
    levels: tuple[str, ...]
    symbols: tuple[str, ...]
    """Each level's indicator. Of two levels the first has none, and "" stands in its place."""

    @classmethod
    def of(cls, header: str, levels: Sequence[str], taken: Collection[str]) -> "Category":
        marked = levels[len(levels) == 2 :]
        symbols: list[str] = []
        for level in marked:
            wanted = f"{split_header(header)[0]}_{_in_words(level)}"
            symbols += symbols_for([wanted], [*taken, *symbols])
        return cls(header, tuple(levels), ("",) * (len(levels) - len(marked)) + tuple(symbols))

    @classmethod
    def from_data(cls, listed: Iterable[Any]) -> tuple["Category", ...]:
        return tuple(cls(header, tuple(a), tuple(b)) for header, a, b in listed)

    @property
    def marked(self) -> dict[str, str]:
        """Each indicator's level."""
        return {s: level for s, level in zip(self.symbols, self.levels, strict=True) if s}

    def condition(self, symbol: str) -> str:
        return f"{self.header}={self.marked[symbol]}"

    def indicators(self, numbers: np.ndarray) -> dict[str, np.ndarray]:
        """From each row's place among the levels. They are NaN where that is."""
        return {s: (numbers == k) + 0 * numbers for k, s in enumerate(self.symbols) if s}

    def numbers(self, columns: Any) -> np.ndarray:
        """Each row's place among the levels, from the indicators' columns by their symbols."""
        places = sum(place * columns[s] for place, s in enumerate(self.symbols) if s)
        return np.asarray(places, np.int64)

    def sentence_on(self, unseen: Sequence[str]) -> str:
        return (
            f"{self.header!r} had no level {list_some(list(map(repr, unseen)))} in training, "
            f"only {list_some(self.levels, 30)}"
        )


def with_indicators(
    formula: str, categories: Sequence[Category], known: Collection[str] = ()
) -> str:
    """Put indicators in place of the ways in which users write levels. `known` are other names.

    >>> sex = Category.of("sex", ["f", "m"], [])
    >>> with_indicators("a*[sex=m] + b*[sex=f] + k[sex]", [sex])
    'a*sex_m + b*(1 - sex_m) + (k_f*(1 - sex_m) + k_m*sex_m)'
    """
    headers = [category.header for category in categories]
    spare = (name for name in map("c{}".format, count()) if not re.search(rf"\b{name}\b", formula))

    def indicator(category: Category, place: int) -> str:
        return category.symbols[place] or f"(1 - {category.symbols[1]})"

    def bracketed(column: int, name: str | None, level: str | None) -> str:
        category = categories[column]
        if level is not None and not name:
            (place,), unseen = places_among([level], category.levels)
            if unseen:
                raise InputError(f"{category.sentence_on(unseen)}.")
            return indicator(category, int(place))
        if level is not None or not name:
            raise InputError(_how_to_write(category))
        names = symbols_for([f"{name}_{_in_words(each)}" for each in category.levels])
        names = [next(spare) for _ in names] if FREE_CONSTANT.fullmatch(name) else names
        return f"({' + '.join(f'{n}*{indicator(category, k)}' for k, n in enumerate(names))})"

    def bare(match: re.Match[str]) -> str:
        for category, stem in zip(categories, symbols_for(headers), strict=True):
            if match[0] in known or match[0] in category.symbols:
                break
            if len(category.levels) == 2 and match[0] in (stem, f"{stem}_{category.levels[0]}"):
                return indicator(category, match[0] == stem)
            if match[0] == stem or match[0].startswith(f"{stem}_"):
                raise InputError(_how_to_write(category))
        return match[0]

    return _WORD.sub(bare, _replacing_brackets(formula, headers, bracketed))


def with_columns(formula: str, headers: Sequence[str], labelled: Collection[str]) -> str:
    """A formula that names a category's column wherever this one names its levels."""
    symbols = symbols_for(headers)
    stems = [s for s, header in zip(symbols, headers, strict=True) if header in labelled]

    def bare(match: re.Match[str]) -> str:
        own = (s for s in stems if match[0].startswith(f"{s}_") and match[0] not in symbols)
        return next(own, match[0])

    return _WORD.sub(bare, _replacing_brackets(formula, headers, lambda k, *_: symbols[k]))


def bracketed_columns(formula: str) -> list[str]:
    """The names that a formula uses as those of categories."""
    return [_unquoted(match["column"]) for match in _BRACKETS.finditer(_without_quoted(formula))]


def _replacing_brackets(
    formula: str, headers: Sequence[str], replacement: Callable[[int, str | None, str | None], str]
) -> str:
    """Other brackets are left, as those of the unit in 'v [m/s]'."""
    outside = _without_quoted(formula)

    def replace(match: re.Match[str]) -> str:
        column = find_header(_unquoted(match["column"]), headers)
        if column is None or outside[match.end() - 1] != "]":
            return match[0]
        return replacement(column, match["name"], match["level"] and _unquoted(match["level"]))

    return _BRACKETS.sub(replace, formula)


def _without_quoted(formula: str) -> str:
    """With blanks for the quoted names that stand outside brackets."""
    pattern = r"(\[[^\[\]]*\])|'[^']*'|\"[^\"]*\"|`[^`]*`"
    return re.sub(pattern, lambda match: match[1] or " " * len(match[0]), formula)


def _unquoted(text: str) -> str:
    return text.strip().strip("'\"`")


def _in_words(level: str) -> str:
    """Signs would vanish from a symbol, and with them the difference between A+ and A-."""
    level = re.sub(r"^-|-$", " minus ", level)
    for sign, word in (("+", "plus"), ("<", "under"), (">", "over")):
        level = level.replace(sign, f" {word} ")
    return "_".join(re.findall(r"\w+", level)) or "level"


def _how_to_write(category: Category) -> str:
    name = split_header(category.header)[0]
    return (
        f"{category.header!r} is a category. Write [{name}={category.levels[-1]}] for 1 at that "
        f"level and 0 at the others, or a[{name}] for a constant with a value at each level."
    )
