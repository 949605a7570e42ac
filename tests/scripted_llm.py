"""A scripted OpenAI-compatible endpoint on loopback, for tests and benchmarks.

    with ScriptedLlm(["c0*x + c1", "no idea"]) as llm:
        run(..., llm=llm.url)
        assert "speed" in llm.prompts[0]

A script is one answer, a list that is cycled through, or a function of the request's body. An
answer is the reply's text, or a `Raw` response.
"""

import itertools
import json
import random
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SHAPES = ("{a}*{b}", "exp({c}*{a})", "sin({c}*{a})*{b}", "{a}/({c} + {b})", "{a}**{c}", "log({a})")


@dataclass
class Raw:
    """A response as it goes on the wire. Status 0 drops the connection."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def error(status, message):
    return Raw(status, {"error": {"message": message}})


def completion(text, finish_reason="stop", prompt_tokens=10):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5}
    return Raw(200, {"choices": [choice], "usage": usage})


def random_sums(names):
    """A script whose replies are sums of random terms in these names, nearly all of them new."""

    def script(body):
        rng = random.Random(body["seed"])
        terms = (
            rng.choice(SHAPES).format(a=rng.choice(names), b=rng.choice(names), c=f"c{k + 3}")
            for k in range(3)
        )
        return "y = " + " + ".join(f"c{k}*{term}" for k, term in enumerate(terms))

    return script


def question(body):
    """The last message of a request."""
    return body["messages"][-1]["content"]


class ScriptedLlm(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(
        self, script, *, delay=0.0, slots=64, models=("scripted",), owner="tests", facts=None
    ):
        super().__init__(("127.0.0.1", 0), _Handler)
        if not callable(script):
            answers = itertools.cycle(script if isinstance(script, list) else [script])
            script = lambda body: next(answers)  # noqa: E731
        self.script, self.delay, self.models, self.owner = script, delay, models, owner
        self.facts = facts or {}  # What the list of models says of each.
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.headers = [], []
        self.spans = []  # When each request held a slot.
        self.slots = threading.Semaphore(slots)

    @property
    def prompts(self):
        """Each request's messages as one text."""
        return ["\n".join(turn["content"] for turn in body["messages"]) for body in self.requests]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.headers.append(self.headers)
        listing = [
            {"id": name, "owned_by": self.server.owner, **self.server.facts}
            for name in self.server.models
        ]
        self._send(Raw(200, {"data": listing}))

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(body)
        server.headers.append(self.headers)
        with server.slots:
            started = time.monotonic()
            answer = server.script(body)
            time.sleep(server.delay)
            server.spans.append((started, time.monotonic()))
        self._send(answer if isinstance(answer, Raw) else completion(answer))

    def _send(self, answer):
        if not answer.status:
            self.close_connection = True
            return
        text = answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
        content = text.encode()
        self.send_response(answer.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (headers | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # A run that ends abandons its calls.

    def log_message(self, *_):
        pass
