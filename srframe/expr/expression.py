"""The expression tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from srframe.expr.operators import OPERATORS

MAX_NODES = 255
MAX_CONSTANTS = 63
VARYING_EXPONENT_COST = 2.0  # a**b hides an exponential and a logarithm.


class Expression(NamedTuple):
    """An immutable formula: an operator with its arguments, or a leaf.

    The leaves are a `variable`, a fixed `number`, a free `constant` and a template's `hole`.
    Constants with the same name share one value; those with none are independent. A constant's
    value is its start or its fitted value, and a tuple when it differs between groups of rows.

    >>> x = variable("x")
    >>> str(constant(value=2.5) * call("exp", -x) + 1)
    '2.5*exp(-x) + 1'
    """

    op: str
    args: tuple[Expression, ...] = ()
    name: str = ""
    value: Any = None

    def walk(self) -> Iterator[Expression]:
        """Every subtree, arguments before their operator."""
        pending, order = [self], []
        while pending:
            node = pending.pop()
            order.append(node)
            pending += node.args
        return reversed(order)

    def transform(self, change: Callable[[Expression], Expression]) -> Expression:
        """Rebuild the tree with `change` applied to every node, in the order of `walk`."""
        if not self.args:
            return change(self)
        return change(Expression(self.op, tuple([arg.transform(change) for arg in self.args])))

    def with_subtrees(self, subtrees: Mapping[int, Expression]) -> Expression:
        """Replace subtrees by their places in `walk`."""
        places = count()
        return self.transform(lambda node: subtrees.get(next(places), node))

    def substitute(self, replacements: Mapping[str, Expression]) -> Expression:
        """Replace variables and named constants."""
        return self.transform(lambda node: replacements.get(node.name, node))

    @property
    def size(self) -> int:
        """The number of nodes."""
        nodes = [self]
        for node in nodes:
            nodes += node.args
        return len(nodes)

    @property
    def depth(self) -> int:
        """The number of levels: 1 for a leaf."""
        return 1 + max((arg.depth for arg in self.args), default=0)

    @property
    def cost(self) -> float:
        """The size, with rarer operators counting for more."""
        if not self.args:
            return 1.0
        is_tower = self.op == "pow" and self.args[1].op not in ("number", "constant")
        own = OPERATORS[self.op].cost + is_tower * VARYING_EXPONENT_COST
        return own + sum([arg.cost for arg in self.args])

    @property
    def variables(self) -> frozenset[str]:
        """The names of the inputs that it uses."""
        return frozenset([node.name for node in self.walk() if node.op == "variable"])

    @property
    def operators(self) -> frozenset[str]:
        return frozenset([node.op for node in self.walk() if node.args])

    @property
    def constants(self) -> tuple[Expression, ...]:
        """The free constants from left to right, each name once."""
        leaves = (node for node in self.walk() if node.op == "constant")
        return tuple({leaf.name or place: leaf for place, leaf in enumerate(leaves)}.values())

    def with_values(self, values: Iterable[Any]) -> Expression:
        """The same form with new values, in the order of `constants`."""
        remaining, named = iter(values), dict[str, Any]()

        def assign(node: Expression) -> Expression:
            if node.op != "constant":
                return node
            if not node.name or node.name not in named:
                named[node.name] = next(remaining)
            return constant(node.name, named[node.name])

        return self.transform(assign)

    def __repr__(self) -> str:
        return f"Expression({str(self)!r})"

    def __add__(self, other: Operand) -> Expression:  # type: ignore[override]
        return call("add", self, other)

    def __radd__(self, other: Operand) -> Expression:
        return call("add", other, self)

    def __sub__(self, other: Operand) -> Expression:
        return call("sub", self, other)

    def __rsub__(self, other: Operand) -> Expression:
        return call("sub", other, self)

    def __mul__(self, other: Operand) -> Expression:  # type: ignore[override]
        return call("mul", self, other)

    def __rmul__(self, other: Operand) -> Expression:  # type: ignore[override]
        return call("mul", other, self)

    def __truediv__(self, other: Operand) -> Expression:
        return call("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expression:
        return call("div", other, self)

    def __pow__(self, other: Operand) -> Expression:
        return call("pow", self, other)

    def __rpow__(self, other: Operand) -> Expression:
        return call("pow", other, self)

    def __neg__(self) -> Expression:
        return call("neg", self)


# Without this NumPy's scalars would treat an expression as a sequence.
Expression.__array_ufunc__ = None  # type: ignore[attr-defined]
Operand = Expression | float
HOLE = Expression("hole")


def variable(name: str) -> Expression:
    """An input, by its name in `problem.names`."""
    return Expression("variable", (), name)


def number(value: float) -> Expression:
    """A fixed number."""
    return Expression("number", (), "", float(value))


def constant(name: str = "", value: Any = None) -> Expression:
    """A free constant. Without a value, its start comes from the data."""
    if value is not None and type(value) is not float:
        value = tuple(map(float, value)) if isinstance(value, Iterable) else float(value)
    return Expression("constant", (), name, value)


def call(op: str, *args: Operand) -> Expression:
    """An operator applied to its arguments. `+ - * / **` also work on expressions."""
    return Expression(op, tuple([a if isinstance(a, Expression) else number(a) for a in args]))


def is_numeric(node: Expression) -> bool:
    """Whether the node is a number, or a constant with one known value."""
    return isinstance(node.value, float)


def to_data(expression: Expression) -> list[Any]:
    """The tree as JSON values, with nothing lost."""
    if expression.args:
        return [expression.op, *map(to_data, expression.args)]
    return [expression.op, expression.name, expression.value]


def from_data(data: list[Any]) -> Expression:
    op, *rest = data
    if op in OPERATORS:
        return Expression(op, tuple(map(from_data, rest)))
    return constant(*rest)._replace(op=op)
