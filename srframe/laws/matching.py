"""The prior over laws that a table's headers and descriptions give.

Each law's weight is multiplied by the evidence that the columns are its quantities. Against them
stands the hypothesis that the base lacks the table's law.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from srframe.laws.base import Quantity, broader_than, shipped_laws
from srframe.laws.binding import MatchedLaw, bind
from srframe.laws.columns import Column, Fit, Vocabulary, shipped_vocabulary
from srframe.laws.labels import is_anonymous
from srframe.laws.words import roots
from srframe.objective.laws import Law, standard_shapes
from srframe.problem.problem import Problem

_MOST_TRUST = 0.6  # However well the names fit, the other tables follow no law of the base.
_UNKNOWN_LAW = 3000.0  # The weight of that hypothesis, on the scale of the laws' weights.
_TOPIC_WORD, _MOST_TOPIC_WORDS, _OWN_SYMBOL, _UNUSUAL = 1.2, 4, 0.4, 0.5
_OTHER_INPUT, _MOST_OTHER_INPUTS = 1.5, 2  # The nats for each input that a law leaves out.
_LEAST_NATS, _LEAST_PROBABILITY, _MOST_LAWS = 2.0, 5e-4, 40
_NAMED, _FAIR, _NAMED_OUTRIGHT = 1.0, 1.3, 3.5  # Scores of a column.
_STANDING_OUT = 3.0  # How much likelier the names must make a curve than it is without them.
_MOST_COLUMNS, _MOST_WAYS, _MOST_TEXT, _MOST_LABELS = 4, 2, 4000, 20
_EMPTY_WORDS = "law equation model curve relation formula rule function plot dependence effect"


class OwnLaw(NamedTuple):
    """A user's law, with the quantities that it relates."""

    law: Law
    quantities: tuple[Quantity, ...]


class _Candidate(NamedTuple):
    nats: float  # The log of its weight, times the evidence.
    law: Law
    columns: dict[str, Column]
    is_clear: bool
    is_specific: bool


def matched_laws(problem: Problem, own: Sequence[OwnLaw] = ()) -> list[MatchedLaw]:
    """The laws that the columns' meanings and units call up, the likeliest first.

    Their probabilities sum to less than one. The rest is that the table follows none of them.
    """
    if is_anonymous(problem):
        return []
    quantities = [quantity for each in own for quantity in each.quantities]
    vocabulary = Vocabulary(quantities) if own else shipped_vocabulary()
    target = Column(problem.target, vocabulary)
    inputs = [
        Column(each, vocabulary)
        for each, spread in zip(problem.inputs, np.ptp(problem.X, axis=0), strict=True)
        if spread and each.name not in problem.indicators
    ]
    topic = _topic_in(problem)
    laws = [("", each.law) for each in own]
    laws += [(field, law) for field, some in shipped_laws().items() for law in some]
    found = [
        candidate
        for field, law in laws
        for candidate in _candidates(law, field, target, inputs, topic)
    ]
    found.sort(key=lambda each: -each.nats)
    total = _UNKNOWN_LAW + sum(math.exp(each.nats) for each in found)
    shares = [_MOST_TRUST * math.exp(each.nats) / total for each in found[:_MOST_LAWS]]
    return [
        bind(each.law, each.columns, problem, share, _may_be_named(each, share))
        for each, share in zip(found, shares, strict=False)
        if share >= _LEAST_PROBABILITY
    ]


def _topic_in(problem: Problem) -> set[str]:
    texts = [problem.description, problem.domain, *problem.group_labels[:_MOST_LABELS]]
    for column in (problem.target, *problem.inputs):
        texts += [column.label, column.description]
    return roots(" ".join(text[:_MOST_TEXT] for text in texts))


def _candidates(
    law: Law, field: str, target: Column, inputs: Sequence[Column], topic: set[str]
) -> Iterator[_Candidate]:
    """The best ways to put columns in place of the law's inputs."""
    of_target = _fit(law, law.target, target)
    if of_target.nats < 0 or len(law.inputs) > len(inputs):
        return
    options = []
    for symbol in law.inputs:
        fits = [(fit, column) for column in inputs if (fit := _fit(law, symbol, column)).nats >= 0]
        options.append(sorted(fits, key=lambda pair: -pair[0].nats)[:_MOST_COLUMNS])
        if not fits:
            return
    ways = [
        (fmean(fit.nats for fit, _ in way), way)
        for way in product(*options)
        if len({column for _, column in way}) == len(way)
    ]
    ways = sorted(ways, key=lambda pair: -pair[0])[:_MOST_WAYS]
    words = min(len(topic & _topic_of(law, field)), _MOST_TOPIC_WORDS)
    left_out = min(len(inputs) - len(law.inputs), _MOST_OTHER_INPUTS)
    for of_inputs, way in ways:
        evidence = of_target.nats + of_inputs + _TOPIC_WORD * words
        if evidence >= _LEAST_NATS:
            columns = dict(zip(law.ports, [target, *(column for _, column in way)], strict=True))
            usual = (columns[s].fit(port.quantities[0]).by_name for s, port in law.ports.items())
            share = 1 / sum(math.exp(other - of_inputs) for other, _ in ways)
            yield _Candidate(
                math.log(law.weight * share) + evidence - _OTHER_INPUT * left_out,
                law,
                columns,
                _is_clear([of_target, *(fit for fit, _ in way)], words),
                words > 0 or min(usual) >= _NAMED_OUTRIGHT,
            )


def _fit(law: Law, symbol: str, column: Column) -> Fit:
    """A law's first quantity is its usual one."""
    usual, *others = map(column.fit, law.ports[symbol].quantities)
    best = max([usual, *(fit._replace(nats=fit.nats - _UNUSUAL) for fit in others)])
    is_own = column.symbol == symbol and best.by_name > 0
    return best._replace(nats=best.nats + _OWN_SYMBOL * is_own)


def _is_clear(fits: Sequence[Fit], topic_words: int) -> bool:
    """Every column is named as its quantity, or units or the topic make up for one that is not."""
    unnamed = [fit for fit in fits if fit.by_name < _NAMED]
    has_units = len(unnamed) < len(fits) and all(fit.nats >= _FAIR for fit in unnamed)
    return has_units or topic_words > len(unnamed)


def _may_be_named(candidate: _Candidate, probability: float) -> bool:
    """A mass that decays need not be leaf litter: a common curve needs more than a fair match."""
    shapes = standard_shapes().laws
    usual = sum(each.weight for each in shapes if each.name == candidate.law.shape)
    stands_out = probability >= _STANDING_OUT * usual / sum(each.weight for each in shapes)
    return candidate.is_clear and (candidate.is_specific or stands_out)


@cache
def _topic_of(law: Law, field: str) -> set[str]:
    """The names of its quantities are left out, for they have been counted as such."""
    names = [port.quantities[0] for port in law.ports.values()]
    names += [kind for name in names for kind in broader_than(name)]
    return roots(f"{law.name} {law.about} {field}") - roots(" ".join([_EMPTY_WORDS, *names]))
