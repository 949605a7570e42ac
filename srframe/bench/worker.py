"""A process that runs trials one after another, so that a crash or a hang costs one trial.

Trials go down its standard input and outcomes come back on its standard output, a JSON line each.
"""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading

from srframe.bench.results import Outcome, Trial
from srframe.processes import start_python, take_pipes

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_QUOTED_BYTES = 600


class Worker:
    """Starts its process on first use, and again after a failure has ended it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._cores = 0

    def run(self, trial: Trial, timeout: float) -> Outcome:
        process = self._start(trial.options.get("jobs") or 1)
        assert process.stdin and process.stdout
        self._log.seek(0)
        self._log.truncate()
        timed_out = threading.Event()

        def give_up() -> None:
            timed_out.set()
            self.kill()

        watchdog = threading.Timer(timeout, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            with contextlib.suppress(OSError):  # A closed pipe is EINVAL on Windows.
                process.stdin.write(trial.model_dump_json().encode() + b"\n")
                process.stdin.flush()
            reply = process.stdout.readline()
        finally:
            watchdog.cancel()
        if reply.endswith(b"\n"):
            return Outcome.model_validate_json(reply)
        status = process.wait()
        if timed_out.is_set():
            return Outcome(trial=trial, failure=f"Hung: no result after {timeout:g} s.")
        self._log.seek(0)
        last_words = self._log.read()[-_QUOTED_BYTES:].decode(errors="replace")
        return Outcome(trial=trial, failure=f"Crashed with status {status}. {last_words}".strip())

    def kill(self) -> None:
        """End the trial in progress. Any thread may call this."""
        if process := self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if sys.platform != "win32":
                    os.killpg(process.pid, signal.SIGKILL)  # With whatever it has started.
                process.kill()

    def close(self) -> None:
        if self._process:
            with contextlib.suppress(OSError), self._process, self._log:
                self.kill()
            self._process = None

    def _start(self, cores: int) -> "subprocess.Popen[bytes]":
        if self._process and self._process.poll() is None and cores == self._cores:
            return self._process
        self.close()
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(cores))
        # The worker must import the code that this process imports, and no other.
        environment["PYTHONPATH"] = os.pathsep.join(entry or "." for entry in sys.path)
        environment["PYTHONHASHSEED"] = "0"
        self._cores = cores
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._process = start_python(["-m", __name__], self._log, environment)
        return self._process


def _serve() -> None:
    requests, replies = take_pipes()
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_until_orphaned() -> None:
        for line in requests:
            lines.put(line)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=read_until_orphaned, daemon=True).start()
    from srframe.bench.trial import run_trial

    while True:
        outcome = run_trial(Trial.model_validate_json(lines.get()))
        replies.write(outcome.model_dump_json().encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    _serve()
