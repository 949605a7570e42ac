"""Valid formulas a CPU-minute: the embedded server against other servers, with the same model.

    python benchmarks/llm_throughput.py [--model NAME] [--seconds 60] [--gguf FILE]

Each server runs on one thread and answers the same MCI search until it has spent `--seconds` of
CPU time, start-up left out. `transformers serve` needs `pip install "transformers[serving]"`.
"""

import argparse
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil

from srframe.core import Engine, RunOptions, assemble
from srframe.llm import LlmClient, LlmError, Message, Request
from srframe.problem.problem import Problem, Variable

SERVERS = ("int8", "bfloat16", "transformers", "llama.cpp")


def bridge_problem():
    """Noise keeps the search going, whatever the model proposes."""
    rng = np.random.default_rng(0)
    X = rng.uniform([1, 5, 0], [9, 40, 30], (200, 3))
    y = X[:, 0] * X[:, 1] ** 1.7 / (20 + X[:, 2]) * rng.normal(1, 0.05, 200)
    inputs = (
        Variable("m", unit="t", description="load"),
        Variable("s", unit="m", description="span"),
        Variable("a", unit="year", description="age of the concrete"),
    )
    return Problem(X, y, inputs, Variable("d", unit="mm", description="sag of a bridge"))


def command(server, args, port):
    """The command line, and the requests in flight that suit the server."""
    if server == "transformers":
        serve = [sys.executable, "-m", "transformers.cli.transformers", "serve", args.model]
        options = ["--host", "127.0.0.1", "--port", port, "--device", "cpu", "--dtype", "bfloat16"]
        return serve + options, 1
    if server == "llama.cpp":
        serve = [args.llama_server, "-m", args.gguf, "--host", "127.0.0.1", "--port", port]
        slots = ["--parallel", str(args.llama_slots), "-c", str(1024 * args.llama_slots)]
        return [*serve, *slots, "-t", "1", "--alias", args.model], args.llama_slots
    serve = [sys.executable, "-c", "from srframe.cli.app import main; main()", "llm", "serve"]
    options = ["--port", port, "--jobs", "1", "--set", f"llm.precision={server}"]
    return [*serve, "--model", args.model, *options], 16


@contextmanager
def running(server, args):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    url, (line, slots) = f"http://127.0.0.1:{port}/v1", command(server, args, port)
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(line, env=environment, **quiet) as process:
        try:
            while not answers(url, args.model):
                if process.poll() is not None:
                    sys.exit(f"This did not start: {' '.join(line)}")
                time.sleep(1)
            yield process, url, slots
        finally:
            for member in family(process) if process.poll() is None else ():
                member.kill()


def family(process):
    return [process, *process.children(recursive=True)]


def cpu_seconds(process):
    return sum(sum(member.cpu_times()[:2]) for member in family(process))


def answers(url, model):
    try:
        with LlmClient(url, model) as client:
            return client.ask(Request([Message("user", "Hi")], max_tokens=2)).error is None
    except LlmError:
        return False


def measure(server, args):
    with running(server, args) as (process, url, slots):
        start = cpu_seconds(process)

        def spent():
            return cpu_seconds(process) - start

        # Every server gets the same cap on a reply, so that prose does not slow the peer.
        settings = {"llm.concurrency": slots, "llm.max_tokens": 72}
        options = RunOptions(
            pipeline="mci", llm=url, model=args.model, jobs=1, time_limit=3600, settings=settings
        )
        engine = Engine(assemble(bridge_problem(), options))
        engine.context.listeners.append(
            lambda event: spent() > args.seconds and engine.budget.stop("measured")
        )
        with engine.running():
            engine.search()
        counts = engine.context.notes["llm"]
        rate = 60 * counts["accepted"] / spent()
        print(f"| {server} | {counts['calls']} | {counts['accepted']} | {rate:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=SERVERS)
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--llama-slots", type=int, default=4)
    parser.add_argument("--gguf", help="The model converted for llama.cpp, which needs it.")
    args = parser.parse_args()
    print("| Server | Calls | Valid formulas | Valid a CPU-minute |\n|-|-|-|-|")
    for server in args.servers:
        if server != "llama.cpp" or args.gguf:
            measure(server, args)
