"""The canonical form: a formula as a sum of products of powers, and back to a short tree."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache, reduce

from srframe.expr.definitions import written_out
from srframe.expr.evaluation import evaluate
from srframe.expr.expression import Expression, call, constant, is_numeric, number, to_data
from srframe.expr.operators import OPERATORS
from srframe.expr.printing import name_constants

Monomial = tuple[tuple[Expression, float], ...]  # Sorted (base, exponent) pairs.
Terms = dict[Monomial, float]  # Each monomial's coefficient; the monomial () is 1.

ROUNDING = 1e-13
_REMEMBERED = 4096  # Subtrees. Without them, nested sums are converted again at every level.
_CANCELLED = 1e-14
_MAX_REPEATS = 8  # The highest power that is written as a product when pow is not allowed.


def canonical(expression: Expression) -> Expression:
    """One tree for all orders and groupings of the same sums and products."""
    return Algebra().simplify(expression)


def form_of(expression: Expression) -> Expression:
    """Equal for formulas that differ only in their constants' values or their operands' order."""

    def plain(node: Expression) -> Expression:
        if node.op in ("add", "mul"):
            return node._replace(args=tuple(sorted(node.args, key=lambda arg: repr(to_data(arg)))))
        return constant(node.name) if node.op == "constant" else node

    return expression.transform(plain)


def is_plain(value: float) -> bool:
    """Whether the value is a small fraction, which is taken as exact rather than as fitted."""
    return abs(value) <= 16 and ((4 * value).is_integer() or (3 * value).is_integer())


def scalar(value: float) -> Expression:
    return number(value) if is_plain(value) else constant(value=value)


def _rounded(value: float) -> float:
    """Remove rounding error from a value that is a small fraction."""
    if not 0.05 < abs(value) <= 16:
        return value
    nearest = round(12 * value) / 12
    return nearest if abs(nearest - value) <= ROUNDING * abs(value) else value


class Algebra:
    """Rewrites formulas using only `operators`, given which variables are positive.

    Constants with a value and no name are merged like numbers. Other constants are symbols.
    """

    def __init__(
        self, operators: Collection[str] | None = None, positive: Collection[str] = ()
    ) -> None:
        self.operators = frozenset(OPERATORS if operators is None else operators)
        if "sub" in self.operators:
            self.operators |= {"neg"}
        self.positive = frozenset(positive)
        self._known: dict[Expression, Terms] = {}

    def simplify(self, expression: Expression) -> Expression:
        """The canonical form, or the formula as it is where that form cannot be written."""
        try:
            result = self.tree(self.terms(written_out(name_constants(expression))))
        except ArithmeticError:
            return expression
        allowed = self.operators | written_out(expression).operators
        return result if result.operators <= allowed else expression

    # From a tree to terms.

    def terms(self, node: Expression) -> Terms:
        """Callers share the result, and must not change it."""
        if (known := self._known.get(node)) is None:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            known = self._known[node] = self._convert(node)
        return known

    def _convert(self, node: Expression) -> Terms:
        if not node.args:
            if is_numeric(node) and not node.name:
                return {(): _rounded(node.value)} if node.value else {}
            return {((node, 1.0),): 1.0}
        first, last = self.terms(node.args[0]), self.terms(node.args[1]) if node.args[1:] else {}
        match node.op:
            case "add":
                return self.add(first, last)
            case "sub":
                return self.add(first, self.scale(last, -1))
            case "neg":
                return self.scale(first, -1)
            case "mul":
                return self.multiply(first, last)
            case "div":
                return self.multiply(first, self.power(last, -1))
            case "sqrt":
                return self.power(first, 0.5)
            case "pow":
                return self._general_power(first, last)
        if len(node.args) == 2:
            return {((call(node.op, self.tree(first), self.tree(last)), 1.0),): 1.0}
        return self.apply(node.op, first)

    def add(self, first: Terms, second: Terms) -> Terms:
        total = dict(first)
        for monomial, coefficient in second.items():
            total[monomial] = _rounded(total.get(monomial, 0.0) + coefficient)
            if abs(total[monomial]) <= _CANCELLED * abs(coefficient):
                del total[monomial]
        return total

    def scale(self, terms: Terms, factor: float) -> Terms:
        scaled = {monomial: _rounded(value * factor) for monomial, value in terms.items()}
        if not all(0 < abs(value) < math.inf for value in scaled.values()):
            raise OverflowError
        return scaled

    def multiply(self, first: Terms, second: Terms) -> Terms:
        """The product, with sums kept as factors unless they are only scaled."""
        if not first or not second:
            return {}
        for one, other in ((first, second), (second, first)):
            if set(one) == {()}:
                return self.scale(other, one[()])
        (left, a), (right, b) = self._as_product(first), self._as_product(second)
        return self.product([*left, *right], a * b)

    def power(self, terms: Terms, exponent: float) -> Terms:
        if exponent == 1 or (not terms and exponent > 0):
            return terms
        if not terms:
            raise ZeroDivisionError
        is_whole = float(exponent).is_integer()
        factors, coefficient = self._as_product(terms, keep_sign=not is_whole)
        # A fractional power is only spread over the factors that cannot be negative.
        spread = [(b, e) for b, e in factors if is_whole or self.is_positive(b) or e % 1]
        rest = tuple(factor for factor in factors if factor not in spread)
        powers = [(base, own * exponent) for base, own in spread]
        is_square = len(rest) == 1 and rest[0][1] % 2 == 0 and coefficient > 0
        if is_square and rest[0][1] * exponent % 2 == 0:
            powers.append((rest[0][0], rest[0][1] * exponent))
        elif is_square and "abs" in self.operators:
            powers.append((call("abs", rest[0][0]), rest[0][1] * exponent))
        elif not is_whole and (rest or coefficient < 0):
            if not rest:
                raise ArithmeticError
            powers.append((self.tree(self.product(rest, math.copysign(1, coefficient))), exponent))
            coefficient = abs(coefficient)
        return self.product(powers, coefficient**exponent)

    def product(self, factors: Iterable[tuple[Expression, float]], coefficient: float) -> Terms:
        """Collect equal bases, and all exponentials into one."""
        exponents: dict[Expression, float] = {}
        for base, exponent in factors:
            total = _rounded(exponents.get(base, 0.0) + exponent)
            exponents[base] = total if abs(total) > ROUNDING else 0.0
        exponentials = {b: e for b, e in exponents.items() if b.op == "exp" and e}
        rest = tuple(
            sorted((f for f in exponents.items() if f[1] and f[0].op != "exp"), key=_order)
        )
        if list(exponentials.values()) in ([], [1.0]):
            rest = tuple(sorted([*rest, *exponentials.items()], key=_order))
            if len(rest) == 1 and rest[0][1] == 1 and rest[0][0].op in ("add", "sub"):
                return self.scale(self.terms(rest[0][0]), coefficient)
            return self.scale({rest: 1.0}, coefficient)
        arguments = (self.scale(self.terms(b.args[0]), e) for b, e in exponentials.items())
        return self.multiply({rest: coefficient}, self.apply("exp", reduce(self.add, arguments)))

    def apply(self, op: str, argument: Terms) -> Terms:
        """A function of one argument, with the identities that always shorten it."""
        if set(argument) <= {()}:
            value = float(evaluate(call(op, argument.get((), 0.0)), {}))
            return self.scale({(): 1.0}, value) if value else {}
        if op == "exp":
            return self._exponential(argument)
        inner = self.tree(argument)
        if op == "abs" and self.is_positive(inner):
            return argument
        # asin(sin(u)) and its like equal u on a part of the line only.
        if inner.op == OPERATORS[op].inverse and op in ("log", "sin", "cos", "tan"):
            return self.terms(inner.args[0])
        if op in ("sin", "cos") and () in argument:
            quarters = argument[()] / (math.pi / 2) + (op == "cos")
            if abs(quarters - round(quarters)) < 1e-12:
                turn = round(quarters) % 4
                wave = self.apply(
                    "cos" if turn % 2 else "sin", {m: c for m, c in argument.items() if m}
                )
                if self.tree(wave).operators <= self.operators:
                    return self.scale(wave, -1 if turn > 1 else 1)
        parity = OPERATORS[op].parity
        if parity and argument[min(argument, key=_term_order)] < 0:
            return {((call(op, self.tree(self.scale(argument, -1))), 1.0),): float(parity)}
        return {((call(op, inner), 1.0),): 1.0}

    def _exponential(self, argument: Terms) -> Terms:
        result: Terms = {(): 1.0}
        rest: Terms = {}
        for monomial, coefficient in argument.items():
            if not monomial and abs(coefficient) < 200:
                result = self.scale(result, math.exp(coefficient))
            elif len(monomial) == 1 and (monomial[0][0].op, monomial[0][1]) == ("log", 1):
                result = self.multiply(
                    result, self.power(self.terms(monomial[0][0].args[0]), coefficient)
                )
            else:
                rest[monomial] = coefficient
        if not rest:
            return result
        return self.multiply(result, {((call("exp", self.tree(rest)), 1.0),): 1.0})

    def _general_power(self, base: Terms, exponent: Terms) -> Terms:
        if set(exponent) <= {()}:
            return self.power(base, exponent.get((), 0.0))
        if (
            set(base) == {()}
            and base[()] > 0
            and not is_plain(base[()])
            and "exp" in self.operators
        ):
            return self.apply("exp", self.scale(exponent, math.log(base[()])))
        return {((self.tree(base) ** self.tree(exponent), 1.0),): 1.0}

    def _as_product(self, terms: Terms, keep_sign: bool = False) -> tuple[Monomial, float]:
        """A sum becomes one factor, scaled so that as many coefficients as possible are 1."""
        if len(terms) == 1:
            return next(iter(terms.items()))
        ordered = sorted(terms, key=_term_order)
        sizes = Counter(f"{abs(terms[monomial]):.11e}" for monomial in ordered if monomial)
        commonest = sizes.most_common(1)[0][0]
        unit = next(terms[m] for m in ordered if m and f"{abs(terms[m]):.11e}" == commonest)
        if keep_sign:
            unit = abs(unit)
        return ((self.tree(self.scale(terms, 1 / unit)), 1.0),), unit

    def is_positive(self, node: Expression) -> bool:
        if node.op in ("add", "mul", "div"):
            return all(map(self.is_positive, node.args))
        if node.op == "pow":
            return self.is_positive(node.args[0])
        if is_numeric(node):
            return node.value > 0
        return node.op in ("exp", "sqrt", "abs", "cosh") or node.name in self.positive

    # From terms to a tree.

    def tree(self, terms: Terms) -> Expression:
        if not terms:
            return number(0)
        shared = abs(next(iter(terms.values())))
        if (
            len(terms) > 1
            and () not in terms
            and shared != 1
            and all(math.isclose(abs(value), shared, rel_tol=ROUNDING) for value in terms.values())
        ):
            return self._product_tree(*self._as_product(terms))
        can_subtract = "sub" in self.operators
        ordered = sorted(terms, key=lambda m: (can_subtract and terms[m] < 0, _term_order(m)))
        result = self._product_tree(ordered[0], terms[ordered[0]])
        for monomial in ordered[1:]:
            if can_subtract and terms[monomial] < 0:
                result = result - self._product_tree(monomial, -terms[monomial])
            else:
                result = result + self._product_tree(monomial, terms[monomial])
        return result

    def _product_tree(self, monomial: Monomial, coefficient: float) -> Expression:
        factors = list(monomial)
        for place, (base, exponent) in enumerate(factors):
            if coefficient < 0 and base.op == "sub" and exponent % 2 == 1:
                factors[place] = self.tree(self.scale(self.terms(base), -1)), exponent
                coefficient = -coefficient
        above, below = [], []
        for base, exponent in self._under_shared_roots(factors):
            if exponent < 0 and "div" in self.operators:
                below.append(self._power_tree(base, -exponent))
            else:
                above.append(self._power_tree(base, exponent))
        divisor = _rounded(1 / coefficient)
        if (
            above
            and divisor > 1
            and is_plain(divisor)
            and divisor.is_integer()
            and "div" in self.operators
        ):
            below.insert(0, number(divisor))
        elif coefficient == -1 and above and "neg" in self.operators:
            above[0] = -above[0]
        elif coefficient != 1 or not above:
            above.insert(0, scalar(coefficient))
        top = reduce(Expression.__mul__, above)
        return top / reduce(Expression.__mul__, below) if below else top

    def _under_shared_roots(
        self, factors: list[tuple[Expression, float]]
    ) -> list[tuple[Expression, float]]:
        """Write a**p * b**p / c**p as (a*b/c)**p where p is a fraction and the bases are leaves."""
        families: dict[object, list[tuple[Expression, float]]] = {}
        for place, (base, exponent) in enumerate(factors):
            shares = exponent % 1 and base.name in self.positive
            families.setdefault(f"{abs(exponent):.11e}" if shares else place, []).append(
                (base, exponent)
            )
        merged = []
        for family in families.values():
            lead = max(exponent for _, exponent in family)
            signs = tuple((base, math.copysign(1, exponent / lead)) for base, exponent in family)
            merged.append((self._product_tree(signs, 1.0), lead) if family[1:] else family[0])
        return merged

    def _power_tree(self, base: Expression, exponent: float) -> Expression:
        if exponent == 1:
            return base
        if exponent == 0.5 and "sqrt" in self.operators:
            return call("sqrt", base)
        if (
            self.operators.isdisjoint(("pow", "square"))
            and 0 < exponent <= _MAX_REPEATS
            and exponent * 2 % 1 == 0
        ):
            factors = [base] * int(exponent) + [call("sqrt", base)] * (exponent % 1 > 0)
            return reduce(Expression.__mul__, factors)
        return base ** scalar(exponent)


def _order(factor: tuple[Expression, float]) -> tuple[bool, bool, str, float]:
    base, exponent = factor
    return bool(base.args), base.op != "constant", base.name or _signature(base), exponent


@lru_cache(_REMEMBERED)
def _signature(node: Expression) -> str:
    return "".join(map(_signature, node.args)) + f"{node.op}{node.name or node.value}"


def _term_order(monomial: Monomial) -> tuple[bool, list[tuple[bool, bool, str, float]]]:
    """Higher powers first and the constant term last."""
    return not monomial, [_order((base, -exponent)) for base, exponent in monomial]
