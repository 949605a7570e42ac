"""SR-LLM's Memory: results by a formula's tokens, and visit counts by their prefixes."""

from typing import Any

import numpy as np

from srframe.core import Batch
from srframe.kernels.jit import kernel
from srframe.kernels.nodes import ADD, DIV, MUL, NEG, SUB, arities
from srframe.memory.cache import Cache, Index
from srframe.memory.radix_tree import CELL, RadixTree

_INVERTED = -1  # On the stack of nodes to write: the next operand is subtracted, or divides.


class _TokenIndex(Index):
    def __init__(self) -> None:
        self._tree = RadixTree()

    def find(self, batch: Batch) -> np.ndarray:
        return self._tree.values(*tokens_of(batch)) - 1

    def add(self, batch: Batch, serials: np.ndarray) -> None:
        self._tree.set(*tokens_of(batch), serials + 1)


class RadixMemory(Cache):
    """A radix tree of results, and in `visits` one that counts the prefixes a Proposer draws.

    They have separate roots, since a Proposer may draw on one thread while results are filed.
    """

    index = _TokenIndex

    def setup(self) -> None:
        super().setup()
        self.forget_visits()

    def forget_visits(self) -> None:
        self.visits = RadixTree()

    def state(self) -> dict[str, Any]:
        return {"visits": [self.visits.cells[name].copy() for name in CELL.names or ()]}

    def restore(self, state: dict[str, Any]) -> None:
        if state:
            self.visits = RadixTree(np.asarray(np.rec.fromarrays(state["visits"], CELL), CELL))


def tokens_of(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The rows' key, then each formula in prefix order, with its sums and products sorted."""
    keys = (batch.subtree_keys >> np.uint64(1)).view(np.int64)
    return _tokens(batch.nodes["code"].copy(), batch.offsets, arities(), keys, batch.rows.key)


@kernel
def _tokens(
    codes: np.ndarray, offsets: np.ndarray, arity: np.ndarray, keys: np.ndarray, rows_key: int
) -> tuple[np.ndarray, np.ndarray]:
    tokens, ends = np.empty(2 * len(codes) + len(offsets), np.int64), np.zeros_like(offsets)
    firsts = np.empty(len(codes), np.int64)  # Where each subtree begins.
    for node in range(len(codes)):
        firsts[node] = node
        for _ in range(arity[codes[node]]):
            firsts[node] = firsts[firsts[node] - 1]
    pending, end = np.empty(len(tokens), np.int64), 0
    operands = np.empty((len(codes) + 1, 2), np.int64)  # Each one's node, and if it is inverted.
    for item in range(len(offsets) - 1):
        tokens[end], pending[0], end, top = rows_key, offsets[item + 1] - 1, end + 1, 1
        while top:
            top, node = top - 1, pending[top - 1]
            code = NEG if node == _INVERTED else codes[node]
            tokens[end], end = code if arity[code] else keys[node], end + 1
            if code not in (ADD, SUB, MUL, DIV):
                for side in range(arity[code] * (node != _INVERTED)):
                    pending[top], top = firsts[node - 1] - 1 if side else node - 1, top + 1
                continue
            direct, inverse = (ADD, SUB) if code in (ADD, SUB) else (MUL, DIV)
            operands[0, 0], operands[0, 1], count, at = node, 0, 1, 0
            while at < count:
                node = operands[at, 0]
                if codes[node] in (direct, inverse):
                    operands[count, 0] = node - 1
                    operands[count, 1] = operands[at, 1] ^ (codes[node] == inverse)
                    operands[at, 0], count = firsts[node - 1] - 1, count + 1
                else:
                    at += 1
            tokens[end - 1] = direct + (count << 16)
            for left in range(count, 0, -1):
                last = 0
                for at in range(left):
                    own, other = operands[at], operands[last]
                    last = at if keys[own[0]] ^ own[1] > keys[other[0]] ^ other[1] else last
                pending[top], pending[top + 1] = operands[last, 0], _INVERTED
                top += 1 + operands[last, 1]
                operands[last, 0], operands[last, 1] = operands[left - 1, 0], operands[left - 1, 1]
        ends[item + 1] = end
    return tokens[:end], ends
