"""Car-following: recovery from simulated pairs, and held-out error on real ones."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from srframe_carfollowing.comparison import compare
from srframe_carfollowing.models import CLASSICS, CONSTANTS, read_model
from srframe_carfollowing.search import FOUND, search
from srframe_carfollowing.synthetic import simulate_pairs

from srframe.core import RunOptions
from srframe.knowledge.fingerprint import fingerprint

EXACT_METRES = 1e-6
# So that no model wins or loses only by the paper's bounds on the names that it happens to use.
WIDE = [replace(c, low=c.low / 10, high=c.high * 3) for c in CONSTANTS]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", nargs="?", help="a pair table; without it, pairs are simulated")
parser.add_argument("--knowledge", default="car-following", help="or none")
parser.add_argument("--max-candidates", type=int)
parser.add_argument("--time-limit", type=float)
parser.add_argument("--seeds", type=int, default=1)
parser.add_argument("--jobs", type=int)
arguments = vars(parser.parse_args())
table, seeds = arguments.pop("pairs"), range(arguments.pop("seeds"))


def form_key(model):
    return fingerprint(model), len(model.constants)


def simulated(name, seed):
    """Recovered: exact on every driver left out, with as many constants as the true model."""
    truth = read_model(name)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pairs.csv"
        simulate_pairs(truth, seed=seed).to_csv(path, index=False)
        finding = search(path, RunOptions(seed=seed, **arguments))
    found = compare({FOUND: finding.verdicts[FOUND].model}, finding.judged_on, WIDE)[FOUND]
    is_exact = found.gap_errors.max() < EXACT_METRES
    recovered = is_exact and len(found.model.constants) == len(truth.constants)
    print(f"{name}, seed {seed}: recovered {recovered}, {finding.run.candidates:,} candidates")
    print(f"    {found.summary()}", flush=True)


def real(seed):
    seen = set()

    def note_front(event):
        seen.update(form_key(entry.expression) for entry in getattr(event, "front", ()))

    finding = search(table, RunOptions(seed=seed, **arguments), listeners=[note_front])
    run, verdicts = finding.run, finding.verdicts
    loose = compare(
        {name: verdicts[name].model for name in (FOUND, "IDM")}, finding.judged_on, WIDE
    )
    print(f"seed {seed}: {run.candidates:,} candidates, {run.seconds:.0f} s")
    for name, verdict in (verdicts | {f"{n}, wide bounds": v for n, v in loose.items()}).items():
        print(f"    {name}: {verdict.summary()}")
    wins = np.sum(verdicts[FOUND].gap_errors < verdicts["IDM"].gap_errors)
    print(f"    better than IDM on {wins} of {len(finding.judged_on)} pairs left out")
    classics = [name for name in CLASSICS if form_key(read_model(name)) in seen]
    print(f"    classics that were on the front at some time: {classics}", flush=True)


for seed in seeds:
    if table:
        real(seed)
    else:
        for name in CLASSICS:
            simulated(name, seed)
