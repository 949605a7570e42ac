"""gplearn's genetic programming, a generation at a time so that it keeps to the budget."""

import numpy as np
from gplearn.fitness import make_fitness
from gplearn.functions import make_function
from gplearn.genetic import SymbolicRegressor

from srframe_peers.contest import Answer, Contest, from_protected_prefix
from srframe_peers.pipelines import Gplearn

_BUILT_IN = ("add", "sub", "mul", "div", "sqrt", "log", "sin", "cos", "tan", "abs", "neg", "inv")
# gplearn asks that a function be finite everywhere.
_ADDED = {
    "exp": lambda x: np.exp(np.minimum(x, 100)),
    "tanh": lambda x: np.tanh(x),
    "square": lambda x: np.minimum(np.abs(x), 1e50) ** 2,
}
_NAMES = {name: [name] for name in (*_BUILT_IN, *_ADDED)} | {"pow": ["square"]}
_EXACT_ERROR = 1e-12


def _scaled_error(y: np.ndarray, values: np.ndarray, _weights: np.ndarray) -> float:
    """RMSE over the target's spread, after the best slope and offset: gplearn fits no constants."""
    y, values = y - y.mean(), values - values.mean()
    with np.errstate(all="ignore"):
        error = np.linalg.norm(y - values * (values @ y) / (values @ values)) / np.linalg.norm(y)
    return float(error) if np.isfinite(error) else 1.0


def search(contest: Contest, settings: Gplearn.Settings) -> Answer:
    functions = [
        make_function(function=_ADDED[name], name=name, arity=1, wrap=contest.cores > 1)
        if name in _ADDED
        else name
        for name in contest.translated(_NAMES)
    ]
    model = SymbolicRegressor(
        population_size=settings.population_size,
        tournament_size=settings.tournament_size,
        function_set=functions,
        metric=make_fitness(
            function=_scaled_error, greater_is_better=False, wrap=contest.cores > 1
        ),
        const_range=(-2.0, 2.0),
        init_depth=(2, 4),
        parsimony_coefficient=settings.parsimony,
        p_crossover=0.7,
        p_subtree_mutation=0.1,
        p_hoist_mutation=0.05,
        p_point_mutation=0.1,
        warm_start=True,
        low_memory=True,
        n_jobs=contest.cores,
        random_state=contest.seed,
    )
    best, rounds = None, 0
    while True:
        rounds += 1
        with np.errstate(all="ignore"):
            model.set_params(generations=rounds).fit(contest.X, contest.y)
        # gplearn keeps no elite, so the best of an earlier generation may be the best of all.
        contenders = [p for p in (best, *model._programs[-1]) if p and np.isfinite(p.fitness_)]
        best = min(contenders, key=lambda p: (max(p.raw_fitness_, _EXACT_ERROR), p.length_))
        candidates = rounds * settings.population_size
        if best.raw_fitness_ <= _EXACT_ERROR or contest.is_spent(candidates, rounds):
            break
    tokens = [
        contest.names[node] if isinstance(node, int) else getattr(node, "name", node)
        for node in best.program
    ]
    return Answer(contest.linearly_scaled(from_protected_prefix(tokens, contest)), candidates)
