"""Lists of names, as users type them."""

import re

# A comma inside brackets belongs to its item, as in the column name "speed (mean, m/s)".
_ITEM = re.compile(r"(?:\([^()]*\)|\[[^\[\]]*\]|[^,])+")


def split_list(text: str) -> list[str]:
    """Split "a, b,c" at its commas."""
    return [item.strip() for item in _ITEM.findall(text) if item.strip()]
