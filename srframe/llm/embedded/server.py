"""The part of the OpenAI protocol that the embedded server speaks."""

import contextlib
import json
import secrets
import sys
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from srframe.errors import InputError
from srframe.llm.embedded.sampler import MAX_LIVE, Sample, Sampler

MAX_BODY_BYTES = 1 << 20
_END_OF_THOUGHTS = "</think>"
_ANSWER_TOKENS = 384  # What thoughts must leave of a reply.


class _Turn(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: dict[str, Any] = {}


class _ChatRequest(BaseModel):
    model: str | None = None
    messages: list[_Turn] = Field(min_length=1)
    max_tokens: int = Field(256, ge=1)
    temperature: float = Field(1.0, ge=0, le=10)
    top_p: float = Field(1.0, gt=0, le=1)
    seed: int | None = Field(None, ge=0)
    n: int = Field(1, ge=1, le=MAX_LIVE)
    stream: Literal[False] = False
    grammar: str | None = None
    response_format: _Format = _Format()
    chat_template_kwargs: dict[str, Any] = {}


class ChatServer(ThreadingHTTPServer):
    """Serves `/v1/models` and `/v1/chat/completions` on loopback. A thread waits per request."""

    request_queue_size = 256
    allow_reuse_address = sys.platform != "win32"  # There it would let two servers share a port.

    def __init__(self, sampler: Sampler, name: str, port: int = 0, key: str = "") -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.sampler, self.name, self.key = sampler, name, key
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._preparing = threading.Lock()  # A grammar's matcher cannot be shared by threads.

    def server_bind(self) -> None:
        """Without the look-up of the host's name, which can take half a minute on macOS."""
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def run(self) -> None:
        """Serve for ever. The model works in this thread, so that its failure ends the process."""
        threading.Thread(target=self.serve_forever, daemon=True).start()
        while True:
            self.sampler.step()

    def models(self) -> dict[str, Any]:
        entry = {"id": self.name, "object": "model", "created": 0, "owned_by": "srframe"}
        entry |= {"max_model_len": self.sampler.model.window}
        return {"object": "list", "data": [entry | {"can_think": self.sampler.model.can_think}]}

    def complete(self, request: _ChatRequest) -> dict[str, Any]:
        model = self.sampler.model
        thinks = model.can_think and bool(request.chat_template_kwargs.get("enable_thinking"))
        with self._preparing:
            samples = self._samples(request, thinks)
        read = len(samples[0].prompt)
        thoughts = self._think(samples) if thinks else [""] * len(samples)
        reasons = self._finish(samples)
        texts = self.sampler.model.tokenizer.batch_decode([sample.tokens for sample in samples])
        written = sum(len(sample.prompt) - read + len(sample.tokens) for sample in samples)
        return {
            "id": f"chatcmpl-{secrets.token_hex(8)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self.name,
            "choices": [
                {
                    "index": index,
                    "message": {"role": "assistant", "content": text}
                    | ({"reasoning_content": thoughts[index]} if thinks else {}),
                    "finish_reason": reason,
                }
                for index, (text, reason) in enumerate(zip(texts, reasons, strict=True))
            ],
            "usage": {
                "prompt_tokens": read,
                "completion_tokens": written,
                "total_tokens": read + written,
            },
        }

    def _finish(self, samples: list[Sample]) -> list[str]:
        for sample in samples:
            self.sampler.submit(sample)
        return [sample.done.result() for sample in samples]

    def _think(self, samples: list[Sample]) -> list[str]:
        """Add free thoughts to each prompt, and close them, so that only the answer is bound."""
        tokenizer, cap = self.sampler.model.tokenizer, samples[0].max_tokens
        free: dict[str, Any] = {
            "matcher": None,
            "stop": _END_OF_THOUGHTS,
            "max_tokens": max(cap - _ANSWER_TOKENS, cap // 2, 1),
        }
        drafts = [replace(sample, **free, tokens=[], done=Future()) for sample in samples]
        self._finish(drafts)
        texts = tokenizer.batch_decode([draft.tokens for draft in drafts])
        for sample, draft, text in zip(samples, drafts, texts, strict=True):
            closing = "\n\n" if _END_OF_THOUGHTS in text else f"\n{_END_OF_THOUGHTS}\n\n"
            with self._preparing:
                thought = draft.tokens + tokenizer.encode(closing, add_special_tokens=False)
            sample.prompt, sample.max_tokens = sample.prompt + thought, max(cap - len(thought), 1)
        return [
            text.partition(_END_OF_THOUGHTS)[0].removeprefix("<think>").strip() for text in texts
        ]

    def _samples(self, request: _ChatRequest, thinks: bool) -> list[Sample]:
        model = self.sampler.model
        prompt = model.encode([turn.model_dump() for turn in request.messages], thinks)
        if len(prompt) + request.max_tokens > model.window:
            raise InputError(f"Prompt and reply exceed the context size of {model.window} tokens.")
        constraint: Any = None
        if request.grammar:
            constraint = ("gbnf", request.grammar)
        elif request.response_format.type != "text":
            schema = request.response_format.json_schema.get("schema", {"type": "object"})
            # Free whitespace lets a small model fill its reply with blank lines.
            layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
            constraint = ("json_schema", json.dumps({**schema, "x-guidance": layout}))
        return [
            Sample(
                prompt,
                request.max_tokens,
                request.temperature,
                request.top_p,
                rng,
                constraint and self.sampler.matcher(*constraint),
            )
            for rng in np.random.default_rng(request.seed).spawn(request.n)
        ]


class _Handler(BaseHTTPRequestHandler):
    server: ChatServer
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self._admit("/v1/models"):
            self._send(200, self.server.models())

    def do_POST(self) -> None:
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 <= length <= MAX_BODY_BYTES:
                raise InputError(f"A request may have {MAX_BODY_BYTES} bytes at most.")
            body = self.rfile.read(length)
            if not self._admit("/v1/chat/completions"):
                return
            request = _ChatRequest.model_validate_json(body)
            if request.model not in (None, self.server.name):
                self._refuse(404, f"This server has only the model {self.server.name}.")
            else:
                self._send(200, self.server.complete(request))
        except (ValueError, TypeError) as error:
            self._refuse(400, str(error))

    def _admit(self, path: str) -> bool:
        key, offered = self.server.key, self.headers.get("Authorization", "")
        if key and not secrets.compare_digest(offered.encode(), f"Bearer {key}".encode()):
            self._refuse(401, "Wrong or missing key.")
        elif self.path != path:
            self._refuse(404, "Only /v1/models and /v1/chat/completions are served.")
        else:
            return True
        return False

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, {"error": {"message": message}})

    def _send(self, status: int, body: dict[str, Any]) -> None:
        content = json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):  # A run that ends abandons its calls.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        pass
