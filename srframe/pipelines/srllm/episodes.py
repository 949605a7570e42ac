"""Sampled formulas, with all that the policy saw and did on the way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from srframe.memory.radix_tree import ROOT, RadixTree
from srframe.pipelines.srllm.environment import FormulaEnv
from srframe.pipelines.srllm.grammar import OPEN
from srframe.pipelines.srllm.policy import Policy


class Steps(NamedTuple):
    """One row a step. `states` are the LSTM's before it, and `offsets` are prior plus bonus."""

    observations: Any
    states: Any
    offsets: Any
    actions: Any


class Episodes(NamedTuple):
    """Each episode's steps follow each other. Its reward comes with its last step."""

    steps: Steps
    lengths: np.ndarray
    rewards: np.ndarray

    def take(self, items: np.ndarray) -> "Episodes":
        lengths = self.lengths[items]
        shifts = np.cumsum(self.lengths)[items] - np.cumsum(lengths)
        rows = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        return Episodes(Steps(*(part[rows] for part in self.steps)), lengths, self.rewards[items])

    @classmethod
    def join(cls, parts: Sequence["Episodes"]) -> "Episodes":
        steps, lengths, rewards = zip(*parts, strict=True)
        joined = Steps(*map(np.concatenate, zip(*steps, strict=True)))
        return cls(joined, np.concatenate(lengths), np.concatenate(rewards))

    def state(self) -> list[np.ndarray]:
        return [*self.steps, self.lengths, self.rewards]

    @classmethod
    def from_state(cls, state: list[np.ndarray]) -> "Episodes":
        return cls(Steps(*state[:-2]), *state[-2:])


@torch.inference_mode()
def sample(
    env: FormulaEnv,
    policy: Policy,
    visits: RadixTree | None,
    bonus: float,
    repeat_penalty: float,
    rng: np.random.Generator,
) -> Episodes:
    """Play one episode in each environment. The rewards are those of violations alone."""
    device, count = next(policy.parameters()).device, env.num_envs
    observations, info = env.reset(seed=int(rng.integers(2**63)))
    is_leaf = env.vocabulary.tokens["arity"] == 0
    playing, prefixes = np.arange(count), np.full(count, ROOT)
    state = torch.zeros(count, policy.state_size, device=device)
    actions, rewards = np.zeros(count, np.int64), np.zeros(count)
    history, owners = [], []
    while len(playing):
        seen, offsets = observations[playing], info["log_prior"][playing]
        logits, after = policy.step(torch.from_numpy(seen).to(device), state)
        ends = (seen[:, OPEN, None] == 1) & is_leaf
        odds = logits.cpu().numpy()
        if visits:
            drawn = visits.draw(prefixes, odds, offsets, ends, bonus, repeat_penalty, rng)
        else:
            drawn = (odds + offsets + rng.gumbel(size=odds.shape)).argmax(axis=1)
        history.append((seen, state.cpu().numpy(), offsets, drawn))
        owners.append(playing)
        actions[playing] = drawn
        observations, penalties, is_over, _, info = env.step(actions)
        rewards += penalties
        going_on = np.flatnonzero(~is_over[playing])
        playing, prefixes = playing[going_on], prefixes[going_on]
        state = after.index_select(0, torch.from_numpy(going_on).to(device))
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    steps = Steps(*(np.concatenate(parts).take(order, 0) for parts in zip(*history, strict=True)))
    return Episodes(steps, np.bincount(owner), rewards)
