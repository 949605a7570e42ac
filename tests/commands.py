"""Running the command line in-process, on tables that a test writes."""

import csv
import io
import json
import sys

import numpy as np
import scipy.special
from typer.testing import CliRunner

from srframe.cli.app import app
from srframe.core import Pipeline, Proposer
from srframe.expr import call, constant, variable

PROGRAM = [sys.executable, "-m", "srframe"]


class RandomSums(Proposer):
    """Quick, never exact on noisy data, and with a state of its own."""

    def setup(self):
        self.rounds = 0

    def propose(self):
        self.rounds += 1
        self.context.notes["rounds"] = self.rounds
        terms = ([self._term() for _ in range(self.rng.integers(1, 4))] for _ in range(20))
        return [sum(some, constant()) for some in terms]

    def _term(self):
        x = variable(str(self.rng.choice(self.problem.names)))
        shapes = [x, x * x, x**3, call("exp", constant() * x), call("sin", constant() * x)]
        return constant() * shapes[self.rng.integers(len(shapes))]

    def state(self):
        return {"rounds": np.array([self.rounds])}

    def restore(self, state):
        self.rounds = int(state["rounds"][0])


RANDOM_SUMS = Pipeline(RandomSums, settings={"finish.steps": "refit"})
QUICK = ("--pipeline", "commands:RANDOM_SUMS", "--max-candidates", 200)


def srframe(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def search(data, *options, status=0):
    """What `srframe run --json` prints. The run is saved beside the data."""
    out = data.with_name(f"run-{len(list(data.parent.glob('run-*')))}")
    budget = () if "--max-candidates" in options else ("--max-candidates", 5000)
    arguments = ("run", data, "--jobs", 1, "--out", out, "--json", *budget, *options)
    return json.loads(srframe(*arguments, status=status).stdout)


def predictions(run, data, *options):
    text = srframe("predict", run, data, *options).stdout
    header, *rows = csv.reader(io.StringIO(text))
    return dict(zip(header, np.array(rows, dtype=float).T, strict=True))


def write_table(path, columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
        csv.writer(file).writerows([list(columns), *rows])
    return path


def uniform(count, rows=60, low=1.0, high=3.0):
    return np.random.default_rng(0).uniform(low, high, (count, rows))


def noise(rows, size=1.0):
    return np.random.default_rng(1).normal(0, size, rows)


def value_of(result, columns, entry=None):
    """A printed formula's values, worked out by Python rather than by srframe."""
    functions = {**vars(np), "Abs": np.abs, "gamma": scipy.special.gamma, "erf": scipy.special.erf}
    inputs = {s: np.asarray(columns[name], float) for s, name in result["symbols"].items()}
    value = eval((entry or result["best"])["expression"], functions, inputs)  # noqa: S307
    return value + np.zeros(len(next(iter(inputs.values()))))
