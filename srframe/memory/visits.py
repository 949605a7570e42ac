"""A tree of token prefixes with visit counts, and sampling that favours the less visited."""

import math
from typing import Any

import numpy as np

from srframe.kernels.jit import kernel

ROOT = 0
# Columns of the tree, which has a row for each prefix. ROOT stands for no child or sibling.
_TOKEN, _COUNT, _CHILD, _SIBLING = range(4)


class VisitTree:
    """Prefixes are whole numbers, from `ROOT`, so that a batch walks the tree in one call."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._tree, self._size = np.zeros((1, 4), np.int32), 1

    def __len__(self) -> int:
        return self._size

    def count(self, tokens: Any) -> int:
        """How often this sequence of tokens was drawn as a prefix."""
        node = ROOT
        for token in tokens:
            node = self._tree[node, _CHILD]
            while node != ROOT and self._tree[node, _TOKEN] != token:
                node = self._tree[node, _SIBLING]
            if node == ROOT:
                return 0
        return int(self._tree[node, _COUNT])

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
        """Draw a token for each prefix from softmax(logits + offsets), and count it.

        A token drawn N times after its prefix first gains sqrt(bonus/(N + 1)) in `offsets`, and
        loses `repeat_penalty` if N > 0 and `ends` says that it completes the sequence.
        `prefixes` are advanced in place.
        """
        if self._size + len(prefixes) > len(self._tree):
            spare = np.zeros((self._size + 2 * len(prefixes), 4), np.int32)
            self._tree = np.vstack([self._tree[: self._size], spare])
        tokens = np.empty(len(prefixes), np.int64)
        self._size = _draw(
            self._tree, self._size, prefixes, logits, offsets, ends,
            float(bonus), float(repeat_penalty), rng.random(len(prefixes)), tokens,
        )  # fmt: skip
        return tokens

    def state(self) -> dict[str, Any]:
        return {"tree": self._tree[: self._size].copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self._tree = np.array(state["tree"], np.int32)
        self._size = len(self._tree)


@kernel
def _draw(
    tree: np.ndarray,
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
    children, totals = np.empty(width, np.int64), np.empty(width)
    for row in range(len(prefixes)):
        for token in range(width):
            children[token] = ROOT
            offsets[row, token] += math.sqrt(bonus)
        child = tree[prefixes[row], _CHILD]
        while child != ROOT:
            token = tree[child, _TOKEN]
            children[token] = child
            offsets[row, token] += math.sqrt(bonus / (tree[child, _COUNT] + 1)) - math.sqrt(bonus)
            offsets[row, token] -= repeat_penalty * ends[row, token]
            child = tree[child, _SIBLING]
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
        child = children[token]
        if child == ROOT:
            child, size = size, size + 1
            tree[child, _TOKEN], tree[child, _SIBLING] = token, tree[prefixes[row], _CHILD]
            tree[prefixes[row], _CHILD] = child
        tree[child, _COUNT] += 1
        tokens[row], prefixes[row] = token, child
    return size
