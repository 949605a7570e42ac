from collections import Counter

import numpy as np
from scripted_llm import ScriptedLlm, question
from srframe_llmsr.islands import Island, reset_weaker_half

from srframe.core import Engine, RunOptions, assemble
from srframe.problem.problem import Problem

X = np.linspace(0.5, 4, 40)[:, None]
PROBLEM = Problem.from_arrays(X, 2 * np.exp(-0.7 * X[:, 0]) + 0.3 * np.sin(X[:, 0]), ["x"])


def engine_on(llm, **settings):
    options = RunOptions(pipeline="llmsr", llm=llm.url, jobs=1, settings=settings, time_limit=600)
    return Engine(assemble(PROBLEM, options))


def search(engine):
    with engine.running():
        engine.search()
    return engine


def test_good_equations_come_back_as_examples_and_lead_to_the_law():
    def climber(body):
        has_decay = "exp" in question(body)
        return "y = c0*exp(c1*x) + c2*sin(x)" if has_decay else "y = c0*exp(c1*x) + c2"

    with ScriptedLlm(climber) as llm:
        engine = search(engine_on(llm, **{"proposer.max_calls": 200}))
    assert engine.budget.stop_reason == "exact"
    assert "Version 1: y = c0*x + c1" in question(llm.requests[0])
    assert [body["top_p"] for body in llm.requests[:4]] == [0.9] * 4
    assert len(set(llm.prompts[:4])) == 1


def test_bad_replies_spend_calls_and_the_islands_resume():
    with ScriptedLlm(["no idea", "c0*x**c1"]) as llm:
        engine = search(engine_on(llm, **{"proposer.max_calls": 10}))
        resumed = engine_on(llm)
        resumed.restore(engine.state())
    summary = engine.context.notes["llm"]
    assert (summary["calls"], summary["accepted"], len(llm.requests)) == (10, 5, 10)
    assert summary["rejected"] == {"no formula": 5}
    assert sum(island.received for island in engine.proposer.islands) == 10 + 5
    assert resumed.proposer.islands == engine.proposer.islands


def test_examples_follow_the_softmax_of_scores_and_come_worst_first():
    island, rng = Island(), np.random.default_rng(0)
    island.add("worse", -0.2)
    island.add("better", -0.1)
    draws = Counter(tuple(island.examples(2, rng)) for _ in range(2000))
    assert ("better", "worse") not in draws
    assert abs(draws["better", "better"] / 2000 - (np.e / (1 + np.e)) ** 2) < 0.04


def test_a_reset_refounds_the_weaker_half_from_survivors():
    islands = [Island() for _ in range(4)]
    for rank, island in enumerate(islands):
        island.add("poor", -9.0)
        island.add(f"best{rank}", float(rank))
    reset_weaker_half(islands, np.random.default_rng(0))
    assert [island.received for island in islands] == [1, 1, 2, 2]
    assert all(island.clusters in ({2.0: ["best2"]}, {3.0: ["best3"]}) for island in islands[:2])
