"""JSON to and from one server, with the failures that tend to pass waited out."""

import json
import math
import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from srframe.errors import InputError
from srframe.llm.prompts import one_line
from srframe.llm.settings import KEY_VARIABLE, LlmSettings, is_local

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0

_TOO_LONG = re.compile(
    r"context[ _](size|length|window)|prompt is too long|request too large", re.IGNORECASE
)
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credit)", re.IGNORECASE)


class Failure(Exception):
    """One failed exchange. The status is 0 when no answer came.

    `body` is the server's whole error, in which a gateway may have wrapped the cause.
    """

    def __init__(self, status: int, message: str, body: Any = "", retry_after: float = 0.0) -> None:
        super().__init__(f"HTTP {status}: {message}" if status else message)
        self.status, self.message, self.body, self.retry_after = status, message, body, retry_after

    @property
    def is_too_long(self) -> bool:
        return bool(_TOO_LONG.search(self.message))

    @property
    def is_passing(self) -> bool:
        is_lasting = self.is_too_long or _NO_CREDIT.search(str(self.body))
        return (self.status in (0, 408, 429) or self.status >= 500) and not is_lasting

    @property
    def is_loading(self) -> bool:
        return self.status == 503 and "loading" in self.message.lower()

    @property
    def asks_to_wait(self) -> bool:
        return self.is_passing and (self.status in (429, 529) or self.retry_after > 0)


class Transport:
    """Any number of threads may `send`."""

    def __init__(
        self, url: str, key: str, settings: LlmSettings, warn: Callable[[str], None]
    ) -> None:
        import openai

        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that a header cannot carry.")
        self.retrying: dict[int, Failure] = {}
        """By thread, the last failure of each request that is being tried again."""
        self._key, self._settings, self._warn = key, settings, warn
        self._closed = threading.Event()
        self._api = openai.OpenAI(
            base_url=url,
            api_key=key or "unused",
            max_retries=0,
            # A redirect or a proxy would take prompts to a host that the user did not name.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not is_local(url)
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

    def send(self, path: str, body: dict[str, Any] | None, deadline: float) -> dict[str, Any]:
        """Raises Failure. A server that asks for patience gets it until the deadline."""
        deadline = min(deadline, time.monotonic() + self._settings.timeout)
        tries_left, pause = self._settings.retries, FIRST_PAUSE
        try:
            while True:
                try:
                    return self._exchange(path, body, max(deadline - time.monotonic(), 0.1))
                except Failure as failure:
                    wait = max(pause, failure.retry_after)
                    tries_left -= not (failure.is_loading or failure.asks_to_wait)
                    is_late = time.monotonic() + wait >= deadline
                    if not failure.is_passing or is_late or tries_left < 0:
                        raise
                    self._note(failure)
                    if self._closed.wait(wait):
                        raise
                    pause = FIRST_PAUSE if failure.retry_after else min(2 * pause, LONGEST_PAUSE)
        finally:
            self.retrying.pop(threading.get_ident(), None)

    def close(self) -> None:
        self._closed.set()
        self._api.close()

    def quote(self, error: Any) -> str:
        """A server's words, on one line that is safe to print and to save."""
        if isinstance(error, list) and error:
            error = error[0]
        for key in ("error", "message"):
            if isinstance(error, dict):
                error = error.get(key) or error
        return one_line(self.without_key(str(error or "no explanation")))[:400]

    def without_key(self, text: str) -> str:
        # Placeholders such as "x" or "EMPTY" are no secret, and may occur in a formula.
        return text.replace(self._key, "[key]") if len(self._key) > 5 else text

    def _note(self, failure: Failure) -> None:
        if failure.is_loading:
            self._warn("The server is still loading its model.")
            return
        self.retrying[threading.get_ident()] = failure
        if failure.asks_to_wait:
            self._warn(f"The server asks to slow down (HTTP {failure.status}), so calls wait.")

    def _exchange(self, path: str, body: dict[str, Any] | None, seconds: float) -> dict[str, Any]:
        import openai

        options: Any = {"headers": self._headers, "timeout": seconds}
        try:
            if body is None:
                text = self._api.get(path, cast_to=str, options=options)
            else:
                text = self._api.post(path, cast_to=str, body=body, options=options)
        except openai.APIStatusError as error:
            wait = _retry_after(error.response.headers)
            raise Failure(error.status_code, self.quote(error.body), error.body, wait) from None
        except openai.APITimeoutError:
            raise Failure(0, f"no answer in {seconds:.3g} s") from None
        except openai.APIConnectionError as error:
            raise Failure(0, f"no connection ({self.quote(str(error.__cause__))})") from None
        try:
            answer = json.loads(text)
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict):
            raise Failure(200, f"the answer is no JSON object: {self.quote(text)}")
        if fault := answer.get("error"):
            # A gateway passes on its provider's limit with a status of 200.
            is_limit = isinstance(fault, dict) and fault.get("code") == 429
            raise Failure(429 if is_limit else 200, self.quote(fault), fault)
        return answer


def _retry_after(headers: Mapping[str, str]) -> float:
    """Seconds, from milliseconds, seconds or a date. 0 if the server does not say."""
    readers: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readers:
        with suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                return max(seconds, 0.0)
    return 0.0
