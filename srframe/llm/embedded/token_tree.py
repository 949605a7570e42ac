"""Every token that the model has read, in a tree: sequences share their common beginnings."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

# Attention reads every cell, so those of ended sequences only fill the tree up to this size.
KEPT_CELLS = 1024
TOLERATED_CELLS = 384  # Dropping moves the rest, so it waits for this many.


class Cell:
    """One token after one history. `slot` is its place in the tensors of keys and values."""

    __slots__ = ("children", "hidden", "parent", "position", "slot", "token", "used")

    def __init__(self, token: int, parent: "Cell | None", slot: int) -> None:
        self.token, self.parent, self.slot = token, parent, slot
        self.position: int = -1 if parent is None else parent.position + 1
        self.children: dict[int, Cell] = {}
        self.hidden: torch.Tensor | None = None  # The model's output, once it has read the cell.
        self.used = 0


class TokenTree:
    """The cells, and each layer's keys and values for them."""

    def __init__(self) -> None:
        self.root = Cell(-1, None, -1)
        self.cells: list[Cell] = []
        self.read = 0  # The model has read this many of the cells.
        self._sight = np.zeros((0, 0), dtype=bool)
        self._layers: dict[int, torch.Tensor] = {}
        self._clock = 0

    def extend(self, cell: Cell, tokens: Iterable[int]) -> Cell:
        """The cell that the tokens lead to, adding those that are new."""
        self._clock += 1
        for token in tokens:
            if token not in cell.children:
                cell.children[token] = Cell(token, cell, len(self.cells))
                self.cells.append(cell.children[token])
            cell = cell.children[token]
            cell.used = self._clock
        return cell

    def sight(self, start: int, end: int) -> np.ndarray:
        """The attention mask of these slots: each sees itself and its ancestors."""
        if end > len(self._sight):
            self._sight = np.pad(self._sight, (0, end * 3 // 2 - len(self._sight)))
        for cell in self.cells[start:end]:
            assert cell.parent is not None
            self._sight[cell.slot] = cell.parent is not self.root and self._sight[cell.parent.slot]
            self._sight[cell.slot, cell.slot] = True
        return self._sight[start:end, :end]

    def store(self, layer: int, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Add a layer's keys and values for the cells being read, and return all that it has."""
        fresh = torch.stack([keys, values])
        end = self.read + fresh.shape[-2]
        stored = self._layers.get(layer, fresh[..., :0, :])
        if end > stored.shape[-2]:
            room = (0, 0, 0, end * 3 // 2 - stored.shape[-2])
            stored = self._layers[layer] = torch.nn.functional.pad(stored, room)
        stored[..., self.read : end, :] = fresh
        return stored[..., :end, :]

    def forget(self, live: Sequence[Cell]) -> None:
        """Drop the least recently used cells that no live sequence passes through."""
        if len(self.cells) <= KEPT_CELLS + TOLERATED_CELLS:
            return
        needed = {self.root}
        for cell in live:
            while cell not in needed:
                needed.add(cell)
                cell = cell.parent or self.root
        idle = [cell for cell in self.cells if cell not in needed]
        spare = max(KEPT_CELLS - len(needed), 0)
        if len(idle) <= spare + TOLERATED_CELLS:
            return
        for cell in reversed(self.cells):
            assert cell.parent is not None
            cell.parent.used = max(cell.parent.used, cell.used)
        # The sort is stable, so no cell outlives its parent.
        idle.sort(key=lambda cell: -cell.used)
        self._drop(set(idle[spare:]))

    @torch.inference_mode()
    def _drop(self, dropped: set[Cell]) -> None:
        for cell in dropped:
            assert cell.parent is not None
            del cell.parent.children[cell.token]
            cell.hidden = None
        self.cells = [cell for cell in self.cells if cell not in dropped]
        slots = [cell.slot for cell in self.cells if cell.slot < self.read]
        self.read = len(slots)
        self._sight = self._sight[np.ix_(slots, slots)]
        for stored in self._layers.values():
            stored[..., : self.read, :] = stored[..., slots, :]
        for slot, cell in enumerate(self.cells):
            cell.slot = slot
