"""The formulas that a search, and each new island, starts from."""

from srframe.core import Rows
from srframe.expr import Expression, constant
from srframe.search.frame import Frame
from srframe.search.stages import power_laws, rational_forms

MANY_INPUTS = 12


def first_forms(frame: Frame, rows: Rows) -> list[Expression]:
    """Each template filled with a constant and, where it only scales its hole, a power law."""
    values, forms = frame.values(frame.atoms, rows), []
    for template in frame.templates:
        fillers = [constant()]
        if frame.problem.template is None and rows.groups is None:
            fillers += power_laws(frame.atoms, values, rows.y / frame.scale(template, rows))
        else:
            fillers += [constant() * atom for atom in frame.atoms[:MANY_INPUTS]]
        forms += [frame.filled(template, filler) for filler in fillers]
    return frame.writable(forms)


def exact_ratios(frame: Frame, rows: Rows) -> list[Expression]:
    if frame.problem.template is not None or not 0 < len(frame.atoms) <= MANY_INPUTS:
        return []
    template, simplify = frame.templates[0], frame.context.algebra.simplify
    values = frame.values(frame.atoms, rows)
    ratios = rational_forms(frame.atoms, values, rows.y / frame.scale(template, rows))
    return frame.writable([simplify(frame.filled(template, ratio)) for ratio in ratios])
