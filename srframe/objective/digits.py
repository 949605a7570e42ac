"""How finely a column was written down."""

import numpy as np

_MOST_DIGITS = 12
_READ_ROWS = 256


def rounding_steps(values: np.ndarray) -> np.ndarray:
    """The step that each value was rounded to: by the column's decimals or significant digits.

    >>> rounding_steps(np.array([0.125, 1.5, 12.3, 456.0])).tolist()
    [0.001, 0.01, 0.1, 1.0]
    """
    sizes = np.abs(values)
    seen = sizes[sizes > 0][:: len(values) // _READ_ROWS + 1]
    if not len(seen):
        return np.zeros(len(values))
    leading = np.floor(np.log10(seen) + 1e-13)
    shifted = (seen / 10.0**leading)[:, None] * 10.0 ** np.arange(_MOST_DIGITS)
    is_whole = np.abs(shifted - np.round(shifted)) <= 1e-15 * shifted
    decimals = np.where(is_whole.any(axis=1), is_whole.argmax(axis=1), np.inf)
    if decimals.max() == np.inf:
        return np.zeros(len(values))
    with np.errstate(divide="ignore"):
        by_digits = np.floor(np.log10(sizes) + 1e-13) - decimals.max()
    return 10.0 ** np.maximum(by_digits, (leading - decimals).min())
