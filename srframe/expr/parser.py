"""Text to expression."""

import math
from collections.abc import Collection, Iterable

from srframe.expr.evaluation import evaluate
from srframe.expr.expression import Expression
from srframe.expr.syntax import ParseError, read


def parse(
    text: str,
    variables: Iterable[str] | None = None,
    constants: Collection[str] | None = (),
    *,
    holes: bool = False,
) -> Expression:
    """Read a formula in Python syntax. Nothing in the text is executed.

    `c0`, `c1`, ... and the names in `constants` are free constants. With `variables=None` any
    other name is a variable, and with `constants=None` a constant. `holes` admits `?`.
    """
    expression = read(text, variables, constants, holes=holes)
    for part in expression.walk():
        is_arithmetic = part.args and all(node.args or node.op == "number" for node in part.walk())
        if is_arithmetic and not math.isfinite(evaluate(part, {})):
            raise ParseError("not finite", f"{part} is not a finite number.")
    return expression
