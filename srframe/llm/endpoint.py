"""One OpenAI-compatible server: blocking calls, with its quirks and failures handled."""

import json
import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

from srframe.errors import InputError
from srframe.llm.messages import LlmError, Message, Reply, Request
from srframe.llm.prompts import one_line
from srframe.llm.replies import without_thoughts
from srframe.llm.settings import KEY_VARIABLE, LlmSettings, is_local
from srframe.llm.window import estimate_tokens, shorten

DEFAULT_WINDOW = 4096
THINKING_TOKENS = 2048
MAX_REPLY_CHARACTERS = 100_000
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0

_TOO_LONG = re.compile(r"context[ _](size|length|window)|prompt is too long", re.IGNORECASE)
_LOADING = re.compile(r"loading", re.IGNORECASE)


class Failure(Exception):
    """One failed exchange. The status is 0 when no answer came."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(f"HTTP {status}: {message}" if status else message)
        self.status, self.message, self.retry_after = status, message, retry_after

    @property
    def passing(self) -> bool:
        return self.status in (0, 408, 429) or self.status >= 500


def base_url(text: str) -> str:
    """The address as the protocol needs it: a bare host gets `/v1`."""
    try:
        parts = urlsplit(text.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--llm takes embedded, none or a URL such as http://localhost:11434/v1.")
    if parts.username or parts.password or parts.query:
        raise InputError(f"Keep keys and queries out of the --llm URL. Use {KEY_VARIABLE}.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"


class Endpoint:
    """A server and a model on it. After `connect`, any number of threads may `complete`."""

    def __init__(
        self,
        url: str,
        model: str | None,
        key: str,
        settings: LlmSettings,
        warn: Callable[[str], None],
    ) -> None:
        import openai

        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that a header cannot carry.")
        self.url, self.model, self.settings = base_url(url), model, settings
        self.models: list[str] = []
        self.server = ""
        self.window = settings.context or DEFAULT_WINDOW
        self.refused: set[str] = set()
        self.last_failure: str | None = None
        self.has_answered = False
        self._key, self._warn = key, warn
        self._closed = threading.Event()
        self._api = openai.OpenAI(
            base_url=self.url,
            api_key=key or "unused",
            max_retries=0,
            # A redirect or a proxy would take prompts to a host that the user did not name.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not is_local(self.url)
            ),
        )
        # The package adds headers from OPENAI_* variables, which are meant for another service.
        self._headers: dict[str, Any] = dict.fromkeys(self._api.default_headers, openai.Omit())
        self._headers |= {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "srframe",
            "Authorization": f"Bearer {key}" if key else openai.Omit(),
        }

    def connect(self, deadline: float) -> None:
        """Learn what the server offers, and settle on a model."""
        try:
            listing = self._persist("/models", None, deadline).get("data")
        except Failure as failure:
            # A server that has no list of models may still serve the one that was named.
            if not (self.model and failure.status):
                raise LlmError(f"No language model answers at {self.url}: {failure}") from None
            listing = None
        self.last_failure = None
        entries = {
            str(entry.get("id")): entry
            for entry in (listing if isinstance(listing, list) else ())
            if isinstance(entry, dict)
        }
        self.models = list(entries)
        if self.model is None:
            if len(entries) != 1:
                offer = ", ".join(self.models[:20]) or "no models"
                raise InputError(f"Choose a model with --model: {self.url} lists {offer}.")
            self.model = self.models[0]
        entry = entries.get(self.model) or next(iter(entries.values()), {})
        self.server = str(entry.get("owned_by", ""))
        if self.settings.context is None and isinstance(entry.get("max_model_len"), int):
            self.window = entry["max_model_len"]

    def complete(self, request: Request, seed: int, deadline: float) -> Reply:
        """Ask for one completion. A failure comes back as a reply with an `error`."""
        started = time.monotonic()
        extras = self._extras(request, seed)
        is_bound = not extras.keys().isdisjoint(("grammar", "structured_outputs"))
        wanted = (is_bound and request.grammar_tokens) or request.max_tokens
        cap = self.settings.max_tokens or wanted + THINKING_TOKENS * self.settings.thinking
        cap = min(cap, self.window * 3 // 4)
        messages = shorten(request.messages, self.window - cap)
        body = {
            "model": self.model,
            "max_tokens": cap,
            "temperature": request.temperature,
            "top_p": request.top_p,
        }
        try:
            answer, messages = self._negotiate(body, messages, extras, deadline)
            reply = self._read(answer, time.monotonic() - started)
        except Failure as failure:
            self.last_failure = str(failure)
            return Reply(error=str(failure), seconds=time.monotonic() - started)
        self.has_answered = True
        self._inspect(reply, messages)
        return reply

    def close(self) -> None:
        self._closed.set()
        self._api.close()

    def _extras(self, request: Request, seed: int) -> dict[str, Any]:
        """The fields that a server may refuse."""
        extras: dict[str, Any] = {"seed": seed}
        if not self.settings.thinking:
            extras["reasoning_effort"] = "none"
        constraints: dict[str, Any] = {}
        if request.grammar and self.server in ("srframe", "llamacpp"):
            constraints["grammar"] = request.grammar
        if request.grammar and self.server == "vllm":
            constraints["structured_outputs"] = {"grammar": request.grammar}
        if request.schema:
            constraints["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": request.schema},
            }
        name = next((name for name in constraints if name not in self.refused), None)
        if name and self.settings.constrain:
            extras[name] = constraints[name]
        return {name: value for name, value in extras.items() if name not in self.refused}

    def _negotiate(
        self, body: dict[str, Any], messages: list[Message], extras: dict[str, Any], deadline: float
    ) -> tuple[dict[str, Any], list[Message]]:
        """Send the request, with a shorter prompt or fewer extras while the server objects."""
        dropped: set[str] = set()
        cuts = 0
        while True:
            sent = {name: value for name, value in extras.items() if name not in dropped}
            sent["messages"] = [message._asdict() for message in messages]
            try:
                answer = self._persist("/chat/completions", body | sent, deadline)
            except Failure as failure:
                left = [name for name in extras if name not in dropped]
                if _TOO_LONG.search(failure.message) and cuts < 3:
                    messages, cuts = shorten(messages, estimate_tokens(messages) * 2 // 3), cuts + 1
                    self._warn("Prompts overflow the model's window and are being shortened.")
                elif left and failure.status in (200, 400, 422):
                    dropped.update([name for name in left if name in failure.message] or left[-1:])
                else:
                    raise
            else:
                # Only a success shows that the extras were at fault.
                self.refused |= dropped
                return answer, messages

    def _persist(self, path: str, body: dict[str, Any] | None, deadline: float) -> dict[str, Any]:
        """Exchange, and try again after failures that tend to pass."""
        deadline = min(deadline, time.monotonic() + self.settings.timeout)
        tries_left, pause = self.settings.retries, FIRST_PAUSE
        while True:
            try:
                return self._exchange(path, body, max(deadline - time.monotonic(), 0.1))
            except Failure as failure:
                if failure.status == 503 and _LOADING.search(failure.message):
                    self._warn("The server is still loading its model.")
                elif failure.passing:
                    self.last_failure, tries_left = str(failure), tries_left - 1
                wait = max(pause, failure.retry_after)
                hopeless = not failure.passing or _TOO_LONG.search(failure.message)
                late = time.monotonic() + wait >= deadline
                if hopeless or late or tries_left < 0 or self._closed.wait(wait):
                    raise
                pause = min(2 * pause, LONGEST_PAUSE)

    def _exchange(self, path: str, body: dict[str, Any] | None, seconds: float) -> dict[str, Any]:
        import openai

        options: Any = {"headers": self._headers, "timeout": seconds}
        try:
            if body is None:
                text = self._api.get(path, cast_to=str, options=options)
            else:
                text = self._api.post(path, cast_to=str, body=body, options=options)
        except openai.APIStatusError as error:
            wait = error.response.headers.get("retry-after", "")
            raise Failure(
                error.status_code, self._quote(error.body), float(wait) if wait.isdecimal() else 0
            ) from None
        except openai.APITimeoutError:
            raise Failure(0, f"no answer in {seconds:.3g} s") from None
        except openai.APIConnectionError as error:
            raise Failure(0, f"no connection ({self._quote(str(error.__cause__))})") from None
        try:
            answer = json.loads(text)
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict):
            raise Failure(200, f"the answer is no JSON object: {self._quote(text)}")
        if answer.get("error"):
            raise Failure(200, self._quote(answer["error"]))
        return answer

    def _read(self, answer: dict[str, Any], seconds: float) -> Reply:
        try:
            choice = answer["choices"][0]
            text = choice["message"].get("content") or ""
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text)
            usage = answer.get("usage") or {}
            return Reply(
                text=without_thoughts(self._without_key(text)[-MAX_REPLY_CHARACTERS:]),
                cut_off=choice.get("finish_reason") == "length",
                prompt_tokens=int(usage.get("prompt_tokens") or 0),
                completion_tokens=int(usage.get("completion_tokens") or 0),
                seconds=seconds,
            )
        except (LookupError, TypeError, AttributeError, ValueError):
            raise Failure(200, f"the answer holds no completion: {self._quote(answer)}") from None

    def _inspect(self, reply: Reply, messages: Sequence[Message]) -> None:
        if reply.cut_off and not reply.text:
            self._warn(
                "The model used up its reply on thinking. Choose a model that answers directly, "
                "or --set llm.thinking=true, which leaves room for thoughts."
            )
        # Ollama cuts a long prompt to half its window without a word.
        if 256 <= reply.prompt_tokens < 0.4 * estimate_tokens(messages):
            self._warn(
                "The server reads only part of each prompt. Widen its context window "
                "(OLLAMA_CONTEXT_LENGTH on Ollama), or state the window in llm.context."
            )

    def _quote(self, error: Any) -> str:
        """A server's words, on one line that is safe to print and to save."""
        if isinstance(error, dict):
            error = error.get("message") or error
        return one_line(self._without_key(str(error or "no explanation")))[:400]

    def _without_key(self, text: str) -> str:
        # Placeholders such as "x" or "EMPTY" are no secret, and may occur in a formula.
        return text.replace(self._key, "[key]") if len(self._key) > 5 else text
