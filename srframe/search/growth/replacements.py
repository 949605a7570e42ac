"""Edits that put a function around a subtree, or around a part of it in its place."""

import math

import numpy as np

from srframe.kernels.interpreter import Machine
from srframe.kernels.jit import inner
from srframe.kernels.lanes import load, store
from srframe.kernels.nodes import ADD, CONSTANT, MUL, draw
from srframe.search.growth.dictionary import tune
from srframe.search.growth.normalise import FIXED, first_node, put
from srframe.search.growth.patterns import WRAP, Patterns, build, cost_of, pick
from srframe.search.growth.projection import MIX, copy, extend, multiply, remove
from srframe.search.growth.ranking import KIND, MERIT, NODE_AT, SOURCE, TERM, Hits, take_best
from srframe.search.growth.views import viewing
from srframe.search.growth.workspace import (
    MAX_MOVED,
    MAX_SIZE,
    RESIDUAL,
    SCRATCH,
    START,
    WORK,
    Brood,
    Parent,
    emit,
    evaluate_into,
    free_constants,
    moved,
)

_PLACES, _TRIES_PER_PLACE = 8, 8
_SCALE, _OFFSET = MAX_MOVED, MAX_MOVED + 1


@inner
def random_node(tree: np.ndarray, start: int, stop: int, random: np.ndarray) -> int:
    """A node in the span that may be edited and is no constant, or else its last node."""
    for _ in range(8):
        node = start + int(draw(random) * (stop - start))
        if tree[node].pinned != FIXED and tree[node].code > CONSTANT:
            return node
    return stop - 1


@inner
def wrap(
    parent: Parent, tree: np.ndarray, brood: Brood, hits: Hits, patterns: Patterns, machine: Machine, columns: np.ndarray, blocks: int, wanted: int, price: float
) -> None:
    """Emit the best of some random replacements v -> c*f(u) + d, u being v or a part of it."""
    basis, gauge, random, trees = parent.basis, parent.vectors[WORK], brood.random, brood.trees[SCRATCH:]
    count = 0
    for _ in range(_PLACES):
        node = random_node(tree, np.int64(0), len(tree), random) if draw(random) < 0.85 else len(tree) - 1
        first = parent.links[START, node]
        inside = node if draw(random) < 0.5 else random_node(tree, first, node + 1, random)
        if tree[node].pinned == FIXED or tree[inside].code <= CONSTANT:
            continue
        u = tree[parent.links[START, inside] : inside + 1]
        g, v = parent.adjoints[node], parent.values[node]
        multiply(gauge, g, v, blocks)
        members = free_constants(parent, len(tree), first, node + 1, gauge, blocks)
        has_offset = patterns.costs[ADD] > 0 and draw(random) < 0.4
        if has_offset:
            copy(basis[members], g, blocks)
            members = extend(basis, members, np.int64(_OFFSET), blocks)
        row = hits.table[count]
        row[NODE_AT], row[SOURCE], row[KIND], row[MERIT] = node, inside, has_offset, math.inf
        for _ in range(_TRIES_PER_PLACE):
            seed = random[0] >> np.uint64(12)
            random[0] = seed
            part = _shaped(trees[0], u, parent.values[inside, 0], patterns, brood)
            if not len(part):
                continue
            evaluate_into(basis[members], machine, part, columns, blocks)
            multiply(basis[members], basis[members], g, blocks)
            if extend(basis, members, np.int64(_SCALE), blocks) == members:
                continue
            for block in range(blocks):
                store(basis[0, block], load(parent.vectors[RESIDUAL, block]) + load(gauge[block]))
            store(basis[0, MIX], 0.0)
            error = remove(basis[0], basis[1 : members + 1], blocks)
            growth = cost_of(patterns, part) - cost_of(patterns, tree[first : node + 1])
            # What the function's own constants will gain is not known yet, hence the chance.
            merit = 0.25 * math.log(error + 1e-28) + price * (growth + 8 * draw(random))
            if merit < row[MERIT] and len(part) > len(u) - (inside != node):
                row[MERIT], row[TERM] = merit, seed
                copy(hits.vectors[count], basis[0], MIX + 1)
        count += 1
    state = random[0]
    for _ in range(wanted):
        best = take_best(hits, count)
        if best < 0:
            break
        row, solved = hits.table[best], hits.vectors[best]
        node, inside = int(row[NODE_AT]), int(row[SOURCE])
        random[0] = np.uint64(row[TERM])  # Drawing again is cheaper than keeping every try.
        size = len(_shaped(trees[0], tree[parent.links[START, inside] : inside + 1], parent.values[inside, 0], patterns, brood))
        if patterns.costs[MUL] > 0:
            size = put(trees[0], put(trees[0], size, CONSTANT, -solved[MIX, _SCALE]), MUL, 0.0)
        if row[KIND]:
            size = put(trees[0], put(trees[0], size, CONSTANT, -solved[MIX, _OFFSET]), ADD, 0.0)
        emit(brood, patterns, moved(parent, brood, tree, solved, 1.0), parent.links[START, node], node + 1, trees[0, :size])
    random[0] = state


@viewing
def _shaped(out: np.ndarray, u: np.ndarray, values: np.ndarray, patterns: Patterns, brood: Brood) -> np.ndarray:
    pattern = pick(patterns, np.int64(WRAP), brood.random)
    tune(brood.numbers, pattern, values, brood.random)
    return build(out[:MAX_SIZE], pattern, u, u, brood.numbers)


@inner
def cross(parent: Parent, tree: np.ndarray, donor: np.ndarray, brood: Brood, patterns: Patterns) -> None:
    """Emit a child with one subtree taken from the donor."""
    node = random_node(tree, np.int64(0), len(tree), brood.random)
    root = random_node(donor, np.int64(0), len(donor), brood.random)
    if FIXED not in (tree[node].pinned, donor[root].pinned):
        part = donor[first_node(donor, root, brood.arity) : root + 1]
        emit(brood, patterns, tree, parent.links[START, node], node + 1, part)
