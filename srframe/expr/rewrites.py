"""Equal forms of a formula: expanded, factored, or regrouped."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import permutations

from srframe.expr.algebra import Algebra, Monomial, Terms
from srframe.expr.expression import Expression

_MOST_TERMS = 40
_SUMS = ("add", "sub")
_PRODUCTS = ("mul", "div", "pow", "sqrt", "neg")


def rewrites(algebra: Algebra, expression: Expression) -> list[Callable[[], Expression]]:
    """For each rewrite of one sum or product in a canonical form, a function that does it."""

    def rewrite(part: Expression, rule: Callable[[], Terms]) -> Expression:
        try:
            new = algebra.tree(rule())
        except ArithmeticError:
            return expression
        return algebra.simplify(expression.transform(lambda node: new if node == part else node))

    found: list[Callable[[], Expression]] = []
    for part in _chains(expression, ""):
        try:
            rules = list(_rules(algebra, algebra.terms(part)))
        except ArithmeticError:
            continue
        found += [partial(rewrite, part, rule) for rule in rules]
    return found


def _chains(node: Expression, above: str) -> Iterator[Expression]:
    """The sums, and the products that are not a part of one."""
    if (node.op in _SUMS and above not in _SUMS) or (
        node.op in _PRODUCTS and above not in _PRODUCTS
    ):
        yield node
    for arg in node.args:
        yield from _chains(arg, node.op)


def _rules(algebra: Algebra, terms: Terms) -> Iterator[Callable[[], Terms]]:
    if any(
        base.op in _SUMS and power in range(1, 5) for monomial in terms for base, power in monomial
    ):
        yield partial(_expanded, algebra, terms)
    if len(terms) == 1:
        (monomial,) = terms
        for place, (base, power) in enumerate(monomial):
            if base.op in _SUMS:
                for inside in algebra.terms(base):
                    if inside:
                        yield partial(_rescaled_sum, algebra, terms, place, inside)
                if outside := tuple((b, -p / power) for b, p in monomial if b.op not in _SUMS):
                    yield partial(_rescaled_sum, algebra, terms, place, outside)
                    for factor in outside if outside[1:] else ():
                        yield partial(_rescaled_sum, algebra, terms, place, (factor,))
            for inside in algebra.terms(base.args[0]) if base.op == "exp" else ():
                for logarithm in (b for b, p in inside if b.op == "log" and p == 1):
                    yield partial(_log_as_base, algebra, terms, inside, logarithm, base)
            if base.op == "log" and len(inside_log := algebra.terms(base.args[0])) == 1:
                yield partial(_log_split, algebra, terms, place, inside_log)
        return
    for monomial in terms:
        for place, (base, power) in enumerate(monomial):
            if base.op in _SUMS and power == -1 and "exp" in base.operators:
                yield partial(_logistic_as_tanh, algebra, terms, monomial, place)
    bases = [base for monomial in terms for base, _ in monomial]
    for base in dict.fromkeys(bases):
        if bases.count(base) > 1:
            yield partial(_factored, algebra, terms, base)
    if any(power < 0 for monomial in terms for _, power in monomial):
        yield partial(_over_one_line, algebra, terms)
    for first, second in permutations(terms, 2):
        if (
            first
            and all(power % 2 == 0 for _, power in first)
            and all(dict(second).get(b) == p / 2 for b, p in first)
        ):
            yield partial(_square_completed, algebra, terms, first, second)
        if (
            len(first) == len(second) == 1
            and first[0][0].op == second[0][0].op == "log"
            and first[0][1] == second[0][1] == 1
            and terms[first] > 0
        ):
            yield partial(_logs_joined, algebra, terms, first, second)


def _times(algebra: Algebra, terms: Terms, factors: Monomial, power: float = 1.0) -> Terms:
    """Multiply each term on its own."""
    scaled = [(base, own * power) for base, own in factors]
    products = (algebra.product([*monomial, *scaled], value) for monomial, value in terms.items())
    return reduce(algebra.add, products, {})


def _expanded(algebra: Algebra, terms: Terms) -> Terms:
    total: Terms = {}
    for monomial, value in terms.items():
        sums = [
            (base, power) for base, power in monomial if base.op in _SUMS and power in range(1, 5)
        ]
        product = {tuple(factor for factor in monomial if factor not in sums): value}
        for base, power in sums:
            inside = algebra.terms(base)
            for _ in range(int(power)):
                parts = (algebra.scale(_times(algebra, product, m), c) for m, c in inside.items())
                product = reduce(algebra.add, parts)
                if len(product) > _MOST_TERMS:
                    raise OverflowError
        total = algebra.add(total, product)
    return total


def _rescaled_sum(algebra: Algebra, terms: Terms, place: int, factors: Monomial) -> Terms:
    """Divide one sum in a product by some factors, and put them outside it."""
    ((monomial, value),) = terms.items()
    base, power = monomial[place]
    signed = [own for factor, own in factors if not algebra.is_positive(factor)]
    if any(own % (2 if power % 1 else 1) for own in signed):  # It would take a root of those.
        raise ArithmeticError
    inside = algebra.power(_times(algebra, algebra.terms(base), factors, -1), power)
    outside = algebra.power(algebra.product(factors, 1.0), power)
    rest = algebra.product(monomial[:place] + monomial[place + 1 :], value)
    return algebra.multiply(algebra.multiply(rest, outside), inside)


def _with_common_factors(algebra: Algebra, terms: Terms, common: Monomial) -> Terms:
    return algebra.multiply(algebra.product(common, 1.0), _times(algebra, terms, common, -1))


def _factored(algebra: Algebra, terms: Terms, base: Expression) -> Terms:
    """Take what they have in common out of the terms that hold `base`."""
    holders = {m: value for m, value in terms.items() if base in dict(m)}
    common = []
    for shared, _ in next(iter(holders)):
        powers = [dict(monomial).get(shared, 0.0) for monomial in holders]
        if min(powers) * max(powers) > 0:
            common.append((shared, min(powers, key=abs)))
    rest = {m: value for m, value in terms.items() if m not in holders}
    return algebra.add(rest, _with_common_factors(algebra, holders, tuple(common)))


def _over_one_line(algebra: Algebra, terms: Terms) -> Terms:
    lowest: dict[Expression, float] = {}
    for base, power in (factor for monomial in terms for factor in monomial if factor[1] < 0):
        lowest[base] = min(power, lowest.get(base, 0.0))
    common = tuple(lowest.items())
    top = _expanded(algebra, _times(algebra, terms, common, -1))
    return algebra.multiply(algebra.product(common, 1.0), top)


def _square_completed(algebra: Algebra, terms: Terms, square: Monomial, cross: Monomial) -> Terms:
    """a*m**2 + b*m*n as a*(m + b*n/(2*a))**2 less the square of n."""
    root = tuple((base, power / 2) for base, power in square)
    shift = _times(algebra, {cross: terms[cross] / (2 * terms[square])}, root, -1)
    whole = algebra.power(algebra.add(algebra.product(root, 1.0), shift), 2)
    change = algebra.add(whole, algebra.scale(algebra.power(shift, 2), -1))
    rest = {m: value for m, value in terms.items() if m not in (square, cross)}
    return algebra.add(rest, algebra.scale(change, terms[square]))


def _logs_joined(algebra: Algebra, terms: Terms, first: Monomial, second: Monomial) -> Terms:
    raised = algebra.power(algebra.terms(second[0][0].args[0]), terms[second] / terms[first])
    joined = algebra.apply("log", algebra.multiply(algebra.terms(first[0][0].args[0]), raised))
    rest = {m: value for m, value in terms.items() if m not in (first, second)}
    return algebra.add(rest, algebra.scale(joined, terms[first]))


def _log_as_base(
    algebra: Algebra, terms: Terms, inside: Monomial, logarithm: Expression, exponential: Expression
) -> Terms:
    """exp(m*log(u) + rest) as u**m * exp(rest)."""
    term = {inside: algebra.terms(exponential.args[0])[inside]}
    exponent = algebra.tree(_times(algebra, term, ((logarithm, 1.0),), -1))
    without = algebra.multiply(terms, algebra.apply("exp", algebra.scale(term, -1)))
    return algebra.multiply(without, algebra.terms(logarithm.args[0] ** exponent))


def _logistic_as_tanh(algebra: Algebra, terms: Terms, monomial: Monomial, place: int) -> Terms:
    """1/(k + k*exp(u)) as (1 - tanh(u/2))/(2*k)."""
    below = algebra.terms(monomial[place][0])
    (size, *others), (factors, *_) = below.values(), filter(None, below)
    if () not in below or others != [size] or [(b.op, p) for b, p in factors] != [("exp", 1)]:
        raise ArithmeticError
    tanh = algebra.apply("tanh", algebra.scale(algebra.terms(factors[0][0].args[0]), 0.5))
    rest = algebra.product(monomial[:place] + monomial[place + 1 :], terms[monomial] / (2 * size))
    change = algebra.add(rest, algebra.scale(algebra.multiply(rest, tanh), -1))
    return algebra.add({m: value for m, value in terms.items() if m != monomial}, change)


def _log_split(algebra: Algebra, terms: Terms, place: int, argument: Terms) -> Terms:
    """log(c*u**p*w**q) as p*log(u*w**(q/p)) + log(c)."""
    ((monomial, value),), ((inside, scale),) = terms.items(), argument.items()
    if scale < 0 or not inside or not all(algebra.is_positive(base) for base, _ in inside):
        raise ArithmeticError
    lead = inside[0][1]
    core = algebra.apply(
        "log", algebra.product([(base, power / lead) for base, power in inside], 1.0)
    )
    split = algebra.add(algebra.scale(core, lead), algebra.apply("log", {(): scale}))
    rest = algebra.product(monomial[:place] + monomial[place + 1 :], value)
    return algebra.multiply(rest, algebra.power(split, monomial[place][1]))
