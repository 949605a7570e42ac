"""Candidates to solution on a family of related laws, solved in order with and without --learn."""

import argparse
import math
import tempfile
from pathlib import Path
from statistics import median

from srframe.bench.conditions import present
from srframe.bench.judge import judge
from srframe.bench.results import Conditions
from srframe.bench.suites import load_suite
from srframe.core import RunOptions
from srframe.runs import solve

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--max-candidates", type=int, default=100_000)
parser.add_argument("--llm", default="none")
parser.add_argument("--jobs", type=int, default=1)
parser.add_argument("--only", choices=["alone", "learning"])
arguments = parser.parse_args()

tasks = load_suite("laws").select(part="transfer")
for arm in [arguments.only] if arguments.only else ["alone", "learning"]:
    later = []
    for seed in range(arguments.seeds):
        with tempfile.TemporaryDirectory() as folder:
            options = RunOptions(
                pipeline="srllm",
                llm=arguments.llm,
                learn=str(Path(folder) / "learned.toml") if arm == "learning" else None,
                max_candidates=arguments.max_candidates,
                seed=seed,
                jobs=arguments.jobs,
            )
            counts = []
            for task in tasks:
                instance = present(task, Conditions(track="described"), seed)
                result = solve(instance.problem, options)
                is_solved = judge(result.best.expression, instance.truth).recovered
                counts.append(result.candidates if is_solved else math.inf)
        print(f"{arm}, seed {seed}: {counts}", flush=True)
        later += counts[1:]
    solved = sum(map(math.isfinite, later))
    print(f"{arm}: median {median(later):,} on the later problems; solved {solved}/{len(later)}")
