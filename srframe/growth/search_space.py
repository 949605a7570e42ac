"""What growth may change: the whole formula, a template's holes, or a dimensionless factor."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from srframe.core import Batch, Context, Rows
from srframe.expr import Expression, constant, number, variable
from srframe.expr.expression import HOLE
from srframe.expr.template import count_holes, fill, match
from srframe.expr.units import dimension_of
from srframe.growth import monomials
from srframe.growth.normalise import FIXED, WHOLE
from srframe.growth.relevance import Screen
from srframe.kernels.nodes import VARIABLE

_MOST_GROUPS, _MOST_SCALES = 24, 12


class SearchSpace:
    """Templates whose nodes are pinned, and the atoms that their holes are filled from.

    Under strict units the templates are the target's scales times a hole, and the atoms are the
    dimensionless groups, so no edit can break a unit rule.
    """

    def __init__(self, context: Context, by_units: bool) -> None:
        self.context, self.problem, self.by_units = context, context.problem, by_units
        problem = self.problem
        self.is_free = not by_units and problem.template is None
        if by_units:
            atoms, scales = _groups_and_scales(context)
            templates = [HOLE if scale == number(1) else scale * HOLE for scale in scales]
        else:
            atoms = [
                *map(variable, _informative(context)),
                *(constant(c.name) for c in problem.constants),
            ]
            templates = [problem.template or HOLE]
        starts = {
            c.name: constant(c.name, np.nan_to_num(c.first_guess, nan=1.0))
            for c in problem.constants
        }
        self.atoms = [atom.substitute(starts) for atom in atoms]
        self.templates = [template.substitute(starts) for template in templates]
        self.atom_batch = self.batch(self.atoms, [HOLE] * len(self.atoms))

    def writable(self, formulas: Sequence[Expression]) -> list[Expression]:
        """The formulas that the run's operators can write, rewritten where they must be."""
        allowed, simplify = self.context.allowed, self.context.algebra.simplify
        if self.problem.template is not None:
            return list(formulas)
        written = (f if f.operators <= allowed else simplify(f) for f in formulas)
        return [formula for formula in written if formula.operators <= allowed]

    def atoms_in(self, batch: Batch) -> list[int]:
        """The atoms whose inputs all occur in the batch."""
        used = {
            self.problem.names[k] for k in batch.nodes["index"][batch.nodes["code"] == VARIABLE]
        }
        return [place for place, atom in enumerate(self.atoms) if atom.variables <= used]

    def suspects(self, formula: Expression) -> np.ndarray:
        """The atoms that may explain some of the formula's errors, the likeliest first."""
        rows = self.context.rows
        return self._screen.suspects(self.problem.predict(formula, rows), rows.y)

    @cached_property
    def _screen(self) -> Screen:
        return Screen(self.values(self.atoms, self.context.rows))

    def scale(self, template: Expression, rows: Rows) -> np.ndarray:
        return self.values([self.filled(template, number(1))], rows)[:, 0]

    def values(self, formulas: Sequence[Expression], rows: Rows) -> np.ndarray:
        return (
            np.array([self.problem.predict(formula, rows) for formula in formulas])
            .reshape(-1, len(rows))
            .T
        )

    def filled(self, template: Expression, filler: Expression) -> Expression:
        return fill(template, [filler] * count_holes(template))

    def batch(
        self, formulas: Sequence[Expression], templates: Sequence[Expression] | None = None
    ) -> Batch:
        """The formulas with their templates pinned. One that follows none is pinned whole."""
        if not self.is_free:
            chosen = templates or [self._template_of(formula) for formula in formulas]
            pairs = [
                (t, f) if match(t, f) is not None else (f * HOLE, f * constant(value=1))
                for t, f in zip(chosen, formulas, strict=True)
            ]
            formulas = [formula for _, formula in pairs]
        batch = Batch.of(formulas, self.problem.symbols)
        if not self.is_free:
            batch.nodes["pinned"] = [pin for pair in pairs for pin in self._pins(*pair)]
        return batch

    def _template_of(self, formula: Expression) -> Expression:
        return next((t for t in self.templates if match(t, formula) is not None), self.templates[0])

    def _pins(self, template: Expression, formula: Expression) -> list[int]:
        if template.op != "hole":
            inside = [
                pin
                for pair in zip(template.args, formula.args, strict=True)
                for pin in self._pins(*pair)
            ]
            return [*inside, FIXED]
        if self.by_units and self._has_units_inside(formula):
            return [FIXED] * (formula.size - 1) + [WHOLE]
        return [pin for arg in formula.args for pin in self._pins(HOLE, arg)] + [0]

    def _has_units_inside(self, formula: Expression) -> bool:
        units = (dimension_of(arg, self.problem.dimensions) for arg in formula.args)
        return any(unit is None or unit.any() for unit in units)


def _groups_and_scales(context: Context) -> tuple[list[Expression], list[Expression]]:
    """The simplest products that have no unit, and those that have the target's."""
    problem = context.problem
    units = np.array(list(problem.dimensions.values()))
    leaves = [variable(n) if n in problem.names else constant(n) for n in problem.dimensions]
    plain = [leaf for leaf, unit in zip(leaves, units, strict=True) if not unit.any()]
    groups, scales = (
        list(filter(None, (monomials.product(leaves, each, context.allowed) for each in powers)))
        for powers in (
            monomials.dimensionless_groups(units)[:_MOST_GROUPS],
            monomials.with_unit(units, problem.target_dimension)[:_MOST_SCALES],
        )
    )
    return plain + groups, scales or [number(1)]


def _informative(context: Context) -> list[str]:
    """The inputs that vary, and are no multiple of an earlier one. Required ones stay."""
    problem, kept = context.problem, dict[bytes, str]()
    for name, column in zip(problem.names, context.rows.X.T, strict=True):
        if name in problem.required:
            kept[name.encode()] = name
        elif np.ptp(column) > 0:
            kept.setdefault(np.round(column / column[np.abs(column).argmax()], 13).tobytes(), name)
    return list(kept.values())
