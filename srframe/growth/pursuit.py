"""Regrows a subtree as a function of a sparse sum, or as a ratio of two.

The values that the subtree should have are put through the function's inverse. Terms are then
picked for them one at a time by least squares, and each is swapped for a better one if any is.
"""

import math

import numpy as np

from srframe.growth.borrow import viewing
from srframe.growth.dictionary import BASIC_END, LOG, PLAIN_END, TUNED_END, Dictionary
from srframe.growth.normalise import SQRT, append, put
from srframe.growth.patterns import OUTER, Patterns, build, pick
from srframe.growth.projection import MAX_COLUMNS, MIX, copy, extend, multiply, remove, rescale
from srframe.growth.ranking import (
    KIND,
    MAX_HITS,
    TERM,
    UNIT,
    Hits,
    add_direction,
    find_hits,
    take_best,
    term_of,
)
from srframe.growth.workspace import (
    MAX_MOVED,
    MAX_SIZE,
    RESIDUAL,
    SCRATCH,
    START,
    TARGET,
    WEIGHT,
    WORK,
    Offspring,
    Parent,
    emit,
    free_constants,
    moved,
)
from srframe.kernels.effort import EXACT_LOSS
from srframe.kernels.interpreter import ADDRESS, Machine
from srframe.kernels.jit import inner
from srframe.kernels.nodes import ADD, CONSTANT, DIV, MUL, NUMBER, POW, VARIABLE, code_of, draw
from srframe.kernels.operations import SLOPE_A, operate
from srframe.kernels.rows import Packed
from srframe.kernels.simd import BLOCK, dot, finite_part, load, store
from srframe.links import Kind

MAX_TERMS = MAX_COLUMNS - MAX_MOVED - 1
_INV, _SQUARE, _EXP = map(code_of, ("inv", "square", "exp"))
_ASINH = int(Kind.ASINH)
_ABOVE_LINE, _BELOW_LINE = range(2)
_KEPT = MAX_HITS - MAX_TERMS  # The last rows of the hits hold the chosen terms.
_TERM_ROOM = 40


@inner
def regrow(
    parent: Parent,
    tree: np.ndarray,
    node: int,
    offspring: Offspring,
    hits: Hits,
    dictionary: Dictionary,
    patterns: Patterns,
    machine: Machine,
    rows: Packed,
    blocks: int,
    most: int,
) -> None:
    random, basis, vectors = offspring.random, parent.basis, parent.vectors
    outer = pick(patterns, np.int64(OUTER), random)
    if min(patterns.costs[ADD], patterns.costs[MUL]) < 0:
        return
    _wanted_values(parent, tree, node, rows, blocks)
    sign = (
        -1.0
        if len(outer) > 1 and outer[-1].code in (_EXP, SQRT, POW) and vectors[TARGET, 0, 0] < 0
        else 1.0
    )
    rescale(vectors[TARGET], sign, blocks)
    rescale(vectors[WEIGHT], sign, blocks)
    multiply(vectors[WORK], vectors[WEIGHT], vectors[TARGET], blocks)
    fixed = free_constants(
        parent, len(tree), parent.links[START, node], node + 1, vectors[WORK], blocks
    )
    if not _invert(outer, vectors, patterns, machine, blocks):
        return
    is_ratio = len(outer) == 1 and patterns.costs[DIV] > 0 and draw(random) < 0.4
    has_offset = outer[-1].code == _EXP or draw(random) < 0.4
    if has_offset:
        copy(basis[fixed], vectors[WEIGHT], blocks)
        fixed = extend(basis, fixed, np.int64(MAX_MOVED), blocks)
    end = (BASIC_END, PLAIN_END, PLAIN_END, TUNED_END)[int(4 * draw(random))]
    count, error = 0, math.inf
    for count in range(1, most + 1):
        before = error
        error = _choose(
            parent,
            offspring,
            hits,
            dictionary,
            count - 1,
            count,
            fixed,
            end,
            is_ratio,
            math.inf,
            blocks,
        )
        if error == math.inf:
            return
        for slot in range(count - 1):
            error = _choose(
                parent,
                offspring,
                hits,
                dictionary,
                slot,
                count,
                fixed,
                end,
                is_ratio,
                error,
                blocks,
            )
        is_exact = error < EXACT_LOSS
        if is_exact or count == most or error < 0.05 * before < math.inf:
            _solve(parent, hits, count, np.int64(-1), fixed, blocks)
            part = _write(offspring, hits, basis[0], outer, count, sign, has_offset, patterns)
            emit(
                offspring,
                patterns,
                moved(parent, offspring, tree, basis[0], 1.0),
                parent.links[START, node],
                node + 1,
                part,
            )
        if is_exact:
            return


@inner
def _wanted_values(parent: Parent, tree: np.ndarray, node: int, rows: Packed, blocks: int) -> None:
    """The values that the node should have, and how much each row's matters."""
    target, weight = parent.vectors[TARGET], parent.vectors[WEIGHT]
    copy(weight, parent.adjoints[node], blocks)
    for block in range(blocks):
        shift = finite_part(load(parent.vectors[RESIDUAL, block]) / load(weight[block]))
        store(target[block], load(parent.values[node, block]) + shift)
        if node == len(tree) - 1 and rows.link == _ASINH:
            # The first-order shift is poor while the fit is, and the target itself is known.
            for lane in range(BLOCK):
                target[block, lane] = rows.softness * math.sinh(rows.target[block, lane])
                weight[block, lane] = rows.scales[block, lane] / math.hypot(
                    rows.softness, target[block, lane]
                )


@inner
def _invert(
    outer: np.ndarray, vectors: np.ndarray, patterns: Patterns, machine: Machine, blocks: int
) -> bool:
    """Carry the target and weights down to the outer function's argument, if it reaches them."""
    target, weight, inside = vectors[TARGET], vectors[WEIGHT], vectors[WORK]
    for place in range(len(outer) - 1, 0, -1):
        code = outer[place].code + 0
        if code <= VARIABLE:
            continue
        code = _INV if code == DIV else _SQUARE if code == POW else code
        undo, address = patterns.inverses[code], machine.table[ADDRESS, code]
        lost = 0
        for block in range(blocks):
            t, w, a = target[block], weight[block], inside[block]
            operate(address, 3 * undo, t, t, t, t, a)
            operate(address, 3 * code + SLOPE_A, a, a, t, w, w)
            for lane in range(BLOCK):
                if not abs(a[lane]) + abs(w[lane]) < math.inf or (code == SQRT and t[lane] < 0):
                    a[lane], w[lane], lost = 0.0, 0.0, lost + 1
            store(t, load(a))
        if lost > 4 * blocks:
            return False
    return True


@inner
def _solve(parent: Parent, hits: Hits, count: int, skipped: int, members: int, blocks: int) -> int:
    """Fit the chosen terms but one to the target. Returns the count of the basis."""
    basis = parent.basis
    for slot in range(count):
        if slot != skipped:
            copy(basis[members], hits.vectors[_KEPT + slot], blocks)
            members = extend(basis, members, MAX_MOVED + 1 + slot, blocks)
    multiply(basis[0], parent.vectors[WEIGHT], parent.vectors[TARGET], blocks)
    store(basis[0, MIX], 0.0)
    remove(basis[0], basis[1:members], blocks)
    remove(basis[0], basis[1:members], blocks)
    return members


@inner
def _choose(
    parent: Parent,
    offspring: Offspring,
    hits: Hits,
    dictionary: Dictionary,
    slot: int,
    count: int,
    fixed: int,
    end: int,
    is_ratio: bool,
    bar: float,
    blocks: int,
) -> float:
    """Put the best term into a slot if it brings the error under `bar`. Returns the error."""
    basis, weight = parent.basis, parent.vectors[WEIGHT]
    members = _solve(parent, hits, count, slot, fixed, blocks)
    copy(hits.vectors[0], weight, blocks)
    directions = add_direction(hits, np.int64(0), slot, np.int64(_ABOVE_LINE), blocks)
    if is_ratio and slot > 0:
        # The target itself is kept out of reach, or the denominator would vanish.
        multiply(hits.vectors[directions], weight, parent.vectors[TARGET], blocks)
        directions = add_direction(hits, directions, slot, np.int64(_BELOW_LINE), blocks)
    found = find_hits(hits, directions, dictionary, end, basis, members, blocks, np.int64(3))
    for _ in range(4):
        row = take_best(hits, found)
        if row < 0:
            break
        nodes = term_of(hits, row, dictionary, offspring.trees[SCRATCH, : _TERM_ROOM - 1])
        copy(basis[members], hits.vectors[row], blocks)
        if not len(nodes) or (
            hits.table[row, KIND] == _BELOW_LINE
            and _is_flat(hits.vectors[row], hits.vectors[directions - 1], blocks)
        ):
            continue
        if extend(basis, members, np.int64(MAX_MOVED), blocks) == members:
            continue
        error = remove(basis[0], basis[members : members + 1], blocks)
        if not error < 0.999 * bar:
            break
        copy(hits.vectors[_KEPT + slot], hits.vectors[row], blocks)
        kept = hits.table[_KEPT + slot]
        kept[KIND] = hits.table[row, KIND]
        kept[UNIT] = hits.table[row, UNIT]
        kept[TERM] = len(nodes)
        append(offspring.trees[SCRATCH + 4], slot * _TERM_ROOM, nodes)
        return error
    return bar


@inner
def _is_flat(column: np.ndarray, direction: np.ndarray, blocks: int) -> bool:
    return dot(column, direction, blocks) ** 2 > 0.98 * dot(column, column, blocks) * dot(
        direction, direction, blocks
    )


@viewing
def _write(
    offspring: Offspring,
    hits: Hits,
    solved: np.ndarray,
    outer: np.ndarray,
    count: int,
    sign: float,
    has_offset: bool,
    patterns: Patterns,
) -> np.ndarray:
    """The formula for the chosen terms. Under exp, logarithms come out as powers."""
    total, result = offspring.trees[SCRATCH], offspring.trees[SCRATCH + 1]
    is_exp = outer[-1].code == _EXP
    offset = -solved[MIX, MAX_MOVED] if has_offset else 0.0
    size = put(
        total, 0, CONSTANT if has_offset and not is_exp else NUMBER, 0.0 if is_exp else offset
    )
    tail = offspring.trees[SCRATCH + 2]
    tail_size = put(
        tail,
        put(tail, 0, CONSTANT if is_exp else NUMBER, sign * math.exp(offset) if is_exp else sign),
        MUL,
        0.0,
    )
    below = offspring.trees[SCRATCH + 3]
    below_size = put(below, 0, NUMBER, 1.0)
    for slot in range(count):
        kept = hits.table[_KEPT + slot]
        nodes = offspring.trees[SCRATCH + 4, slot * _TERM_ROOM :][: int(kept[TERM])]
        coefficient = -solved[MIX, MAX_MOVED + 1 + slot] / kept[UNIT]
        if size + tail_size + below_size + len(nodes) > 2 * MAX_SIZE:
            return result[:0]
        if is_exp and nodes[-1].code == LOG and patterns.costs[POW] > 0:
            tail_size = _attach(
                tail, tail_size, nodes[:-1], coefficient, np.int64(POW), np.int64(MUL)
            )
        elif kept[KIND] == _BELOW_LINE:
            below_size = _attach(
                below, below_size, nodes, -coefficient, np.int64(MUL), np.int64(ADD)
            )
        else:
            size = _attach(total, size, nodes, coefficient, np.int64(MUL), np.int64(ADD))
    if is_exp and size == 1:
        length = put(result, 0, NUMBER, 1.0)
    else:
        length = len(build(result, outer, total[:size], total[:size], offspring.numbers))
    if below_size > 1:
        length = put(result, append(result, length, below[:below_size]), DIV, 0.0)
    return result[: append(result, length, tail[:tail_size])]


@inner
def _attach(
    out: np.ndarray, size: int, nodes: np.ndarray, value: float, inner_code: int, outer_code: int
) -> int:
    size = put(out, append(out, size, nodes), CONSTANT, value)
    return put(out, put(out, size, inner_code, 0.0), outer_code, 0.0)
