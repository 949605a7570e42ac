"""PhySO's recurrent network, stopped between epochs."""

import contextlib
import copy
import io
import warnings
from typing import Any

import numpy as np
import physo
import torch

from srframe_peers.contest import Answer, Contest, from_protected_prefix
from srframe_peers.pipelines import Physo

_OURS = {"n2": "square", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_SHARED = (
    "add", "mul", "sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "sinh", "cosh", "abs", "erf",
    "inv", "neg",
)  # fmt: skip
_NAMES = (
    {name: [name] for name in _SHARED}
    | {ours: [theirs] for theirs, ours in _OURS.items()}
    | {"pow": ["n2"], "div": ["div", "inv"], "sub": ["sub", "neg"]}
)
_EXACT_REWARD = 1 - 1e-6
_CANDIDATES_PER_SECOND = 60  # Roughly, on one core.


class _Finished(Exception):
    pass


class _Referee:
    """Takes the place of PhySO's logger, which is called after every epoch."""

    def __init__(self, contest: Contest) -> None:
        self._contest = contest
        self.candidates = 0
        self.rank = (-1.0, 0)
        self.tokens: list[str | float] = []

    def log(self, epoch: int, batch: Any, rewards: np.ndarray, **_: Any) -> None:
        self.candidates += len(rewards)
        capped = np.minimum(rewards, _EXACT_REWARD)
        rank, index = max(
            (rank, index)
            for index, rank in enumerate(zip(capped, -batch.programs.n_lengths, strict=True))
        )
        if rank > self.rank:
            self.rank, self.tokens = rank, _tokens(batch.programs.get_prog(index, detach=True))
        if self.rank[0] >= _EXACT_REWARD or self._contest.is_spent(self.candidates, epoch + 1):
            raise _Finished


def _tokens(program: Any) -> list[str | float]:
    def convert(token: Any) -> str | float:
        if token.is_class_free_const:
            return float(program.free_consts.class_values[0][token.var_id])
        return 1.0 if token.name == "1.0" else _OURS.get(token.name, str(token.name))

    return [convert(token) for token in program.tokens]


def search(contest: Contest, settings: Physo.Settings) -> Answer:
    config = copy.deepcopy(physo.config.config2.config2)
    # Its published batches of thousands would leave a short run without one step of learning.
    affordable = min(contest.seconds * _CANDIDATES_PER_SECOND, contest.candidates)
    batch_size = settings.batch_size or int(np.clip(affordable / 10, 60, 10_000))
    config["learning_config"]["batch_size"] = batch_size
    units = contest.dimensions
    if units is None:
        units = np.zeros((len(contest.names) + 1, 7))
    none = [0.0] * units.shape[1]
    referee = _Referee(contest)
    torch.manual_seed(contest.seed)
    with (
        contextlib.suppress(_Finished),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        physo.SR(
            contest.X.T.copy(),
            contest.y.copy(),
            X_names=contest.names,
            X_units=units[:-1],
            y_units=units[-1],
            fixed_consts=[1.0],
            fixed_consts_units=[none],
            free_consts_units=[none] * settings.constants,
            op_names=contest.translated(_NAMES),
            run_config=config,
            get_run_logger=lambda: referee,
            get_run_visualiser=lambda: None,
            stop_reward=2.0,  # Out of reach: the referee ends the run.
            parallel_mode=False,
        )
    return Answer(from_protected_prefix(referee.tokens, contest), referee.candidates)
