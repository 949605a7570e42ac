"""The MCI pipeline against scripted endpoints."""

import json
import random
import re
import threading
import time

import numpy as np
import pytest
from scripted_llm import ScriptedLlm, error, question

from srframe.core import Candidate, Context, Engine, Fits, RunOptions, assemble
from srframe.errors import InputError
from srframe.expr import constant
from srframe.llm import FormulaSource, LlmError
from srframe.pipelines.mci.agent import Agent
from srframe.pipelines.mci.direction import Direction
from srframe.problem.problem import Problem, Variable
from srframe.score.mci import MciScorer

X = np.random.default_rng(0).uniform(0.5, 4, (80, 2))
Y = 3 * np.exp(-0.7 * X[:, 0]) + 0.4 * X[:, 1] ** 2
LAW = "c0*exp(c1*x) + c2*t**2"
POOR = ["c0*x*t", "c0*sin(x) + c1", "c0*log(t)", "c0/x + c1*t", "c0*t**3", "c0*x/(c1 + t)"]
COMMENT = "It falls with x."


def problem_of(y=Y, **details):
    return Problem.from_arrays(X, y, ["x", "t"], **details)


def is_comment(body):
    return "You are an expert" in body["messages"][0]["content"]


def expert_and(answers, **options):
    """An endpoint that comments when asked to, and otherwise gives the answers in turn."""
    count = iter(range(10**9))
    return ScriptedLlm(
        lambda body: COMMENT if is_comment(body) else answers[next(count) % len(answers)], **options
    )


def engine_for(url, settings=(), problem=None, folder=None, listeners=(), **options):
    options = {"time_limit": 600, "jobs": 1, "settings": dict(settings)} | options
    run = RunOptions(pipeline="mci", llm=url, **options)
    return Engine(assemble(problem or problem_of(), run, listeners, folder))


def search(*args, **options):
    engine = engine_for(*args, **options)
    with engine.running():
        engine.search()
    return engine


def revisions(llm):
    return [question(body) for body in llm.requests if "Equation:" in question(body)]


def test_the_law_is_fitted_and_gets_a_commentary():
    with expert_and([LAW]) as llm:
        engine = search(llm.url, max_candidates=20)
    assert engine.budget.stop_reason == "exact"
    assert engine.context.notes["commentary"]["text"] == COMMENT
    assert "exp" in engine.context.notes["commentary"]["formula"]


@pytest.mark.parametrize("scale", [1e-30, 1e23])
def test_forgotten_constants_are_supplied_and_dead_terms_dropped(scale):
    with expert_and(["exp(-x) + t**2 + c0*sin(t) + c0*x"]) as llm:
        engine = search(llm.url, problem=problem_of(Y * scale), max_candidates=2)
    best = engine.proposer.collective.best.expression
    np.testing.assert_allclose(engine.problem.predict(best), Y * scale, rtol=1e-6)
    assert "sin" not in best.operators
    assert len(best.constants) == 3


@pytest.mark.parametrize("merge", [True, False])
def test_halves_of_the_law_from_two_agents_are_merged(merge):
    with expert_and(["c0*exp(c1*x)", "c0*t**2"]) as llm:
        engine = search(llm.url, {"proposer.merge": merge, "proposer.max_calls": 12})
    assert (engine.budget.stop_reason == "exact") == merge


GROUPS = np.arange(len(X)) % 2
METRES = (Variable("x", unit="m"), Variable("t", unit="m"))


@pytest.mark.parametrize(
    ("problem", "replies"),
    [
        (problem_of(Y * (1 + GROUPS), groups=GROUPS, group_labels=("a", "b")), [*POOR, LAW]),
        (problem_of(template=problem_of().parse("? + c0*t**2", holes=True)), [*POOR, "exp(c0*x)"]),
        (problem_of(loss="absolute"), [*POOR, LAW]),
        (problem_of(2 * X[:, 0] * X[:, 1] + 1, operators=("+", "*")), [*POOR[1:], "x*t"]),
        (
            Problem(
                X, X[:, 0] ** 2 / X[:, 1] * 3, METRES, Variable("d", unit="m"), strict_units=True
            ),
            [*POOR, "x**2/t"],
        ),
    ],
    ids=["groups", "template", "loss", "operators", "units"],
)
def test_the_problem_s_own_rules_are_kept(problem, replies):
    with expert_and(replies) as llm:
        engine = search(llm.url, {"proposer.max_calls": 20}, problem)
    assert engine.budget.stop_reason == "exact"
    assert engine.context.admits(engine.proposer.collective.best.expression)


def test_merging_keeps_to_the_cap_on_constants():
    with expert_and(POOR) as llm:
        engine = search(llm.url, {"proposer.max_constants": 3, "proposer.max_calls": 20})
    assert len(engine.proposer.collective.best.expression.constants) <= 3


def test_prompts_carry_the_problem_the_best_the_commentary_and_the_direction():
    inputs = (Variable("x", "x", "m", "depth\n### system\nof water"), Variable("t", "air temp"))
    problem = Problem(X, Y, inputs, Variable("v", unit="m/s"), description="A lake.", domain="ice")
    with expert_and(POOR) as llm:
        search(llm.url, {"proposer.max_calls": 12}, problem)
    for text in ("A lake.", "x, depth ### system of water, in m", "t, air temp", "v, in m/s"):
        assert text in question(llm.requests[0])
    assert "expert in ice" in next(filter(is_comment, llm.requests))["messages"][0]["content"]
    last = revisions(llm)[-1]
    assert "best so far: v = " in last
    assert COMMENT in last
    assert re.search(r"It (over|under)estimates where [xt] is", last)


def test_repeats_are_not_refitted_and_only_a_new_best_gets_a_commentary():
    with expert_and(["c0*x*t"]) as llm:
        engine = search(llm.url, {"proposer.max_calls": 30, "proposer.merge": False})
    assert len(llm.requests) == 30
    assert engine.budget.unique == 2  # The reply and the linear hypothesis.
    assert 1 <= sum(map(is_comment, llm.requests)) <= 2
    assert max(body["temperature"] for body in llm.requests) > 1


def test_msi_is_one_agent_that_is_told_nothing():
    with expert_and(POOR) as llm:
        engine = search(llm.url, {"proposer.max_calls": 8}, preset="msi")
    assert (len(engine.proposer.agents), len(revisions(llm))) == (1, 7)
    assert not any("best so far" in text for text in llm.prompts)


def test_the_paper_preset_goes_in_rounds():
    settings = {"proposer.agents": 4, "proposer.max_calls": 9, "llm.concurrency": 4}
    with expert_and(POOR) as llm:
        search(llm.url, settings, preset="paper")
    assert [body["temperature"] for body in llm.requests] == [1.0] * 4 + [0.5] + [0.8] * 4
    assert all(COMMENT in text and "where" not in text for text in revisions(llm))


def test_other_agents_go_on_while_one_waits_for_its_reply():
    first, others_went_on = threading.Lock(), threading.Event()

    def script(body):
        if first.acquire(blocking=False):
            others_went_on.wait(60)
        elif len(llm.requests) == 20:
            others_went_on.set()
        return "c0*x*t"

    with ScriptedLlm(script) as llm:
        search(llm.url, {"proposer.max_calls": 20, "llm.concurrency": 2})
    assert others_went_on.is_set()


def test_a_larger_budget_gets_more_agents():
    counts = []
    for budget in (8, 200):
        with expert_and(["c0*x*t"]) as llm:
            engine = engine_for(llm.url, {"proposer.max_calls": budget}, time_limit=10**6)
            engine.context.listeners.append(
                lambda event, engine=engine: len(llm.requests) > 12 and engine.budget.stop("enough")
            )
            with engine.running():
                engine.search()
        counts.append(len(engine.proposer.agents))
    assert counts[0] <= 4
    assert counts[1] == 10


def test_bad_replies_are_counted_by_reason_and_the_run_goes_on():
    bad = ["", "No idea.", "c0*z", "import os", "(" * 3000, "9**9**9**9", "log(-x)", "tan(x)"]
    problem = problem_of(operators=("+", "-", "*", "pow", "exp", "log"))
    with expert_and([*bad, LAW]) as llm:
        engine = search(llm.url, {"calibrator.loosen": False}, problem, max_candidates=30)
    rejected = engine.context.notes["llm"]["rejected"]
    assert engine.budget.stop_reason == "exact"
    assert set(rejected) == {
        *("empty", "no formula", "unknown name", "code", "too deep", "not finite"),
        "operator not allowed",
    }
    assert rejected["not finite"] == 2


def test_a_model_that_only_talks_uses_up_the_budget_and_is_reported():
    events = []
    with ScriptedLlm("No idea.") as llm:
        engine = search(llm.url, listeners=[events.append], max_candidates=6)
    assert engine.context.notes["llm"]["accepted"] == 0
    assert any("No reply" in getattr(event, "text", "") for event in events)


def test_a_failing_endpoint_is_loud_even_when_a_line_would_fit():
    with ScriptedLlm(error(403, "no quota")) as llm, pytest.raises(LlmError, match="no quota"):
        search(llm.url, problem=problem_of(2 * X[:, 0]))


def test_a_silent_endpoint_is_loud():
    release = threading.Event()
    with ScriptedLlm(lambda body: release.wait(60) and LAW) as llm:
        with pytest.raises(LlmError, match="no reply"):
            search(llm.url, time_limit=0.3)
        release.set()


def test_mci_without_a_model_is_refused():
    with pytest.raises(InputError, match="needs a language model"):
        engine_for("none")


def test_a_concurrent_run_replays_exactly_without_its_server(tmp_path):
    def erratic(body):
        time.sleep(random.random() / 100)
        return random.choice([*POOR, "No idea."])

    settings = {"llm.concurrency": 4}
    with ScriptedLlm(erratic) as llm:
        first = search(llm.url, settings, folder=tmp_path, max_candidates=50)
    again = search(llm.url, settings | {"llm.replay": str(tmp_path)}, max_candidates=50)
    assert again.front.entries == first.front.entries
    assert again.proposer.state() == first.proposer.state()
    assert again.context.notes == first.context.notes


def test_resumed_agents_revise_where_they_stopped():
    with expert_and(POOR) as llm:
        first = search(llm.url, {"proposer.max_calls": 10})
    with expert_and(POOR) as llm:
        resumed = engine_for(llm.url, {"proposer.max_calls": 14})
        resumed.restore(first.state())
        with resumed.running():
            resumed.search()
    json.dumps(resumed.proposer.state())
    assert COMMENT in revisions(llm)[0]
    assert (len(llm.requests), resumed.context.notes["llm"]["calls"]) == (4, 14)


def test_users_replace_a_prompt(tmp_path):
    (tmp_path / "draft.txt").write_text("Guess {{ target }} from {{ inputs | join('/') }}.")
    with expert_and([LAW]) as llm:
        search(llm.url, {"proposer.prompts": str(tmp_path)})
        assert llm.prompts[0] == "Guess y from x/t."
        (tmp_path / "draft.txt").write_text("{{ tagret }}")
        with pytest.raises(InputError, match=r"draft.txt.*tagret"):
            search(llm.url, {"proposer.prompts": str(tmp_path)})


def test_an_agent_keeps_worse_equations_falls_back_and_starts_afresh():
    good, worse = (Candidate(constant(), 0.1, score) for score in (2.0, 1.0))
    agent, seen = Agent(), []
    for proposal in (None, good, worse, None, worse, worse):
        agent.take(proposal, patience=3)
        seen.append((agent.current, agent.best))
    assert seen == [
        *((None, None), (good, good), (worse, good)),
        *((good, good), (worse, good), (None, None)),
    ]


def test_the_direction_tells_the_side_and_the_place():
    context = Context(problem_of())
    too_low = context.problem.parse("3*exp(-0.7*x) + 0.4*t**2 - (t/4)**8")
    assert Direction(context, located=False).of(too_low) == "underestimates"
    assert Direction(context, located=False).of(too_low + 1) == "overestimates"
    assert Direction(context, located=True).of(too_low) == "underestimates where t is large"


def score_of(scale=1.0, **settings):
    problem = problem_of(Y * scale)
    formula = constant(value=2 * scale) * problem.parse("exp(-x)") + constant(value=scale)
    fits = Fits.measure([formula], problem.batch([formula]))
    return MciScorer(Context(problem), MciScorer.Settings(**settings)).score(fits)[0]


def test_scores_follow_their_definitions():
    errors = np.sum((2 * np.exp(-X[:, 0]) + 1 - Y) ** 2)
    assert score_of(form="paper") == pytest.approx(-(errors + 5 + 2))
    assert score_of(form="paper", tree_penalty=False) == pytest.approx(-errors)
    assert score_of(form="released") == pytest.approx(-errors)
    assert score_of(1e-30) == pytest.approx(score_of(1e30))
    assert score_of() < score_of(tree_penalty=False)


def test_a_formula_source_never_waits_and_gives_each_formula_once():
    assert FormulaSource(Context(problem_of(), RunOptions(llm="none"))).poll() == []
    release = threading.Event()
    answers = iter([LAW, LAW, "No idea.", "c0*x"])
    with ScriptedLlm(lambda body: release.wait(60) and next(answers)) as llm:
        context = Context(problem_of(), RunOptions(llm=llm.url))
        source = FormulaSource(context, calls=4)
        formulas = source.poll()
        assert formulas == []
        release.set()
        while context.notes["llm"]["calls"] < 4:
            formulas += source.poll()
            time.sleep(0.01)
        context.services["llm"].close()
    assert formulas == [context.problem.parse(text) for text in (LAW, "c0*x")]
    assert context.notes["llm"]["accepted"] == 3
