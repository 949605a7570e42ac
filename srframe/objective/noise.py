"""The kinds of noise that a table may have, and how likely each is before the data is seen."""

import math
from typing import NamedTuple

import numpy as np

from srframe.kernels import Rows
from srframe.links import IDENTITY, Kind, Link
from srframe.problem.problem import Problem


class Noise(NamedTuple):
    name: str
    link: Link = IDENTITY
    prior: float = 0.0  # In nats.


def noise_models(problem: Problem, rows: Rows) -> list[Noise]:
    """The models that compete. A loss, weights or errors from the user leave only one."""
    if problem.loss is not None or problem.weights is not None:
        own = (
            "given" if problem.has_errors else "absolute" if problem.weights is None else "weighted"
        )
        return [Noise(own if problem.loss in (None, "squared") else problem.loss, rows.link)]
    y, sizes = rows.y, np.abs(rows.y[rows.y != 0])
    shares = [("absolute", IDENTITY, 0.55)]
    if not np.ptp(y):
        return [Noise("absolute")]
    low, middle = np.quantile(sizes, [0.1, 0.5]).tolist()
    if y.min() >= 0 and (y == np.round(y)).all():
        shares += [("poisson", Link(Kind.POISSON), 0.3)]
    shares += [("square-root", Link(Kind.ROOT, low / 2), 0.06)]
    shares += [("mixed", Link(Kind.ASINH, floor), 0.04) for floor in (middle, low)]
    if y.min() > 0 or y.max() < 0:
        shares += [("relative", Link(Kind.ASINH, 1e-3 * float(sizes.min())), 0.3)]
    else:
        shares += [("mixed", Link(Kind.ASINH, float(sizes.min())), 0.1)]
    return [Noise(name, link, -math.log(share)) for name, link, share in shares]


def extreme_links(problem: Problem, rows: Rows) -> list[Link]:
    """The links under which fits differ most, and between which the other models lie."""
    links = [noise.link for noise in noise_models(problem, rows)]
    sizes = np.abs(rows.y)
    return links[:1] if len(links) == 1 or sizes.max() < 2 * sizes.min() else [links[0], links[-1]]


def may_have_outliers(problem: Problem) -> bool:
    return problem.loss in (None, "absolute", "robust")
