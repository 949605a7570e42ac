"""One step of guided growth: from fitted trees to their most promising edits."""

import math
import threading
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from srframe.growth.borrow import borrowed
from srframe.growth.dictionary import Atoms, Dictionary, fill_own, fill_shared, new_dictionary
from srframe.growth.insertions import insert
from srframe.growth.normalise import FIXED
from srframe.growth.patterns import Patterns, patterns_for
from srframe.growth.pursuit import MAX_TERMS, regrow
from srframe.growth.ranking import Hits, new_hits, set_penalties
from srframe.growth.removals import simplify
from srframe.growth.replacements import cross, random_node, wrap
from srframe.growth.workspace import (
    MAX_CHILDREN,
    MAX_SIZE,
    SCRATCH,
    Offspring,
    Parent,
    linearise_parent,
    new_parent,
    new_scratch,
    shuffled,
)
from srframe.kernels import Batch
from srframe.kernels.atomic import claim, new_cursor
from srframe.kernels.fitting import objective_for
from srframe.kernels.interpreter import ARITY, SLOTS, operator_table, prepare
from srframe.kernels.jit import kernel
from srframe.kernels.nodes import NODE, draw, gather
from srframe.kernels.objective import Objective
from srframe.threads import begin

_KEPT_DICTIONARIES = 4  # Islands take turns, and each has its own.
_threads = threading.local()


class Mix(NamedTuple):
    """How many children of each kind a parent gets."""

    insertions: int = 14
    removals: int = 5
    wraps: int = 5
    crossings: int = 1
    regrowths: float = 1.5
    price: float = 0.04  # The fall in log error that one unit of cost must buy.
    luck: float = 2.0  # The chance in an insertion's rank, in prices. Thousands make it random.


def grow(
    parents: Batch,
    donors: Batch,
    atoms: Batch,
    hints: Batch,
    operators: Collection[str],
    mixes: Sequence[Mix],
    prunings: np.ndarray,
    terms_seed: int,
    rng: np.random.Generator,
    jobs: int = 1,
) -> Callable[[], Batch]:
    """Begin to edit each parent by its mix. The function returned gives the children.

    Until it is called the other threads work on them, and the caller is free. The children have
    starts for their constants.
    Terms are made from `atoms`, the parent's subtrees, its donor's, and `hints` as they are.
    A parent first loses `prunings` parts that it can best spare, so that it may grow another way.
    Calls with the same rows and `terms_seed` share their terms, which saves drawing them again.
    Edits are ranked on the first few blocks of `parents.rows`, which must be of one group.
    """
    table, patterns, rows = operator_table(), patterns_for(operators), parents.rows.packed
    terms = Batch.join([atoms, hints]) if len(hints) else atoms
    source = Atoms(terms.nodes, terms.offsets, len(atoms))
    children = np.empty((len(parents), MAX_CHILDREN, MAX_SIZE), NODE)
    sizes = np.zeros((len(parents), MAX_CHILDREN), np.int64)
    seeds = np.append(rng.integers(2**63, size=len(parents)), terms_seed).astype(np.uint64)
    stamp = (parents.rows.key, terms_seed, terms.nodes.tobytes(), frozenset(operators))
    orders, cursor = np.array(mixes, np.float64).reshape(-1, len(Mix._fields)), new_cursor()

    def work() -> None:
        if cursor[0] >= len(parents):
            return
        if not hasattr(_threads, "memory"):
            _threads.memory = new_parent(), new_hits(), new_scratch()
        parent, hits, (trees, operands, numbers) = _threads.memory
        offspring = Offspring(
            trees, operands, numbers, table[ARITY], np.zeros(1, np.uint64), children[0], sizes[0]
        )
        _grow_items(
            objective_for(table, rows), parent, hits, *_dictionary_for(stamp), offspring, patterns,
            source, parents.nodes, parents.offsets, donors.nodes, donors.offsets, orders, prunings,
            seeds, cursor, children, sizes,
        )  # fmt: skip

    finish = begin(work, len(parents), jobs)

    def collect() -> Batch:
        finish()
        slots = np.flatnonzero(sizes)
        nodes, offsets = gather(children.ravel(), slots * MAX_SIZE, sizes.ravel()[slots])
        return Batch(nodes, offsets, parents.symbols, parents.rows)

    return collect


def _dictionary_for(stamp: object) -> tuple[Dictionary, bool]:
    """This thread's dictionary for a draw of terms, and whether it has yet to be filled."""
    kept = vars(_threads).setdefault("dictionaries", {})
    is_new = stamp not in kept
    if is_new and len(kept) < _KEPT_DICTIONARIES:
        kept[stamp] = new_dictionary()
    else:
        kept[stamp] = kept.pop(next(iter(kept)) if is_new else stamp)
    return kept[stamp], is_new


@kernel
def _grow_items(
    objective: Objective,
    parent: Parent,
    hits: Hits,
    dictionary: Dictionary,
    is_new: bool,
    scratch: Offspring,
    patterns: Patterns,
    atoms: Atoms,
    nodes: np.ndarray,
    offsets: np.ndarray,
    donor_nodes: np.ndarray,
    donor_offsets: np.ndarray,
    mixes: np.ndarray,
    prunings: np.ndarray,
    seeds: np.ndarray,
    cursor: np.ndarray,
    children: np.ndarray,
    sizes: np.ndarray,
) -> None:
    objective, parent, hits, dictionary = borrowed((objective, parent, hits, dictionary))
    scratch, patterns, atoms = borrowed((scratch, patterns, atoms))
    nodes, donor_nodes, children, sizes = borrowed((nodes, donor_nodes, children, sizes))
    machine, rows, random = objective.machine, objective.rows, scratch.random
    blocks = min(len(rows.target), SLOTS)
    prepare(objective.loss_machine, rows.loss)
    if is_new:
        random[0] = seeds[-1]
        fill_shared(dictionary, atoms, patterns, scratch, machine, rows.columns, blocks)
    while True:
        item = claim(cursor)
        if item >= len(prunings):
            return
        own = mixes[item]
        mix = Mix(int(own[0]), int(own[1]), int(own[2]), int(own[3]), own[4], own[5], own[6])
        offspring = Offspring(
            scratch.trees,
            scratch.operands,
            scratch.numbers,
            scratch.arity,
            random,
            children[item],
            sizes[item],
        )
        random[0] = seeds[item]
        tree = nodes[offsets[item] : offsets[item + 1]]
        donor = donor_nodes[donor_offsets[item] : donor_offsets[item + 1]]
        if len(tree) > MAX_SIZE:
            continue
        error = math.inf
        for pruning in range(prunings[item] + 1):
            tree = shuffled(offspring, patterns, tree, offspring.trees[SCRATCH + 5 + pruning % 2])
            error = linearise_parent(parent, objective, tree, blocks)
            if pruning < prunings[item] and error < math.inf:
                simplify(
                    parent,
                    tree,
                    offspring,
                    hits,
                    patterns,
                    blocks,
                    np.int64(1),
                    mix.price,
                    60 * mix.price,
                )
                if offspring.sizes[0]:
                    tree = offspring.children[0, : offspring.sizes[0]]
                offspring.sizes[0] = offspring.sizes[1] = 0
        if not error < math.inf:
            continue
        fill_own(dictionary, tree, donor, patterns, offspring, machine, rows.columns, blocks)
        set_penalties(hits, dictionary, mix.price, mix.luck * mix.price, random)
        if mix.insertions:
            insert(parent, tree, offspring, hits, dictionary, patterns, blocks, mix.insertions)
        simplify(
            parent, tree, offspring, hits, patterns, blocks, mix.removals, mix.price, 4 * mix.price
        )
        wrap(parent, tree, offspring, hits, patterns, machine, blocks, mix.wraps, mix.price)
        for _ in range(mix.crossings):
            cross(parent, tree, donor, offspring, patterns)
        for _ in range(int(mix.regrowths + draw(random))):
            node = (
                random_node(tree, np.int64(0), len(tree), random)
                if draw(random) < 0.8
                else len(tree) - 1
            )
            most = 1 + int((MAX_TERMS if node == len(tree) - 1 else 4) * draw(random) ** 2)
            if tree[node].pinned != FIXED:
                regrow(
                    parent,
                    tree,
                    node,
                    offspring,
                    hits,
                    dictionary,
                    patterns,
                    machine,
                    rows,
                    blocks,
                    most,
                )
