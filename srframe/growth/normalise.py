"""Keeps trees in a short form as they are edited: constants merged, equal factors collected.

This is the part of `Algebra` that is needed tens of thousands of times a second.
"""

import numpy as np

from srframe.growth.borrow import viewing
from srframe.kernels.jit import inlined, inner
from srframe.kernels.nodes import (
    ADD,
    CONSTANT,
    DIV,
    MUL,
    NEG,
    NUMBER,
    POW,
    SUB,
    VARIABLE,
    code_of,
    draw,
)

SQRT = code_of("sqrt")
# Values of a node's `pinned`: part of the fixed frame, or the root of a subtree that only
# changes as a whole.
FIXED, WHOLE = 1, 2
# Columns of the table of a chain's operands.
_START, _END, _POWER, _IS_FREE, _ORDER = range(5)


@inlined
def first_node(nodes: np.ndarray, root: int, arity: np.ndarray) -> int:
    """Where the subtree that ends at `root` begins."""
    missing = arity[nodes[root].code]
    while missing:
        root -= 1
        missing += arity[nodes[root].code] - 1
    return root


@inlined
def is_scalar(nodes: np.ndarray, place: int) -> bool:
    node = nodes[place]
    return node.code <= CONSTANT and node.index < 0 and not node.pinned


@inlined
def put(out: np.ndarray, size: int, code: int, value: float) -> int:
    node = out[size]
    node.code, node.pinned, node.index, node.value = code, 0, -1, value
    return size + 1


@inlined
def append(out: np.ndarray, size: int, part: np.ndarray) -> int:
    for place in range(len(part)):
        out[size + place] = part[place]
    return size + len(part)


@viewing
def normalise(
    nodes: np.ndarray,
    out: np.ndarray,
    spare: np.ndarray,
    operands: np.ndarray,
    arity: np.ndarray,
    costs: np.ndarray,
    random: np.ndarray,
) -> np.ndarray:
    """Write the short form into `out`. Given a generator, operands come in a random order."""
    size = 0
    for place in range(len(nodes)):
        out[size] = nodes[place]
        size += 1
        code = nodes[place].code
        if nodes[place].pinned or code <= VARIABLE:
            continue
        if code <= NEG or code == SQRT:
            if code == POW and not is_scalar(out, size - 2):
                continue
            if (
                place + 1 < len(nodes)
                and _same_chain(code, nodes[place + 1].code)
                and not nodes[place + 1].pinned
            ):
                continue
            first = first_node(out, size - 1, arity)
            chain = out[first:size]
            if code in (ADD, SUB):
                length = _write_sum(chain, spare, operands, arity, costs, random)
            else:
                length = _write_product(chain, spare, operands, arity, costs, random)
            if 0 < length <= len(chain) + 2 and first + length + len(nodes) - place <= len(out):
                size = append(out, first, spare[:length])
    return out[:size]


@inner
def _flatten(
    chain: np.ndarray, operands: np.ndarray, arity: np.ndarray, is_sum: bool, random: np.ndarray
) -> int:
    """List the operands of a sum with their signs, or of a product with their exponents."""
    operands[0, _START], operands[0, _END] = 0, len(chain)
    operands[0, _POWER], operands[0, _IS_FREE] = 1.0, False
    count, place = 1, 0
    while place < count:
        operand = operands[place]
        root = int(operand[_END]) - 1
        code = NUMBER if chain[root].pinned else chain[root].code
        if (
            (code in (ADD, SUB))
            if is_sum
            else (code in (MUL, DIV) and abs(operand[_POWER]) == 1 and not operand[_IS_FREE])
        ):
            other = operands[count]
            other[_START], other[_END] = first_node(chain, root - 1, arity), root
            other[_POWER] = -operand[_POWER] if code in (SUB, DIV) else operand[_POWER]
            other[_IS_FREE] = False
            operand[_END] = other[_START]
            count += 1
        elif (
            is_sum
            and code == MUL
            and is_scalar(chain, root - 1)
            and chain[root - 1].code == NUMBER
            and chain[root - 1].value == -1
        ):
            operand[_END], operand[_POWER] = root - 1, -operand[_POWER]
        elif is_sum and code == NEG:
            operand[_END], operand[_POWER] = root, -operand[_POWER]
        elif (
            not is_sum
            and code == POW
            and is_scalar(chain, root - 1)
            and (operand[_POWER] % 1 == 0 or chain[root - 1].value % 2 != 0)
        ):
            operand[_END], operand[_POWER] = root - 1, operand[_POWER] * chain[root - 1].value
            operand[_IS_FREE] = operand[_IS_FREE] or chain[root - 1].code == CONSTANT
        elif not is_sum and code == SQRT:
            operand[_END], operand[_POWER] = root, operand[_POWER] / 2
        else:
            place += 1
    if len(random):
        _regroup(chain, operands[:count], random)
    return count


@inner
def _regroup(chain: np.ndarray, operands: np.ndarray, random: np.ndarray) -> None:
    """Shuffle, but start with an operand and those in the same inputs: they become a subtree."""
    leader = operands[int(draw(random) * len(operands))]
    outside = (
        ~inputs_of(chain[int(leader[_START]) : int(leader[_END])]) if draw(random) < 0.7 else 0
    )
    for place in range(len(operands)):
        operand = operands[place]
        operand[_ORDER] = draw(random) + (
            inputs_of(chain[int(operand[_START]) : int(operand[_END])]) & outside != 0
        )
        for k in range(place, 0, -1):
            for column in range(_ORDER + 1 if operands[k, _ORDER] < operands[k - 1, _ORDER] else 0):
                operands[k, column], operands[k - 1, column] = (
                    operands[k - 1, column],
                    operands[k, column],
                )


@inlined
def inputs_of(nodes: np.ndarray) -> int:
    mask = 0
    for node in nodes:
        mask |= 1 << (node.index % 63) if node.code == VARIABLE else 0
    return mask


@inner
def _write_sum(
    chain: np.ndarray,
    out: np.ndarray,
    operands: np.ndarray,
    arity: np.ndarray,
    costs: np.ndarray,
    random: np.ndarray,
) -> int:
    count = _flatten(chain, operands, arity, np.bool_(True), random)
    size, offset, kind = 0, 0.0, NUMBER
    for operand in operands[:count]:
        if is_scalar(chain, int(operand[_END]) - 1):
            leaf = chain[int(operand[_START])]
            offset, kind = offset + operand[_POWER] * leaf.value, max(kind, leaf.code)
            operand[_POWER] = 0
    for sign in (1, -1):
        for operand in operands[:count]:
            if operand[_POWER] != sign:
                continue
            if sign < 0 and (costs[SUB] < 0 or not (size or offset)):
                return 0
            if sign < 0 and not size:
                size, offset = put(out, size, kind, offset), 0.0
            is_first = size == 0
            size = append(out, size, chain[int(operand[_START]) : int(operand[_END])])
            size = size if is_first else put(out, size, ADD if sign > 0 else SUB, 0.0)
    if not size:
        return put(out, size, kind, offset)
    return put(out, put(out, size, kind, offset), ADD, 0.0) if offset else size


@inner
def _write_product(
    chain: np.ndarray,
    out: np.ndarray,
    operands: np.ndarray,
    arity: np.ndarray,
    costs: np.ndarray,
    random: np.ndarray,
) -> int:
    count = _flatten(chain, operands, arity, np.bool_(False), random)
    factor, kind = 1.0, NUMBER
    for place in range(count):
        operand = operands[place]
        base = chain[int(operand[_START]) : int(operand[_END])]
        if is_scalar(base, len(base) - 1):
            factor *= base[0].value ** operand[_POWER]
            kind = CONSTANT if operand[_IS_FREE] else max(kind, base[0].code)
            operand[_POWER] = 0
        for other in operands[:place]:
            if (
                costs[POW] > 0
                and other[_POWER]
                and _same(base, chain[int(other[_START]) : int(other[_END])])
            ):
                other[_POWER] += operand[_POWER]
                other[_IS_FREE] = other[_IS_FREE] or operand[_IS_FREE]
                operand[_POWER] = 0
    # One chain of * and /, or everything below the line together: each has its own subtrees.
    size, is_mixed = 0, len(random) > 0 and draw(random) < 0.6
    for is_below in (False, True):
        members = 0
        for operand in operands[:count]:
            power = operand[_POWER]
            is_divisor = power < 0 and costs[DIV] > 0 and not operand[_IS_FREE]
            if power == 0 or is_below != (is_divisor and not is_mixed):
                continue
            if is_divisor and not size:
                size, factor, kind = put(out, size, kind, factor), 1.0, NUMBER
                members = int(is_mixed)
            size = append(out, size, chain[int(operand[_START]) : int(operand[_END])])
            power = -power if is_divisor else power
            if power == 0.5 and costs[SQRT] > 0 and not operand[_IS_FREE]:
                size = put(out, size, SQRT, 0.0)
            elif power != 1 or operand[_IS_FREE]:
                if costs[POW] < 0:
                    return 0
                size = put(
                    out, put(out, size, CONSTANT if operand[_IS_FREE] else NUMBER, power), POW, 0.0
                )
            size = put(out, size, DIV if is_divisor and is_mixed else MUL, 0.0) if members else size
            members += 1
        size = put(out, size, DIV, 0.0) if is_below and members else size
    if not size:
        return put(out, size, kind, factor)
    return (
        put(out, put(out, size, kind, factor), MUL, 0.0)
        if factor != 1 or kind == CONSTANT
        else size
    )


@inlined
def _same_chain(code: int, other: int) -> bool:
    return (code in (ADD, SUB) and other in (ADD, SUB)) or (
        code in (MUL, DIV) and other in (MUL, DIV)
    )


@inlined
def _same(first: np.ndarray, second: np.ndarray) -> bool:
    if len(first) != len(second):
        return False
    for place in range(len(first)):
        a, b = first[place], second[place]
        if a.code != b.code or a.index != b.index or a.value != b.value:
            return False
    return True
