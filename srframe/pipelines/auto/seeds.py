"""The formulas that a search, and each new island, starts from."""

from srframe.core import Rows
from srframe.expr import Expression, constant
from srframe.growth.search_space import SearchSpace
from srframe.growth.stages import power_laws, rational_forms

MANY_INPUTS = 12


def first_forms(space: SearchSpace, rows: Rows) -> list[Expression]:
    """Each template filled with a constant and, where it only scales its hole, a power law."""
    values, forms = space.values(space.atoms, rows), []
    for template in space.templates:
        fillers = [constant()]
        if space.problem.template is None and rows.groups is None:
            fillers += power_laws(space.atoms, values, rows.y / space.scale(template, rows))
        else:
            fillers += [constant() * atom for atom in space.atoms[:MANY_INPUTS]]
        forms += [space.filled(template, filler) for filler in fillers]
    return space.writable(forms)


def exact_ratios(space: SearchSpace, rows: Rows) -> list[Expression]:
    if space.problem.template is not None or not 0 < len(space.atoms) <= MANY_INPUTS:
        return []
    template, simplify = space.templates[0], space.context.algebra.simplify
    values = space.values(space.atoms, rows)
    ratios = rational_forms(space.atoms, values, rows.y / space.scale(template, rows))
    return space.writable([simplify(space.filled(template, ratio)) for ratio in ratios])
