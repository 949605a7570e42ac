"""Edits that put a function around a subtree, or around a part of it in its place."""

import math

import numpy as np

from srframe.growth.dictionary import tune
from srframe.growth.normalise import FIXED, append, first_node, inputs_of, put
from srframe.growth.patterns import VARY, WRAP, Patterns, U, build, cost_of, pick
from srframe.growth.projection import MIX, copy, extend, multiply, remove
from srframe.growth.ranking import KIND, MERIT, NODE_AT, SOURCE, TERM, Hits, take_best
from srframe.growth.workspace import (
    MAX_MOVED,
    RESIDUAL,
    SCRATCH,
    START,
    TARGET,
    WORK,
    Offspring,
    Parent,
    emit,
    free_constants,
    moved,
)
from srframe.kernels.interpreter import Machine, backward, forward, prepare
from srframe.kernels.jit import inner
from srframe.kernels.nodes import ADD, CONSTANT, MUL, VARIABLE, draw
from srframe.kernels.simd import load, store

_PLACES, _TRIES_PER_PLACE, _STEPS = 6, 8, 3
_SCALE, _OFFSET, _INNER = MAX_MOVED, MAX_MOVED + 1, MAX_MOVED + 2
_ROOM = 16  # Nodes kept for each place's best function.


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
    parent: Parent,
    tree: np.ndarray,
    offspring: Offspring,
    hits: Hits,
    patterns: Patterns,
    machine: Machine,
    blocks: int,
    wanted: int,
    price: float,
) -> None:
    """Emit the best of some random replacements v -> c*f(u) + d, u being v or a part of it."""
    basis = parent.basis
    scaling = parent.vectors[WORK]
    random = offspring.random
    trees = offspring.trees[SCRATCH:]
    stand_in = trees[2, : put(trees[2], 0, VARIABLE, 0.0)]
    stand_in[0].index = U
    for place in range(_PLACES):
        row = hits.table[place]
        row[MERIT] = math.inf
        node = (
            random_node(tree, np.int64(0), len(tree), random)
            if draw(random) < 0.9
            else len(tree) - 1
        )
        first = parent.links[START, node]
        inside = node if draw(random) < 0.35 else _cause(parent, tree, node, random)
        if tree[node].pinned == FIXED or tree[inside].code <= CONSTANT or patterns.costs[MUL] < 0:
            continue
        g, u = parent.adjoints[node], parent.values[inside]
        multiply(scaling, g, parent.values[node], blocks)
        members = free_constants(parent, len(tree), first, node + 1, scaling, blocks)
        has_offset = patterns.costs[ADD] > 0 and draw(random) < 0.4
        if has_offset:
            copy(basis[members], g, blocks)
            members = extend(basis, members, np.int64(_OFFSET), blocks)
        target = parent.vectors[TARGET]
        for block in range(blocks):
            store(target[block], load(parent.vectors[RESIDUAL, block]) + load(scaling[block]))
        store(target[MIX], 0.0)
        remove(target, basis[1:members], blocks)
        row[NODE_AT], row[SOURCE], row[KIND] = node, inside, has_offset
        lost = cost_of(patterns, tree[first : node + 1]) - cost_of(
            patterns, tree[parent.links[START, inside] : inside + 1]
        )
        for _ in range(_TRIES_PER_PLACE):
            pattern = pick(patterns, np.int64(WRAP), random)
            tune(offspring.numbers, pattern, u[0], random)
            shape = build(trees[0], pattern, stand_in, stand_in, offspring.numbers)
            if draw(random) < 0.3:
                pattern = pick(patterns, np.int64(VARY), random)
                shape = build(trees[3, :_ROOM], pattern, shape, stand_in, offspring.numbers)
            if len(shape) <= (inside == node):
                continue
            error = _fit_shape(shape, u, g, target, basis, members, machine, blocks)
            merit = 0.5 * math.log(error + 1e-28) + price * (
                cost_of(patterns, shape) - lost + 8 * draw(random)
            )
            if merit < row[MERIT]:
                row[MERIT], row[TERM] = merit, len(shape)
                append(trees[1], place * _ROOM, shape)
                copy(hits.vectors[place], basis[0], MIX + 1)
    for _ in range(wanted):
        best = take_best(hits, np.int64(_PLACES))
        if best < 0:
            break
        row, solved, out = hits.table[best], hits.vectors[best], trees[0]
        node, inside = int(row[NODE_AT]), int(row[SOURCE])
        argument = tree[parent.links[START, inside] : inside + 1]
        size = len(
            build(
                out,
                trees[1, best * _ROOM :][: int(row[TERM])],
                argument,
                argument,
                offspring.numbers,
            )
        )
        if not size:
            continue
        size = put(out, put(out, size, CONSTANT, -solved[MIX, _SCALE]), MUL, 0.0)
        if row[KIND]:
            size = put(out, put(out, size, CONSTANT, -solved[MIX, _OFFSET]), ADD, 0.0)
        emit(
            offspring,
            patterns,
            moved(parent, offspring, tree, solved, 1.0),
            parent.links[START, node],
            node + 1,
            out[:size],
        )


@inner
def _cause(parent: Parent, tree: np.ndarray, node: int, random: np.ndarray) -> int:
    """A node below `node`, by preference one that has all of its inputs."""
    first, inside = parent.links[START, node], node
    for _ in range(6):
        inside = random_node(tree, first, max(node, first + 1), random)
        if inputs_of(tree[parent.links[START, inside] : inside + 1]) == inputs_of(
            tree[first : node + 1]
        ):
            break
    return inside if tree[inside].pinned != FIXED else node


@inner
def _fit_shape(
    shape: np.ndarray,
    u: np.ndarray,
    g: np.ndarray,
    target: np.ndarray,
    basis: np.ndarray,
    members: int,
    machine: Machine,
    blocks: int,
) -> float:
    """A few Gauss-Newton steps on the constants of c*shape(u). The solution is left in basis[0]."""
    size, error = len(shape), math.inf
    for step in range(_STEPS):
        prepare(machine, shape)
        inner_count = 0
        for block in range(blocks):
            store(basis[0, U], load(u[block]))
            forward(machine, size, basis[0], np.int64(0), np.bool_(False))
            store(basis[members, block], load(machine.values[0, size - 1]) * load(g[block]))
            if step < _STEPS - 1:
                store(machine.adjoints[size - 1], load(g[block]))
                backward(machine, size, np.int64(0), np.bool_(True))
                inner_count = 0
                for i in range(size):
                    if shape[i].code == CONSTANT:
                        inner_count += 1
                        store(basis[members + inner_count, block], load(machine.adjoints[i]))
        if extend(basis, members, np.int64(_SCALE), blocks) == members:
            return math.inf
        copy(basis[0], target, blocks)
        store(basis[0, MIX], load(target[MIX]))
        error = remove(basis[0], basis[members : members + 1], blocks)
        if not inner_count:
            break
        scale, count = -basis[0, MIX, _SCALE], members + 1
        for k in range(inner_count):
            copy(basis[count], basis[members + 1 + k], blocks)
            count = extend(basis, count, _INNER + k, blocks)
        remove(basis[0], basis[members + 1 : count], blocks)
        label = _INNER
        for node in shape:
            if node.code == CONSTANT:
                reach = 0.7 * abs(node.value) + (
                    0.5 if label > _INNER and abs(node.value) < 2 else 0.0
                )
                node.value += min(max(-basis[0, MIX, label] / scale, -reach), reach)
                label += 1
    return error


@inner
def cross(
    parent: Parent, tree: np.ndarray, donor: np.ndarray, offspring: Offspring, patterns: Patterns
) -> None:
    """Emit a child with one subtree taken from the donor."""
    node = random_node(tree, np.int64(0), len(tree), offspring.random)
    root = random_node(donor, np.int64(0), len(donor), offspring.random)
    if FIXED not in (tree[node].pinned, donor[root].pinned):
        part = donor[first_node(donor, root, offspring.arity) : root + 1]
        emit(offspring, patterns, tree, parent.links[START, node], node + 1, part)
