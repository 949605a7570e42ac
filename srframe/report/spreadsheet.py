"""A formula for one cell of Excel, LibreOffice or Google Sheets."""

import re
from collections.abc import Mapping
from datetime import datetime

from srframe.errors import InputError
from srframe.expr import Dialect, Expression, to_infix, variable
from srframe.expr.units import parse_unit
from srframe.runs.formula import Formula
from srframe.tables.cells import CLOCK
from srframe.tables.headers import SINCE, find_header
from srframe.tables.levels import NONE, case_counts
from srframe.tables.table import cell_name, list_some

_MOST_CHARACTERS = 8192  # Excel's limit.
_NAMES = {"log": "LN", "pow": "POWER"}  # A sheet reads -x^2 as (-x)^2, and a^b^c from the left.
_CELL = re.compile(r"\$?[A-Z]{1,3}\$?[1-9]\d*")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d*[1-9])?")
_DAY_ZERO = datetime(1899, 12, 30)


def cells_of(formula: Formula, given: Mapping[str, str] | None = None) -> dict[str, str]:
    """The cell of each column that the formula reads: as given, or as in the training table."""
    headers = list(dict.fromkeys([*formula.headers, *filter(None, [formula.group])]))
    cells = {header: cell_name(k, 2) for k, header in enumerate(headers)} | dict(formula.cells)
    for name, cell in (given or {}).items():
        if (place := find_header(name, headers)) is None:
            raise InputError(f"The run has no input {name!r}, only {list_some(headers, 30)}.")
        if not _CELL.fullmatch(cell.upper()):
            raise InputError(f"{cell!r} is no cell. Write, for instance, {name}=B2.")
        cells[headers[place]] = cell.upper()
    used = [formula.headers[place] for place in formula.places]
    used += [str(formula.group)] * bool(formula.group_constants)
    return {header: cells[header] for header in used}


def to_spreadsheet(formula: Formula, given: Mapping[str, str] | None = None) -> str:
    """It gives #N/A where an input is empty or has an unknown label, and never a guess."""
    cells, names, checks = cells_of(formula, given), dict[str, str](), list[str]()
    numbers = {s: formula.symbols[s] for s in formula.symbols if s in formula.explicit.variables}
    for category in formula.used_categories:
        tests = _tests(cells[category.header], category.levels)
        names |= {s: f"IF({test},1,0)" for s, test in zip(category.symbols, tests, strict=True)}
        checks.append(f"OR({','.join(tests)})")
    numbers = {symbol: header for symbol, header in numbers.items() if symbol not in names}
    names |= {symbol: _value(cells[header], header) for symbol, header in numbers.items()}
    if numbers:
        checks.insert(0, f"COUNT({','.join(cells[h] for h in numbers.values())})={len(numbers)}")
    if formula.group_constants:
        tests = _tests(cells[str(formula.group)], formula.group_labels)
        checks.append(f"OR({','.join(tests)})")
        for name, values in formula.group_constants.items():
            terms = (f"IF({t},{_number(v)},0)" for t, v in zip(tests, values.values(), strict=True))
            names[name] = f"({'+'.join(terms)})"

    def for_a_sheet(node: Expression) -> Expression:
        if node.op == "Heaviside":
            return 0.5 + 0.5 * node._replace(op="sign")
        return variable(node.name) if isinstance(node.value, tuple) else node

    dialect = Dialect(_number, lambda op: _NAMES.get(op, op.upper()), names, power_is_call=True)
    code = to_infix(formula.explicit.transform(for_a_sheet), dialect)
    check = f"AND({','.join(checks)})" if checks[1:] else "".join(checks)
    code = f"=IF({check},{code},NA())" if check else f"={code}"
    if len(code) > _MOST_CHARACTERS:
        raise InputError(
            f"The formula takes {len(code):,} characters, and a cell holds {_MOST_CHARACTERS:,}. "
            "Use `srframe predict`, or pick a shorter one with --index."
        )
    return code


def _number(value: float) -> str:
    return repr(value).removesuffix(".0").upper()


def _tests(cell: str, levels: tuple[str, ...]) -> list[str]:
    """For each level, whether the cell holds it. Labels stand only as quoted text."""

    def holds(label: str) -> str:
        quoted = '"' + label.replace('"', '""') + '"'
        if _NUMBER.fullmatch(label):  # The cell may hold the number or its text.
            return f"OR(TRIM({cell})={quoted},AND(ISNUMBER({cell}),{cell}={label}))"
        return f"EXACT(TRIM({cell}),{quoted})" if case_counts(levels) else f"TRIM({cell})={quoted}"

    marks = ("", "-", "na", "n/a", NONE)
    return [f"OR({','.join(map(holds, marks))})" if x == NONE else holds(x) for x in levels]


def _value(cell: str, header: str) -> str:
    """A sheet keeps dates and times as days, and the formula has them since an origin."""
    if not (since := SINCE.search(header)):
        return cell
    if CLOCK.fullmatch(since["origin"]):
        parts = map(float, since["origin"].split(":"))
        origin = sum(part / size for part, size in zip(parts, (24, 1440, 86400), strict=False))
    else:
        origin = (datetime.fromisoformat(since["origin"]) - _DAY_ZERO).total_seconds() / 86400
    per_day = (1.0 * parse_unit("day")).m_as(parse_unit(since["unit"]))
    elapsed = f"({cell}-{_number(float(origin))})"
    return elapsed if per_day == 1 else f"({elapsed}*{_number(per_day)})"
