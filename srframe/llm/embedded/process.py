"""Starting and stopping the embedded server's process."""

import json
import os
import secrets
import tempfile
import weakref
from collections.abc import Callable

from srframe import processes
from srframe.errors import InputError
from srframe.llm.messages import LlmError
from srframe.llm.settings import KEY_VARIABLE


class EmbeddedServer:
    """A child process that serves a model on a free loopback port.

    The child exits when its standard input closes, which the system sees to however this
    process ends. A random key keeps the machine's other users off the port.
    """

    def __init__(self, model: str, device: str, precision: str, threads: int | None) -> None:
        self.key = secrets.token_urlsafe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        options = {"model": model, "device": device, "precision": precision, "threads": threads}
        self.process = processes.start_python(
            ["-m", "srframe.llm.embedded", json.dumps(options)],
            self._log,
            os.environ | {KEY_VARIABLE: self.key},
        )
        self.stop = weakref.finalize(self, processes.stop, self.process)

    def wait(self, notify: Callable[[str], None]) -> str:
        """Pass on the child's progress until it is ready, and return its URL."""
        assert self.process.stdout is not None
        with self.process.stdout as lines:
            for line in lines:
                match json.loads(line):
                    case {"url": url}:
                        return str(url)
                    case {"error": message}:
                        raise InputError(message)
                    case {"notice": text}:
                        notify(text)
        self.process.wait()
        raise LlmError(f"The embedded language model did not start: {self.last_words()}")

    def last_words(self) -> str:
        """Why the child ended, or nothing if it still runs."""
        status = self.process.poll()
        if status is None:
            return ""
        if status < 0:
            return "it was killed, perhaps for lack of memory. --model takes a smaller one."
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"exit status {status}"
