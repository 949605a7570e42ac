"""Edits that add a term to a node, or multiply the node by something near 1."""

import numpy as np

from srframe.growth.dictionary import LOG, TUNED_END, Dictionary
from srframe.growth.normalise import FIXED, SQRT, is_scalar
from srframe.growth.patterns import RAISE, SCALE, SHIFT, C, E, K, Patterns, build, pick
from srframe.growth.projection import MIX, copy, extend, multiply, remove
from srframe.growth.ranking import (
    KIND,
    NODE_AT,
    UNIT,
    Hits,
    add_direction,
    find_hits,
    take_best,
    term_of,
)
from srframe.growth.workspace import (
    ABOVE,
    MAX_MOVED,
    MAX_SIZE,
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
from srframe.kernels.nodes import ADD, CONSTANT, DIV, MUL, NEG, POW, SUB, draw
from srframe.kernels.simd import store

_MAX_DIRECTIONS = 28


@inner
def insert(
    parent: Parent,
    tree: np.ndarray,
    offspring: Offspring,
    hits: Hits,
    dictionary: Dictionary,
    patterns: Patterns,
    blocks: int,
    wanted: int,
) -> None:
    """Emit the insertions that would lower the error most, with all constants free to move."""
    basis, random, trees = parent.basis, offspring.random, offspring.trees[SCRATCH:]
    members = free_constants(parent, len(tree), np.int64(0), np.int64(0), basis[0, :0], blocks)
    copy(basis[0], parent.vectors[RESIDUAL], blocks)
    store(basis[0, MIX], 0.0)
    remove(basis[0], basis[1:members], blocks)
    directions = 0
    for i in range(len(tree) - 1, -1, -1):
        for kind in (SHIFT, SCALE):
            if (
                _is_new_direction(parent, tree, i, kind)
                and directions < _MAX_DIRECTIONS
                and draw(random) * len(tree) < 32
            ):
                copy(hits.vectors[directions], parent.adjoints[i], blocks)
                if kind == SCALE:
                    multiply(hits.vectors[directions], parent.adjoints[i], parent.values[i], blocks)
                directions = add_direction(hits, directions, i, kind, blocks)
    count = find_hits(
        hits, directions, dictionary, np.int64(TUNED_END), basis, members, blocks, np.int64(6)
    )
    last_gain = 0.0
    while wanted > 0:
        row = take_best(hits, count)
        if row < 0:
            return
        copy(basis[members], hits.vectors[row], blocks)
        if extend(basis, members, np.int64(MAX_MOVED), blocks) == members:
            continue
        solved = parent.vectors[WORK]
        copy(solved, basis[0], MIX + 1)
        gain = remove(solved, basis[members : members + 1], blocks)
        # Many places take the same term to the same effect, and would crowd out the rest.
        if abs(gain - last_gain) < 1e-6 * gain and draw(random) < 0.8:
            continue
        last_gain = gain
        node, family = int(hits.table[row, NODE_AT]), int(hits.table[row, KIND])
        u, start = term_of(hits, row, dictionary, trees[0, :MAX_SIZE]), parent.links[START, node]
        if family == SCALE and len(u) and u[-1].code == LOG and patterns.costs[POW] > 0:
            family, u = RAISE, u[:-1]
        for _ in range(2 if family == SCALE and len(u) > 0 and not is_scalar(u, len(u) - 1) else 1):
            share = 1.0 if draw(random) < 0.6 else 0.3
            offspring.numbers[C] = -share * solved[MIX, MAX_MOVED] / hits.table[row, UNIT]
            offspring.numbers[E] = (-2.0, -0.5, 0.5, 2.0)[int(4 * draw(random))]
            offspring.numbers[K] = offspring.numbers[C] / offspring.numbers[E]
            host = moved(parent, offspring, tree, solved, share)
            part = build(
                trees[1],
                pick(patterns, family, random),
                host[start : node + 1],
                u,
                offspring.numbers,
            )
            emit(offspring, patterns, host, start, node + 1, part)
            wanted -= 1


@inner
def _is_new_direction(parent: Parent, tree: np.ndarray, node: int, kind: int) -> bool:
    """False where the node may not be edited, or another edit has the same first-order effect."""
    above = parent.links[ABOVE, node]
    if tree[node].pinned == FIXED:
        return False
    if above < 0 or tree[above].pinned:
        return kind == SHIFT or tree[node].code > CONSTANT
    code = tree[above].code
    if tree[node].code <= CONSTANT:
        return kind == SHIFT and code not in (ADD, SUB, MUL, DIV)
    if kind == SHIFT:
        return code not in (ADD, SUB, NEG)
    if code in (ADD, SUB) and tree[node].code in (ADD, SUB):
        return True
    return not (code in (MUL, DIV, NEG, SQRT) or (code == POW and is_scalar(tree, above - 1)))
