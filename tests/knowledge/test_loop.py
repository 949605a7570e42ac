import json
import threading
from dataclasses import replace

import numpy as np
import pytest
import sympy
from scripted_llm import ScriptedLlm, error, question
from typer.testing import CliRunner

from srframe.cli.app import app
from srframe.core import Engine, RunOptions, assemble
from srframe.errors import InputError
from srframe.knowledge import index, load_entries
from srframe.llm import LlmClient, LlmError
from srframe.problem.problem import Problem, Variable
from srframe.runs import solve, storage

SHORT = {
    "proposer.epochs": 2,
    "proposer.look_ahead": False,
    "proposer.batch_size": 100,
    "knowledge.embedder": "none",
}
RIPPLE = "sin(a*b + exp(a/b))"


def problem_of(formula=f"3*w*{RIPPLE}", names=("a", "b", "w")):
    X = np.random.default_rng(0).uniform(1, 2, (80, len(names)))
    y = sympy.lambdify(names, sympy.sympify(formula))(*X.T)
    return Problem.from_arrays(X, y, names)


def options(llm="none", settings=None, **given):
    given = {"max_candidates": 700, "knowledge": "none", "jobs": 1} | given
    return RunOptions(pipeline="srllm", llm=llm, settings=SHORT | (settings or {}), **given)


def is_reflection(body):
    return "Formula for" in question(body)


def test_an_invented_symbol_solves_what_the_search_alone_does_not():
    assert solve(problem_of(), options()).stop_reason == "max_candidates"
    with ScriptedLlm(f"ripple = {RIPPLE}  # a wave") as llm:
        result = solve(problem_of(), options(llm.url))
    assert result.stop_reason == "exact"
    assert result.notes["llm"]["accepted"] == 1
    assert result.notes["composites"] == [{"name": "ripple", "formula": RIPPLE, "origin": "model"}]


@pytest.mark.parametrize(
    "reply",
    [
        f"c0*w*{RIPPLE}",
        json.dumps({"name": "ripple", "formula": RIPPLE, "description": "a wave"}),
        f"Let me think.\n\n```python\nripple = np.{RIPPLE}\n```",
    ],
)
def test_other_forms_of_reply_are_understood(reply):
    with ScriptedLlm(reply) as llm:
        assert solve(problem_of(), options(llm.url)).stop_reason == "exact"


@pytest.mark.parametrize(
    ("reply", "reason", "told"),
    [
        ("t = a*ghost", "unknown name", "ghost"),
        ("t = a + w", "units", "unlike units"),
        ("t = (a + b)*w/w - b", "duplicate", "same as a"),
        ("t = gamma(a/b)", "operator", "gamma"),
        ("t = sqrt(a - b)", "not finite", "undefined"),
        ("t = " + "*".join(["(a + b)"] * 9), "too long", "shorter"),
        ("import os", "code", "program"),
    ],
)
def test_a_bad_reply_goes_back_with_its_error_three_times_at_most(reply, reason, told):
    plain = problem_of()
    inputs = tuple(Variable(n, unit=u) for n, u in zip("abw", ["m", "m", "s"], strict=True))
    problem = replace(plain, inputs=inputs, target=Variable("y", unit="s"), strict_units=True)
    settings = {"knowledge.picked": 1, "knowledge.reflect": False}
    with ScriptedLlm(reply) as llm:
        result = solve(problem, options(llm.url, settings, max_candidates=300))
    assert result.notes["llm"]["rejected"] == {reason: 3}
    assert told in question(llm.requests[1])


def test_a_problem_solved_in_the_first_evolution_loads_no_model(monkeypatch, tmp_path):
    monkeypatch.setattr(index, "Embedder", pytest.fail)
    problem = problem_of("mass*speed", ("mass", "speed"))
    chosen = RunOptions(pipeline="srllm", llm="embedded", jobs=1, learn=str(tmp_path / "k.toml"))
    monkeypatch.setattr(LlmClient, "submit", pytest.fail)
    assert solve(problem, chosen).stop_reason == "exact"
    assert [entry.target for entry in load_entries([tmp_path / "k.toml"])] == ["y"]


def test_the_search_goes_on_while_the_model_thinks():
    released, seen = threading.Event(), []

    def slow(body):
        released.wait(60)
        return RIPPLE

    def release_later(event):
        seen.append(getattr(event, "candidates", 0))
        if seen[-1] >= 800:
            released.set()

    with ScriptedLlm(slow) as llm:
        chosen = options(llm.url, max_candidates=None, time_limit=600)
        result = solve(problem_of(), chosen, [release_later])
    assert result.stop_reason == "exact"
    assert result.candidates > 800


def test_the_model_gets_no_new_round_past_its_share_of_the_time():
    settings = {"knowledge.llm_share": 1e-9, "knowledge.reflect": False}
    with ScriptedLlm("no idea") as llm:
        result = solve(
            problem_of(), options(llm.url, settings, time_limit=600, max_candidates=1500)
        )
    assert result.notes["srllm"]["evolutions"] > 5
    assert 1 <= len(llm.requests) <= 2


def test_composites_are_evicted_to_keep_the_library_small():
    replies = [f"t = a**{power} + b" for power in range(2, 40)]
    settings = {"knowledge.capacity": 3, "knowledge.reflect": False, "knowledge.trials": False}
    with ScriptedLlm(replies) as llm:
        result = solve(problem_of(), options(llm.url, settings, max_candidates=1600))
    assert result.notes["llm"]["accepted"] >= 12
    assert len(result.notes["composites"]) <= 4


def test_a_refusing_endpoint_fails_the_run_in_its_own_words():
    with ScriptedLlm(error(400, "no such model")) as llm, pytest.raises(LlmError, match="no such"):
        solve(problem_of(), options(llm.url, max_candidates=2000))


def test_the_result_is_shown_in_named_parts_and_learned_only_on_request(tmp_path):
    problem = problem_of()
    np.savetxt(
        tmp_path / "data.csv",
        np.column_stack([problem.X, problem.y]),
        delimiter=",",
        header="a,b,w,y",
        comments="",
    )

    def script(body):
        parts = "growth = exp(a/b)  # <b>rise</b>\nphase = a*b + growth  # the angle"
        return parts if is_reflection(body) else RIPPLE

    words = ["run", tmp_path / "data.csv", "--pipeline", "srllm", "--max-candidates", 700]
    words += ["--knowledge", "none", "--jobs", 1, *(f"--set={k}={v}" for k, v in SHORT.items())]
    with ScriptedLlm(script) as llm:
        words += ["--llm", llm.url]
        shown = CliRunner().invoke(app, list(map(str, [*words, "--out", tmp_path / "first"])))
        assert not (tmp_path / "mine.toml").exists()
        words += ["--out", tmp_path / "second", "--learn", tmp_path / "mine.toml", "--json"]
        learning = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    words[-5:-1] = ["--out", tmp_path / "third", "--set", f"llm.replay={tmp_path / 'first'}"]
    replayed = json.loads(CliRunner().invoke(app, list(map(str, words))).stdout)
    assert learning.exit_code == 0, learning.stderr
    summary = json.loads(learning.stdout)
    assert "the angle" in shown.stdout
    assert "model" in shown.stdout
    parts = summary["notes"]["parts"]
    assert [part["name"] for part in parts["parts"]] == ["growth", "phase"]
    assert (replayed["best"], replayed["notes"]["parts"]) == (summary["best"], parts)
    whole = sympy.sympify(parts["formula"])
    for part in reversed(parts["parts"]):
        whole = whole.subs(part["name"], sympy.sympify(part["formula"]))
    assert whole == sympy.sympify(summary["best"]["expression"])
    for path in (tmp_path / "first" / "knowledge.toml", tmp_path / "mine.toml"):
        written = {entry.target for entry in load_entries([path]) if entry.model_written}
        assert written >= {"growth", "phase"}


def test_what_was_learned_solves_a_related_problem(tmp_path):
    base, later = str(tmp_path / "mine.toml"), problem_of(f"{RIPPLE}**2/w", ("w", "b", "a"))
    assert solve(later, options()).stop_reason == "max_candidates"
    solve(problem_of(), options(learn=base, guesses=[f"c0*w*{RIPPLE}"]))
    assert solve(later, options(learn=base)).stop_reason == "exact"


def test_a_poor_formula_is_not_learned(tmp_path):
    noise = replace(problem_of(), y=np.random.default_rng(1).normal(size=80))
    solve(noise, options(learn=str(tmp_path / "mine.toml"), max_candidates=100))
    assert not (tmp_path / "mine.toml").exists()


def test_a_bad_base_stops_the_run_before_it_starts(tmp_path):
    (tmp_path / "mine.toml").write_text("version = 1\n[[entry]]\ntarget = 'x'")
    for given in (
        {"knowledge": str(tmp_path / "mine.toml")},
        {"learn": str(tmp_path / "mine.toml")},
    ):
        with pytest.raises(InputError, match=r"mine\.toml, entry 1"):
            assemble(problem_of(), options(**given))


def test_a_resumed_search_retrieves_what_an_unbroken_one_does(tmp_path):
    def searched(budget, state=None):
        engine = Engine(
            assemble(
                problem_of(), options(settings={"knowledge.capacity": 99}, knowledge="physics")
            )
        )
        if state:
            engine.restore(state)
        engine.context.listeners.append(
            lambda event: getattr(event, "candidates", 0) >= budget and engine.budget.stop("break")
        )
        engine.budget.max_candidates = np.inf
        with engine.running():
            engine.search()
            storage.write(tmp_path / "state.npz", engine.state())
        return engine, storage.read(tmp_path / "state.npz")

    resumed, whole = searched(1200, searched(500)[1])[0], searched(1200)[0]
    assert resumed.budget.candidates == whole.budget.candidates
    assert resumed.context.notes["composites"] == whole.context.notes["composites"] != []


def test_a_real_small_model_invents_symbols_and_names_parts():
    problem = problem_of(names=("a", "b", "w"))
    chosen = options(
        "embedded",
        {"knowledge.tries": 1, "knowledge.samples": 3},
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        max_candidates=300,
    )
    notes = solve(problem, chosen).notes
    assert notes["llm"]["accepted"] >= 1
    assert "model" in {composite["origin"] for composite in notes["composites"]}
    assert notes["parts"]["parts"][0]["explanation"]
