"""Ranks every pair of a direction and a term by the error that it would leave."""

import math
from typing import NamedTuple

import numpy as np

from srframe.growth.borrow import viewing
from srframe.growth.dictionary import BASIC_END, COST, SCALE, SIZE, TUNED_END, Dictionary, term
from srframe.growth.normalise import append, put
from srframe.growth.projection import leftovers, mean_size, rescale
from srframe.kernels.interpreter import SLOTS
from srframe.kernels.jit import inner
from srframe.kernels.nodes import MUL, draw
from srframe.kernels.simd import BLOCK, aligned, dot, store

MAX_HITS = 192
# Columns of `Hits.table`. A hit is an earlier row times a term; a direction has no SOURCE.
SOURCE, TERM, NODE_AT, KIND, MERIT, PRICE, UNIT, IS_REFINED = range(8)


class Hits(NamedTuple):
    table: np.ndarray
    vectors: np.ndarray  # Each row's column, over its UNIT.
    penalties: np.ndarray  # What each term's leftover is multiplied by, for its cost and by chance.
    scores: np.ndarray


def new_hits() -> Hits:
    return Hits(
        np.zeros((MAX_HITS, 8)),
        aligned(MAX_HITS, SLOTS + 1, BLOCK),
        aligned(TUNED_END * BLOCK),
        aligned(BLOCK),
    )


@inner
def set_penalties(
    hits: Hits, dictionary: Dictionary, price: float, luck: float, random: np.ndarray
) -> None:
    for place in range(len(hits.penalties)):
        penalty = price * dictionary.facts[COST, place] + luck * draw(random)
        hits.penalties[place] = math.exp(2 * penalty) if dictionary.facts[SIZE, place] else math.nan


@inner
def add_direction(hits: Hits, count: int, node: int, kind: int, blocks: int) -> int:
    """Make `hits.vectors[count]` a direction. Returns the new count."""
    unit = mean_size(hits.vectors[count], blocks)
    if not 0 < unit < math.inf:
        return count
    rescale(hits.vectors[count], 1 / unit, blocks)
    row = hits.table[count]
    row[SOURCE], row[NODE_AT], row[KIND], row[UNIT] = -1, node, kind, unit
    row[MERIT], row[PRICE], row[IS_REFINED] = math.inf, 1.0, True
    return count + 1


@inner
def find_hits(
    hits: Hits,
    directions: int,
    dictionary: Dictionary,
    end: int,
    basis: np.ndarray,
    members: int,
    blocks: int,
    refinements: int,
) -> int:
    """Add each direction's best terms from the first `end` blocks. Returns the number of rows.

    The best hits are then tried as directions themselves, which builds products of terms.
    """
    for vector in basis[members : members + 4]:
        for block in range(blocks):
            store(vector[block], 0.0)
    count = directions
    for direction in range(directions):
        count = _rank(hits, count, direction, dictionary, end, basis, members, blocks)
    for _ in range(refinements):
        best = -1
        for row in range(directions, count):
            if not hits.table[row, IS_REFINED] and (
                best < 0 or hits.table[row, MERIT] < hits.table[best, MERIT]
            ):
                best = row
        if best < 0:
            break
        hits.table[best, IS_REFINED] = True
        reach = end if hits.table[best, SOURCE] < directions else BASIC_END
        count = _rank(hits, count, best, dictionary, reach, basis, members, blocks)
    return count


@inner
def _rank(
    hits: Hits,
    count: int,
    source: int,
    dictionary: Dictionary,
    end: int,
    basis: np.ndarray,
    members: int,
    blocks: int,
) -> int:
    origin, direction = hits.table[source], hits.vectors[source]
    floor = 1e-12 * dot(basis[0], basis[0], blocks)
    first = second = -1
    least = runner_up = origin[MERIT] / origin[PRICE]
    for group in range(end):
        if not dictionary.facts[SIZE, group * BLOCK]:
            continue
        leftovers(basis, members, direction, dictionary.values[group], blocks, hits.scores)
        for lane in range(BLOCK):
            merit = (abs(hits.scores[lane]) + floor) * hits.penalties[group * BLOCK + lane]
            if merit < runner_up:
                second, runner_up = group * BLOCK + lane, merit
                if merit < least:
                    first, second, least, runner_up = second, first, merit, least
    for place, merit in ((first, least), (second, runner_up)):
        if place < 0 or count == MAX_HITS:
            break
        row, values = hits.table[count], dictionary.values[place // BLOCK]
        row[SOURCE] = source
        row[TERM] = place
        row[NODE_AT] = origin[NODE_AT]
        row[KIND] = origin[KIND]
        row[MERIT], row[PRICE] = merit * origin[PRICE], origin[PRICE] * hits.penalties[place]
        row[UNIT], row[IS_REFINED] = origin[UNIT] * dictionary.facts[SCALE, place], False
        for block in range(blocks):
            for lane in range(BLOCK):
                hits.vectors[count, block, lane] = (
                    direction[block, lane] * values[block, lane, place % BLOCK]
                )
        count += 1
    return count


@inner
def take_best(hits: Hits, count: int) -> int:
    """The row of the best hit that has not been taken, or -1."""
    best = -1
    for row in range(count):
        if hits.table[row, MERIT] < (math.inf if best < 0 else hits.table[best, MERIT]):
            best = row
    if best >= 0:
        hits.table[best, MERIT] = math.inf
    return best


@viewing
def term_of(hits: Hits, row: int, dictionary: Dictionary, out: np.ndarray) -> np.ndarray:
    """The product of a hit's terms; empty if `out` is too short."""
    size = 0
    while hits.table[row, SOURCE] >= 0:
        factor = term(dictionary, int(hits.table[row, TERM]))
        if size + len(factor) >= len(out):
            return out[:0]
        size = put(out, append(out, size, factor), MUL, 0.0) if size else append(out, size, factor)
        row = int(hits.table[row, SOURCE])
    return out[:size]
