"""The embedded server, with a real 135M model."""

import json
import subprocess
import sys
import threading

import numpy as np
import openai
import psutil
import pytest
import torch
from transformers import AutoModelForCausalLM

from srframe.core import Engine, RunOptions, assemble
from srframe.errors import InputError
from srframe.llm import LlmClient, LlmSettings, Message, Request
from srframe.llm.check import diagnose
from srframe.llm.embedded import int8, token_tree
from srframe.llm.embedded.launch import model_folder
from srframe.llm.embedded.model import PackedModel
from srframe.llm.embedded.sampler import Sample, Sampler
from srframe.llm.embedded.server import ChatServer
from srframe.problem.problem import Problem

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is speed?", "What is the capital of Peru?", "What is speed, in short?"]


@pytest.fixture(scope="module")
def folder():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield model_folder(MODEL, print)
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def exact(folder):
    return PackedModel(folder, precision="float32")


@pytest.fixture(scope="module")
def default(folder):
    return PackedModel(folder)


@pytest.fixture(scope="module")
def server(default):
    server = ChatServer(Sampler(default), MODEL)
    stop = threading.Event()

    def work():
        while not stop.is_set():
            server.sampler.step()

    worker = threading.Thread(target=work)
    worker.start()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
    # A thread that is inside torch when Python exits aborts the process.
    stop.set()
    server.sampler.submit(Sample([0], 1, 0.0, 1.0, np.random.default_rng(0)))
    worker.join()


def prompt(model, text):
    return model.encode([{"role": "user", "content": text}])


def test_packed_decoding_has_the_logits_of_plain_decoding(folder, exact, monkeypatch):
    # So little room that cells are dropped and moved while other samples go on.
    monkeypatch.setattr(token_tree, "KEPT_CELLS", 2)
    monkeypatch.setattr(token_tree, "TOLERATED_CELLS", 2)
    sampler = Sampler(exact)
    samples = [
        Sample(prompt(exact, text), length, 1.0, 1.0, np.random.default_rng(length))
        for text, length in zip([*QUESTIONS, QUESTIONS[0]], (2, 3, 7, 7), strict=True)
    ]
    for sample in samples:
        sampler.submit(sample)
        sampler.step()
    while not all(sample.done.done() for sample in samples):
        sampler.step()
    assert len(sampler.tree.cells) < len(samples[0].prompt) + 2
    plain = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    for sample in samples:
        logits = plain(torch.tensor([sample.prompt + sample.tokens])).logits[0]
        rng, drawn = np.random.default_rng(sample.max_tokens), []
        for row in logits[len(sample.prompt) - 1 : -1]:
            drawn.append(int(torch.searchsorted(row.double().softmax(0).cumsum(0), rng.random())))
        assert drawn == sample.tokens
    tree = token_tree.TokenTree()
    ends = [tree.extend(tree.root, sample.prompt + sample.tokens) for sample in samples]
    exact.read(tree)
    torch.testing.assert_close(exact.logits(ends[-1].hidden), logits[-1], atol=1e-3, rtol=0)


def test_a_shared_beginning_is_read_once(default):
    sampler = Sampler(default)
    first, second = (prompt(default, text) for text in QUESTIONS[::2])
    counts = []
    for tokens in (first, first, second):
        sampler.submit(Sample(tokens, 1, 0.0, 1.0, np.random.default_rng(0)))
        sampler.step()
        counts.append(sampler.tree.read)
    shared = next(place for place, token in enumerate(first) if token != second[place])
    assert counts == [len(first), len(first), len(first) + len(second) - shared]


@pytest.mark.skipif(not int8.is_supported(), reason="needs an x86 processor with AVX2")
def test_int8_predicts_nearly_what_float32_does(exact, default):
    chances = []
    for model in (exact, default):
        tree = token_tree.TokenTree()
        tree.extend(tree.root, prompt(model, "A spring pulls with the force F = -k*x. Why?"))
        model.read(tree)
        chances.append(model.logits(torch.stack([c.hidden for c in tree.cells])).log_softmax(1))
    assert default.precision == "int8"
    assert (chances[0].exp() * (chances[0] - chances[1])).sum(1).mean() < 0.05


def test_any_openai_client_is_served(server):
    with openai.OpenAI(base_url=server.url, api_key="unused", max_retries=0) as api:
        ask = {"messages": [{"role": "user", "content": "Name a colour."}], "max_tokens": 4}
        answer = api.chat.completions.create(model=MODEL, n=4, seed=1, temperature=2, **ask)
        assert len({choice.message.content for choice in answer.choices}) == 4
        assert answer.usage.completion_tokens <= 16
        with pytest.raises(openai.NotFoundError):
            api.chat.completions.create(model="another", **ask)
        with pytest.raises(openai.BadRequestError, match="context size"):
            api.chat.completions.create(model=MODEL, **ask | {"max_tokens": 9000})
        with pytest.raises(openai.BadRequestError, match="grammar"):
            api.chat.completions.create(model=MODEL, extra_body={"grammar": "root ::= ("}, **ask)


def test_the_check_finds_grammars_and_schemas_obeyed(server):
    with LlmClient(server.url) as client:
        found = dict(diagnose(client))
    assert (found["grammar"], found["JSON schema"], found["model"]) == ("obeyed", "obeyed", MODEL)
    assert int(found["formulas"].split()[0]) >= 12


def test_thinking_is_obeyed_or_said_to_be_impossible(server, default, monkeypatch):
    request = Request([Message("user", "Hi")], grammar='root ::= "ok"')
    settings, notices = LlmSettings(thinking=True, max_tokens=24), []
    with LlmClient(server.url, settings=settings, notify=notices.append) as client:
        plain = client.ask(request)
    assert "no thinking mode" in notices.pop()
    template = default.tokenizer.chat_template + "{% if enable_thinking %}<think>{% endif %}"
    monkeypatch.setattr(default.tokenizer, "chat_template", template)
    with LlmClient(server.url, settings=settings, notify=notices.append) as client:
        thought = client.ask(request)
    assert plain.text == thought.text == "ok" and not notices
    assert thought.completion_tokens > plain.completion_tokens + 4


@pytest.mark.parametrize("kind", ["gemma2", "mamba", "t5", "bloom", "unheard_of", "llama"])
def test_a_model_that_cannot_run_is_refused_before_its_weights_are_fetched(
    tmp_path, monkeypatch, kind
):
    def download(_, allow_patterns, local_files_only=False, dry_run=False, **__):
        if local_files_only:
            raise FileNotFoundError
        assert dry_run or not any("safetensors" in pattern for pattern in allow_patterns)
        return [] if dry_run else tmp_path

    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    if kind != "llama":
        (tmp_path / "chat_template.jinja").write_text("")
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(InputError, match="chat template" if kind == "llama" else "architecture"):
        model_folder("some/model", print)


def test_mci_gets_formulas_from_a_real_model(server):
    x = np.linspace(1, 9, 40)
    problem = Problem.from_arrays(x[:, None], 5 * x / (2 + x) + np.sin(40 * x) / 100, ["x"])
    settings = {"proposer.max_calls": 20, "proposer.agents": 12, "llm.max_tokens": 48}
    settings["llm.concurrency"] = 1  # The order of replies, and so the run, then repeats.
    options = RunOptions(pipeline="mci", llm=server.url, jobs=1, time_limit=600, settings=settings)
    engine = Engine(assemble(problem, options))
    with engine.running():
        engine.search()
    line = np.polyfit(x, problem.y, 1, full=True)[1][0] / (40 * problem.y.var())
    # Under the grammar, a reply that ends within its token cap is always well formed.
    assert set(engine.context.notes["llm"]["rejected"]) <= {"no variable", "not finite", "cut off"}
    assert engine.context.notes["llm"]["accepted"] >= 8
    assert engine.context.notes["commentary"]["text"]
    assert engine.front.entries[-1].loss < line / 2


def test_the_server_starts_on_first_need_and_dies_with_a_killed_run(folder):
    program = f"""
import json, psutil, time
from srframe.llm import *
client = LlmClient("embedded", {str(folder)!r}, threads=1)
before = psutil.Process().children()
text = client.ask(Request([Message("user", "Hi")], grammar='root ::= "ok"')).text
print(json.dumps([len(before), text, client.endpoint.url]), flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as run:
        try:
            before, text, url = json.loads(run.stdout.readline())
            [child] = psutil.Process(run.pid).children()
            with LlmClient(url, "any") as stranger:
                refusal = stranger.ask(Request([Message("user", "Hi")])).error
        finally:
            run.kill()
    assert (before, text) == (0, "ok")
    assert "401" in refusal
    alive = psutil.wait_procs([child], timeout=1)[1]
    assert (
        not alive or child.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs(alive, 30)[1]
    )


def test_a_model_that_is_neither_a_folder_nor_a_name_is_refused():
    client = LlmClient("embedded", "no/such/folder")
    with client, pytest.raises(InputError, match="no/such/folder"):
        client.connect()
