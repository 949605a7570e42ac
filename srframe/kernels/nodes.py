"""The flat form of expressions: postfix arrays of nodes, and tables by operator code."""

import numpy as np

from srframe.expr.operators import BUILT_IN, OPERATORS
from srframe.kernels.jit import inlined, kernel

# `index` is a variable's column, or a constant's slot: the declared constants come first, then
# other names, and ANONYMOUS shares with nothing. `value` is NaN while a constant has no start.
# `pinned` marks the nodes of a template. `scope` says whether each group of rows has its own value
# of a constant: USUAL means yes, unless it is an exponent.
NODE = np.dtype(
    [("code", "i2"), ("pinned", "i1"), ("scope", "i1"), ("index", "i4"), ("value", "f8")],
    align=True,
)
ANONYMOUS = -1
USUAL, SHARED, PER_GROUP = range(3)
LEAF_NAMES = ("number", "constant", "variable")
NUMBER, CONSTANT, VARIABLE = range(len(LEAF_NAMES))
FIRST_OPERATOR = len(LEAF_NAMES)
FIRST_CUSTOM = FIRST_OPERATOR + len(BUILT_IN)


def code_names() -> list[str]:
    """The name of each code. Registered operators follow the built-in ones."""
    return [*LEAF_NAMES, *OPERATORS]


def code_of(name: str) -> int:
    return code_names().index(name)


def arities() -> np.ndarray:
    """The number of arguments of each code."""
    return np.array([0] * FIRST_OPERATOR + [entry.arity for entry in OPERATORS.values()])


ADD, SUB, MUL, DIV, POW, NEG = map(code_of, ("add", "sub", "mul", "div", "pow", "neg"))


@inlined
def mix(word: np.uint64) -> np.uint64:
    """The SplitMix64 step: a well-spread hash, and a generator when fed its own output."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def draw(state: np.ndarray) -> float:
    """A uniform number in [0, 1) from the generator whose state is `state[0]`, a uint64."""
    state[0] = mix(state[0])
    return (state[0] >> np.uint64(11)) * 2.0**-53


@kernel
def gather(
    nodes: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """These spans of the nodes, one after another, and their offsets."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    for item in range(len(sizes)):
        offsets[item + 1] = offsets[item] + sizes[item]
    taken = np.empty(offsets[-1], nodes.dtype)
    for item in range(len(sizes)):
        for place in range(sizes[item]):
            taken[offsets[item] + place] = nodes[starts[item] + place]
    return taken, offsets


@kernel
def parents(nodes: np.ndarray, arity: np.ndarray) -> np.ndarray:
    """The place of each node's operator; -1 for a root."""
    above, stack, top = np.full(len(nodes), -1), np.empty(len(nodes), np.int64), 0
    for place in range(len(nodes)):
        for _ in range(arity[nodes[place].code]):
            top -= 1
            above[stack[top]] = place
        stack[top] = place
        top += 1
    return above


@kernel
def form_keys(
    nodes: np.ndarray, offsets: np.ndarray, arity: np.ndarray, longest: int, salt: int
) -> tuple[np.ndarray, np.ndarray]:
    """Hashes of expressions and subtrees, blind to the order and grouping of sums and products.

    A constant's start counts to within a few tenths, as another start may end in another fit.
    """
    keys, subtrees = np.empty(len(offsets) - 1, np.uint64), np.empty(len(nodes), np.uint64)
    # For each subtree on the stack: its hash, and for a sum or product the chain that it is part
    # of (ADD or MUL) and the summed hashes of its direct and inverted operands.
    stack = np.empty((longest + 1, 4), np.uint64)
    bits = np.empty(1, np.float64)
    word = bits.view(np.uint64)
    for item in range(len(keys)):
        top = -1
        for place in range(offsets[item], offsets[item + 1]):
            node = nodes[place]
            code, count = node.code, arity[node.code]
            top += 1 - count
            chain = np.uint64(ADD if code in (ADD, SUB) else MUL if code in (MUL, DIV) else 0)
            key, direct, inverted = mix(np.uint64(code)), np.uint64(0), np.uint64(0)
            if chain:
                for side in range(2):
                    operand = stack[top + side]
                    same, other = operand[2], operand[3]
                    if operand[1] != chain:
                        same, other = operand[0], np.uint64(0)
                    if side == 1 and code in (SUB, DIV):
                        same, other = other, same
                    direct, inverted = direct + same, inverted + other
                key = mix(mix(direct + chain) ^ inverted)
            elif count:
                for side in range(count):
                    key = mix(key ^ stack[top + side, 0])
            else:
                bits[0] = node.value if code != VARIABLE and node.value == node.value else np.inf
                coarseness = np.uint64(50 if code == CONSTANT else 0)
                key = mix(mix(key + np.uint64(node.index + 1)) ^ (word[0] >> coarseness))
            subtrees[place] = stack[top, 0] = key
            stack[top, 1], stack[top, 2], stack[top, 3] = chain, direct, inverted
        keys[item] = mix(stack[0, 0] ^ np.uint64(salt))
    return keys, subtrees
