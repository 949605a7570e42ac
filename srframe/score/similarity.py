"""How much a formula's tree looks like an expert's, from 0 to 1."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from srframe.expr import Expression, call
from srframe.kernels import Batch, Symbols
from srframe.kernels.jit import inner, kernel
from srframe.kernels.nodes import ADD, CONSTANT, MUL, NUMBER, VARIABLE, arities, code_names

_RELATED = (("add", "sub"), ("mul", "div"), ("square", "cube", "fourth"), ("sin", "cos", "tan"))
_POWERS = {2.0: "square", 3.0: "cube", 4.0: "fourth", 0.5: "sqrt"}
_ROOT_WEIGHT = 1.25
_DESCENT = math.exp(-0.5)  # What is kept when a tree is replaced by one of its children.
_LEFT, _RIGHT, _SIZE, _HEIGHT = range(4)


class Similarity:
    """The best match of each formula with any of `anchors`, given each symbol's dimension."""

    def __init__(
        self, anchors: Sequence[Expression], symbols: Symbols, dimensions: Mapping[str, np.ndarray]
    ) -> None:
        self._anchors = Batch.of([anchor.transform(_as_power) for anchor in anchors], symbols)
        names = [*symbols.variables, *(entry.name for entry in symbols.constants)]
        units = np.array([*(dimensions[name] for name in names), 0 * dimensions[names[0]]])
        self._unit_classes = np.unique(units.round(6), axis=0, return_inverse=True)[1].ravel()
        self._variable_count = len(symbols.variables)

    def __call__(self, batch: Batch) -> np.ndarray:
        families = np.array(
            [next((k for k, f in enumerate(_RELATED) if name in f), -1) for name in code_names()]
        )
        return _best_matches(
            (batch.nodes, batch.offsets, self._units(batch)),
            (self._anchors.nodes, self._anchors.offsets, self._units(self._anchors)),
            arities(),
            families,
            max(batch.sizes.max(initial=0), self._anchors.sizes.max(initial=0)),
        )

    def _units(self, batch: Batch) -> np.ndarray:
        """For each node, a number that leaves of the same unit share."""
        codes, index, last = batch.nodes["code"], batch.nodes["index"], len(self._unit_classes) - 1
        is_named = (codes == CONSTANT) & (index >= 0)
        places = np.where(is_named, np.minimum(index + self._variable_count, last), last)
        return self._unit_classes[np.where(codes == VARIABLE, index, places)]


def _as_power(node: Expression) -> Expression:
    """Write u**2 and its like with the one-argument operators that the sampler uses."""
    if node.op == "pow" and node.args[1].op == "number" and node.args[1].value in _POWERS:
        return call(_POWERS[node.args[1].value], node.args[0])
    return node


@kernel
def _best_matches(
    formulas: tuple, anchors: tuple, arity: np.ndarray, families: np.ndarray, longest: int
) -> np.ndarray:
    best = np.zeros(len(formulas[1]) - 1)
    shapes, table = np.empty((2, longest, 4), np.int64), np.empty((longest, longest))
    for anchor in range(len(anchors[1]) - 1):
        first = anchors[1][anchor]
        expert = anchors[0][first : anchors[1][anchor + 1]]
        _shape(expert, arity, shapes[1])
        for item in range(len(best)):
            start = formulas[1][item]
            own = formulas[0][start : formulas[1][item + 1]]
            _shape(own, arity, shapes[0])
            for i in range(len(own)):
                for j in range(len(expert)):
                    same_unit = formulas[2][start + i] == anchors[2][first + j]
                    match = _node_match(own[i], expert[j], same_unit, families)
                    commutes = own[i].code in (ADD, MUL) or expert[j].code in (ADD, MUL)
                    table[i, j] = _tree_match(table, shapes, i, j, match, commutes)
            best[item] = max(best[item], table[len(own) - 1, len(expert) - 1])
    return best


@inner
def _shape(nodes: np.ndarray, arity: np.ndarray, shape: np.ndarray) -> None:
    """Each node's children (-1 for none), size and height."""
    for i in range(len(nodes)):
        count = arity[nodes[i].code]
        right = i - 1 if count == 2 else -1
        left = i - 1 - shape[right, _SIZE] if count == 2 else i - 1 if count else -1
        size, height = 1, 0
        for child in (left, right):
            if child >= 0:
                size, height = size + shape[child, _SIZE], max(height, shape[child, _HEIGHT] + 1)
        shape[i, _LEFT], shape[i, _RIGHT] = left, right
        shape[i, _SIZE], shape[i, _HEIGHT] = size, height


@inner
def _node_match(own: np.record, expert: np.record, same_unit: bool, families: np.ndarray) -> float:
    a, b = own["code"], expert["code"]
    if a > VARIABLE or b > VARIABLE:
        return 1.0 if a == b else 0.1 if 0 <= families[a] == families[b] else 0.0
    if (
        a == b
        and own["index"] == expert["index"]
        and (a != NUMBER or own["value"] == expert["value"])
    ):
        return 1.0
    if not same_unit:
        return 0.0
    if a == b and a != NUMBER:
        return 0.2
    return 0.1 if max(a, b) == VARIABLE else 0.15


@inner
def _tree_match(
    table: np.ndarray, shapes: np.ndarray, i: int, j: int, match: float, commutes: bool
) -> float:
    """The match of subtree i with the expert's subtree j, from those of their children."""
    left, right = shapes[0, i, _LEFT], shapes[0, i, _RIGHT]
    first, second = shapes[1, j, _LEFT], shapes[1, j, _RIGHT]
    if left < 0 and first < 0:
        return match
    count = (first >= 0) + (second >= 0)
    share = 1.0
    if second >= 0:
        sizes = math.log1p(shapes[1, first, _SIZE]), math.log1p(shapes[1, second, _SIZE])
        share = sizes[0] / (sizes[0] + sizes[1])
    children = share * _at(table, left, first) + (1 - share) * _at(table, right, second)
    if commutes:
        crossed = share * _at(table, right, first) + (1 - share) * _at(table, left, second)
        children = max(children, crossed)
    best = (_ROOT_WEIGHT * match + count * children) / (count + _ROOT_WEIGHT)
    if shapes[0, i, _HEIGHT] > shapes[1, j, _HEIGHT]:
        return max(best, _DESCENT * max(_at(table, left, j), _at(table, right, j)))
    if shapes[0, i, _HEIGHT] < shapes[1, j, _HEIGHT]:
        return max(best, _DESCENT * max(_at(table, i, first), _at(table, i, second)))
    return best


@inner
def _at(table: np.ndarray, i: int, j: int) -> float:
    return table[i, j] if i >= 0 and j >= 0 else 0.0
