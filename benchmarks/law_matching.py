"""Times the matching of laws to columns, each case in a fresh process.

python benchmarks/law_matching.py
"""

import statistics
import subprocess
import sys

PROGRAM = """
import sys, time
import numpy as np
from srframe.objective.laws import standard_shapes
from srframe.problem.problem import Problem, Variable
from srframe.tables.headers import split_header, symbols_for

headers = sys.argv[1:]
pairs = zip(symbols_for(headers), headers)
target, *inputs = (Variable(symbol, header, split_header(header)[1]) for symbol, header in pairs)
values = np.random.default_rng(0).uniform(1, 9, (30, len(headers)))
problem = Problem(values[:, 1:], values[:, 0], tuple(inputs), target)
standard_shapes()
start = time.process_time()
from srframe.laws import matched_laws
matched_laws(problem)
print(time.process_time() - start)
"""
WORDS = [
    "temperature",
    "pressure",
    "flow",
    "speed",
    "load",
    "level",
    "voltage",
    "mass",
    "age",
    "pH",
]
CASES = {
    "placeholders": ["y", "x1", "x2"],
    "names": ["rate", "conc"],
    "names and units": ["v0 (µM/min)", "[S] (mM)", "T (°C)"],
    "100 named inputs": ["power", *(f"{word} {k}" for word in WORDS for k in range(10))],
    "units only as endings": ["viscosity_cP", "temp_C"],
}

if __name__ == "__main__":
    for name, headers in CASES.items():
        command = [sys.executable, "-c", PROGRAM, *headers]
        times = [float(subprocess.check_output(command)) for _ in range(5)]
        print(f"{name}: {statistics.median(times):.3f} s")
