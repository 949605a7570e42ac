"""Counts which symbol stands under which operator in real laws, for the prior over forms.

    python benchmarks/fit_prior.py

It rewrites srframe/objective/grammar.toml. The corpus is the standard shapes and the tuning parts
of the `laws` and `lab` suites. No problem that a result is reported on is in it.
"""

from collections import Counter

import numpy as np
import tomli_w

from srframe.bench.suites import laws, load_suite
from srframe.expr import canonical, constant
from srframe.kernels import Batch, Symbols
from srframe.kernels.nodes import code_names
from srframe.objective.grammar import COUNTS_FILE, PLACES, places_of
from srframe.objective.laws import standard_shapes
from srframe.problem.problem import Problem
from srframe.select.scaling import with_scales


def corpus():
    """Each law in canonical form with its scale constants, and how much it counts."""
    rng = np.random.default_rng(0)

    def with_value(node):
        return constant(value=rng.uniform(1.1, 1.9)) if node.op == "constant" else node

    forms = [(law.expression, law.weight**0.5) for law in standard_shapes().laws]
    for suite in (laws(), load_suite("lab")):
        forms += [(task.load(rng).truth.formula, 1.0) for task in suite.select(part="tuning")]
    for form, weight in forms:
        names = sorted(form.variables) or ["x"]
        problem = Problem.from_arrays(np.ones((1, len(names))), [1.0], names)
        yield with_scales(problem, canonical(form.transform(with_value))), names, weight


if __name__ == "__main__":
    counts = {place: Counter() for place in PLACES}
    for form, names, weight in corpus():
        batch = Batch.of([form], Symbols(tuple(names)))
        for place, code in zip(places_of(batch), batch.nodes["code"], strict=True):
            counts[PLACES[place]][code_names()[code]] += weight
    tables = {
        place: {name: round(count, 1) for name, count in counted.most_common()}
        for place, counted in counts.items()
    }
    header = "# How often each symbol stands in each place. Written by benchmarks/fit_prior.py.\n"
    COUNTS_FILE.write_text(header + tomli_w.dumps(tables), "utf-8")
