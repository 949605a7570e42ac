"""Lists of names, as users type them."""

import re
from collections.abc import Iterable
from typing import Any

# A comma inside brackets belongs to its item, as in the column name "speed (mean, m/s)".
_ITEM = re.compile(r"(?:\([^()]*\)|\[[^\[\]]*\]|[^,])+")


def split_list(text: str) -> list[str]:
    """Split "a, b,c" at its commas."""
    return [item.strip() for item in _ITEM.findall(text) if item.strip()]


def split_values(given: Any) -> list[str]:
    """The values of `--missing` as text: from one value, a list, or "-999, n.d."."""
    values = split_list(given) if isinstance(given, str) else given
    values = values if isinstance(values, Iterable) else [values]
    return [text for value in values if (text := str(value).strip()).lower() != "none"]
