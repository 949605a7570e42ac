"""A radix tree over sequences of tokens, in one flat array.

A cell stands for a prefix. An edge is a run of cells, so a cell's first child is the next cell and
needs no pointer. Only a fork has one: its other children are chained as siblings of the first.
"""

import math

import numpy as np

from srframe.kernels.jit import inner, kernel

ROOT = 0  # Also stands for no sibling.
CELL = np.dtype([("token", "i8"), ("value", "i4"), ("sibling", "i4")])
# The tokens of a cell that its edge may yet grow into, and of the cell that ends an edge.
FREE, END = -1, -2
_GROWING_EDGE = 6  # The cells kept for an edge that is drawn one token at a time.


class RadixTree:
    """Each prefix has a whole number, which is 0 until it is set."""

    def __init__(self, cells: np.ndarray | None = None) -> None:
        self._cells = np.array([(END, 0, ROOT)] * 2, CELL) if cells is None else cells
        self._size = len(self._cells)

    @property
    def cells(self) -> np.ndarray:
        return self._cells[: self._size]

    def values(self, tokens: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The value of each sequence `tokens[offsets[i]:offsets[i + 1]]`. No token is negative."""
        found, _ = _walk(self._cells, self._size, tokens, offsets, False)
        return np.where(found == ROOT, 0, self._cells["value"][found])

    def set(self, tokens: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> None:
        self._make_room(len(tokens) + len(offsets))
        found, self._size = _walk(self._cells, self._size, tokens, offsets, True)
        self._cells["value"][found] = values

    def draw(
        self,
        prefixes: np.ndarray,
        logits: np.ndarray,
        offsets: np.ndarray,
        ends: np.ndarray,
        bonus: float,
        repeat_penalty: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Draw a token for each prefix from softmax(logits + offsets), and count the visit.

        A token drawn N times after its prefix first gains sqrt(bonus/(N + 1)) in `offsets`, and
        loses `repeat_penalty` if N > 0 and `ends` says that it completes the sequence.
        `prefixes` are cells, and are advanced in place.
        """
        self._make_room(len(prefixes) * (_GROWING_EDGE + 1))
        tokens = np.empty(len(prefixes), np.int64)
        self._size = _draw(
            self._cells, self._size, prefixes, logits, offsets, ends,
            float(bonus), float(repeat_penalty), rng.random(len(prefixes)), tokens,
        )  # fmt: skip
        return tokens

    def _make_room(self, count: int) -> None:
        if self._size + count > len(self._cells):
            self._cells = np.concatenate([self.cells, np.zeros(self._size + 2 * count, CELL)])


@inner
def _child(cells: np.ndarray, size: int, prefix: int, token: int, room: int) -> tuple[int, int]:
    """The cell of a longer prefix, and the tree's size. A new edge gets `room` cells, if any."""
    child = first = prefix + 1
    while child != ROOT and cells[child].token != token:
        child = cells[child].sibling
    if child != ROOT or not room:
        return child, size
    child = first
    if cells[first].token != FREE:
        child, size = size, size + room + 1
        for cell in range(child, size):
            cells[cell].token = FREE if cell < size - 1 else END
        cells[child].sibling, cells[first].sibling = cells[first].sibling, child
    cells[child].token = token
    return child, size


@kernel
def _walk(
    cells: np.ndarray, size: int, tokens: np.ndarray, offsets: np.ndarray, adds: bool
) -> tuple[np.ndarray, int]:
    found = np.zeros(len(offsets) - 1, np.int64)
    for item in range(len(found)):
        for place in range(offsets[item], offsets[item + 1]):
            room = (offsets[item + 1] - place) * adds
            found[item], size = _child(cells, size, found[item], tokens[place], room)
            if found[item] == ROOT:
                break
    return found, size


@kernel
def _draw(
    cells: np.ndarray,
    size: int,
    prefixes: np.ndarray,
    logits: np.ndarray,
    offsets: np.ndarray,
    ends: np.ndarray,
    bonus: float,
    repeat_penalty: float,
    uniforms: np.ndarray,
    tokens: np.ndarray,
) -> int:
    width = logits.shape[1]
    totals = np.empty(width)
    for row in range(len(prefixes)):
        for token in range(width):
            offsets[row, token] += math.sqrt(bonus)
        child = prefixes[row] + 1
        while child != ROOT:
            token, visits = cells[child].token, cells[child].value
            if token >= 0:
                offsets[row, token] += math.sqrt(bonus / (visits + 1)) - math.sqrt(bonus)
                offsets[row, token] -= repeat_penalty * ends[row, token]
            child = cells[child].sibling
        highest, total = -math.inf, 0.0
        for token in range(width):
            highest = max(highest, logits[row, token] + offsets[row, token])
        for token in range(width):
            excess = logits[row, token] + offsets[row, token] - highest
            total += math.exp(excess) if excess > -40 else 0.0
            totals[token] = total
        token = 0
        while token < width - 1 and totals[token] <= uniforms[row] * total:
            token += 1
        room = np.int64(1 if ends[row, token] else _GROWING_EDGE)
        child, size = _child(cells, size, prefixes[row], token, room)
        cells[child].value += 1
        tokens[row], prefixes[row] = token, child
    return size
