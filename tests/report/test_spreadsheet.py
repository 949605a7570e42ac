"""The spreadsheet export is evaluated by IronCalc, and must give what `predict` gives."""

import ironcalc
import numpy as np
import openpyxl
import pytest
from commands import predictions, srframe

from srframe.expr import call, constant, parse, variable
from srframe.expr.operators import BUILT_IN
from srframe.report.exports import export
from srframe.runs.formula import Formula
from srframe.tables.categories import Category

x, z = variable("x"), variable("z")
ERROR = "#N/A"


def evaluated(code, *row):
    """With the row's values in A2, B2, ..."""
    sheet = ironcalc.create("sheet", "en", "UTC")
    for column, value in enumerate(row, 1):
        if isinstance(value, str):
            sheet.update_cell_with_text(0, 2, column, value)
        elif value is not None:
            sheet.update_cell_with_number(0, 2, column, value)
    sheet.set_user_input(0, 1, 1, code)
    sheet.evaluate()
    return sheet.get_cell_value(0, 1, 1)


@pytest.mark.parametrize(
    "expression",
    [
        *(call(entry.name, *[x, z][: entry.arity]) for entry in BUILT_IN),
        *map(parse, ["-x**2", "x**z**2", "(-x)**3 - -z", "2**-x", "1e-30*x/(1e22*z)", "pi"]),
    ],
    ids=str,
)
def test_every_operator_and_precedence(expression):
    formula = Formula(expression, "y", {"x": "x", "z": "z"})
    (expected,) = formula.predict(np.array([[0.3, 0.7]]))
    assert evaluated(export(formula, "excel"), 0.3, 0.7) == pytest.approx(expected, rel=1e-9, abs=0)


def test_labels_stay_text_and_what_is_unknown_or_empty_gets_no_value():
    kind = Category.of("kind", ["7", 'a",1)&("', "AA", "Aa"], [])
    terms = [(k + 1) * variable(symbol) for k, symbol in enumerate(kind.symbols)]
    symbols = {symbol: kind.condition(symbol) for symbol in kind.symbols} | {"x": "x"}
    expression = sum(terms, constant(value=(10.0, 20.0)) * x)
    code = export(Formula(expression, "y", symbols, "run", ("1.5", "b"), (kind,)), "excel")
    assert [evaluated(code, level, 1, "b") for level in kind.levels] == [21, 22, 23, 24]
    assert evaluated(code, 7, 1, 1.5) == 11
    for row in (["aa", 1, "b"], ["AA", None, "b"], ["AA", 1, "c"], [None, 1, "b"]):
        assert evaluated(code, *row) == ERROR


def test_it_can_be_pasted_beside_the_training_table(tmp_path):
    from datetime import datetime, timedelta

    book, path = openpyxl.Workbook(), tmp_path / "data.xlsx"
    book.active["B1"] = "Trial 7"
    book.active.append([None, "y", "when", "plot", "dose"])
    for k in range(12):
        when = datetime(2024, 3, 1, 6) + timedelta(hours=5 * k)
        book.active.append([None, k + k % 2 + k % 5, when, "ab"[k % 2], k % 5])
    book.save(path)
    run = tmp_path / "run"
    srframe("fit", path, "--formula", "c[plot] + a*when + b*dose", "--target", "y", "--out", run)
    printed = srframe("export", run, "--format", "excel")
    assert "C3 is 'when" in printed.stderr and "D3 is 'plot'" in printed.stderr
    moved = srframe("export", run, "--format", "excel", "--cells", "when=C9,plot=d9,dose=E9")
    sheet = ironcalc.load_from_xlsx(str(path), "en", "UTC")
    sheet.set_user_input(0, 1, 7, printed.stdout.strip())
    sheet.set_user_input(0, 2, 7, moved.stdout.strip())
    sheet.evaluate()
    found = [sheet.get_cell_value(0, row, 7) for row in (1, 2)]
    np.testing.assert_allclose(found, predictions(run, path)["prediction"][[0, 6]], atol=1e-7)
