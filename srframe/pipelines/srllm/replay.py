"""Prioritised replay of steps, on stable-baselines3's buffer."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer

from srframe.pipelines.srllm.episodes import Episodes, Steps
from srframe.pipelines.srllm.settings import SacSettings

_UNSEEN = 1e30  # The priority of a step that no critic has judged yet.


class Transitions(NamedTuple):
    steps: Steps
    following: Steps  # Meaningless after a last step.
    rewards: torch.Tensor
    is_last: torch.Tensor


class PrioritisedReplay(BaseBuffer):
    """A ring of steps in the order of their episodes, so each one's successor is the next row."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        state_size: int,
        settings: SacSettings,
        device: torch.device,
    ) -> None:
        size = settings.capacity
        super().__init__(size, observation_space, action_space, device)
        self._settings = settings
        widths = self.obs_shape[0], state_size, spaces.flatdim(action_space)
        tables = [np.zeros((size, width), np.float32) for width in widths]
        self._steps = Steps._make([*tables, np.zeros(size, np.int64)])
        self._rewards, self._is_last = np.zeros(size, np.float32), np.zeros(size, bool)
        self.priorities = np.zeros(size)

    def add(self, episodes: Episodes) -> None:
        is_last = np.zeros(episodes.lengths.sum(), bool)
        is_last[np.cumsum(episodes.lengths) - 1] = True
        rewards = np.repeat(episodes.rewards, episodes.lengths) * is_last
        count = min(len(is_last), self.buffer_size)
        rows = (self.pos + np.arange(count)) % self.buffer_size
        added = *episodes.steps, rewards, is_last, np.full(count, _UNSEEN)
        for stored, values in zip(self._arrays(), added, strict=True):
            stored[rows] = values[len(values) - count :]
        self.full |= self.pos + count >= self.buffer_size
        self.pos = (self.pos + count) % self.buffer_size

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows drawn by the rank of their priority, and their importance weights."""
        size, settings = self.size(), self._settings
        order = np.lexsort((rng.random(size), -self.priorities[:size]))
        chances = np.arange(1, size + 1) ** -settings.priority_power
        ranks = rng.choice(size, count, p=chances / chances.sum())
        weights = (chances[ranks] / chances[-1]) ** -settings.importance_power
        return order[ranks], weights.astype(np.float32)

    def transitions(self, rows: np.ndarray) -> Transitions:
        steps, following = (
            Steps(*(self.to_torch(part[own], copy=False) for part in self._steps))
            for own in (rows, np.where(self._is_last[rows], rows, (rows + 1) % self.buffer_size))
        )
        rewards, is_last = self.to_torch(self._rewards[rows]), self.to_torch(self._is_last[rows])
        return Transitions(steps, following, rewards, is_last)

    def _get_samples(self, batch_inds: np.ndarray, env: Any = None) -> Any:
        return self.transitions(batch_inds)

    def state(self) -> dict[str, Any]:
        arrays = [values[: self.size()].copy() for values in self._arrays()]
        return {"arrays": arrays, "position": int(self.pos), "is_full": bool(self.full)}

    def restore(self, state: dict[str, Any]) -> None:
        self.pos, self.full = state["position"], state["is_full"]
        for stored, values in zip(self._arrays(), state["arrays"], strict=True):
            stored[: len(values)] = values

    def _arrays(self) -> list[np.ndarray]:
        return [*self._steps, self._rewards, self._is_last, self.priorities]
