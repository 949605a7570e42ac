"""SR-LLM's radix tree: results by expression, and visit counts by prefix."""

from collections.abc import MutableMapping

import pygtrie

from srframe.memory.cache import Cache
from srframe.memory.visits import VisitTree

_TAIL_BITS = 54


class _KeyTrie(pygtrie.Trie):
    """A trie over the digits of a form's key, with the tail of a key as one edge.

    Tokens would make a poor path: a + b and b + a differ in them, and pygtrie spends a Python
    object on each step.
    """

    def _path_from_key(self, key: int) -> tuple[int, int]:
        return divmod(key, 1 << _TAIL_BITS)

    def _key_from_path(self, path: tuple[int, int]) -> int:
        return (path[0] << _TAIL_BITS) + path[1]


class RadixMemory(Cache):
    """A bounded trie of results. `visits` counts the prefixes that a Proposer has drawn."""

    def setup(self) -> None:
        super().setup()
        self.visits = VisitTree()

    def new_index(self) -> MutableMapping[int, int]:
        return _KeyTrie()
