"""The prior over all forms: how often each symbol stands under each operator in real laws.

It follows Bartlett, Desmond and Ferreira (arXiv 2304.06333). benchmarks/fit_prior.py counts the
symbols into grammar.toml. A flat grammar is mixed in, so that no form is out of reach.
"""

import math
import tomllib
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from srframe.expr import OPERATORS
from srframe.expr.simple_numbers import as_simple
from srframe.kernels import Batch
from srframe.kernels.nodes import DIV, FIRST_OPERATOR, NUMBER, POW, VARIABLE, code_names

COUNTS_FILE = Path(__file__).with_name("grammar.toml")
PLACES = ("root", "sum", "product", "divisor", "base", "exponent", "exp", "log", "function")
_PLACE_UNDER = {
    "add": "sum", "sub": "sum", "Min": "sum", "Max": "sum", "mul": "product", "div": "product",
    "neg": "product", "inv": "divisor", "pow": "base", "sqrt": "base", "square": "base",
    "cube": "base", "fourth": "base", "exp": "exp", "log": "log",
}  # fmt: skip
_FLAT_SHARE = 0.15
_FLAT_TOTAL = 14.0  # Of the built-in symbols. It is fixed, so a new operator moves no prior.
_ARBITRARY_NUMBER = 7.0  # The nats of one that is no simple fraction, such as 273.15.


def form_nats(batch: Batch) -> np.ndarray:
    """Minus the log prior of each form."""
    codes, places = batch.nodes["code"], places_of(batch)
    nats = _symbol_nats(tuple(code_names()))[places, codes]
    nats += (codes == VARIABLE) * math.log(len(batch.symbols.variables))
    numbers = np.flatnonzero(codes == NUMBER)
    values, which = np.unique(batch.nodes["value"][numbers], return_inverse=True)
    nats[numbers] += np.array([number_nats(value) for value in values.tolist()])[which]
    return batch.sum_nodes(nats)


def places_of(batch: Batch) -> np.ndarray:
    """Where each node stands, as an index into `PLACES`."""
    above = batch.parents
    codes = batch.nodes["code"][above]
    places = _places_under(tuple(code_names()))[codes]
    is_last = above == np.arange(1, len(above) + 1)
    places[is_last & (codes == DIV)] = PLACES.index("divisor")
    places[is_last & (codes == POW)] = PLACES.index("exponent")
    places[above < 0] = PLACES.index("root")
    return places


@lru_cache(4096)
def number_nats(value: float) -> float:
    """Minus the log prior of a fixed number: p/q, times a power of π, has odds of 1/(p²q³).

    >>> [round(number_nats(value), 1) for value in (1, 2, 0.5, 1.5, 2 * math.pi, 273.15)]
    [0.0, 1.1, 1.8, 4.0, 3.1, 7.0]
    """
    if not (simple := as_simple(value)):
        return _ARBITRARY_NUMBER if value else 0.0
    top, bottom = abs(simple.ratio).as_integer_ratio()
    nats = max(2 * math.log(top) + 3 * math.log(bottom) - 0.3, 0)
    return min(nats + 2 * abs(simple.pi_power) + 0.5 * (value < 0), _ARBITRARY_NUMBER)


@cache
def _places_under(names: tuple[str, ...]) -> np.ndarray:
    return np.array([PLACES.index(_PLACE_UNDER.get(name, "function")) for name in names])


@cache
def _symbol_nats(names: tuple[str, ...]) -> np.ndarray:
    """A row for each place and a column for each code."""
    counted = tomllib.loads(COUNTS_FILE.read_text("utf-8"))
    counts = np.array([[counted[place].get(name, 0) for name in names] for place in PLACES], float)
    costs = [-1.0] * FIRST_OPERATOR + [OPERATORS[name].cost for name in names[FIRST_OPERATOR:]]
    flat = np.exp(-0.7 * np.array(costs))
    shares = counts / counts.sum(axis=1, keepdims=True)
    nats = -np.log((1 - _FLAT_SHARE) * shares + _FLAT_SHARE * flat / _FLAT_TOTAL)
    # Either order of its arguments gives the same form.
    return nats - math.log(2) * np.isin(names, ("add", "mul"))
