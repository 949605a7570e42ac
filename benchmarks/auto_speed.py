"""How fast `auto` starts, searches, and uses a second core. Run it on a quiet machine."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from srframe.bench.suites import load_problem
from srframe.core import Progress, RunOptions
from srframe.runs import solve

PROBLEMS = ("generated/4", "generated/44", "generated/94")
CANDIDATES = 200_000
SRFRAME = Path(sys.executable).with_name("srframe")


def seconds_for(*arguments: str, **environment: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [SRFRAME, *arguments],
            cwd=folder,
            env=os.environ | environment,
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - start


def search_seconds(name: str, jobs: int) -> float:
    events: list[object] = []
    options = RunOptions(
        max_candidates=CANDIDATES, jobs=jobs, settings={"engine.stop_when_exact": False}
    )
    solve(load_problem(name, 0).problem, options, [events.append])
    return [event.seconds for event in events if isinstance(event, Progress)][-1]


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        print(f"First run, compiling included: {seconds_for('run', NUMBA_CACHE_DIR=cache):.1f} s")
    seconds_for("run")
    for arguments in (["--help"], ["run"]):
        median = statistics.median(seconds_for(*arguments) for _ in range(5))
        print(f"srframe {arguments[0]}: {median:.2f} s")
    search_seconds(PROBLEMS[0], 2)
    one, two = (sum(search_seconds(name, jobs) for name in PROBLEMS) for jobs in (1, 2))
    total = CANDIDATES * len(PROBLEMS)
    print(
        f"Candidates a second: {total / one:,.0f} on one core, {total / two:,.0f} on two "
        f"({one / two:.2f} times)"
    )


if __name__ == "__main__":
    main()
