"""The networks: the LSTM policy with its local and global branches, and the critics."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from srframe.pipelines.srllm.grammar import LOCAL_SIZE, OPEN
from srframe.pipelines.srllm.settings import PolicySettings

_FIRST_BIAS = 1.54


class LocalReader(nn.Module):
    """A linear layer on the one-hot parent, sibling and previous token, and on the units."""

    firsts: Tensor  # Where each of the three has its rows of `tokens`.

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(OPEN * (tokens + 1), width)
        self.values = nn.Linear(LOCAL_SIZE - OPEN, width)
        self.register_buffer("firsts", torch.arange(OPEN) * (tokens + 1))

    def forward(self, observations: Tensor) -> Tensor:
        tokens = observations[:, :OPEN].long() + self.firsts
        return self.tokens(tokens.T).sum(0) + self.values(observations[:, OPEN:LOCAL_SIZE])


class GlobalReader(nn.Module):
    """A linear layer on the embeddings of all tokens so far."""

    def __init__(self, tokens: int, length: int, embedding: int, width: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(tokens + 1, embedding)
        self.values = nn.Linear(length * embedding, width)

    def forward(self, observations: Tensor) -> Tensor:
        return self.values(self.tokens(observations[:, LOCAL_SIZE:].long()).flatten(1))


class Branch(nn.Module):
    def __init__(self, reader: nn.Module, hidden: int, tokens: int) -> None:
        super().__init__()
        self.reader, self.lstm = reader, nn.LSTM(hidden, hidden)
        self.output = nn.Linear(hidden, tokens)
        self.bias = nn.Parameter(torch.empty(()))

    def forward(self, observations: Tensor) -> Tensor:
        """Logits for whole episodes: step x episode x token."""
        inputs = self.reader(observations.flatten(0, 1)).unflatten(0, observations.shape[:2])
        return self._logits(self.lstm(inputs)[0])

    def step(self, observations: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        lstm = self.lstm
        weights: Any = lstm.weight_ih_l0, lstm.weight_hh_l0, lstm.bias_ih_l0, lstm.bias_hh_l0
        hidden, cell = torch.lstm_cell(self.reader(observations), state.chunk(2, 1), *weights)
        return self._logits(hidden), torch.cat([hidden, cell], 1)

    def _logits(self, hidden: Tensor) -> Tensor:
        return -torch.relu(self.output(hidden) + self.bias)


class Policy(nn.Module):
    """Logits to add to the log priors. They start equal, so that it first follows the priors."""

    def __init__(
        self, tokens: int, observed: int, settings: PolicySettings, rng: np.random.Generator
    ) -> None:
        super().__init__()
        hidden = settings.hidden
        readers: list[nn.Module] = [LocalReader(tokens, hidden)]
        if settings.use_global:
            readers.append(GlobalReader(tokens, observed - LOCAL_SIZE, settings.embedding, hidden))
        self.branches = [Branch(reader, hidden, tokens) for reader in readers]
        self.layers = nn.ModuleList(self.branches)
        self.join = nn.Linear(2 * tokens, tokens) if settings.use_global else nn.Identity()
        self.state_size = 2 * hidden * len(readers)
        initialise(self, rng)
        with torch.no_grad():
            for branch in self.branches:
                branch.output.weight.zero_()
                branch.bias.fill_(_FIRST_BIAS)
            if isinstance(self.join, nn.Linear):
                self.join.weight.copy_(torch.eye(tokens).repeat(1, 2) / 2)

    def forward(self, observations: Tensor) -> Tensor:
        return self.join(torch.cat([branch(observations) for branch in self.branches], -1))

    def step(self, observations: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The logits for one step of many episodes, and their next states."""
        if len(self.branches) == 1:
            return self.branches[0].step(observations, state)
        states = state.chunk(len(self.branches), 1)
        steps = [b.step(observations, own) for b, own in zip(self.branches, states, strict=True)]
        logits, after = (torch.cat(parts, 1) for parts in zip(*steps, strict=True))
        return self.join(logits), after


class Critic(nn.Module):
    """The value of each token, from one observation."""

    def __init__(self, tokens: int, observed: int, hidden: int, embedding: int) -> None:
        super().__init__()
        self.readers = nn.ModuleList([LocalReader(tokens, hidden)])
        if observed > LOCAL_SIZE:
            self.readers.append(GlobalReader(tokens, observed - LOCAL_SIZE, embedding, hidden))
        self.middle, self.output = nn.Linear(hidden, hidden), nn.Linear(hidden, tokens)

    def forward(self, observations: Tensor) -> Tensor:
        read = torch.stack([reader(observations) for reader in self.readers]).sum(0)
        return self.output(torch.relu(self.middle(torch.relu(read))))


def initialise(network: nn.Module, rng: np.random.Generator) -> None:
    """Draw all weights from the run's generator rather than from torch's global one."""
    with torch.no_grad():
        for name, weights in network.named_parameters():
            if weights.dim() < 2:
                weights.zero_()
                continue
            bound = 1.0 if name.endswith("tokens.weight") else weights.shape[1] ** -0.5
            weights.copy_(torch.from_numpy(rng.uniform(-bound, bound, tuple(weights.shape))))
