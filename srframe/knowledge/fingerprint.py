"""Recognises formulas that are the same function."""

import hashlib
import zlib
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from srframe.expr import Expression, canonical, evaluate, number, variable

_POINTS = 24
_DECIMALS = 7
_ANY_CONSTANT = 0.6180339
CONSTANT = b"constant"


def fingerprint(expression: Expression, declared: Collection[str] = ()) -> bytes:
    """Equal for formulas that differ by algebra, a constant factor or the values of constants.

    It is a hash of the values at fixed points. A formula that is undefined at nearly all of them
    goes by its canonical form. Constants in `declared` are told apart by name.
    """
    form = _with_stand_ins(expression, declared)
    values = evaluate(form, {name: _points(name) for name in form.variables} | {"": _points("")})
    defined = np.isfinite(values)
    if defined.sum() < 3:
        return hashlib.sha256(str(canonical(form)).encode()).digest()[:12]
    size = np.abs(values[defined]).max()
    if size < 1e-13 or np.ptp(values[defined]) <= 1e-11 * size:
        return CONSTANT
    scaled = values / (values[defined][np.abs(values[defined]) > 0.9 * size][0])
    rounded = np.where(defined, np.round(scaled, _DECIMALS), 9.0) + 0.0
    return hashlib.sha256(rounded.tobytes()).digest()[:12]


def _with_stand_ins(expression: Expression, declared: Collection[str]) -> Expression:
    def stand_in(node: Expression) -> Expression:
        if node.op != "constant":
            return node
        return variable(node.name) if node.name in declared else number(_ANY_CONSTANT)

    return expression.transform(stand_in)


@lru_cache(maxsize=4096)
def _points(name: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(name.encode())).uniform(0.2, 1.8, _POINTS)
