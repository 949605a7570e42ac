"""Tables simulated from the laws of the base, and tables made from headers."""

import numpy as np

from srframe.expr import evaluate
from srframe.laws import shipped_laws
from srframe.problem.problem import Problem, Variable
from srframe.tables.headers import split_header, symbols_for

LAWS = [law for laws in shipped_laws().values() for law in laws]


def typical_formula(law, rng):
    """The constants are a little off their typical values, of which some are round."""
    roles = (law.roles[leaf.name] for leaf in law.expression.constants)
    return law.expression.with_values(r.value or r.typical * rng.uniform(0.99, 1) for r in roles)


def simulated(law, seed=0, rows=40, noise=0.0):
    """The law's typical table, in columns that are described but have none of its symbols."""
    rng, columns = np.random.default_rng(seed), {}
    for symbol in law.inputs:
        low, high = law.ports[symbol].range
        spaced = np.geomspace if high >= 50 * low > 0 else np.linspace
        values = spaced(low, high, rows)
        columns[symbol] = rng.permutation(values) if columns else values
    y = evaluate(typical_formula(law, rng), columns) * rng.normal(1, noise, rows)
    target, *inputs = (
        Variable(f"x{place}", "", port.unit.removeprefix("delta_") or None, port.quantities[0])
        for place, port in enumerate(law.ports.values())
    )
    X = np.column_stack(list(columns.values()))
    return Problem(X, y, tuple(inputs), target, description=law.about)


def headed(headers, y=None, *inputs, **details):
    """A problem under headers as a file has them, the target's first."""
    headers = headers.split("; ")
    target, *columns = (
        Variable(symbol, header, split_header(header)[1])
        for symbol, header in zip(symbols_for(headers), headers, strict=True)
    )
    if y is None:
        y, *inputs = np.random.default_rng(0).uniform(10, 60, (len(headers), 20))
    return Problem(np.column_stack(inputs), y, tuple(columns), target, **details)
