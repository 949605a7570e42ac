"""Writes finished token sequences as a batch, with coefficients and completed units."""

import math

import numpy as np

from srframe.core import Batch, Context
from srframe.expr import MAX_NODES
from srframe.growth import monomials
from srframe.kernels.jit import inner, kernel
from srframe.kernels.nodes import (
    ADD,
    ANONYMOUS,
    CONSTANT,
    DIV,
    MUL,
    NEG,
    NODE,
    NUMBER,
    POW,
    SUB,
    VARIABLE,
    code_of,
)
from srframe.pipelines.srllm.grammar import NONE, UNIT_SIZE
from srframe.pipelines.srllm.vocabulary import LEAF, PURE, Vocabulary

_SQRT = code_of("sqrt")
# Whether a subtree has to be given a free factor, and whether that enters the formula linearly.
_BARE, _SCALED, _LINEAR = range(3)
_SPARE_NODES = 2 * MAX_NODES  # Room for the leaf that takes a formula past the limit.
_HIGHEST_POWER = 12


class Writer:
    def __init__(self, context: Context) -> None:
        problem, allowed = context.problem, context.allowed
        self._symbols = problem.symbols
        self._bases = monomials.bases(np.array(list(problem.dimensions.values())))
        self._facts = (len(problem.names), "pow" in allowed, "sqrt" in allowed)

    def write(
        self,
        vocabulary: Vocabulary,
        counts: np.ndarray,
        slots: np.ndarray,
        wanted: np.ndarray,
        coefficients: bool,
    ) -> Batch:
        """A formula for each sequence. One with a count of 0 is written as 0/0."""
        leaf_size = int((vocabulary.tokens["end"] - vocabulary.tokens["first"]).max())
        nodes = np.zeros(len(counts) * MAX_NODES + _SPARE_NODES + leaf_size, NODE)
        offsets = np.zeros(len(counts) + 1, np.int64)
        _write(
            vocabulary.tokens, vocabulary.nodes, *self._bases, self._facts,
            counts, slots, wanted, coefficients, nodes, offsets,
        )  # fmt: skip
        return Batch(nodes[: offsets[-1]], offsets, self._symbols)


@kernel
def _write(
    tokens: np.ndarray,
    leaves: np.ndarray,
    members: np.ndarray,
    solvers: np.ndarray,
    facts: tuple[int, bool, bool],
    counts: np.ndarray,
    slots: np.ndarray,
    wanted: np.ndarray,
    coefficients: bool,
    nodes: np.ndarray,
    offsets: np.ndarray,
) -> None:
    plan = np.empty((3, slots.shape[1]), np.int64)
    powers = np.empty((2, members.shape[1]))
    for item in range(len(counts)):
        own, count, end = slots[item], counts[item], offsets[item]
        is_valid, start = count > 0, 1.0
        for place in range(count):
            # A factor of 1 is the natural start, but only among values that are near 1.
            start = start if tokens[own[place].token].is_moderate else math.nan
        _plan_factors(tokens, own, count, coefficients, plan)
        needs, wraps = plan[0], plan[1]
        for place in range(count):
            token = tokens[own[place].token]
            if wraps[place]:
                value = math.nan if needs[place] == _LINEAR else start
                end = _put(nodes, end, CONSTANT, ANONYMOUS, value)
            if token.rule != LEAF:
                continue
            if token.is_one:
                before = end
                end = _complete(members, solvers, facts, wanted[item, place], powers, nodes, end)
                if end == before and wraps[place]:
                    wraps[place] = False
                elif end == before:
                    end = _put(nodes, end, NUMBER, ANONYMOUS, 1.0)
            else:
                for k in range(token.first, token.end):
                    end = _put(nodes, end, leaves[k].code, leaves[k].index, leaves[k].value)
            node = np.int64(place)
            while end >= 0:
                if wraps[node]:
                    end = _put(nodes, end, MUL, ANONYMOUS, 0.0)
                parent = np.int64(own[node].parent)
                if parent == NONE or (
                    tokens[own[parent].token].arity == 2 and own[node].sibling < 0
                ):
                    break
                code = tokens[own[parent].token].code
                node, end = parent, _put(nodes, end, code, ANONYMOUS, 0.0)
            if not 0 <= end <= offsets[item] + MAX_NODES:
                is_valid = False
                break
        if not is_valid:
            end = offsets[item]
            for code in (NUMBER, NUMBER, DIV):
                end = _put(nodes, end, code, ANONYMOUS, 0.0)
        offsets[item + 1] = end


@inner
def _put(nodes: np.ndarray, end: int, code: int, index: int, value: float) -> int:
    nodes[end].code, nodes[end].index, nodes[end].value = code, index, value
    return end + 1


@inner
def _plan_factors(
    tokens: np.ndarray, slots: np.ndarray, count: int, coefficients: bool, plan: np.ndarray
) -> None:
    """Choose the subtrees that get a factor, so that no two factors do the same work.

    The whole formula and each function's argument can be scaled, as can each term of a sum
    against the others. A product passes its factor to a sum in it, where it stays linear.
    """
    needs, wraps, has_sum = plan[0], plan[1], plan[2]
    for place in range(count):
        has_sum[place] = tokens[slots[place].token].code in (ADD, SUB)
    for place in range(count - 1, 0, -1):
        parent = slots[place].parent
        code = tokens[slots[parent].token].code
        if code == MUL or (code == DIV and slots[place].sibling == NONE):
            has_sum[parent] |= has_sum[place]
    for place in range(count):
        parent, is_left = slots[place].parent, slots[place].sibling == NONE
        need = _LINEAR
        if parent != NONE:
            above, need = tokens[slots[parent].token], needs[parent]
            if above.code in (ADD, SUB, NEG):
                need = need if is_left else max(need, _SCALED)
            elif above.code in (MUL, DIV):
                goes_left = has_sum[parent + 1] != 0 or has_sum[parent] == 0
                need = need if is_left == goes_left else _BARE
            else:
                is_base = above.code == POW and is_left
                need = _SCALED if above.rule == PURE and not is_base else _BARE
        needs[place] = need if coefficients else _BARE
        passes_on = tokens[slots[place].token].code in (ADD, SUB, NEG, MUL, DIV)
        wraps[place] = needs[place] != _BARE and not passes_on


@inner
def _complete(
    members: np.ndarray,
    solvers: np.ndarray,
    facts: tuple[int, bool, bool],
    unit: np.ndarray,
    powers: np.ndarray,
    nodes: np.ndarray,
    end: int,
) -> int:
    """Write the simplest product of symbols that has `unit`: nothing for no unit.

    Returns the new end, or -1 if the operators cannot write it.
    """
    variable_count, has_pow, has_sqrt = facts
    trial, best = powers[0], powers[1]
    chosen, lowest = 0, math.inf
    for basis in range(len(members)):
        cost = 0.0
        for j in range(len(trial)):
            power = 0.0
            for k in range(UNIT_SIZE):
                power += solvers[basis, j, k] * unit[k]
            trial[j] = np.rint(power * 720) / 720
            cost += abs(trial[j]) + (trial[j] != np.rint(trial[j]))
            cost += math.inf if abs(trial[j] - power) > 1e-9 else 0.0
        if cost < lowest:
            chosen, lowest = basis, cost
            for j in range(len(trial)):
                best[j] = trial[j]
        if cost == 0:
            break
    if len(members) and lowest == math.inf:
        return -1
    start = end
    for sign in (1, -1):
        for j in range(len(best)):
            size, member = sign * best[j], members[chosen, j]
            if size > _HIGHEST_POWER:
                return -1
            while size > 0:
                if sign < 0 and end == start:
                    end = _put(nodes, end, NUMBER, ANONYMOUS, 1.0)
                is_first = end == start
                if member < variable_count:
                    end = _put(nodes, end, VARIABLE, member, 0.0)
                else:
                    end = _put(nodes, end, CONSTANT, member - variable_count, math.nan)
                if size == 0.5 and has_sqrt:
                    end = _put(nodes, end, _SQRT, ANONYMOUS, 0.0)
                elif size != 1 and has_pow:
                    end = _put(nodes, end, NUMBER, ANONYMOUS, size)
                    end, size = _put(nodes, end, POW, ANONYMOUS, 0.0), 0.0
                elif size < 1:
                    return -1
                size -= 1
                if not is_first:
                    end = _put(nodes, end, MUL if sign > 0 else DIV, ANONYMOUS, 0.0)
    return end
