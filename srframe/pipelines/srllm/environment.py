"""Building formulas token by token, as one gymnasium vector environment over arrays."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from srframe.core import Batch, Context
from srframe.pipelines.srllm import grammar
from srframe.pipelines.srllm.grammar import EPISODE, LOCAL_SIZE, NONE, RULES, SLOT, WANTED
from srframe.pipelines.srllm.settings import SrllmSettings
from srframe.pipelines.srllm.vocabulary import Vocabulary
from srframe.pipelines.srllm.writing import Writer

VIOLATION_REWARD = -0.2


class FormulaEnv(VectorEnv):
    """Each episode is one formula in prefix order, and each action a token.

    `info["log_prior"]` has the priors for the next action. An action that breaks a unit rule
    or a hard prior ends its episode with `VIOLATION_REWARD`. A finished formula's reward needs
    a fit, so it comes from the engine, for `formulas()`. Finished episodes ignore their actions
    until `reset`, and the arrays returned are overwritten by the next step.
    """

    metadata = {"autoreset_mode": AutoresetMode.DISABLED}  # noqa: RUF012

    def __init__(
        self,
        context: Context,
        vocabulary: Vocabulary,
        writer: Writer,
        max_length: int,
        settings: SrllmSettings,
    ) -> None:
        problem, count = context.problem, settings.batch_size
        self.vocabulary, self.num_envs, self._writer = vocabulary, count, writer
        width = LOCAL_SIZE + max_length * settings.policy.use_global
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (width,), np.float32)
        self.single_action_space = spaces.Discrete(len(vocabulary))
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        self._rules = _rules(context, max_length, settings)
        self._episodes = np.zeros(count, EPISODE)
        self._slots = np.zeros((count, max_length + 1), SLOT)
        self._units = np.zeros((count, 2, max_length + 1, grammar.UNIT_SIZE))
        self._slots["parent"][:, 0] = self._slots["sibling"][:, 0] = NONE
        # What fills a template's hole need not have the target's unit.
        if problem.template is None:
            self._slots["is_known"][:, 0] = True
            self._units[:, WANTED, 0] = problem.target_dimension
        self._observations = np.zeros((count, width), np.float32)
        self._log_priors = np.zeros((count, len(vocabulary)), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._random = self.np_random.integers(2**63, size=1, dtype=np.uint64)
        self._episodes[:] = (0, 0, 1, False)
        return self._look()

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        vocabulary, episodes = self.vocabulary, self._episodes
        actions = np.asarray(actions, np.int64)
        if actions.shape != episodes.shape or not 0 <= actions.min() <= actions.max() < len(
            vocabulary
        ):
            raise ValueError("Give one token's number for each episode.")
        was_open = episodes["open"] > 0
        grammar.advance(
            vocabulary.tokens, vocabulary.units, self._rules,
            episodes, self._slots, self._units, self._log_priors, actions,
        )  # fmt: skip
        observations, info = self._look()
        rewards = VIOLATION_REWARD * (was_open & self.is_broken)
        return observations, rewards, episodes["open"] == 0, np.zeros_like(was_open), info

    @property
    def is_broken(self) -> np.ndarray:
        return self._episodes["is_broken"] > 0

    def formulas(self, *, bare: bool = False) -> Batch:
        """Each episode's formula, or 0/0 if it has none. `bare` adds no coefficients."""
        counts = self._episodes["count"] * (~self.is_broken & (self._episodes["open"] == 0))
        coefficients = bool(self._rules["coefficients"][0]) and not bare
        return self._writer.write(
            self.vocabulary, counts, self._slots, self._units[:, WANTED], coefficients
        )

    def _look(self) -> tuple[np.ndarray, dict[str, Any]]:
        vocabulary, rules = self.vocabulary, self._rules
        state = self._episodes, self._slots, self._units
        grammar.weigh_tokens(
            vocabulary.tokens, vocabulary.units, vocabulary.allowed_under,
            vocabulary.allowed_beside, rules, *state, self._log_priors,
        )  # fmt: skip
        noise = float(rules["unit_noise"][0])
        grammar.observe(len(vocabulary), noise, *state, self._random, self._observations)
        return self._observations, {"log_prior": self._log_priors}


def _rules(context: Context, max_length: int, settings: SrllmSettings) -> np.ndarray:
    priors, allowed = settings.priors, context.allowed
    centre = priors.usual_length or max(max_length // 2, 1)
    coefficients = settings.coefficients and "mul" in allowed
    values = priors.model_dump() | {
        "min_length": min(priors.min_length, max_length),
        "max_length": max_length,
        "centre": centre,
        "variance": priors.length_variance or centre / 1.3,
        "leaf_share": priors.leaf_share or 0.0,
        "unit_noise": settings.policy.unit_noise,
        "completes": settings.complete_units and {"mul", "div"} <= allowed,
        "coefficients": coefficients,
        # With coefficients that are solved exactly, u - v is u + v again.
        "signs_are_fitted": coefficients and "add" in context.operators,
    }
    return np.array([tuple(values[name] for name in RULES.names or ())], RULES)
