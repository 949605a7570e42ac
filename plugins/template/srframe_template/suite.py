from srframe.bench.formulas import FormulaTask
from srframe.bench.ranges import Input
from srframe.bench.tasks import Suite


def polynomials() -> Suite:
    """Three polynomials in two inputs."""
    inputs = (Input("u", -2, 2), Input("v", -2, 2))
    formulas = {
        "saddle": "u**2 - 0.5*v**2",
        "monkey-saddle": "u**3 - 3*u*v**2",
        "twist": "1.5 + 0.7*u*v - 2.2*u",
    }
    return Suite.of(FormulaTask(name, formula, inputs) for name, formula in formulas.items())
