"""The working memory of one growth step, and what every kind of edit does with it."""

from typing import NamedTuple

import numpy as np

from srframe.growth.borrow import viewing
from srframe.growth.normalise import append, normalise
from srframe.growth.patterns import PLACEHOLDERS, Patterns
from srframe.growth.projection import MAX_COLUMNS, MIX, copy, extend
from srframe.kernels.interpreter import FIRST, LEFT, SLOTS, Machine, backward, forward, prepare
from srframe.kernels.jit import inner
from srframe.kernels.nodes import CONSTANT, NODE, VARIABLE
from srframe.kernels.objective import Objective, weigh
from srframe.kernels.simd import BLOCK, aligned, dot, finite_part, load, store

MAX_SIZE = 96
MAX_CHILDREN = 32
MAX_MOVED = 22  # Constants of a parent that the ranking lets move; the other labels are new terms'.
# Rows of `Parent.links`.
START, ABOVE, LABEL = range(3)
# Rows of `Parent.vectors`, after which each is scratch space.
RESIDUAL, TARGET, WEIGHT, WORK = range(4)
# Rows of `Offspring.trees`. Those from SCRATCH on are free for the edits to use.
_MOVED, _SPLICED, _SHORT, _SPARE, SCRATCH = range(5)


class Parent(NamedTuple):
    """A fitted tree, linearised on its rows."""

    links: np.ndarray  # Each node's first descendant, its parent, and a constant's label.
    values: np.ndarray  # node x block x row
    adjoints: np.ndarray  # node x block x row: the weighted output's derivative by the node
    vectors: np.ndarray
    basis: np.ndarray


class Offspring(NamedTuple):
    """Where edited trees are put together and collected."""

    trees: np.ndarray
    operands: np.ndarray
    numbers: np.ndarray  # The values of a pattern's placeholders.
    arity: np.ndarray
    random: np.ndarray
    children: np.ndarray  # child x node
    sizes: np.ndarray


def new_parent() -> Parent:
    return Parent(
        np.zeros((3, MAX_SIZE), np.int64),
        aligned(MAX_SIZE, SLOTS + 1, BLOCK),
        aligned(MAX_SIZE, SLOTS + 1, BLOCK),
        aligned(WORK + 2, SLOTS + 1, BLOCK),
        aligned(MAX_COLUMNS + 8, SLOTS + 1, BLOCK),
    )


def new_scratch() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        np.zeros((SCRATCH + 7, 4 * MAX_SIZE), NODE),
        np.zeros((4 * MAX_SIZE, 5)),
        np.zeros(len(PLACEHOLDERS)),
    )


@inner
def linearise_parent(parent: Parent, objective: Objective, tree: np.ndarray, blocks: int) -> float:
    """One forward and one reverse pass. Returns the squared error."""
    machine, size, residual = objective.machine, len(tree), parent.vectors[RESIDUAL]
    prepare(machine, tree)
    for block in range(blocks):
        forward(machine, size, objective.rows.columns[block], np.int64(0), np.bool_(False))
        weigh(objective, size, block, np.int64(0), residual[block])
        backward(machine, size, np.int64(0), np.bool_(False))
        for i in range(size):
            store(parent.values[i, block], load(machine.values[0, i]))
            store(parent.adjoints[i, block], finite_part(load(machine.adjoints[i])))
    labels = 0
    for i in range(size):
        parent.links[START, i] = machine.plan[FIRST, i]
        parent.links[ABOVE, i] = -1
        parent.links[LABEL, i] = -1
        if tree[i].code > VARIABLE:
            parent.links[ABOVE, machine.plan[LEFT, i]] = parent.links[ABOVE, i - 1] = i
        elif tree[i].code == CONSTANT and labels < MAX_MOVED:
            parent.links[LABEL, i] = labels
            labels += 1
    return dot(residual, residual, blocks)


@inner
def free_constants(
    parent: Parent, size: int, start: int, stop: int, scaling: np.ndarray, blocks: int
) -> int:
    """Start the basis with the constants outside `start:stop`. Returns its count.

    Those that only rescale `scaling`, if it is given, are left out: to first order they could make
    up for the loss of any factor.
    """
    count = 1
    for i in range(size):
        if parent.links[LABEL, i] < 0 or start <= i < stop:
            continue
        column = parent.adjoints[i]
        if len(scaling):
            overlap = dot(column, scaling, blocks)
            if overlap**2 > 0.999999 * dot(column, column, blocks) * dot(scaling, scaling, blocks):
                continue
        copy(parent.basis[count], column, blocks)
        count = extend(parent.basis, count, parent.links[LABEL, i], blocks)
    return count


@viewing
def moved(
    parent: Parent, offspring: Offspring, tree: np.ndarray, solved: np.ndarray, share: float
) -> np.ndarray:
    """A copy of the tree whose constants have taken a share of the step in a solved residual."""
    result = offspring.trees[_MOVED, : len(tree)]
    append(result, 0, tree)
    for i in range(len(tree)):
        if parent.links[LABEL, i] >= 0:
            result[i].value -= share * solved[MIX, parent.links[LABEL, i]]
    return result


@inner
def emit(
    offspring: Offspring,
    patterns: Patterns,
    tree: np.ndarray,
    start: int,
    stop: int,
    part: np.ndarray,
) -> None:
    """Add the child that has `part` in place of `tree[start:stop]`, if there is room for it."""
    if not 0 < len(part) <= 2 * MAX_SIZE - len(tree):
        return
    trees = offspring.trees
    spliced = trees[_SPLICED]
    size = append(spliced, append(spliced, append(spliced, 0, tree[:start]), part), tree[stop:])
    child = normalise(
        spliced[:size],
        trees[_SHORT],
        trees[_SPARE],
        offspring.operands,
        offspring.arity,
        patterns.costs,
        offspring.random[:0],
    )
    for node in child:
        if node.code <= CONSTANT and not abs(node.value) < np.inf:
            return
    for slot in range(len(offspring.sizes) if len(child) <= MAX_SIZE else 0):
        if not offspring.sizes[slot]:
            offspring.sizes[slot] = append(offspring.children[slot], 0, child)
            return


@viewing
def shuffled(
    offspring: Offspring, patterns: Patterns, tree: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """The tree with its sums and products regrouped at random, which offers other subtrees."""
    result = normalise(
        tree,
        out,
        offspring.trees[_SPARE],
        offspring.operands,
        offspring.arity,
        patterns.costs,
        offspring.random,
    )
    return result if len(result) <= MAX_SIZE else out[: append(out, 0, tree)]


@inner
def evaluate_into(
    out: np.ndarray, machine: Machine, nodes: np.ndarray, columns: np.ndarray, blocks: int
) -> None:
    prepare(machine, nodes)
    for block in range(blocks):
        forward(machine, len(nodes), columns[block], np.int64(0), np.bool_(False))
        store(out[block], load(machine.values[0, len(nodes) - 1]))
