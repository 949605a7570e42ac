"""How busy MCI keeps an endpoint with 16 slots and 200 ms a reply, against a serial loop.

    python benchmarks/llm_slots.py [--seconds 20]

The replies are random formulas, nearly all new, so each one is fitted, pruned and merged.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from srframe.core import Engine, RunOptions, assemble
from srframe.problem.problem import Problem

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from scripted_llm import ScriptedLlm, random_sums

DELAY = 0.2


def measure(slots, seconds):
    """The share of the time that slots were busy, from the first request on, and calls a second."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0.5, 4, (1000, 3))
    y = np.tanh(X[:, 0] * X[:, 1] / 4) * X[:, 2] + rng.normal(0, 0.01, 1000)
    with ScriptedLlm(random_sums("uvw"), delay=DELAY, slots=slots) as llm:
        settings = {"llm.concurrency": slots}
        options = RunOptions(
            pipeline="mci", llm=llm.url, time_limit=seconds, jobs=1, settings=settings
        )
        engine = Engine(assemble(Problem.from_arrays(X, y, ["u", "v", "w"]), options))
        with engine.running():
            engine.search()
        spans = np.array(llm.spans)
    span = spans.max() - spans.min()
    return len(spans) * DELAY / (slots * span), len(spans) / span


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    seconds = parser.parse_args().seconds
    _, serial = measure(1, seconds / 4)
    started = time.process_time()
    busy, rate = measure(16, seconds)
    print(f"16 slots: {busy:.1%} busy, {rate:.1f} calls a second")
    print(f"CPU time a call: {1000 * (time.process_time() - started) / (rate * seconds):.1f} ms")
    print(f"1 slot: {serial:.2f} calls a second; 16 slots are {rate / serial:.1f} times as fast")
