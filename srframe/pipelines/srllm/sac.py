"""Discrete soft actor-critic on the policy that the policy gradient trained.

stable-baselines3's own SAC has continuous actions only, and no masks or recurrent state.
"""

import math

import numpy as np
import torch
from stable_baselines3.common.utils import polyak_update
from torch import Tensor, nn

from srframe.pipelines.srllm.adam import Adam
from srframe.pipelines.srllm.environment import FormulaEnv
from srframe.pipelines.srllm.episodes import Steps
from srframe.pipelines.srllm.policy import Critic, Policy, initialise
from srframe.pipelines.srllm.replay import PrioritisedReplay, Transitions
from srframe.pipelines.srllm.settings import SrllmSettings

_ALLOWED = -12.0  # Tokens whose offset is lower do not count towards the target entropy.


class SoftActorCritic:
    def __init__(
        self, policy: Policy, env: FormulaEnv, settings: SrllmSettings, rng: np.random.Generator
    ) -> None:
        chosen, device = settings.sac, next(policy.parameters()).device
        self._policy, self._settings = policy, chosen
        observed, actions = env.single_observation_space, env.single_action_space
        self.replay = PrioritisedReplay(observed, actions, policy.state_size, chosen, device)
        sizes = len(env.vocabulary), self.replay.obs_shape[0], chosen.hidden
        self.critics, self.targets = (
            nn.ModuleList(Critic(*sizes, settings.policy.embedding) for _ in range(2))
            for _ in range(2)
        )
        initialise(self.critics, rng)
        self.critics.to(device)
        self.targets.to(device).requires_grad_(False)
        self.targets.load_state_dict(self.critics.state_dict())
        self.log_alpha = nn.Parameter(torch.tensor(math.log(chosen.alpha), device=device))
        self._for_critics = Adam(self.critics.parameters(), chosen.critic_learning_rate)
        self._for_actor = Adam([*policy.parameters(), self.log_alpha], chosen.actor_learning_rate)

    @property
    def tensors(self) -> list[Tensor]:
        """All that it has learned, but for the policy."""
        weights = [self.log_alpha, *self.critics.parameters(), *self.targets.parameters()]
        return weights + self._for_critics.tensors + self._for_actor.tensors

    def learn(self, rng: np.random.Generator, *, moves_policy: bool) -> None:
        """One step for the critics and α, and for the policy if `moves_policy`."""
        settings, replay = self._settings, self.replay
        if not replay.size():
            return
        rows, importance = replay.draw(settings.batch_size, rng)
        batch, weights = replay.transitions(rows), replay.to_torch(importance)
        values, errors = self._judge(batch)
        self._for_critics.descend((weights * errors**2).mean(1).sum())
        polyak_update(self.critics.parameters(), self.targets.parameters(), settings.tau)

        with torch.set_grad_enabled(moves_policy):
            log_policy = self._log_policy(batch.steps)
        chances, alpha = log_policy.exp(), self.log_alpha.detach().exp()
        actor_losses = (chances * (alpha * log_policy - values.detach().amin(0))).sum(1)
        entropy = -(chances * log_policy).sum(1).detach()
        target = settings.entropy_share * (batch.steps.offsets > _ALLOWED).sum(1).clamp(1).log()
        alpha_losses = self.log_alpha * (entropy - target)
        self._for_actor.descend((weights * (actor_losses + alpha_losses)).mean())

        if settings.refresh_all:
            rows = np.arange(replay.size())
            with torch.no_grad():
                errors = self._judge(replay.transitions(rows))[1]
        replay.priorities[rows] = errors.detach().abs().mean(0).cpu().numpy()

    def _judge(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """Each critic's values of all tokens, and its temporal-difference errors."""
        with torch.no_grad():
            log_policy = self._log_policy(batch.following)
            later = torch.minimum(
                *(critic(batch.following.observations) for critic in self.targets)
            )
            worth = (log_policy.exp() * (later - self.log_alpha.exp() * log_policy)).sum(1)
            targets = torch.where(batch.is_last, batch.rewards, self._settings.discount * worth)
        values = torch.stack([critic(batch.steps.observations) for critic in self.critics])
        actions = batch.steps.actions.expand(len(values), -1).unsqueeze(-1)
        return values, values.gather(-1, actions).squeeze(-1) - targets

    def _log_policy(self, steps: Steps) -> Tensor:
        logits, _ = self._policy.step(steps.observations, steps.states)
        return torch.log_softmax(logits + steps.offsets, 1)
