"""Kernels that grow prefix sequences token by token: open slots, their units, and the priors."""

import math
from typing import Any

import numpy as np

from srframe.kernels.jit import inlined, inner, kernel
from srframe.kernels.nodes import DIV, MUL, SUB, draw
from srframe.pipelines.srllm.vocabulary import LEAF, MASKED, POWER, PRODUCT, PURE, QUOTIENT, SAME

UNIT_SIZE = 7
NONE = -1
# A place in a sequence. `sibling` is the place of the finished left operand, and `banned` has the
# families of the ancestors. `is_known` says whether the place needs a certain unit, and
# `is_inner` whether it lies in a function or a divisor.
SLOT = np.dtype(
    [(name, np.int16) for name in ("token", "parent", "sibling", "banned", "is_known", "is_inner")],
    align=True,
)
WANTED, FOUND = range(2)
EPISODE = np.dtype([(name, np.int64) for name in ("count", "length", "open", "is_broken")])
RULES = np.dtype(
    [
        *((name, np.int64) for name in ("min_length", "max_length")),
        *((name, np.float64) for name in ("centre", "variance", "leaf_share", "unit_noise")),
        *((name, np.bool_) for name in ("soft_short", "soft_long", "nesting", "units")),
        *(
            (name, np.bool_)
            for name in ("self_cancel", "completes", "coefficients", "signs_are_fitted")
        ),
    ],
    align=True,
)
# An observation: three tokens, the open slots, four units with a flag each, then all tokens.
PARENT, SIBLING, PREVIOUS, OPEN, FIRST_UNIT = range(5)
LOCAL_SIZE = FIRST_UNIT + 4 * (UNIT_SIZE + 1)

_WRONG_UNIT = 1.2e-7
_IDLE_FACTOR = 1e-3  # For a 1 that adds nothing to a formula.


@kernel
def advance(
    tokens: np.ndarray,
    token_units: np.ndarray,
    rules: np.ndarray,
    episodes: np.ndarray,
    slots: np.ndarray,
    units: np.ndarray,
    log_priors: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Add a token to each unfinished sequence, and open its next slot."""
    for item in range(len(episodes)):
        episode, own, action = episodes[item], slots[item], actions[item]
        if episode.open == 0:
            continue
        place, token = episode.count, tokens[action]
        own[place].token = action
        episode.count += 1
        episode.length += token.length
        episode.open += token.arity - 1
        wanted, found = units[item, WANTED], units[item, FOUND]
        if log_priors[item, action] <= MASKED or not _suits(
            token, token_units[action], own[place], wanted[place], rules[0]
        ):
            episode.is_broken, episode.open = True, 0
        elif token.arity:
            _open(tokens, own, wanted, found, place + 1, place, NONE)
        else:
            for k in range(UNIT_SIZE):
                found[place, k] = (
                    wanted[place, k] if own[place].is_known else token_units[action, k]
                )
            node, parent = place, np.int64(own[place].parent)
            while parent != NONE and (
                tokens[own[parent].token].arity == 1 or own[node].sibling >= 0
            ):
                _combine(tokens[own[parent].token], found, parent, own[node].sibling, node)
                node, parent = parent, np.int64(own[parent].parent)
            if parent != NONE:
                _open(tokens, own, wanted, found, place + 1, parent, node)


@inlined
def _suits(
    token: np.record, unit: np.ndarray, slot: np.record, wanted: np.ndarray, rules: np.record
) -> bool:
    """Whether the token can have the unit that the slot needs."""
    if not slot["is_known"] or token["rule"] < PURE or (token["is_one"] and rules["completes"]):
        return True
    gap = 0.0
    for k in range(UNIT_SIZE):
        gap += abs(unit[k] - wanted[k])
    return gap < 1e-6


@inner
def _open(
    tokens: np.ndarray,
    slots: np.ndarray,
    wanted: np.ndarray,
    found: np.ndarray,
    place: int,
    parent: int,
    sibling: int,
) -> None:
    slot, token = slots[place], tokens[slots[parent].token]
    slot.parent, slot.sibling, slot.banned = parent, sibling, slots[parent].banned | token.family
    rule, is_left = token.rule, sibling == NONE
    slot.is_inner = slots[parent].is_inner or rule >= POWER or (rule == QUOTIENT and not is_left)
    slot.is_known = slots[parent].is_known
    if rule == PURE or (rule == SAME and not is_left):
        slot.is_known = True
    elif is_left and rule in (PRODUCT, QUOTIENT):
        slot.is_known = False
    for k in range(UNIT_SIZE):
        whole, left = wanted[parent, k], 0.0 if is_left else found[sibling, k]
        if rule == PURE or not slot.is_known:
            wanted[place, k] = 0.0
        elif rule == SAME:
            wanted[place, k] = whole if is_left else left
        elif rule == POWER:
            wanted[place, k] = whole / token.power
        else:
            wanted[place, k] = whole - left if rule == PRODUCT else left - whole


@inner
def _combine(token: np.record, found: np.ndarray, place: int, left: int, last: int) -> None:
    rule = token["rule"]
    for k in range(UNIT_SIZE):
        if rule in (PRODUCT, QUOTIENT):
            found[place, k] = found[left, k] + (1 if rule == PRODUCT else -1) * found[last, k]
        else:
            found[place, k] = 0.0 if rule == PURE else token["power"] * found[last, k]


@kernel
def weigh_tokens(
    tokens: np.ndarray,
    token_units: np.ndarray,
    allowed_under: np.ndarray,
    allowed_beside: np.ndarray,
    all_rules: np.ndarray,
    episodes: np.ndarray,
    slots: np.ndarray,
    units: np.ndarray,
    log_priors: np.ndarray,
) -> None:
    """The log of the product of all priors, for each token in each unfinished sequence."""
    rules, width = all_rules[0], len(tokens)
    log_weights, factors = np.empty(width), np.empty(width)
    for action in range(width):
        log_weights[action] = math.log(tokens[action].weight)
    for item in range(len(episodes)):
        episode, own = episodes[item], slots[item]
        if episode.open == 0:
            continue
        slot, wanted = own[episode.count], units[item, WANTED, episode.count]
        parent = own[slot.parent].token if slot.parent != NONE else width
        sibling = own[slot.sibling].token if slot.sibling != NONE else width
        cancelling = _cancelling_token(tokens, own, episode.count) if rules.self_cancel else NONE
        one_is_idle = (
            rules.coefficients and parent < width and _is_idle(tokens[parent], slot, wanted)
        )
        leaf_mass = operator_mass = 0.0
        for action in range(width):
            token = tokens[action]
            shortest = episode.length + token.length + episode.open + token.arity - 1
            factors[action] = 0.0
            if (
                shortest > rules.max_length
                or (shortest < rules.min_length and episode.open + token.arity == 1)
                or (rules.nesting and token.family & slot.banned)
                or (rules.signs_are_fitted and token.code == SUB and not slot.is_inner)
            ):
                continue
            factors[action] = (
                allowed_under[parent, np.int64(slot.sibling != NONE), action]
                and allowed_beside[sibling, action]
                and action != cancelling
            )
            # Where the leaf 1 suits every unit it is the last resort, so no sequence gets stuck.
            if token.is_one and (one_is_idle or (rules.completes and not factors[action])):
                factors[action] = _IDLE_FACTOR
            if rules.units and not _suits(token, token_units[action], slot, wanted, rules):
                factors[action] *= 0.0 if rules.completes else _WRONG_UNIT
            if token.rule == LEAF:
                leaf_mass += factors[action] * token.weight
            else:
                operator_mass += factors[action] * token.weight
        for_leaves = for_plain = for_operators = 0.0
        if rules.leaf_share > 0:
            for_leaves = math.log(rules.leaf_share / max(leaf_mass, 0.01))
            for_operators = math.log((1 - rules.leaf_share) / max(operator_mass, 0.01))
        excess = episode.length - rules.centre + 1
        bell = -excess * excess / (2 * rules.variance)
        if excess < 0 and episode.open == 1 and rules.soft_short:
            for_plain = bell
        if excess > 0 and rules.soft_long:
            for_operators += max(bell, math.log(0.01))
        for action in range(width):
            token, factor = tokens[action], factors[action]
            value = log_weights[action] + (for_operators if token.arity else for_leaves)
            value += for_plain * token.is_plain + (math.log(factor) if 0 < factor < 1 else 0.0)
            log_priors[item, action] = value if factor else MASKED


@inner
def _is_idle(parent: np.record, slot: np.record, wanted: np.ndarray) -> bool:
    """Whether a 1 in this slot would only multiply or divide by 1."""
    size = 0.0
    for k in range(UNIT_SIZE):
        size += abs(wanted[k])
    is_factor = parent["code"] == MUL or (parent["code"] == DIV and slot["sibling"] != NONE)
    return is_factor and size < 1e-6


@inner
def _cancelling_token(tokens: np.ndarray, slots: np.ndarray, place: int) -> int:
    """The leaf that would complete u - u or u/u in this place, or NONE."""
    node: Any = place
    while slots[node].parent != NONE:
        parent, left = np.int64(slots[node].parent), np.int64(slots[node].sibling)
        is_whole = left != NONE and node - left == place - node + 1
        if is_whole and tokens[slots[parent].token].code in (SUB, DIV):
            shared = 0
            while (
                node + shared < place and slots[left + shared].token == slots[node + shared].token
            ):
                shared += 1
            if node + shared == place:
                return slots[left + shared].token
        node = parent
    return NONE


@kernel
def observe(
    width: int,
    noise: float,
    episodes: np.ndarray,
    slots: np.ndarray,
    units: np.ndarray,
    random: np.ndarray,
    observations: np.ndarray,
) -> None:
    """What the policy sees of each unfinished sequence. The token `width` stands for none."""
    for item in range(len(episodes)):
        episode, own, out = episodes[item], slots[item], observations[item]
        if episode.open == 0:
            continue
        place = episode.count
        around = place, np.int64(own[place].parent), np.int64(own[place].sibling), place - 1
        out[OPEN] = episode.open
        for which in range(4):
            other, first = around[which], FIRST_UNIT + which * (UNIT_SIZE + 1)
            if which:
                out[which - 1] = own[other].token if other != NONE else width
            is_done = which >= 2 and other != NONE and other != own[place].parent
            is_known = is_done or (other != NONE and own[other].is_known != 0)
            out[first + UNIT_SIZE] = is_known
            for k in range(UNIT_SIZE):
                if is_known:
                    out[first + k] = units[item, FOUND if is_done else WANTED, other, k]
                else:
                    out[first + k] = noise * (2 * draw(random) - 1) if noise else 0.0
        for k in range(len(out) - LOCAL_SIZE):
            out[LOCAL_SIZE + k] = own[k].token if k < place else width
