"""The terms that edits insert: simple ones always, and a fresh random draw of the rest."""

import math
from typing import NamedTuple

import numpy as np

from srframe.expr.operators import BUILT_IN, UnitRule
from srframe.growth.borrow import viewing
from srframe.growth.normalise import FIXED, append, first_node, put
from srframe.growth.patterns import (
    BASIC,
    LOGARITHM,
    PAIR,
    PLAIN,
    TUNED,
    VARY,
    E,
    K,
    M,
    P,
    Patterns,
    S,
    build,
    cost_of,
    pick,
)
from srframe.growth.projection import mean_size
from srframe.growth.workspace import SCRATCH, Offspring, evaluate_into
from srframe.kernels.interpreter import LEFT, SLOTS, Machine
from srframe.kernels.jit import inner
from srframe.kernels.nodes import (
    ADD,
    FIRST_OPERATOR,
    NODE,
    NUMBER,
    POW,
    SUB,
    VARIABLE,
    code_of,
    draw,
)
from srframe.kernels.simd import BLOCK, aligned

# Blocks of terms, in order: the parent's own, basic ones, others without constants, and the rest.
OWN_END, BASIC_END, PLAIN_END, TUNED_END = 2, 5, 11, 22
MAX_TERM_SIZE = 28
# Rows of `Dictionary.facts`.
SIZE, COST, SCALE, PRINT = range(4)
LOG, SIN, COS = map(code_of, ("log", "sin", "cos"))
_WANTS_UNIT_SIZE = np.array(
    [False] * FIRST_OPERATOR
    + [e.units is UnitRule.PURE and e.name not in ("log", "pow") for e in BUILT_IN]
)


class Dictionary(NamedTuple):
    nodes: np.ndarray  # term x node
    facts: np.ndarray  # An empty place has no size.
    values: np.ndarray  # block of terms x block of rows x row x term, each term over its SCALE
    vector: np.ndarray


class Atoms(NamedTuple):
    """What terms are made of: the inputs, or dimensionless groups of them. Then any hints."""

    nodes: np.ndarray
    offsets: np.ndarray
    plain: int  # How many are no hints.


def new_dictionary() -> Dictionary:
    terms = TUNED_END * BLOCK
    return Dictionary(
        np.zeros((terms, MAX_TERM_SIZE), NODE),
        np.zeros((4, terms)),
        aligned(TUNED_END, SLOTS, BLOCK, BLOCK),
        aligned(SLOTS, BLOCK),
    )


@viewing
def term(dictionary: Dictionary, place: int) -> np.ndarray:
    return dictionary.nodes[place, : int(dictionary.facts[SIZE, place])]


@inner
def fill_shared(
    dictionary: Dictionary,
    atoms: Atoms,
    patterns: Patterns,
    offspring: Offspring,
    machine: Machine,
    columns: np.ndarray,
    blocks: int,
) -> None:
    """Draw the terms that do not depend on a parent."""
    random, numbers, trees = offspring.random, offspring.numbers, offspring.trees[SCRATCH:]
    for place in range(dictionary.facts.shape[1]):
        dictionary.facts[SIZE, place] = dictionary.facts[PRINT, place] = 0
    one = trees[0, : put(trees[0], 0, NUMBER, 1.0)]
    place = _add(dictionary, OWN_END * BLOCK, one, patterns, machine, columns, blocks)
    for basic in range(patterns.starts[BASIC], patterns.starts[BASIC + 1]):
        for atom in range(atoms.plain):
            base = atoms.nodes[atoms.offsets[atom] : atoms.offsets[atom + 1]]
            nodes = build(
                trees[0], patterns.nodes[basic, : patterns.sizes[basic]], base, base, numbers
            )
            if place < BASIC_END * BLOCK:
                place = _add(dictionary, place, nodes, patterns, machine, columns, blocks)
    hints = len(atoms.offsets) - 1 - atoms.plain
    for hint in range(atoms.plain, atoms.plain + min(hints, 2 * BLOCK)):
        nodes = atoms.nodes[atoms.offsets[hint] : atoms.offsets[hint + 1]]
        place = _add(dictionary, place, nodes, patterns, machine, columns, blocks)
    for family, end in ((PLAIN, PLAIN_END * BLOCK), (TUNED, TUNED_END * BLOCK)):
        place = max(place, PLAIN_END * BLOCK if family == TUNED else 0)
        for _ in range(
            min(
                end - place + end // 4,
                60 * atoms.plain**2 if family == PLAIN else 130 * atoms.plain,
            )
            if atoms.plain
            else 0
        ):
            atom = int(draw(random) * atoms.plain)
            argument = atoms.nodes[atoms.offsets[atom] : atoms.offsets[atom + 1]]
            for depth in range(3):
                if (
                    draw(random)
                    > ((0.8, 0.3, 0.3) if family == PLAIN else (0.45, 0.15, 0.3))[depth]
                ):
                    break
                atom = int(draw(random) * atoms.plain)
                other = atoms.nodes[atoms.offsets[atom] : atoms.offsets[atom + 1]]
                argument = _pair(
                    trees[1 + depth % 2],
                    argument,
                    other,
                    dictionary.vector,
                    patterns,
                    offspring,
                    machine,
                    columns,
                )
            if place < end and len(argument):
                place = _add_shaped(
                    dictionary,
                    place,
                    family,
                    argument,
                    patterns,
                    offspring,
                    machine,
                    columns,
                    blocks,
                )


@inner
def fill_own(
    dictionary: Dictionary,
    tree: np.ndarray,
    donor: np.ndarray,
    patterns: Patterns,
    offspring: Offspring,
    machine: Machine,
    columns: np.ndarray,
    blocks: int,
) -> None:
    """Draw terms from the subtrees of the parent and of a donor."""
    random, place = offspring.random, 0
    for own in range(OWN_END * BLOCK):
        dictionary.facts[SIZE, own] = dictionary.facts[PRINT, own] = 0
    for attempt in range(len(tree) + 2 * BLOCK):
        source = donor if attempt >= len(tree) and draw(random) < 0.3 else tree
        root = attempt if attempt < len(tree) else int(draw(random) * len(source))
        part = source[first_node(source, root, offspring.arity) : root + 1]
        if (
            place == OWN_END * BLOCK
            or source[root].pinned == FIXED
            or not 1 < len(part) < MAX_TERM_SIZE - 8
        ):
            continue
        if attempt < len(tree):
            place = _add(dictionary, place, part, patterns, machine, columns, blocks)
        else:
            family = (BASIC, BASIC, PLAIN, TUNED, TUNED)[int(5 * draw(random))]
            place = _add_shaped(
                dictionary, place, family, part, patterns, offspring, machine, columns, blocks
            )


@inner
def tune(numbers: np.ndarray, pattern: np.ndarray, values: np.ndarray, random: np.ndarray) -> None:
    """Draw the constants of a pattern so that it bends within one block of `u`'s values."""
    low, high = values[0], values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    size, power, is_centred, is_wave = abs(values[int(draw(random) * BLOCK)]), 1.0, False, False
    for place in range(len(pattern)):
        node = pattern[place]
        is_centred |= node.code == VARIABLE and node.index == M
        is_wave |= node.code in (SIN, COS)
        if node.code == POW and pattern[place - 1].code == NUMBER:
            power = pattern[place - 1].value
    span = high - low
    if is_centred:
        size = span * (0.05 + 0.45 * draw(random))
        numbers[K] = size**-power
    elif is_wave:
        numbers[K] = (0.5 + 30 * draw(random) ** 2.5) / span
    else:
        size *= math.exp(2 * (draw(random) + draw(random) - 1))
        numbers[K] = size**-power
    if not is_wave and draw(random) < (0.9 if power == 2 else 0.6):
        numbers[K] = -numbers[K]
    numbers[S] = size**power
    if draw(random) < 0.3:
        # A pole or root just outside the data, on either side.
        gap = span * math.exp(4 * draw(random) - 3.5)
        numbers[S] = (
            -((high + gap) ** power)
            if draw(random) < 0.6
            else -math.copysign(abs(low - gap) ** power, low - gap)
        )
    numbers[M] = values[int(draw(random) * BLOCK)]
    numbers[P] = math.pi * (draw(random) - 0.5)
    numbers[E] = 1 + (2.5 if draw(random) < 0.5 else 0.8) * (2 * draw(random) - 1.2)


@viewing
def _pair(
    out: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    vector: np.ndarray,
    patterns: Patterns,
    offspring: Offspring,
    machine: Machine,
    columns: np.ndarray,
) -> np.ndarray:
    pattern = pick(patterns, np.int64(PAIR), offspring.random)
    if not len(first):
        return first
    if len(pattern) > 3:
        evaluate_into(vector, machine, first, columns, np.int64(1))
        ratio = mean_size(vector, 1)
        evaluate_into(vector, machine, second, columns, np.int64(1))
        offspring.numbers[S] = 4 * (draw(offspring.random) - 0.5) * ratio / mean_size(vector, 1)
    return build(out[:MAX_TERM_SIZE], pattern, first, second, offspring.numbers)


@inner
def _add_shaped(
    dictionary: Dictionary,
    place: int,
    family: int,
    argument: np.ndarray,
    patterns: Patterns,
    offspring: Offspring,
    machine: Machine,
    columns: np.ndarray,
    blocks: int,
) -> int:
    random, trees = offspring.random, offspring.trees[SCRATCH:]
    pattern = pick(patterns, family, random)
    if family == TUNED:
        evaluate_into(dictionary.vector, machine, argument, columns, np.int64(1))
        tune(offspring.numbers, pattern, dictionary.vector[0], random)
    nodes = build(trees[0], pattern, argument, argument, offspring.numbers)
    if family == TUNED and draw(random) < 0.15:
        nodes = build(
            trees[4], pick(patterns, np.int64(VARY), random), nodes, argument, offspring.numbers
        )
    if len(nodes) and nodes[-1].code != LOG and draw(random) < 0.1:
        nodes = build(
            trees[3], pick(patterns, np.int64(LOGARITHM), random), nodes, nodes, offspring.numbers
        )
    return _add(dictionary, place, nodes, patterns, machine, columns, blocks)


@inner
def _add(
    dictionary: Dictionary,
    place: int,
    nodes: np.ndarray,
    patterns: Patterns,
    machine: Machine,
    columns: np.ndarray,
    blocks: int,
) -> int:
    """Store a term unless it is undefined, senseless or a repeat. Returns the next place."""
    if not 0 < len(nodes) <= MAX_TERM_SIZE:
        return place
    vector, facts = dictionary.vector, dictionary.facts
    evaluate_into(vector, machine, nodes, columns, blocks)
    scale = mean_size(vector, blocks)
    if not (1e-200 < scale < 1e200 and is_sensible(nodes, machine)):
        return place
    fingerprint = (
        abs(vector[0, 0] + 0.618 * vector[0, 1] + 0.377 * vector[0, 2] + 0.2 * vector[0, 17])
        / scale
    )
    repeats = 0
    for other in range(max(place, BASIC_END * BLOCK) if place < PLAIN_END * BLOCK else 0):
        repeats += abs(facts[PRINT, other] - fingerprint) < 1e-13 * fingerprint
    if repeats:
        return place
    append(dictionary.nodes[place], 0, nodes)
    facts[SIZE, place], facts[COST, place] = len(nodes), cost_of(patterns, nodes)
    facts[SCALE, place], facts[PRINT, place] = scale, fingerprint
    values, inverse = dictionary.values[place // BLOCK], 1 / scale
    for block in range(blocks):
        for lane in range(BLOCK):
            values[block, lane, place % BLOCK] = vector[block, lane] * inverse
    return place + 1


@inner
def is_sensible(nodes: np.ndarray, machine: Machine) -> bool:
    """After an evaluation: functions get arguments near 1, and sums join like sizes."""
    values = machine.values[0]
    for i in range(len(nodes)):
        code = nodes[i].code
        if code in (ADD, SUB):
            left = machine.plan[LEFT, i]
            if not 1e-3 < mean_size(values[left:], 1) / mean_size(values[i - 1 :], 1) < 1e3:
                return False
        elif (
            code < len(_WANTS_UNIT_SIZE)
            and _WANTS_UNIT_SIZE[code]
            and not 0.02 < mean_size(values[i - 1 :], 1) < 80
        ):
            return False
    return True
