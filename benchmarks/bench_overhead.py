"""Seconds that `srframe bench` adds to each run: drawing rows, judging, storing and starting up.

    python benchmarks/bench_overhead.py

It needs the `stepwise` pipeline of plugins/template.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from srframe.bench.results import read_outcomes

CASES = [
    ("feynman",),
    ("feynman", "--seeds", "10"),
    ("feynman", "--noise", "0.01", "--rows", "1000"),
    ("laws", "--noise", "0.001"),
    ("generated",),
]


def child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    print("| Benchmark | Runs | Seconds a run | CPU seconds a run |\n|-|-|-|-|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            command = ["bench", *case, "--pipeline", "stepwise", "--max-candidates", "200"]
            start, cpu_start = time.perf_counter(), child_cpu_seconds()
            subprocess.run(
                [sys.executable, "-m", "srframe", *command, "--jobs", "1", "--out", folder],
                check=True,
                capture_output=True,
            )
            wall, cpu = time.perf_counter() - start, child_cpu_seconds() - cpu_start
            outcomes = read_outcomes(Path(folder))
        runs = len(outcomes)
        wall -= sum(outcome.seconds for outcome in outcomes)
        cpu -= sum(outcome.cpu_seconds for outcome in outcomes)
        print(f"| `{' '.join(case)}` | {runs:,} | {wall / runs:.3f} | {cpu / runs:.3f} |")
