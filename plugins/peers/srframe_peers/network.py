"""A network with one hidden layer of tanh units, written out as a formula."""

import copy
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from srframe.expr import Expression, call, number, variable
from srframe_peers.contest import Answer, Contest
from srframe_peers.pipelines import Network

_STEPS = 200  # L-BFGS steps between looks at the validation rows and the budget.
_PATIENCE = 5
_PENALTIES = (1e-6, 1e-3, 1e-1)


def search(contest: Contest, settings: Network.Settings) -> Answer:
    """Train from one start after another, and keep the weights that do best on held-back rows."""
    table = np.column_stack([contest.X, contest.y])
    centre, spread = table.mean(axis=0), table.std(axis=0)
    spread[spread == 0] = 1
    rng = np.random.default_rng(contest.seed)
    rows = rng.permutation((table - centre) / spread)
    cut = len(rows) * 15 // 100
    train, check = rows[cut:], rows[: cut or None]
    best, best_error, rounds, starts, stalls = None, np.inf, 0, 0, _PATIENCE
    while best is None or not contest.is_spent(rounds * _STEPS, rounds):
        if stalls == _PATIENCE:
            model = MLPRegressor(
                hidden_layer_sizes=(settings.hidden_units,),
                activation="tanh",
                solver="lbfgs",
                alpha=_PENALTIES[starts % len(_PENALTIES)],
                max_iter=_STEPS,
                tol=0.0,
                warm_start=True,
                random_state=int(rng.integers(2**31)),
            )
            starts, stalls, own_best = starts + 1, 0, np.inf
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(train[:, :-1], train[:, -1])
        rounds += 1
        error = np.mean((model.predict(check[:, :-1]) - check[:, -1]) ** 2)
        stalls = 0 if error < 0.99 * own_best else stalls + 1
        own_best = min(own_best, error)
        if best is None or error < best_error:
            best, best_error = copy.deepcopy(model), error
    return Answer(_written_out(best, contest.names, centre, spread), rounds * _STEPS)


def _written_out(
    model: MLPRegressor, names: list[str], centre: np.ndarray, spread: np.ndarray
) -> Expression:
    def affine(weights: np.ndarray, terms: list[Expression], bias: float) -> Expression:
        return sum((w * term for w, term in zip(weights, terms, strict=True)), number(bias))

    inner = model.coefs_[0] / spread[:-1, None]
    biases = model.intercepts_[0] - centre[:-1] @ inner
    inputs = [variable(name) for name in names]
    units = [call("tanh", affine(w, inputs, b)) for w, b in zip(inner.T, biases, strict=True)]
    offset = model.intercepts_[1][0] * spread[-1] + centre[-1]
    return affine(model.coefs_[1][:, 0] * spread[-1], units, offset)
