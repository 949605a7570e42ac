"""The policy learns, by either method, and SAC starts by itself."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from srframe.core import Engine, Notice, Scored, Scorer, assemble
from srframe.pipelines.srllm.elites import BestFormulas
from srframe.pipelines.srllm.episodes import Episodes, Steps
from srframe.pipelines.srllm.replay import PrioritisedReplay
from srframe.pipelines.srllm.settings import SacSettings


class LikesSines(Scorer):
    """1 for a formula with a sine, and 0.1 for any other."""

    def score(self, fits):
        return [1.0 if "sin" in formula.operators else 0.1 for formula in fits.batch]


def mean_scores(problem, options):
    """The mean score of each epoch, and the engine."""
    engine, means = Engine(assemble(problem, options)), []
    observe = engine.proposer.observe

    def note(results):
        means.append(results.scores.mean())
        observe(results)

    engine.proposer.observe = note
    with engine.running():
        engine.search()
    return np.array(means), engine


def one_evolution(**settings):
    own = {"batch_size": 100, "epochs": 1000, "patience": None, "sac.enabled": False} | settings
    return {f"proposer.{name}": value for name, value in own.items()}


@pytest.mark.parametrize("uses_global", [False, True])
def test_policy_gradient_beats_the_priors(make_problem, make_options, uses_global):
    problem = make_problem("sin(a*b) + exp(-a/b)*cos(3*c)")
    learner = one_evolution(**{"policy.use_global": uses_global, "gradient.top_share": 0.2})
    learned, _ = mean_scores(problem, make_options(1500, learner))
    blind, _ = mean_scores(
        problem, make_options(1500, learner | {"proposer.gradient.enabled": False})
    )
    assert learned[-3:].mean() > blind[-3:].mean() + 3 * blind.std()


def test_the_published_gradient_learns(make_problem, make_options):
    settings = one_evolution(stop_reward=None, **{"gradient.top_share": 0.5})
    settings |= {"scorer": LikesSines, "calibrator": "least-squares"}
    means, _ = mean_scores(make_problem("a*b + 1/a"), make_options(2000, settings, preset="paper"))
    assert means[-3:].mean() > means[:3].mean() + 0.2


def test_sac_alone_learns(make_problem, make_options):
    only_sac = {
        "sac.enabled": True,
        "sac.patience": 1,
        "sac.alpha": 0.01,
        "sac.warm_up": 40,
        "gradient.learning_rate": 1e-12,
        "gradient.top_share": 1.0,
    }
    settings = one_evolution(**only_sac) | {"scorer": LikesSines, "engine.stop_when_exact": False}
    means, _ = mean_scores(make_problem("a*b + 1/a"), make_options(3000, settings))
    assert means[-3:].mean() > means[:3].mean() + 0.3


def test_sac_starts_in_an_ordinary_run_and_says_so(make_problem, make_options):
    problem, events = make_problem("sin(91*a*b)"), []
    engine = Engine(assemble(problem, make_options(15_000), [events.append]))
    with engine.running():
        engine.search()
    log = engine.context.notes["srllm"]
    assert log["sac_starts"] >= 1
    assert log["first_sac_start"] < 15_000
    assert any(isinstance(event, Notice) and "SAC takes over" in event.text for event in events)


def test_symbols_are_valued_by_the_elites(make_problem, make_options):
    problem = make_problem("exp(sin(3*a)) + cos(a*a) + 0*b")
    _, engine = mean_scores(problem, make_options(1000, one_evolution()))
    elites, values = engine.proposer.elites(), engine.proposer.symbol_values()
    assert [e.reward for e in elites] == sorted((e.reward for e in elites), reverse=True)
    assert len({e.form for e in elites}) == len(elites) > 20
    assert 1 > values["a"] > values["b"]


def test_a_symbols_value_is_its_mean_share_of_the_elites_rewards(make_problem, make_options):
    problem = make_problem("a*b")
    symbols = assemble(problem, make_options(1)).parts["proposer"].library.symbols
    forms = problem.batch([problem.parse(text) for text in ("a*a + b", "sin(a)")])
    best = BestFormulas(problem.symbols)
    best.add(Scored(forms, np.zeros(2), np.array([1.0, 0.6])), forms)
    values = best.values([symbols["a"], symbols["b"]])
    assert values == pytest.approx({"a": (2 / 5 + 0.6 / 2) / 2, "b": 1 / 5})


def test_replay_follows_episodes_and_corrects_for_priorities():
    settings = SacSettings(capacity=256, importance_power=1)
    box, actions = spaces.Box(0, 999, (1,)), spaces.Discrete(2)
    replay = PrioritisedReplay(box, actions, 1, settings, torch.device("cpu"))
    for serials in np.arange(300.0).reshape(2, 150, 1):
        steps = Steps(serials, serials, np.zeros((150, 2)), np.zeros(150, int))
        replay.add(Episodes(steps, np.full(50, 3), np.ones(50)))
    batch = replay.transitions(np.arange(256))
    serials = batch.steps.observations[:, 0]
    assert sorted(serials.tolist()) == list(range(44, 300))
    assert torch.equal(batch.rewards == 1, serials % 3 == 2)
    assert torch.equal(batch.following.observations[~batch.is_last, 0], serials[~batch.is_last] + 1)

    replay.priorities[:] = np.arange(256)
    rows, weights = replay.draw(50_000, np.random.default_rng(0))
    assert np.mean(rows == 255) / np.mean(rows == 254) == pytest.approx(2**0.6, rel=0.1)
    assert np.average(rows, weights=weights) == pytest.approx(127.5, rel=0.02)
