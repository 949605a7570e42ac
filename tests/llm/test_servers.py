"""The client against imitations of hosted models and of llama.cpp."""

import json
import time
from email.utils import formatdate

import pytest
from commands import noise, srframe, uniform, write_table
from scripted_llm import Raw, ScriptedLlm, completion, error

from srframe.llm import LlmClient, LlmSettings, Message, Request, transport

ASK = Request([Message("system", "rules"), Message("user", "hello")], grammar="g", grammar_tokens=9)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(transport, "LONGEST_PAUSE", 0.004)


def ask(script, times=1, settings=None, **server):
    """The last reply, the requests that were sent, and what the user was told."""
    notices = []
    with (
        ScriptedLlm(script, **server) as llm,
        LlmClient(llm.url, None, LlmSettings(**settings or {}), notify=notices.append) as client,
    ):
        replies = [client.ask(ASK) for _ in range(times)]
    return replies[-1], llm.requests, " ".join(notices)


def refusal(param, message):
    return Raw(400, {"error": {"message": message, "param": param}})


def reasoning_model(body):
    if "max_tokens" in body:
        return refusal("max_tokens", "Unsupported: 'max_tokens'. Use 'max_completion_tokens'.")
    for name in ("temperature", "top_p"):
        if name in body:
            return refusal(name, "Unsupported with this model. Only the default (1) is.")
    if body["reasoning_effort"] not in ("low", "medium"):
        return refusal("reasoning_effort", "No 'none' here. Supported values: 'low', 'medium'.")
    return completion("", "length") if body["max_completion_tokens"] < 5000 else "hi"


def test_a_reasoning_model_works_with_no_settings_and_its_ways_are_remembered():
    first = len(ask(reasoning_model)[1])
    reply, requests, told = ask(reasoning_model, times=2)
    assert reply.text == "hi" and len(requests) == first + 1 and "thinks" in told
    assert "seed" in requests[-1]


@pytest.mark.parametrize(
    ("objects", "answer", "kept"),
    [
        (
            lambda b: "top_p" in b,
            error(400, "`temperature` and `top_p` cannot both be set"),
            "temperature",
        ),
        (lambda b: "seed" in b, Raw(400, [{"error": {"message": 'Unknown name "seed"'}}]), "top_p"),
        (lambda b: "reasoning_effort" in b, error(400, "No parameter reasoningEffort."), "seed"),
        (
            lambda b: "top_p" in b,
            Raw(400, {"error": {"message": "Failed", "raw": "no top_p"}}),
            "seed",
        ),
        (
            lambda b: len(b["messages"]) > 1,
            error(400, "'messages[0].role' does not support 'system'"),
            "seed",
        ),
        (lambda b: "max_tokens" in b, error(400, "Bad request"), "max_completion_tokens"),
    ],
)
def test_only_what_is_refused_is_given_up(objects, answer, kept):
    reply, requests, _ = ask(lambda body: answer if objects(body) else "hi", times=2)
    assert reply.text == "hi" and kept in requests[-1] and not objects(requests[-2])
    assert "rules" in requests[-1]["messages"][0]["content"]


def test_a_rate_limit_is_waited_out_but_an_empty_account_is_not():
    reply, _, told = ask([error(429, "slow down")] * 12 + ["hi"])
    assert reply.text == "hi" and "slow down" in told
    reply, requests, _ = ask(Raw(429, {"error": {"message": "Pay.", "code": "insufficient_quota"}}))
    assert "Pay." in reply.error and len(requests) == 1


@pytest.mark.parametrize("name", ["Retry-After", "retry-after-ms", "date"])
def test_the_wait_that_a_server_asks_for_is_kept(name):
    times = []

    def script(_):
        times.append(time.time())
        due = {"Retry-After": formatdate(int(times[0] + 1.2), usegmt=True)}
        headers = due if name == "date" else {name: "200" if "ms" in name else "0.2"}
        return Raw(429, "later", headers) if len(times) == 1 else "hi"

    assert ask(script)[0].text == "hi" and times[1] - times[0] > 0.19


@pytest.mark.parametrize("obeys", [True, False])
def test_llama_cpp_answers_though_its_model_would_think(obeys):
    def script(body):
        if obeys and body["chat_template_kwargs"] == {"enable_thinking": False}:
            return "hi"
        message = {"content": "", "reasoning_content": "hi"}
        return Raw(200, {"choices": [{"message": message, "finish_reason": "stop"}]})

    reply, (request,), _ = ask(script, owner="llamacpp")
    assert reply.text == "hi" and request["grammar"] == "g"


def test_thoughts_that_are_asked_for_are_not_held_to_the_grammar():
    _, (request,), _ = ask("hi", settings={"thinking": True}, owner="llamacpp")
    assert request["chat_template_kwargs"] == {"enable_thinking": True}
    assert "grammar" not in request and request["max_tokens"] > 2048


@pytest.mark.parametrize(
    ("facts", "limit", "low", "high"),
    [
        ({}, 10**6, 16000, 16000),
        ({"meta": {"n_ctx": 32768, "n_ctx_train": 8192}}, 10**6, 16000, 16000),
        ({"meta": {"n_ctx": 2048, "n_ctx_train": 8192}}, 10**6, 1900, 2040),
        ({}, 4096, 4096, 4096),
    ],
)
def test_the_users_cap_is_obeyed_or_the_user_is_told(facts, limit, low, high):
    def script(body):
        words = f"max_tokens is too large: {body['max_tokens']}. At most {limit} are supported."
        return error(400, words) if body["max_tokens"] > limit else "hi"

    reply, requests, told = ask(script, settings={"max_tokens": 16000}, facts=facts)
    assert reply.text == "hi" and low <= requests[-1]["max_tokens"] <= high
    assert ("llm.max_tokens" in told) == (high < 16000)


def test_a_window_is_learnt_from_an_overflow():
    def script(body):
        is_over = body["max_tokens"] > 8000
        return error(400, "The maximum context length is 8000 tokens.") if is_over else "hi"

    reply, requests, told = ask(script, times=2, settings={"max_tokens": 16000})
    assert reply.text == "hi" and len(requests) == 3 and "8,000" in told


@pytest.mark.parametrize("status", [401, 500, None])
def test_auto_counts_the_calls_that_fail(tmp_path, monkeypatch, status):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 30 if status == 500 else 0.001)
    x, z = uniform(2)
    data = write_table(tmp_path / "data.csv", {"x": x, "z": z, "y": x + noise(60)})
    options = ("--set", "proposer.stop_at_noise=false", "--jobs", 1, "--out", tmp_path / "run")
    with ScriptedLlm(error(status or 500, "broken")) as llm:
        import openai  # noqa: F401 - Its import must not take the run's time.

        monkeypatch.setattr(LlmClient, "_deadline", lambda _: time.monotonic() + 100)
        if status is None:
            llm.__exit__()
        result = srframe(
            "run", data, "--llm", llm.url, "--time-limit", 2, *options, "--json", status=1
        )
    counts = json.loads(result.stdout)["llm"]
    assert counts["calls"] == counts["failures"] >= 1
