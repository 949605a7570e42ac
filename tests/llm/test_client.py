import json
import threading
from pathlib import Path

import pytest
from scripted_llm import Raw, ScriptedLlm, completion, error, question

from srframe.errors import InputError
from srframe.llm import LlmClient, LlmError, LlmSettings, Message, Request, transport

HELLO = Request([Message("user", "hello")])
SCHEMA = {"type": "object"}
KEY = "sk-very-secret"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0.001)


def client_of(llm, model=None, notices=None, record=None, **settings):
    notify = (notices if notices is not None else []).append
    return LlmClient(llm.url, model, LlmSettings(**settings), notify=notify, record=record)


def test_nothing_is_contacted_before_the_first_request():
    with ScriptedLlm("hi") as llm, client_of(llm) as client:
        assert client.collect([]) == []
        assert not llm.headers
        assert client.ask(HELLO).text == "hi"


def test_each_request_has_its_own_seed_a_cap_and_a_temperature():
    with ScriptedLlm("hi") as llm:
        for _ in range(2):
            with client_of(llm) as client:
                client.ask(HELLO), client.ask(HELLO)
    seeds = [body["seed"] for body in llm.requests]
    assert seeds[0] != seeds[1]
    assert seeds[:2] == seeds[2:]
    assert all({"max_tokens", "temperature"} <= set(b) and "n" not in b for b in llm.requests)
    assert client.summary()["completion_tokens"] == 10


@pytest.mark.parametrize("concurrency", [None, 4])
def test_as_many_requests_are_in_flight_as_were_asked_for(concurrency):
    slots, release = concurrency or 1, threading.Event()
    together = threading.Barrier(slots + 1, timeout=30)

    def script(body):
        if not release.is_set():
            together.wait()
            release.wait(30)
        return "hi"

    with ScriptedLlm(script) as llm, client_of(llm, concurrency=concurrency) as client:
        calls = [client.submit(HELLO) for _ in range(9)]
        together.wait()
        assert client.collect(calls, wait=0.05) == []
        assert len(llm.requests) == slots
        release.set()
        ended = []
        while len(ended) < 9:
            ended += client.collect(calls, wait=1)
    assert sorted(call.number for call in ended) == list(range(9))


def test_passing_failures_are_retried():
    script = [error(503, "busy"), error(429, "slow down"), Raw(0), "hi"]
    with ScriptedLlm(script) as llm, client_of(llm) as client:
        assert client.ask(HELLO).text == "hi"
    assert client.summary()["failures"] == 0


def test_a_server_that_is_loading_is_waited_for():
    script = [error(503, "Loading model")] * 5 + ["hi"]
    with ScriptedLlm(script) as llm, client_of(llm, retries=0) as client:
        assert client.ask(HELLO).text == "hi"


def test_a_retry_never_outlasts_the_run():
    with ScriptedLlm(Raw(429, "later", {"Retry-After": "100"})) as llm:
        with LlmClient(llm.url, seconds_left=lambda: 30) as client:
            assert "429" in client.ask(HELLO).error
        assert len(llm.requests) == 1


@pytest.mark.parametrize(
    ("answer", "quoted"),
    [
        (error(500, "out of memory"), "out of memory"),
        (error(401, "bad key"), "bad key"),
        (error(400, "no such thing"), "no such thing"),
        (Raw(200, {"error": "model unloaded"}), "model unloaded"),
        (Raw(200, {"error": {"message": "crashed"}}), "crashed"),
        (Raw(200, "<html>sign in</html>"), "sign in"),
        (Raw(200, {"choices": []}), "no completion"),
    ],
)
def test_an_endpoint_that_always_fails_is_quoted(answer, quoted):
    with ScriptedLlm(answer) as llm, client_of(llm) as client:
        with pytest.raises(LlmError, match=quoted):
            for _ in range(3):
                client.ask(HELLO)
        assert client.summary()["failures"] == 3


def test_a_server_that_is_down_is_named():
    with ScriptedLlm("hi") as llm:
        pass
    with client_of(llm) as client, pytest.raises(LlmError, match=f"{llm.url}.*no connection"):
        client.ask(HELLO)


def test_a_redirect_is_not_followed():
    with ScriptedLlm("hi") as other:
        moved = Raw(307, "", {"Location": f"{other.url}/chat/completions"})
        with ScriptedLlm(moved) as llm, client_of(llm) as client:
            assert "307" in client.ask(HELLO).error
    assert not other.requests


@pytest.mark.parametrize("complaint", ["response_format is not supported", "bad request"])
def test_a_refused_schema_is_dropped_and_not_sent_again(complaint):
    def script(body):
        return error(400, complaint) if "response_format" in body else "{}"

    with ScriptedLlm(script) as llm, client_of(llm) as client:
        for _ in range(2):
            assert client.ask(Request(HELLO.messages, schema=SCHEMA)).text == "{}"
    assert ["response_format" in body for body in llm.requests] == [True, False, False]
    assert llm.requests[0]["response_format"]["json_schema"] == {"name": "reply", "schema": SCHEMA}
    assert "seed" in llm.requests[2]


@pytest.mark.parametrize(
    ("owner", "fields"),
    [
        ("llamacpp", {"grammar": "g", "max_tokens": 9}),
        ("vllm", {"structured_outputs": {"grammar": "g"}, "max_tokens": 9}),
        ("library", {"max_tokens": 256}),
    ],
)
def test_a_grammar_goes_where_each_server_takes_it(owner, fields):
    with ScriptedLlm("hi", owner=owner) as llm, client_of(llm) as client:
        client.ask(Request(HELLO.messages, grammar="g", grammar_tokens=9))
    names = {"grammar", "structured_outputs", "max_tokens"}
    assert {name: value for name, value in llm.requests[0].items() if name in names} == fields


def test_long_prompts_lose_their_examples_first_and_shrink_on_overflow():
    def script(body):
        return error(400, "exceeds the context size") if len(question(body)) > 900 else "hi"

    example = [Message("user", "e" * 20_000), Message("assistant", "a")]
    last = Message("user", "start" + "." * 1500 + "end")
    with ScriptedLlm(script) as llm, client_of(llm) as client:
        assert client.ask(Request([Message("system", "rules"), *example, last])).text == "hi"
    assert [turn["content"] for turn in llm.requests[0]["messages"]] == ["rules", last.content]
    assert question(llm.requests[-1]).startswith("start")
    assert question(llm.requests[-1]).endswith("end")


@pytest.mark.parametrize(
    ("answer", "text", "notice"),
    [
        (completion("<think>y = x?</think> hi"), "hi", None),
        (completion("y = x?</think>hi"), "hi", None),
        (completion(None), "", None),
        (completion("<think>hmm", "length"), "", "thinking"),
        (completion("hi", prompt_tokens=300), "hi", "only part"),
    ],
)
def test_thoughts_are_removed_and_silent_faults_are_told(answer, text, notice):
    notices = []
    with ScriptedLlm(answer) as llm, client_of(llm, notices=notices) as client:
        assert client.ask(Request([Message("user", "word " * 1000)])).text == text
    assert [notice in told for told in notices] == ([True] if notice else [])


def test_a_model_is_picked_only_when_there_is_one():
    with ScriptedLlm("hi", models=("a", "b")) as llm:
        with client_of(llm) as client, pytest.raises(InputError, match=r"--model.*a, b"):
            client.ask(HELLO)
        with client_of(llm, "b") as client:
            client.ask(HELLO)
    assert [body["model"] for body in llm.requests] == ["b"]


def test_only_our_own_key_is_sent_and_it_is_never_kept(monkeypatch, tmp_path):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "foreign")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: foreign\nauthorization: foreign")
    monkeypatch.delenv("SRFRAME_LLM_API_KEY", raising=False)
    with ScriptedLlm(["hi", error(401, f"wrong key {KEY}"), f"I saw {KEY}"]) as llm:
        with client_of(llm) as client:
            client.ask(HELLO)
        assert "Authorization" not in llm.headers[-1]
        monkeypatch.setenv("SRFRAME_LLM_API_KEY", KEY)
        with client_of(llm, record=tmp_path / "llm.jsonl") as client:
            assert client.ask(HELLO).error == "HTTP 401: wrong key [key]"
            client.ask(HELLO)
    assert llm.headers[-1]["Authorization"] == f"Bearer {KEY}"
    assert not any("foreign" in str(headers) for headers in llm.headers)
    assert KEY not in (tmp_path / "llm.jsonl").read_text()


def test_addresses_are_completed_or_refused():
    assert LlmClient("http://127.0.0.1:1234/").url == "http://127.0.0.1:1234/v1"
    for url in ("ollama", "127.0.0.1:1234", "http://[", f"http://me:{KEY}@127.0.0.1/v1"):
        with pytest.raises(InputError) as refusal:
            LlmClient(url)
        assert KEY not in str(refusal.value)


def test_a_stored_transcript_replays_only_its_own_questions():
    settings = LlmSettings(replay=str(Path(__file__).parent / "transcript_v1.jsonl"))
    with LlmClient("embedded", settings=settings) as client:
        assert client.connect() == 4
        assert client.ask(HELLO).text == "hi"
        assert client.exhausted
    with pytest.raises(LlmError, match="differs"):
        LlmClient("embedded", settings=settings).ask(Request([Message("user", "goodbye")]))


@pytest.mark.parametrize("text", ["", "not JSON", json.dumps({"version": 99})])
def test_an_unreadable_transcript_is_refused(tmp_path, text):
    (tmp_path / "llm.jsonl").write_text(text)
    with pytest.raises(InputError, match="transcript"):
        LlmClient("embedded", settings=LlmSettings(replay=str(tmp_path)))
