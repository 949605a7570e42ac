"""Packed sampling: all open requests advance together, a token each per pass of the model."""

import queue
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import llguidance
import llguidance.hf
import numpy as np
import torch

from srframe.errors import InputError
from srframe.llm.embedded.model import PackedModel
from srframe.llm.embedded.token_tree import Cell, TokenTree

MAX_LIVE = 32
# Up to this many allowed tokens, it pays to compute only their logits.
FEW_TOKENS = 2048


@dataclass(eq=False)
class Sample:
    """A completion in the making. `done` gets its finish reason, "stop" or "length"."""

    prompt: list[int]
    max_tokens: int
    temperature: float
    top_p: float
    rng: np.random.Generator
    matcher: llguidance.LLMatcher | None = None
    stop: str = ""
    """Text that ends the sample."""
    tokens: list[int] = field(default_factory=list)
    done: Future[str] = field(default_factory=Future)


class Sampler:
    """Any thread may `submit`; one thread calls `step` over and over."""

    def __init__(self, model: PackedModel) -> None:
        self.model, self.tree = model, TokenTree()
        self._tokenizer = llguidance.hf.from_tokenizer(
            model.tokenizer, n_vocab=model.vocabulary, eos_token=model.end_tokens
        )
        self._waiting: queue.SimpleQueue[Sample] = queue.SimpleQueue()
        self._live: dict[Sample, Cell] = {}
        self._compiled = lru_cache(32)(self._compile)

    def matcher(self, kind: llguidance.GrammarFormat, text: str) -> llguidance.LLMatcher:
        return self._compiled(kind, text).deep_copy()

    def submit(self, sample: Sample) -> None:
        self._waiting.put(sample)

    def step(self) -> None:
        """Admit new samples, waiting for one if there is no work, and run one pass."""
        while not self._live or (len(self._live) < MAX_LIVE and not self._waiting.empty()):
            with suppress(queue.Empty):  # On Windows, Ctrl-C cannot end an endless wait.
                sample = self._waiting.get(timeout=0.5)
                self._live[sample] = self.tree.extend(self.tree.root, sample.prompt)
        if self.tree.read < len(self.tree.cells):
            self.model.read(self.tree)
        # A sample that follows a path already read goes on without the model.
        while ready := [sample for sample, cell in self._live.items() if cell.hidden is not None]:
            self._advance(ready)
        self.tree.forget(list(self._live.values()))

    def _compile(self, kind: llguidance.GrammarFormat, text: str) -> llguidance.LLMatcher:
        grammar = llguidance.grammar_from(kind, text)
        matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise InputError(f"Unusable grammar or response_format: {matcher.get_error()}")
        return matcher

    def _advance(self, samples: list[Sample]) -> None:
        allowed = {sample: self._allowed(sample) for sample in samples}
        broad = [sample for sample in samples if len(allowed[sample]) > FEW_TOKENS]
        logits = dict(zip(broad, self._logits(broad) if broad else (), strict=True))
        for sample, tokens in allowed.items():
            if sample in logits:
                scores = logits[sample][tokens]
            else:
                scores = self._logits([sample], torch.from_numpy(tokens))[0]
            self._append(sample, int(tokens[_draw(scores, sample)]))

    def _allowed(self, sample: Sample) -> np.ndarray:
        if sample.matcher is None:
            return np.arange(self.model.vocabulary)
        bias = np.frombuffer(sample.matcher.compute_logit_bias(), np.uint8)
        tokens = np.flatnonzero(bias[: self.model.vocabulary] > 0)
        return tokens if len(tokens) else np.array(self.model.end_tokens)

    def _logits(self, samples: list[Sample], tokens: torch.Tensor | None = None) -> np.ndarray:
        hidden = [row for sample in samples if (row := self._live[sample].hidden) is not None]
        return self.model.logits(torch.stack(hidden), tokens).numpy()

    def _append(self, sample: Sample, token: int) -> None:
        matcher, cell = sample.matcher, self._live.pop(sample)
        tokens = [] if token in self.model.end_tokens else [token]
        if tokens and matcher is not None:
            matcher.consume_token(token)
            # Text that the grammar forces needs no sampling.
            tokens += matcher.compute_ff_tokens()[: sample.max_tokens - len(sample.tokens) - 1]
            matcher.consume_tokens(tokens[1:])
        sample.tokens += tokens
        tail = (
            self.model.tokenizer.decode(sample.tokens[-len(sample.stop) :]) if sample.stop else ""
        )
        if (
            not tokens
            or (matcher is not None and matcher.is_stopped())
            or (tail and sample.stop in tail)
        ):
            sample.done.set_result("stop")
        elif len(sample.tokens) >= sample.max_tokens:
            sample.done.set_result("length")
        else:
            self._live[sample] = self.tree.extend(cell, tokens)


def _draw(scores: np.ndarray, sample: Sample) -> int:
    if sample.temperature == 0:
        return int(scores.argmax())
    weights = np.exp((scores.astype(float) - scores.max()) / sample.temperature)
    order = np.argsort(-weights) if sample.top_p < 1 else np.arange(len(weights))
    totals = np.cumsum(weights[order])
    nucleus = totals[np.searchsorted(totals, sample.top_p * totals[-1])]
    return int(order[np.searchsorted(totals, sample.rng.random() * nucleus)])
