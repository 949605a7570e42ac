"""Least squares on a few blocks of rows, by Gram-Schmidt.

A vector is an array of blocks. A basis holds the residual and then orthonormal columns. One
further block of each, MIX, says what mix of the original columns has been added to it, so the
residual's MIX block is minus the solution.
"""

import math

import numpy as np

from srframe.kernels.interpreter import SLOTS
from srframe.kernels.jit import inlined, inner
from srframe.kernels.simd import BLOCK, dot, each, load, store, total

MIX = SLOTS
MAX_COLUMNS = BLOCK
_INDEPENDENT = 1e-18  # The least share of a column's square norm that must be new.


@inlined
def multiply(out: np.ndarray, first: np.ndarray, second: np.ndarray, blocks: int) -> None:
    for block in range(blocks):
        store(out[block], load(first[block]) * load(second[block]))


@inlined
def copy(out: np.ndarray, vector: np.ndarray, blocks: int) -> None:
    for block in range(blocks):
        store(out[block], load(vector[block]))


@inlined
def mean_size(vector: np.ndarray, blocks: int) -> float:
    """The mean magnitude, which unlike the norm cannot overflow."""
    partial = each(_size, load(vector[0]))
    for block in range(1, blocks):
        partial = partial + each(_size, load(vector[block]))
    return total(partial) / (blocks * BLOCK)


@inlined
def _size(value: float) -> float:
    return abs(value)


@inlined
def rescale(vector: np.ndarray, factor: float, blocks: int) -> None:
    for block in range(blocks):
        store(vector[block], load(vector[block]) * factor)


@inner
def remove(vector: np.ndarray, columns: np.ndarray, blocks: int) -> float:
    """Take the orthonormal columns out of the vector. Returns its square norm."""
    for column in columns:
        share = dot(vector, column, blocks)
        for block in range(blocks):
            store(vector[block], load(vector[block]) - share * load(column[block]))
        store(vector[MIX], load(vector[MIX]) - share * load(column[MIX]))
    return dot(vector, vector, blocks)


@inner
def extend(basis: np.ndarray, count: int, label: int, blocks: int) -> int:
    """Make `basis[count]`, the original column `label`, a member. Returns the new count."""
    column = basis[count]
    store(column[MIX], 0.0)
    column[MIX, label] = 1.0
    before = dot(column, column, blocks)
    after = remove(column, basis[1:count], blocks)
    if after < 1e-6 * before:
        after = remove(column, basis[1:count], blocks)
    if not _INDEPENDENT * before < after < math.inf:
        return count
    rescale(column, 1 / math.sqrt(after), blocks)
    store(column[MIX], load(column[MIX]) / math.sqrt(after))
    return count + 1


@inner
def leftovers(
    basis: np.ndarray,
    count: int,
    direction: np.ndarray,
    terms: np.ndarray,
    blocks: int,
    out: np.ndarray,
) -> None:
    """For a block of terms u, the squared error left after adding the column direction*u.

    The lanes run over terms here, so nothing is summed across lanes. The residual must be
    orthogonal to the basis, and the basis padded with four zero vectors.
    """
    along = unexplained = norm = 0.0 * load(terms[0, 0])
    for first in range(0, count, 5):
        norm = a = b = c = d = e = 0.0 * load(terms[0, 0])
        for block in range(blocks):
            for lane in range(BLOCK):
                column = load(terms[block, lane]) * direction[block, lane]
                norm = norm + column * column
                a = a + column * basis[first, block, lane]
                b = b + column * basis[first + 1, block, lane]
                c = c + column * basis[first + 2, block, lane]
                d = d + column * basis[first + 3, block, lane]
                e = e + column * basis[first + 4, block, lane]
        if first == 0:
            along, unexplained = a, norm
        else:
            unexplained = unexplained - a * a
        unexplained = unexplained - b * b - c * c - d * d - e * e
    error = dot(basis[0], basis[0], blocks)
    store(out, error - along * along / (unexplained + 1e-13 * norm))
