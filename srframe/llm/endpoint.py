"""One OpenAI-compatible server: blocking calls, fitted to its window and its manners."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from srframe.errors import InputError
from srframe.llm.manners import THOUGHT_TOKENS, Manners
from srframe.llm.messages import LlmError, Message, Reply, Request
from srframe.llm.replies import without_thoughts
from srframe.llm.settings import KEY_VARIABLE, LlmSettings
from srframe.llm.transport import Failure, Transport
from srframe.llm.window import estimate_tokens, shorten

DEFAULT_WINDOW = 4096
MAX_REPLY_CHARACTERS = 100_000
_TEMPLATE_TOKENS = 64
_MOST_OVERFLOWS = 5
_WITH_TEMPLATES = ("srframe", "llamacpp", "vllm", "sglang")
_WINDOW = re.compile(r"(?:n_ctx':|context (?:size|length|window) (?:is|of)(?: only)?) (\d{3,})")
_NO_ROOM = re.compile(r"output limit was reached")  # OpenAI's error where thoughts fill the reply.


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
        self.url, self.model, self.settings = base_url(url), model, settings
        self.transport = Transport(self.url, key, settings, warn)
        self.models: list[str] = []
        self.server = ""
        self.window = settings.context
        """None if nobody has stated it."""
        self.manners = Manners(thought_tokens=THOUGHT_TOKENS[settings.thinking])
        self.last_failure: str | None = None
        self.has_answered = False
        self._thinks, self._warn = settings.thinking, warn

    def connect(self, deadline: float) -> None:
        """Learn what the server offers, and settle on a model."""
        try:
            listing = self.transport.send("/models", None, deadline).get("data")
        except Failure as failure:
            # A server that has no list of models may still serve the one that was named.
            if not (self.model and failure.status):
                raise LlmError(f"No language model answers at {self.url}: {failure}") from None
            listing = None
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
        if self.window is None and (self.model in entries or len(entries) == 1):
            self.window = _stated_window(entry)
        if self._thinks and self.server == "srframe" and not entry.get("can_think"):
            self._thinks, self.manners = False, Manners()
            self._warn("llm.thinking is not used: this model has no thinking mode.")

    def complete(self, request: Request, seed: int, deadline: float) -> Reply:
        """Ask for one completion. A failure comes back as a reply with an `error`."""
        started = time.monotonic()
        try:
            reply = self._negotiate(request, seed, deadline)
        except Failure as failure:
            self.last_failure = str(failure)
            return Reply(error=str(failure), seconds=time.monotonic() - started)
        self.has_answered = True
        return replace(reply, seconds=time.monotonic() - started)

    def close(self) -> None:
        self.transport.close()

    def _negotiate(self, request: Request, seed: int, deadline: float) -> Reply:
        """Send the request, and change it while the server objects or thoughts fill the reply."""
        manners, overflows, spent = self.manners, 0, Reply()
        while True:
            optional = self._optional(request, seed, manners)
            is_bound = not optional.keys().isdisjoint(("grammar", "structured_outputs"))
            wanted = (is_bound and request.grammar_tokens) or request.max_tokens
            messages, cap = self._fitted(request.messages, wanted, manners, overflows)
            body = {"model": self.model, **manners.body(messages, cap, optional)}
            try:
                reply = self._read(
                    self.transport.send("/chat/completions", body, deadline), is_bound
                )
            except Failure as failure:
                if _NO_ROOM.search(failure.message):
                    reply = Reply(cut_off=True)
                elif failure.is_too_long and overflows < _MOST_OVERFLOWS:
                    overflows += 1
                    self._learn_window(failure)
                    self._warn("Requests overflow the model's window and are being shortened.")
                    continue
                elif not failure.is_too_long and (changed := manners.after(failure, body)):
                    manners = changed
                    continue
                else:
                    raise
            spent = replace(
                reply,
                prompt_tokens=spent.prompt_tokens + reply.prompt_tokens,
                completion_tokens=spent.completion_tokens + reply.completion_tokens,
            )
            roomier = manners.with_room_to_think() if reply.cut_off and not reply.text else None
            if roomier and self._fitted(request.messages, wanted, roomier, overflows)[1] > cap:
                manners = roomier
                continue
            if reply.text and manners.thought_tokens > self.manners.thought_tokens:
                self._warn("The model thinks before it answers, so its replies get room for that.")
            self._remember(manners)  # Only an answer shows that the changes were the cure.
            self._inspect(reply, messages, cap)
            return spent

    def _optional(self, request: Request, seed: int, manners: Manners) -> dict[str, Any]:
        """The fields that a server may refuse, the least needed last."""
        fields: dict[str, Any] = {"temperature": request.temperature, "top_p": request.top_p}
        fields["seed"] = seed
        if not self._thinks:
            fields["reasoning_effort"] = manners.effort
        if self.server in _WITH_TEMPLATES:
            fields["chat_template_kwargs"] = {"enable_thinking": self._thinks}
        constraints: dict[str, Any] = {}
        # llama.cpp holds the thoughts to a grammar too, so that there can be none.
        if request.grammar and (
            self.server == "srframe" or (self.server == "llamacpp" and not self._thinks)
        ):
            constraints["grammar"] = request.grammar
        if request.grammar and self.server == "vllm":
            constraints["structured_outputs"] = {"grammar": request.grammar}
        if request.schema:
            constraints["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": request.schema},
            }
        name = next((name for name in constraints if name not in manners.refused), None)
        return fields | {name: constraints[name]} if name and self.settings.constrain else fields

    def _fitted(
        self, messages: Sequence[Message], wanted: int, manners: Manners, overflows: int
    ) -> tuple[list[Message], int]:
        """The prompt and the reply's cap, which shrink with each overflow."""
        cap = self.settings.max_tokens or wanted + manners.thought_tokens
        cap = min(cap, manners.most_tokens or cap)
        window = self.window or DEFAULT_WINDOW
        # An assumed window only guards the prompt: a hosted model has far more room for thoughts.
        kept = shorten(
            messages, window - min(cap if self.window else min(cap, wanted), window // 2)
        )
        if self.window:
            cap = min(cap, max(window - estimate_tokens(kept) - _TEMPLATE_TOKENS, window // 4))
        for _ in range(overflows):
            if cap > 2 * max(wanted, estimate_tokens(kept)):
                cap //= 2
            else:
                kept = shorten(kept, estimate_tokens(kept) * 2 // 3)
        return kept, cap

    def _learn_window(self, failure: Failure) -> None:
        if stated := _WINDOW.search(str(failure.body)):
            self.window = min(self.window or int(stated[1]), int(stated[1]))

    def _remember(self, manners: Manners) -> None:
        self.manners = replace(
            manners,
            refused=manners.refused | self.manners.refused,
            thought_tokens=max(manners.thought_tokens, self.manners.thought_tokens),
        )

    def _read(self, answer: dict[str, Any], is_bound: bool) -> Reply:
        try:
            choice = answer["choices"][0]
            message, cut_off = choice["message"], choice.get("finish_reason") == "length"
            text = message.get("content") or ""
            if isinstance(text, list):
                text = "".join(part.get("text", "") for part in text)
            if not text.strip() and (not cut_off or (is_bound and self.server == "llamacpp")):
                # A template that opens the thoughts itself has the whole answer filed under them.
                text = message.get("reasoning_content") or message.get("reasoning") or ""
            usage = answer.get("usage") or {}
            return Reply(
                text=without_thoughts(self.transport.without_key(text)[-MAX_REPLY_CHARACTERS:]),
                cut_off=cut_off,
                prompt_tokens=int(usage.get("prompt_tokens") or 0),
                completion_tokens=int(usage.get("completion_tokens") or 0),
            )
        except (LookupError, TypeError, AttributeError, ValueError):
            quoted = self.transport.quote(str(answer))
            raise Failure(200, f"the answer holds no completion: {quoted}") from None

    def _inspect(self, reply: Reply, messages: Sequence[Message], cap: int) -> None:
        if reply.cut_off and not reply.text:
            self._warn(
                "The model used up its reply on thinking. Choose a model that answers directly, "
                "or allow more with llm.max_tokens and llm.context."
            )
        if cap < (self.settings.max_tokens or 0):
            most = self.manners.most_tokens
            limit = (
                f"replies to {most:,}" if most else f"prompt and reply to {self.window or cap:,}"
            )
            self._warn(f"llm.max_tokens is lowered to fit: the model limits {limit} tokens.")
        # Ollama cuts a long prompt to half its window without a word.
        if 256 <= reply.prompt_tokens < 0.4 * estimate_tokens(messages):
            self._warn(
                "The server reads only part of each prompt. Widen its context window "
                "(OLLAMA_CONTEXT_LENGTH on Ollama), or state the window in llm.context."
            )


def _stated_window(entry: dict[str, Any]) -> int | None:
    """Each server has its own word for it. llama.cpp's is that of one slot."""
    meta = entry.get("meta")
    fields = {**entry, **(meta if isinstance(meta, dict) else {})}
    names = ("n_ctx", "max_model_len", "context_length", "context_window", "max_context_length")
    return next((size for n in names if isinstance(size := fields.get(n), int) and size > 0), None)
