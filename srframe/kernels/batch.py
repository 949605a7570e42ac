"""A batch of expressions: flat arrays inside, a sequence of expressions outside."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr import OPERATORS, Expression, constant, number, variable
from srframe.expr.expression import VARYING_EXPONENT_COST
from srframe.kernels.effort import Effort
from srframe.kernels.encoding import Symbols, encode
from srframe.kernels.nodes import (
    CONSTANT,
    FIRST_OPERATOR,
    NODE,
    NUMBER,
    PER_GROUP,
    POW,
    VARIABLE,
    arities,
    code_names,
    form_keys,
    gather,
    parents,
)
from srframe.kernels.rows import Rows


@dataclass(frozen=True, eq=False)
class Batch:
    """Expression i is `nodes[offsets[i]:offsets[i + 1]]`, in postfix order.

    `rows` are the rows to fit it on. A Proposer may leave them to the engine.
    `group_values` has a row for each node and a column for each group, after a grouped fit.
    `effort` tells `Calibrator.polish` that less than full convergence will do.
    """

    nodes: np.ndarray
    offsets: np.ndarray
    symbols: Symbols
    rows: Rows = None  # type: ignore[assignment]
    group_values: np.ndarray | None = None
    effort: Effort | None = None

    @classmethod
    def of(cls, expressions: Iterable[Expression], symbols: Symbols, scoped: bool = False) -> Batch:
        """`symbols` is `problem.symbols`. If `scoped`, groups share a constant with one value."""
        nodes, offsets, group_values = encode(expressions, symbols, scoped)
        return cls(nodes, offsets, symbols, group_values=group_values)

    @classmethod
    def from_sizes(cls, nodes: np.ndarray, sizes: Any, symbols: Symbols) -> Batch:
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return cls(nodes, offsets, symbols)

    @classmethod
    def join(cls, batches: Sequence[Batch]) -> Batch:
        """One batch of all the expressions, on the rows of the first."""
        nodes = join_nodes([batch.nodes for batch in batches])
        sizes = np.concatenate([batch.sizes for batch in batches])
        joined = cls.from_sizes(nodes, sizes, batches[0].symbols).on(batches[0].rows)
        widths = [b.group_values.shape[1] for b in batches if b.group_values is not None]
        if not widths:
            return joined
        return replace(
            joined, group_values=np.vstack([b.values_by_group(widths[0]) for b in batches])
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Expression]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, item: int) -> Expression:
        item = range(len(self))[item]
        start, names, declared = self.offsets[item], code_names(), self.symbols.constants
        records = self.nodes[start : self.offsets[item + 1]].tolist()
        stack: list[Expression] = []
        for place, (code, _, scope, index, value) in enumerate(records):
            if code >= FIRST_OPERATOR:
                arity = OPERATORS[names[code]].arity
                stack[-arity:] = [Expression(names[code], tuple(stack[-arity:]))]
            elif code == VARIABLE:
                stack.append(variable(self.symbols.variables[index]))
            elif code == NUMBER:
                stack.append(number(value))
            else:
                name = declared[index].name if 0 <= index < len(declared) else ""
                if (
                    index >= len(declared)
                    and sum(r[0] == code and r[3] == index for r in records) > 1
                ):
                    name = self._spare_name(index)
                own = None if self.group_values is None else self.group_values[start + place]
                if own is not None and (scope == PER_GROUP or np.ptp(own) > 0):
                    stack.append(constant(name, own))
                else:
                    stack.append(constant(name, None if math.isnan(value) else value))
        return stack[0]

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each expression's number of nodes."""
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def keys(self) -> np.ndarray:
        """A uint64 for each expression's form and the rows that it is fitted on."""
        return self._hashed()[0]

    @property
    def subtree_keys(self) -> np.ndarray:
        """A uint64 for the form of the subtree at each node."""
        return self._hashed()[1]

    def _hashed(self) -> tuple[np.ndarray, np.ndarray]:
        salt = 0 if self.rows is None else self.rows.key
        return form_keys(self.nodes, self.offsets, arities(), self.sizes.max(initial=0), salt)

    @cached_property
    def parents(self) -> np.ndarray:
        """The place in `nodes` of each node's operator; -1 for a root."""
        return parents(self.nodes, arities())

    @cached_property
    def constant_counts(self) -> np.ndarray:
        """The number of constant leaves in each expression."""
        return self.sum_nodes(self.nodes["code"] == CONSTANT)

    @cached_property
    def costs(self) -> np.ndarray:
        """`Expression.cost` of each expression."""
        by_code = np.array([1.0] * FIRST_OPERATOR + [entry.cost for entry in OPERATORS.values()])
        codes = self.nodes["code"]
        costs = by_code[codes]
        costs[1:] += VARYING_EXPONENT_COST * ((codes[1:] == POW) & (codes[:-1] > CONSTANT))
        return self.sum_nodes(costs)

    def sum_nodes(self, values: np.ndarray) -> np.ndarray:
        """Add up one value a node into one an expression."""
        return np.add.reduceat(values + 0, self.offsets[:-1]) if len(self) else values + 0

    def take(self, items: Any) -> Batch:
        """The expressions that an index array or a mask selects."""
        starts = self.offsets[:-1][items]
        sizes = self.offsets[1:][items] - starts
        nodes, offsets = gather(self.nodes, starts, sizes)
        group_values = self.group_values
        if group_values is not None:
            shifts = np.repeat(starts - offsets[:-1], sizes)
            group_values = group_values[shifts + np.arange(len(nodes))]
        taken = Batch(nodes, offsets, self.symbols, self.rows, group_values)
        if "keys" in self.__dict__:
            taken.__dict__["keys"] = self.keys[items]
        return taken

    def on(self, rows: Rows) -> Batch:
        """The same expressions, to be fitted on these rows."""
        return self if rows is self.rows else replace(self, rows=rows)

    def values_by_group(self, group_count: int) -> np.ndarray:
        """A new array with each node's value for each group; its mean if the groups are others."""
        if self.group_values is not None and self.group_values.shape[1] == group_count:
            return self.group_values.copy()
        return np.repeat(self.nodes["value"][:, None], group_count, axis=1)

    def state(self) -> dict[str, Any]:
        """Plain arrays for a checkpoint. Codes are stored with their names."""
        fields = {name: self.nodes[name].copy() for name in NODE.names or ()}
        return {**fields, "offsets": self.offsets, "operators": code_names()}

    @classmethod
    def from_state(cls, state: dict[str, Any], symbols: Symbols) -> Batch:
        nodes = np.zeros(len(state["code"]), NODE)
        for name in state.keys() & set(NODE.names or ()):
            nodes[name] = state[name]
        nodes["code"] = translate_codes(nodes["code"], state["operators"])
        return cls(nodes, np.array(state["offsets"], np.int64), symbols)

    def _spare_name(self, slot: int) -> str:
        taken = {*self.symbols.variables, *(entry.name for entry in self.symbols.constants)}
        name = f"c{slot}"
        while name in taken:
            name += "0"
        return name


def translate_codes(codes: np.ndarray, stored_names: list[str]) -> np.ndarray:
    """Codes that were saved with `code_names()`, as they are in this process."""
    current = {name: code for code, name in enumerate(code_names())}
    if missing := {stored_names[code] for code in np.unique(codes)} - set(current):
        raise InputError(
            f"The saved run needs the operators {sorted(missing)}. Register them first."
        )
    return np.array([current.get(name, 0) for name in stored_names])[codes]


def join_nodes(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A copy of contiguous node arrays, as bytes: NumPy copies records field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(NODE)
