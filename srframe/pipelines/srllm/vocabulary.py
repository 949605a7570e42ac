"""A library's operators and symbols as numbered tokens, in the tables that the kernels read."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from srframe.core import Context
from srframe.expr import OPERATORS, Constant, Operator, UnitRule
from srframe.kernels import Batch, Symbols
from srframe.kernels.nodes import code_of
from srframe.kernels.rows import typical_size
from srframe.pipelines.srllm.library import ONE, Symbol
from srframe.pipelines.srllm.settings import SrllmSettings
from srframe.score.reward import complexity_of

MASKED = -1e4  # The log prior of a forbidden token. Finite, so that 0 times it is 0.
SAME, PRODUCT, QUOTIENT, POWER, PURE, LEAF = range(6)
TOKEN = np.dtype(
    [
        ("arity", np.int64),
        ("length", np.int64),
        ("rule", np.int64),  # How its unit follows from its arguments'.
        ("code", np.int64),  # An operator's code in a batch.
        ("family", np.int64),  # One bit for each family of functions in it.
        ("first", np.int64),  # A leaf's nodes are `Vocabulary.nodes[first:end]`.
        ("end", np.int64),
        ("power", np.float64),
        ("weight", np.float64),
        ("is_one", np.bool_),
        ("is_plain", np.bool_),  # A leaf that is no composite.
        ("is_moderate", np.bool_),  # Near 1 in size, or measured against others of its unit.
    ],
    align=True,
)

_RULES = {
    UnitRule.SAME: SAME,
    UnitRule.PRODUCT: PRODUCT,
    UnitRule.QUOTIENT: QUOTIENT,
    UnitRule.POWER: POWER,
    UnitRule.PURE: PURE,
    UnitRule.SIGN: PURE,
}
_FAMILIES = (
    {"exp"},
    {"log"},
    {"sin", "cos", "tan", "sinh", "cosh", "tanh"},
    {"asin", "acos", "atan"},
    {"pow", "cube", "fourth"},
    {"abs"},
    {"gamma", "erf", "sigmoid", "logit", "normcdf"},
)
# What all symbols of a kind weigh together, when the priors weigh tokens.
_KIND_WEIGHTS = {"number": 0.5, "variable": 1.0, "constant": 0.5, "derived": 1.0, "composite": 0.7}
_MODERATE_SIZES = 0.02, 50.0


class Vocabulary:
    """Tokens are the operators and then the symbols. `len` of it stands for no token."""

    def __init__(
        self,
        context: Context,
        operators: Sequence[str],
        symbols: Sequence[Symbol],
        settings: SrllmSettings,
    ) -> None:
        problem = context.problem
        self.operators, self.symbols = [OPERATORS[name] for name in operators], list(symbols)
        self.names = [*operators, *(symbol.name for symbol in symbols)]
        free = [
            s.name for s in symbols if s.kind == "constant" and s.name not in problem.dimensions
        ]
        leaves = Batch.of(
            [symbol.expression for symbol in symbols],
            Symbols(problem.names, (*problem.constants, *map(Constant, free))),
        )
        self.nodes = leaves.nodes
        self.units = np.zeros((len(self), len(problem.target_dimension)))
        self.units[len(operators) :] = [symbol.dimension for symbol in symbols]
        self.tokens = np.zeros(len(self), TOKEN)
        is_weighted = settings.priors.leaf_share is not None
        for token, entry in zip(self.tokens, self.operators, strict=False):
            token["arity"], token["length"], token["rule"] = entry.arity, 1, _RULES[entry.units]
            token["code"], token["power"] = code_of(entry.name), entry.power
            token["family"], token["is_moderate"] = _family_bits({entry.name}), True
            token["weight"] = _weight(entry) if is_weighted else 1.0
        kinds = Counter(symbol.kind for symbol in symbols)
        immoderate = {
            name
            for name, column in zip(problem.names, context.rows.X.T, strict=True)
            if not _MODERATE_SIZES[0] < typical_size(column) < _MODERATE_SIZES[1]
            and not problem.dimensions[name].any()
        }
        for place, symbol in enumerate(symbols):
            token = self.tokens[len(operators) + place]
            token["length"] = symbol.length if settings.expanded_lengths else 1
            token["rule"], (token["first"], token["end"]) = LEAF, leaves.offsets[place : place + 2]
            token["family"] = _family_bits(symbol.expression.operators - {"pow"})
            token["is_one"], token["is_plain"] = symbol.name == ONE, not symbol.expression.args
            token["is_moderate"] = immoderate.isdisjoint(symbol.expression.variables)
            token["weight"] = _KIND_WEIGHTS[symbol.kind] / kinds[symbol.kind] if is_weighted else 1
        self.allowed_under, self.allowed_beside = self._pair_rules(settings)

    def __len__(self) -> int:
        return len(self.names)

    def _pair_rules(self, settings: SrllmSettings) -> tuple[np.ndarray, np.ndarray]:
        """Which tokens may follow each parent as its left and right child, and each sibling."""
        priors, count = settings.priors, len(self)
        kinds = np.array(["operator"] * len(self.operators) + [s.kind for s in self.symbols])
        names = np.where(kinds == "operator", self.names, "")
        is_constant = np.isin(kinds, ["constant", "number"])
        under, beside = np.ones((count + 1, 2, count), bool), np.ones((count + 1, count), bool)
        if priors.min_length > 1:
            under[count] = kinds == "operator"
        for parent, entry in enumerate(self.operators):
            if priors.inverse:
                undoing = {"neg": "neg", "fourth": "sqrt"}.get(entry.name, entry.inverse)
                under[parent] &= (names != undoing) | (names == "")
            if priors.constant_child and entry.arity == 1:
                under[parent] &= ~is_constant
            if priors.constant_child and entry.name == "pow":
                under[parent, 0] &= kinds != "number"
            if priors.power and entry.name == "pow":
                under[parent] &= [kinds == "variable", np.isin(kinds, ["operator", "constant"])]
        if priors.two_constants:
            # Constants with units of their own, as in sqrt(a*b), can be meant.
            is_bare = is_constant & ~self.units.any(1)
            beside[np.ix_(np.flatnonzero(is_bare), is_bare)] = False
        return under, beside


def _weight(entry: Operator) -> float:
    return (
        1 / (complexity_of(entry.name) * entry.cost) / (3 if entry.name in ("pow", "cube") else 1)
    )


def _family_bits(operators: set[str] | frozenset[str]) -> int:
    return sum(1 << bit for bit, family in enumerate(_FAMILIES) if family & operators)
