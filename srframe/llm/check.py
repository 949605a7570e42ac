"""Diagnosing an endpoint: can it be reached, does it obey constraints, how fast is it?"""

import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from srframe.expr import DEFAULT_OPERATORS
from srframe.llm.client import LlmClient
from srframe.llm.endpoint import DEFAULT_WINDOW
from srframe.llm.grammar import equation_grammar
from srframe.llm.messages import LlmError, Message, Rejected, Reply, Request
from srframe.llm.replies import read_formula, read_json

# Each asks for prose, so only a constraint that binds can give the expected reply.
_PROSE = [Message("user", "Say hello.")]
_GRAMMAR_PROBE = Request(_PROSE, 16, 0.0, grammar='root ::= "k = 41"')
_SCHEMA_PROBE = Request(
    _PROSE,
    24,
    0.0,
    schema={
        "type": "object",
        "properties": {"k": {"type": "integer", "enum": [41]}},
        "required": ["k"],
        "additionalProperties": False,
    },
)
_FORMULA_PROBE = Request(
    [
        Message("system", "Reply with one line of Python syntax. Constants are c0, c1, ..."),
        Message("user", "The cost y of a cable of length x?"),
        Message("assistant", "y = c0*x + c1"),
        Message("user", "The height y of a tree of age x?"),
    ],
    max_tokens=128,
    grammar=equation_grammar("y", ["x"], DEFAULT_OPERATORS),
    grammar_tokens=48,
)


class Finding(NamedTuple):
    topic: str
    result: str


def diagnose(client: LlmClient) -> Iterator[Finding]:
    """Findings as they are made. Raises LlmError if a run could not use the endpoint."""
    slots = client.connect()
    endpoint = client.endpoint
    assert endpoint is not None
    yield Finding("server", f"{client.url} ({endpoint.server or 'of unknown make'})")
    names = (client.model, f"{client.model}:latest")  # Ollama takes a name without that tag.
    is_listed = not endpoint.models or any(name in endpoint.models for name in names)
    offer = "" if is_listed else f" (not listed; it offers {', '.join(endpoint.models[:20])})"
    yield Finding("model", f"{client.model}{offer}")
    yield Finding(
        "window",
        f"{endpoint.window} tokens" if endpoint.window else f"{DEFAULT_WINDOW} tokens assumed",
    )
    first = _answer(client, _GRAMMAR_PROBE)
    yield Finding("first reply", f"{first.seconds:.2f} s")
    yield Finding("grammar", "obeyed" if first.text == "k = 41" else "not offered")
    yield Finding("JSON schema", _schema_support(client))
    if endpoint.manners.refused:
        yield Finding("refused fields", ", ".join(sorted(endpoint.manners.refused)))
    yield from _formulas(client, max(slots, 4), slots)


def _answer(client: LlmClient, request: Request) -> Reply:
    reply = client.ask(request)
    if reply.error is not None:
        raise LlmError(f"The language model at {client.url} failed: {reply.error}")
    return reply


def _schema_support(client: LlmClient) -> str:
    try:
        if read_json(_answer(client, _SCHEMA_PROBE).text) == {"k": 41}:
            return "obeyed"
    except Rejected:
        pass
    return "not obeyed; replies are read as plain text"


def _formulas(client: LlmClient, count: int, slots: int) -> Iterator[Finding]:
    started = time.monotonic()
    calls = [client.submit(_FORMULA_PROBE) for _ in range(count)]
    while any(call.reply is None for call in calls):
        client.collect(calls, wait=1.0)
    rate = 60 * count / (time.monotonic() - started)
    faults: Counter[str] = Counter()
    for call in calls:
        try:
            read_formula(call.reply.text, ["x"], call.reply.cut_off)
        except Rejected as rejection:
            faults[call.reply.error or rejection.reason] += 1
    reasons = "".join(f", {number} {reason}" for reason, number in faults.items())
    yield Finding("formulas", f"{count - faults.total()} of {count} valid{reasons}")
    yield Finding("speed", f"{rate:.0f} replies a minute, {slots} at a time")
    if faults.total() == count:
        raise LlmError("The model answers, but gave no formula that can be read.")
