"""What the best formulas so far say about the data: its noise, and whether to go on."""

from typing import Any

import numpy as np

from srframe.core import Context
from srframe.memory.archive import Elites
from srframe.select.choice import NoiseModel, leaves_only_noise, noise_model

_ROUGH_LOSS, _ROUGH_RESTARTS = 1e-4, 10  # So poor after so many tries is no exact law.
_WHITE_RESTARTS = 4
_IDLE_RESTARTS = 24
_LEAST_GAIN = 3.0  # Nats.
_JUDGED = 8


class Outlook:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.noise, self.weighted = NoiseModel(), context.rows
        self.is_rough = False  # No exact law is in sight, so small gains are worth having.
        self.is_noise = False  # The best formula's errors show no pattern.
        self.is_done = False  # Only noise is left, and many restarts have found nothing better.
        self._best_length, self._last_gain = np.inf, 0

    def update(self, elites: Elites, restarts: int) -> bool:
        """Take stock from the keeper's elites. Returns whether rows should be weighted anew."""
        context, front, rows = self.context, elites.front(), self.context.rows
        length = -float(elites.scores[front[-1]]) * len(elites.rows)
        if length < self._best_length - _LEAST_GAIN:
            self._best_length, self._last_gain = length, restarts
        best = elites.take(front[-1:])[0]
        # Elites do not hold constants for each group, so their residuals say nothing there.
        self.is_noise = is_noise = rows.groups is None and leaves_only_noise(
            context.problem, rows, best
        )
        is_poor = elites.losses[front[-1]] > _ROUGH_LOSS and restarts > _ROUGH_RESTARTS
        self.is_rough = bool(is_poor or (is_noise and restarts > _WHITE_RESTARTS))
        self.is_done = is_noise and restarts - self._last_gain > max(
            _IDLE_RESTARTS, self._last_gain
        )
        # The noise model costs many fits, so it is renewed ever more rarely.
        if restarts.bit_count() > 2 or rows.groups is not None:
            return False
        earlier, judged = self.noise.kind, front[:: -(len(front) // _JUDGED + 1)]
        self._adopt(noise_model(context, rows, list(elites.take(judged))))
        return self.noise.kind != earlier

    def forget_best(self) -> None:
        """Lengths on other rows cannot be compared."""
        self._best_length = np.inf

    def state(self) -> dict[str, Any]:
        return {
            "noise": self.noise.state(),
            "is_rough": self.is_rough,
            "is_noise": self.is_noise,
            "best_length": np.array(self._best_length),
            "last_gain": self._last_gain,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._adopt(NoiseModel.from_state(state["noise"]))
        self.is_rough, self._last_gain = state["is_rough"], state["last_gain"]
        self.is_noise = state.get("is_noise", False)
        self._best_length = float(state["best_length"])

    def _adopt(self, noise: NoiseModel) -> None:
        self.noise, self.weighted = noise, noise.apply(self.context, self.context.rows)
