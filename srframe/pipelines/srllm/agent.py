"""One evolution's policy and its two ways of learning."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch

from srframe.errors import InputError
from srframe.memory.radix import RadixMemory
from srframe.pipelines.srllm.environment import FormulaEnv
from srframe.pipelines.srllm.episodes import Episodes, sample
from srframe.pipelines.srllm.gradient import PolicyGradient
from srframe.pipelines.srllm.policy import Policy
from srframe.pipelines.srllm.sac import SoftActorCritic
from srframe.pipelines.srllm.settings import SrllmSettings

_VIOLATION_SHARE = 0.6  # Of the number of best episodes, the most broken ones to replay.


class Agent:
    def __init__(
        self,
        env: FormulaEnv,
        memory: RadixMemory | None,
        settings: SrllmSettings,
        device: str,
        rng: np.random.Generator,
    ) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError(
                "torch finds no CUDA device. Install its CUDA build, or use --device cpu."
            )
        self.env, self._memory, self._settings = env, memory, settings
        (observed,) = env.single_observation_space.shape or ()
        self.policy = Policy(len(env.vocabulary), observed, settings.policy, rng).to(device)
        self.gradient = PolicyGradient(self.policy, settings.gradient)
        self._sac_seed = int(rng.integers(2**63))
        self.uses_sac = False
        self.sac_steps = 0
        self._samples = 0
        self._rehearsed: list[Episodes] = []

    @cached_property
    def sac(self) -> SoftActorCritic:
        """Made on first use, which is in the thread that runs beside the fits."""
        rng = np.random.default_rng(self._sac_seed)
        return SoftActorCritic(self.policy, self.env, self._settings, rng)

    def sample(self, rng: np.random.Generator) -> Episodes:
        settings = self._settings
        self._samples += 1
        bonus = settings.visit_bonus * math.log(self._samples)
        visits = self._memory.visits if self._memory else None
        with _one_thread():
            return sample(self.env, self.policy, visits, bonus, settings.repeat_penalty, rng)

    def lesson(self, played: Episodes, keys: np.ndarray) -> Episodes:
        """What a batch has to teach: its best valid episodes, then some broken ones."""
        chosen, rewards = self._settings.gradient, played.rewards
        ranked = np.argsort(-rewards, kind="stable")
        if chosen.by_rank:
            # Many sequences are the same formula, and would crowd out all others.
            ranked = ranked[np.sort(np.unique(keys[ranked], return_index=True)[1])]
        best = ranked[rewards[ranked] > 0][: math.ceil(chosen.top_share * len(rewards))]
        broken = np.flatnonzero(rewards < 0)[: int(_VIOLATION_SHARE * len(best))]
        return played.take(np.append(best, broken))

    def learn(self, lesson: Episodes, rng: np.random.Generator) -> None:
        settings = self._settings
        if not len(lesson.lengths) or not settings.gradient.enabled:
            return
        with _one_thread():
            if settings.sac.enabled:
                self._learn_by_sac(lesson, rng)
            if not self.uses_sac:
                self._learn_by_gradient(lesson.take(np.flatnonzero(lesson.rewards > 0)))

    def state(self) -> dict[str, Any]:
        return {
            "tensors": [own.detach().cpu().numpy().copy() for own in self._tensors()],
            "replay": self.sac.replay.state(),
            "rehearsed": [episodes.state() for episodes in self._rehearsed],
            "counts": [self.uses_sac, self.sac_steps, self._samples],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for own, saved in zip(self._tensors(), state["tensors"], strict=True):
            own.detach().copy_(torch.tensor(saved).reshape(own.shape))
        self.sac.replay.restore(state["replay"])
        self._rehearsed = [Episodes.from_state(saved) for saved in state["rehearsed"]]
        self.uses_sac, self.sac_steps, self._samples = state["counts"]

    def _learn_by_gradient(self, best: Episodes) -> None:
        best = Episodes.join([best, *self._rehearsed])
        self.gradient.learn(best, self.env.num_envs)
        distinct = np.unique(-best.rewards.round(9), return_index=True)[1]
        self._rehearsed = [best.take(distinct[: self._settings.gradient.rehearsed])]

    def _learn_by_sac(self, lesson: Episodes, rng: np.random.Generator) -> None:
        warm_up = self._settings.sac.warm_up
        self.sac.replay.add(lesson)
        if self.uses_sac:
            for _ in range(0 if self.sac_steps else warm_up or 0):
                self.sac.learn(rng, moves_policy=False)
            self.sac.learn(rng, moves_policy=True)
            self.sac_steps += 1
        elif warm_up is None:
            self.sac.learn(rng, moves_policy=False)

    def _tensors(self) -> list[torch.Tensor]:
        return [*self.policy.parameters(), *self.gradient.optimiser.tensors, *self.sac.tensors]


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums must not depend on the number of cores, and these networks gain nothing from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
