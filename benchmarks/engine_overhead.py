"""CPU microseconds that the engine spends on each candidate of a plain Python plugin.

The Proposer hands out ready expressions and the Calibrator fits nothing, so what is left is the
loop: packing, hashing, the Memory, the Scorer and the front.

    python benchmarks/engine_overhead.py
"""

import time

import numpy as np

from srframe.core import Batch, Calibrator, Engine, Fits, Pipeline, Proposer, RunOptions, assemble
from srframe.expr import call, constant, variable
from srframe.problem.problem import Problem

BATCH_SIZES = (20, 200, 2000)


def distinct_formulas(count: int) -> list:
    x1, x2 = variable("x1"), variable("x2")
    return [
        constant(value=1) * x1 ** (k + 1) + call("sin", x2 * constant(value=2)) * x1
        for k in range(count)
    ]


class Unfitted(Calibrator):
    def calibrate(self, batch: Batch) -> Fits:
        return Fits(batch, 0.1 + self.rng.random(len(batch)))


def microseconds(formulas: list, batch_size: int, reads_results: bool) -> float:
    class Ready(Proposer):
        def propose(self) -> list:
            start = self.context.budget.candidates
            return formulas[start : start + batch_size]

        def observe(self, results) -> None:
            if reads_results:
                list(results)

    X = np.random.default_rng(0).uniform(1, 2, (200, 2))
    options = RunOptions(max_candidates=len(formulas), jobs=1)
    pipeline = Pipeline(Ready, calibrator=Unfitted)
    engine = Engine(assemble(Problem.from_arrays(X, X.sum(axis=1)), options, pipeline=pipeline))
    with engine.running():
        start = time.process_time()
        engine.search()
        return 1e6 * (time.process_time() - start) / len(formulas)


if __name__ == "__main__":
    formulas = distinct_formulas(200_000)
    microseconds(formulas[:100], 20, True)  # Loads the kernels.
    print(f"Formulas of {formulas[0].size} nodes; the best of three runs.\n")
    print("| Candidates | Batch | µs a candidate | With every result read as an expression |")
    print("|-|-|-|-|")
    for count, size in [*((20_000, size) for size in BATCH_SIZES), (200_000, 200)]:
        plain, read = (
            min(microseconds(formulas[:count], size, reads) for _ in range(3))
            for reads in (False, True)
        )
        print(f"| {count:,} | {size:,} | {plain:.1f} | {read:.1f} |")
