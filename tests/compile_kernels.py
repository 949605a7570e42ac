"""Compile the kernels once, so that parallel test workers do not each do it."""

import numpy as np

from srframe.core import RunOptions
from srframe.problem.problem import Problem
from srframe.runs import solve

if __name__ == "__main__":
    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    problem = Problem.from_arrays(X, np.sin(9 * X[:, 0] ** X[:, 1]))
    for pipeline in ("auto", "srllm"):
        solve(problem, RunOptions(pipeline=pipeline, llm="none", max_candidates=1500))
