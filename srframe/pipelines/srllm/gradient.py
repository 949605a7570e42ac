"""Risk-seeking policy gradient: learn from the best of each batch alone."""

import numpy as np
import torch

from srframe.pipelines.srllm.adam import Adam
from srframe.pipelines.srllm.episodes import Episodes
from srframe.pipelines.srllm.policy import Policy
from srframe.pipelines.srllm.settings import GradientSettings

_FLAT_ADVANTAGE = 0.1  # When all rewards are equal, the baseline is lowered by this.


class PolicyGradient:
    def __init__(self, policy: Policy, settings: GradientSettings) -> None:
        self._policy, self._settings = policy, settings
        self.optimiser = Adam(policy.parameters(), settings.learning_rate)

    def learn(self, best: Episodes, batch_size: int) -> None:
        settings, device = self._settings, next(self._policy.parameters()).device
        # Step x episode. Steps past an episode's end repeat its last one and have no weight.
        times = np.arange(best.lengths.max())[:, None]
        rows = np.cumsum(best.lengths) - best.lengths + np.minimum(times, best.lengths - 1)
        is_real = (times < best.lengths) / len(best.lengths)
        observations, offsets, actions, advantages, entropy_weights = (
            torch.from_numpy(values).to(device)
            for values in (
                best.steps.observations[rows],
                best.steps.offsets[rows],
                best.steps.actions[rows, None],
                (is_real * self._advantages(best.rewards, batch_size)).astype(np.float32),
                (is_real * settings.entropy_weight * settings.entropy_decay**times).astype("f4"),
            )
        )
        for _ in range(settings.steps):
            log_policy = torch.log_softmax(self._policy(observations) + offsets, -1)
            entropy = -(log_policy.exp() * log_policy).sum(-1)
            chosen = log_policy.gather(-1, actions).squeeze(-1)
            loss = -(advantages * chosen + entropy_weights * entropy).sum()
            self.optimiser.descend(loss)

    def _advantages(self, rewards: np.ndarray, batch_size: int) -> np.ndarray:
        if self._settings.by_rank:
            return np.searchsorted(np.sort(rewards), rewards, "right") / len(rewards)
        # With too few valid formulas, the top share reaches down to the invalid ones at 0.
        is_full = len(rewards) >= self._settings.top_share * batch_size
        advantages = rewards - rewards.min() * is_full
        return advantages if advantages.any() else advantages + _FLAT_ADVANTAGE
