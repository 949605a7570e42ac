"""All that a user can say about a problem: in a problem file, as options, or to the estimator."""

import math
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from srframe.errors import InputError
from srframe.expr import Constant
from srframe.options import ProblemOptions
from srframe.problem.validated import Validated
from srframe.tables.headers import unit_for


class ColumnSpec(Validated):
    unit: str | None = None
    description: str = ""


class ConstantSpec(Validated):
    unit: str | None = None
    value: float | None = Field(None, allow_inf_nan=False)
    low: float = -math.inf
    high: float = math.inf
    start: float | None = None
    scope: Literal["shared", "group"] = "shared"
    description: str = ""

    def named(self, name: str) -> Constant:
        low, high = (self.low, self.high) if self.value is None else (self.value, self.value)
        return Constant(name, self.unit, low, high, self.start, self.scope, self.description)


class ProblemSpec(ProblemOptions, Validated):
    @classmethod
    def read(cls, path: str | Path | None, **given: Any) -> "ProblemSpec":
        """What a problem file says, or just a data file's path, with `given` on top."""
        values: dict[str, Any] = {}
        if path is not None:
            path = Path(path)
            values = _read_toml(path) if path.suffix.lower() == ".toml" else {"data": path}
        for name, value in given.items():
            if isinstance(value, dict) and isinstance(values.get(name), dict):
                values[name] |= value
            elif value is not None:
                values[name] = value
        return cls.checked(values)

    def column_specs(self) -> list[tuple[str, ColumnSpec]]:
        """What is said about each column. A later entry overrides an earlier one."""
        described = [
            (name, ColumnSpec.checked(_as_table(value, "description"), f"columns.{name}"))
            for name, value in self.columns.items()
        ]
        described += [(name, ColumnSpec(unit=unit)) for name, unit in self.units.items()]
        return [
            (name, said.model_copy(update={"unit": said.unit and unit_for(name, said.unit)}))
            for name, said in described
        ]

    def declared_constants(self) -> list[Constant]:
        return [
            ConstantSpec.checked(_as_table(value, "value"), f"constants.{name}").named(name)
            for name, value in self.constants.items()
        ]


def _as_table(value: Any, key: str) -> dict[str, Any]:
    return value if isinstance(value, dict) else {key: value}


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the problem file {path}: {error}") from None
    if "data" not in values:
        raise InputError(f'{path} names no table. Add a line such as: data = "measurements.csv"')
    for key in ("data", "test"):
        if isinstance(values.get(key), str) and values[key] != "-":
            values[key] = path.parent / Path(values[key]).expanduser()
    return {"name": path.stem, **values}
