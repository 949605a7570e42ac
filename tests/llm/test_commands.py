"""The language model as users meet it on the command line."""

import json

import numpy as np
import pytest
from scripted_llm import ScriptedLlm, error
from typer.testing import CliRunner

from srframe.cli.app import app

KEY = "sk-very-secret"


def srframe(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture
def run(tmp_path):
    x = np.linspace(0.5, 4, 30)
    table = np.column_stack([x, 3 * np.exp(-0.7 * x)])
    np.savetxt(tmp_path / "data.csv", table, delimiter=",", header="air time,y", comments="")

    def run(out, *words):
        options = ("--pipeline", "mci", "--max-candidates", 20, "--jobs", 1, "--json")
        # The standard shapes would find the decay before the model is asked.
        options += () if "--knowledge" in words else ("--knowledge", "none")
        return srframe("run", tmp_path / "data.csv", *options, "--out", tmp_path / out, *words)

    return run


def decay(body):
    is_comment = "expert in" in body["messages"][0]["content"]
    return "It decays." if is_comment else "c0*exp(c1*air_time)"


def test_a_run_reports_its_calls_keeps_no_key_and_replays(run, tmp_path, monkeypatch):
    monkeypatch.setenv("SRFRAME_LLM_API_KEY", KEY)
    with ScriptedLlm(decay) as llm:
        first = run("first", "--llm", llm.url)
    result = json.loads(first.stdout)
    assert result["stop_reason"] == "exact"
    assert result["llm"]["calls"] >= result["llm"]["accepted"] >= 1
    assert "It decays." in first.stdout
    assert all(KEY.encode() not in file.read_bytes() for file in (tmp_path / "first").iterdir())
    again = json.loads(run("again", "--set", f"llm.replay={tmp_path / 'first'}").stdout)
    assert (again["front"], again["llm"]) == (result["front"], result["llm"])


def test_a_server_that_dies_ends_the_run_with_its_words_and_the_results_so_far(run, tmp_path):
    answers = iter(["c0/air_time"])
    with ScriptedLlm(lambda body: next(answers, error(404, "model was deleted"))) as llm:
        ended = run("out", "--llm", llm.url)
    assert ended.exit_code == 1
    assert "model was deleted" in ended.stderr
    assert "air" in srframe("show", tmp_path / "out").stdout


def test_mci_adds_its_result_to_a_knowledge_base(run, tmp_path):
    with ScriptedLlm(decay) as llm:
        assert run("out", "--llm", llm.url, "--learn", tmp_path / "base.toml").exit_code == 0
    assert "exp(" in (tmp_path / "base.toml").read_text()


def test_check_describes_a_plain_server():
    def script(body):
        return error(400, "no response_format") if "response_format" in body else "y = c0*x"

    with ScriptedLlm(script) as llm:
        found = json.loads(srframe("llm", "check", "--llm", llm.url, "--json").stdout)
    assert (found["model"], found["grammar"]) == ("scripted", "not offered")
    assert (found["refused fields"], found["formulas"]) == ("response_format", "4 of 4 valid")


@pytest.mark.parametrize(
    ("answer", "message"), [(error(401, "bad key"), "bad key"), ("Hello!", "no formula")]
)
def test_check_fails_where_a_run_would(answer, message):
    with ScriptedLlm(answer) as llm:
        ended = srframe("llm", "check", "--llm", llm.url)
    assert ended.exit_code == 1
    assert message in ended.stderr


def test_bad_options_are_usage_errors(tmp_path):
    for words in (["check", "--set", "llm.concurency=2"], ["serve", "--model", tmp_path]):
        assert srframe("llm", *words).exit_code == 2
