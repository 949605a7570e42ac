"""Edits that make a tree simpler, ranked by the error that they would add."""

import math

import numpy as np

from srframe.growth.normalise import FIXED, append, is_scalar, put
from srframe.growth.patterns import Patterns, cost_of
from srframe.growth.projection import MIX, copy, extend, multiply, remove
from srframe.growth.ranking import KIND, MAX_HITS, MERIT, NODE_AT, Hits, take_best
from srframe.growth.workspace import (
    MAX_MOVED,
    RESIDUAL,
    SCRATCH,
    START,
    WORK,
    Offspring,
    Parent,
    emit,
    free_constants,
    moved,
)
from srframe.kernels.jit import inner
from srframe.kernels.nodes import ADD, CONSTANT, DIV, MUL, NUMBER, POW, SUB, VARIABLE, draw
from srframe.kernels.simd import dot, each, load, store
from srframe.kernels.vecmath import log

_TO_SCALAR, _TO_LEFT, _TO_RIGHT = range(3)


@inner
def simplify(
    parent: Parent,
    tree: np.ndarray,
    offspring: Offspring,
    hits: Hits,
    patterns: Patterns,
    blocks: int,
    wanted: int,
    price: float,
    luck: float,
) -> None:
    """Emit the cheapest removals: a subtree to a constant or to its argument, or a rounding."""
    count, scratch = 0, offspring.trees[SCRATCH]
    for node in range(len(tree)):
        for kind in range(3 if tree[node].code > VARIABLE else 1):
            start, stop = _kept(parent, tree, node, kind, offspring.arity)
            if start < 0 or count == MAX_HITS:
                continue
            error = _error_after(parent, tree, node, start, stop, hits.vectors[count], blocks)
            saved = cost_of(patterns, tree[parent.links[START, node] : node + 1]) - max(
                cost_of(patterns, tree[start:stop]), 1.0
            )
            row = hits.table[count]
            row[NODE_AT], row[KIND] = node, kind
            row[MERIT] = (
                0.5 * math.log(error + 1e-28) - price * saved + luck * draw(offspring.random)
            )
            count += 1
    for _ in range(wanted):
        best = take_best(hits, count)
        if best < 0:
            break
        node, solved = int(hits.table[best, NODE_AT]), hits.vectors[best]
        start, stop = _kept(parent, tree, node, int(hits.table[best, KIND]), offspring.arity)
        host = moved(parent, offspring, tree, solved, 1.0)
        part = host[start:stop]
        if start == stop and tree[node].code == CONSTANT:
            part = scratch[: put(scratch, 0, NUMBER, _rounded(tree[node].value))]
        elif start == stop:
            part = scratch[: put(scratch, 0, CONSTANT, -solved[MIX, MAX_MOVED])]
        emit(offspring, patterns, host, parent.links[START, node], node + 1, part)
    _round_exponents(tree, offspring, patterns)


@inner
def _kept(
    parent: Parent, tree: np.ndarray, node: int, kind: int, arity: np.ndarray
) -> tuple[int, int]:
    """The span of the subtree that stays: empty for a scalar, and from -1 if the edit is void."""
    code = tree[node].code
    if tree[node].pinned == FIXED or code == NUMBER:
        return -1, 0
    if kind == _TO_SCALAR:
        is_void = code == CONSTANT and not (
            is_scalar(tree, node) and 0 < abs(_rounded(tree[node].value)) <= 6
        )
        return (-1, 0) if is_void else (0, 0)
    middle = parent.links[START, node - 1]
    if tree[node].pinned or (kind == _TO_LEFT and arity[code] == 1):
        return -1, 0
    if kind == _TO_LEFT:
        return parent.links[START, node], middle
    return (-1, 0) if code in (SUB, DIV, POW) else (middle, node)


@inner
def _error_after(
    parent: Parent,
    tree: np.ndarray,
    node: int,
    start: int,
    stop: int,
    solved: np.ndarray,
    blocks: int,
) -> float:
    """The squared error once the other constants have moved, to first order."""
    basis, scaling, first = parent.basis, parent.vectors[WORK], parent.links[START, node]
    g, v, code = parent.adjoints[node], parent.values[node], tree[node].code
    multiply(scaling, g, v, blocks)
    is_factor = start < stop and code in (MUL, DIV, POW)
    for _ in range(2):
        for block in range(blocks):
            old = load(v[block])
            if is_factor:
                # In logarithms, exponents make up for a factor exactly.
                change = old * each(log, load(parent.values[stop - 1, block]) / old)
            elif start < stop:
                change = load(parent.values[stop - 1, block]) - old
            else:
                change = (_rounded(tree[node].value) if code == CONSTANT else 0.0) - old
            store(solved[block], load(parent.vectors[RESIDUAL, block]) - load(g[block]) * change)
        if dot(solved, solved, blocks) < math.inf:
            break
        is_factor = False
    store(solved[MIX], 0.0)
    if start < stop:
        gone = (first, start) if start > first else (stop, node)
        is_additive = is_factor or code in (ADD, SUB)
        members = free_constants(
            parent, len(tree), gone[0], gone[1], scaling[:0] if is_additive else scaling, blocks
        )
    else:
        members = free_constants(
            parent, len(tree), first, node + 1, scaling[:0] if code == CONSTANT else scaling, blocks
        )
        if code != CONSTANT:
            copy(basis[members], g, blocks)
            members = extend(basis, members, np.int64(MAX_MOVED), blocks)
    return remove(solved, basis[1:members], blocks)


@inner
def _round_exponents(tree: np.ndarray, offspring: Offspring, patterns: Patterns) -> None:
    """Round several exponents at once: one at a time, the others would make up for each."""
    copied = offspring.trees[SCRATCH, : append(offspring.trees[SCRATCH], 0, tree)]
    reach, changes = 0.5 * draw(offspring.random), 0
    step = 1.0 if draw(offspring.random) < 0.5 else 0.5
    for i in range(len(tree) - 1):
        nearest = round(tree[i].value / step) * step
        if (
            tree[i].code == CONSTANT
            and is_scalar(tree, i)
            and tree[i + 1].code == POW
            and abs(nearest - tree[i].value) < reach
        ):
            put(copied, i, NUMBER, nearest)
            changes += 1
    if changes > 1:
        emit(offspring, patterns, copied, np.int64(0), len(copied), copied)


@inner
def _rounded(value: float) -> float:
    return np.rint(2 * value) / 2
