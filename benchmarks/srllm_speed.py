"""Candidates a second of the whole srllm loop, on one core and two, beside Operon.

    python benchmarks/srllm_speed.py [--candidates 100000] [--cpu-time]

Use a quiet machine. With --cpu-time it counts CPU time instead, and leaves out the two cores.
"""

import argparse
import resource

from srframe.bench.conditions import present
from srframe.bench.results import Conditions
from srframe.bench.suites import load_suite
from srframe.core import RunOptions, registry
from srframe.runs import solve

# Problems that srllm does not solve, with units and without.
PROBLEMS = (("feynman", "I.29.16", "units"), ("generated", "105", "data"))


def run(problem, pipeline, jobs, candidates, clock):
    settings = {"engine.clock": clock, "engine.stop_when_exact": False, "finish.steps": "none"}
    options = RunOptions(
        pipeline=pipeline, llm="none", jobs=jobs, max_candidates=candidates, settings=settings
    )
    result = solve(problem, options)
    return result.candidates / result.seconds, result.unique / result.candidates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--cpu-time", action="store_true")
    arguments = parser.parse_args()
    budget = arguments.candidates, "cpu" if arguments.cpu_time else "wall"
    for suite, name, track in PROBLEMS:
        conditions = Conditions(track=track, rows=200)
        problem = present(load_suite(suite).task(name), conditions, 0).problem
        run(problem, "srllm", 1, 5000, "cpu")
        one, unique = run(problem, "srllm", 1, *budget)
        print(f"{suite}/{name}\n  one core   {one:8,.0f}/s, {unique:.0%} unique")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"  peak memory of the process so far: {peak:,.0f} MB")
        if not arguments.cpu_time:
            two, _ = run(problem, "srllm", 2, *budget)
            print(f"  two cores  {two:8,.0f}/s, {two / one:.2f} times one core")
        if "operon" in registry.installed("pipeline"):
            peer, _ = run(problem, "operon", 1, *budget)
            print(f"  Operon     {peer:8,.0f}/s; srllm has {one / peer:.2f} times its rate")


if __name__ == "__main__":
    main()
