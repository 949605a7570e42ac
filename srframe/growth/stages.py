"""Forms that linear algebra finds in milliseconds: power laws and rational functions."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import combinations_with_replacement, product

import numpy as np

from srframe.expr import Expression, call, constant, number
from srframe.growth.monomials import power_law
from srframe.kernels.rows import typical_size

_NULL = 1e-13  # The relative singular value under which columns are dependent.
_CLIFF = 1e-9  # The one before must be above this, or the form is only a good approximation.
_MOST_COLUMNS = 100
_MOST_DEGREE = 9
_MOST_TERMS = 16
_TRANSFORMS: list[
    tuple[Callable[[np.ndarray], np.ndarray], Callable[[Expression], Expression], int]
] = [
    (np.positive, lambda ratio: ratio, _MOST_DEGREE),
    (np.square, lambda ratio: constant() * call("sqrt", ratio), 4),
]


def power_laws(atoms: Sequence[Expression], values: np.ndarray, y: np.ndarray) -> list[Expression]:
    """The fit of log|y| to the atoms' logarithms: with rounded exponents, and with free ones."""
    exponents = power_law(values, y)
    if not exponents.any():
        return []
    with np.errstate(all="ignore"):
        logs = np.log(np.abs(values))
    shares = np.abs(exponents) * np.ma.masked_invalid(logs).std(axis=0).filled(0.0)
    strongest = np.sort(np.argsort(-shares)[:12])
    laws = []
    for parts in (2, 0):
        law = constant()
        for place in strongest[shares[strongest] > 1e-3 * shares.max()]:
            base, exponent = atoms[place], float(exponents[place])
            step = parts if values[:, place].min() >= 0 else 1
            if not step:
                law = law * base ** constant(value=exponent)
            elif exponent := round(exponent * step) / step:
                law = _times_power(law, base, exponent)
        laws.append(law)
    return laws


def _times_power(law: Expression, base: Expression, exponent: float) -> Expression:
    if exponent == -1:
        return law / base
    return law * (base if exponent == 1 else base ** number(exponent))


def rational_forms(
    atoms: Sequence[Expression], values: np.ndarray, y: np.ndarray
) -> list[Expression]:
    """P/Q or its root, if y*Q = P or y*y*Q = P holds exactly for polynomials of low degree."""
    units = np.array([typical_size(column) for column in values.T])
    scaled, unit = values / units, typical_size(y)
    for transform, undo, degree in _TRANSFORMS:
        target, top_unit = transform(y / unit), float(transform(np.float64(unit)))  # type: ignore[arg-type]
        if found := _null_ratio(scaled, target, degree):
            top, bottom = (
                _polynomial(atoms, units, *side)
                for side in zip(found, (top_unit, 1.0), strict=True)
            )
            return [undo(top / bottom)]
    return []


Powers = tuple[int, ...]


def _null_ratio(
    values: np.ndarray, target: np.ndarray, most: int
) -> tuple[dict[Powers, float], dict[Powers, float]] | None:
    for monomials in _bases(values.shape[1], most, min(_MOST_COLUMNS, 2 * len(target) // 3)):
        terms = np.prod(values[:, None, :] ** np.array(monomials), axis=2)
        # Simple columns come first, so the first dependent one gives the lowest form.
        columns = np.stack([terms, -target[:, None] * terms], axis=2).reshape(len(target), -1)
        columns = columns / np.abs(columns).max(axis=1, keepdims=True)
        norms = np.linalg.norm(columns, axis=0)
        if not (np.isfinite(norms).all() and norms.all()):
            return None
        triangle = np.asarray(np.linalg.qr(columns / norms, mode="r"))
        novelty = np.abs(np.diag(triangle))
        last = int(np.argmax(novelty < _CLIFF))
        if not novelty[last] < _NULL:
            continue
        null = np.append(np.linalg.solve(triangle[:last, :last], -triangle[:last, last]), 1.0)
        used = np.flatnonzero(np.abs(null) > 1e-7 * np.abs(null).max())
        top, bottom = (
            {monomials[k // 2]: null[k] / norms[k] for k in used if k % 2 == side}
            for side in (0, 1)
        )
        if top and bottom and len(used) <= _MOST_TERMS:
            return top, bottom
    return None


def _bases(count: int, most: int, room: int) -> Iterator[list[Powers]]:
    """Monomials, lowest first: up to a total degree, then with a cap on each input's power."""
    by_degree: list[Powers] = []
    for degree in range(most + 1):
        layer = [
            tuple(map(picks.count, range(count)))
            for picks in combinations_with_replacement(range(count), degree)
        ]
        if 2 * (len(by_degree) + len(layer)) > room:
            break
        by_degree += layer
    if len(by_degree) > 1:
        yield by_degree
    for cap in (2, 1):
        if count > 2 and 2 * (cap + 1) ** count <= room:
            yield sorted(product(range(cap + 1), repeat=count), key=sum)


def _polynomial(
    atoms: Sequence[Expression], units: np.ndarray, terms: dict[Powers, float], scale: float
) -> Expression:
    def term(powers: Powers, coefficient: float) -> Expression:
        factors = [atom for atom, power in zip(atoms, powers, strict=True) for _ in range(power)]
        return reduce(
            Expression.__mul__,
            factors,
            constant(value=scale * coefficient / np.prod(units ** np.array(powers))),
        )

    return reduce(Expression.__add__, (term(*entry) for entry in terms.items()))
