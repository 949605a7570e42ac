"""Fits NIST's 27 nonlinear regression sets, from both of NIST's starts and from none.

python benchmarks/nist.py FOLDER_OF_DAT_FILES [--calibrator NAME] [--seed N]
"""

import argparse
import re
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from srframe.calibrate.formula import fit_formula
from srframe.problem.problem import Problem


@dataclass
class Certified:
    problem: Problem
    formula: str
    starts: list[dict[str, float]]
    errors: dict[str, float]
    rss: float


def read(path: Path) -> Certified:
    text, lines = path.read_text(), path.read_text().splitlines()
    target, formula = re.search(r"^\s*(y|log\[y\])\s+=(.*?)\+\s+e\s*$", text, re.M | re.S).groups()
    rows = re.findall(r"^\s*(b\d) =\s+(\S+)\s+(\S+)\s+\S+\s+(\S+)", text, re.M)
    data = np.loadtxt(lines[60:])
    y = data[:, 0] if target == "y" else np.log(data[:, 0])
    return Certified(
        Problem.from_arrays(data[:, 1:], y, lines[59].split()[2:]),
        " ".join(formula.translate(str.maketrans("[]", "()")).split()),
        [{row[0]: float(row[which]) for row in rows} for which in (1, 2)],
        {row[0]: float(row[3]) for row in rows},
        float(re.search(r"Residual Sum of Squares:\s+(\S+)", text)[1]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calibrator", default="least-squares")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    reached, seconds = [], []
    print(f"{'set':10} RSS/certified - 1 from start 1, start 2, none; worst standard error's error")
    for path in sorted(arguments.folder.glob("*.dat")):
        case, fits = read(path), []
        for start in [*case.starts, {}]:
            began = time.process_time()
            options = {"calibrator": arguments.calibrator, "seed": arguments.seed, "jobs": 1}
            fits.append(fit_formula(case.problem, case.formula, start=start, **options))
            seconds.append(time.process_time() - began)
        # Lanczos1's certified residual is below what float64 resolves on its data.
        rounding = 1e-28 * np.sum(case.problem.y**2)
        reached.append([fit.rss <= case.rss * (1 + 1e-6) + rounding for fit in fits])
        excess = "".join(f"{fit.rss / case.rss - 1:11.1e}" for fit in fits)
        worst = max(abs(fits[1].standard_errors[b] / error - 1) for b, error in case.errors.items())
        print(f"{path.stem:10}{excess}{worst:11.1e}{'' if all(reached[-1]) else '  missed'}")
    print(f"Reached, of {len(reached)}: {np.sum(reached, axis=0).tolist()}")
    print(f"CPU seconds a fit: median {np.median(seconds):.2f}, most {max(seconds[1:]):.2f}")


if __name__ == "__main__":
    main()
