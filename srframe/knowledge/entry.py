"""One piece of knowledge: which quantities combine into what, how and why."""

import keyword
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from srframe.errors import InputError
from srframe.expr import Expression, constant, parse
from srframe.expr.units import constant_units, dimension, dimension_of, format_dimension

MAX_INGREDIENTS = 24
MAX_TEXT = 4000


class FieldError(ValueError):
    """A fault that is found by comparing fields, with the field to blame."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def _identifier(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} is not a name. Use letters, digits and underscores.")
    return name


def _unit(text: str) -> str:
    try:
        dimension(text)
    except InputError as error:
        raise ValueError(str(error)) from None
    return text


Name = Annotated[str, Field(max_length=200), AfterValidator(_identifier)]
Unit = Annotated[str, AfterValidator(_unit)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class Ingredient(_Record):
    """A quantity in a formula. With no `unit` it may have any; a `constant` may be fitted."""

    name: Name
    meaning: Text = Field(min_length=1)
    unit: Unit | None = None
    constant: bool = False


class Entry(_Record):
    """`formula` makes `target` from the ingredients in `key`."""

    target: Name
    meaning: Text = Field(min_length=1)
    formula: str
    unit: Unit | None = None
    content: Text = ""
    reflection: Text = ""
    source: Text = ""
    model_written: bool = False
    key: tuple[Ingredient, ...] = Field(min_length=1, max_length=MAX_INGREDIENTS)

    @cached_property
    def expression(self) -> Expression:
        return parse(
            self.formula,
            [part.name for part in self.key if not part.constant],
            [part.name for part in self.key if part.constant],
        )

    @property
    def key_text(self) -> str:
        """What a query is compared with."""
        ingredients = ", ".join(part.meaning for part in self.key)
        return f"{self.target.replace('_', ' ')}, {self.meaning}: {ingredients}. {self.content}"

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [part.name for part in self.key]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise FieldError("key", f"{repeated[0]!r} is listed twice.")
        try:
            used = {node.name for node in self.expression.walk()}
        except InputError as error:
            raise FieldError("formula", str(error)) from None
        if unused := [name for name in names if name not in used]:
            raise FieldError("key", f"{unused[0]!r} is not in the formula.")
        self._check_units()
        return self

    def _check_units(self) -> None:
        known = {part.name: dimension(part.unit) for part in self.key if part.unit is not None}
        is_open = any(node.name and node.name not in known for node in self.expression.walk())
        if is_open:
            if not self._has_fitting_units(known):
                raise FieldError("formula", "No choice of the missing units makes it consistent.")
            return
        found = dimension_of(self.expression, known)
        if found is None:
            raise FieldError("formula", "It adds unlike units, or takes a function of a unit.")
        if self.unit is not None and not np.allclose(found, dimension(self.unit)):
            raise FieldError(
                "unit", f"The formula gives {format_dimension(found)}, not {self.unit}."
            )

    def _has_fitting_units(self, known: dict[str, np.ndarray]) -> bool:
        unknown = {part.name: constant(part.name) for part in self.key if part.name not in known}
        formula = self.expression.substitute(unknown)
        units = {name: format_dimension(exponents) for name, exponents in known.items()}
        target = format_dimension(dimension(self.unit))
        whole = constant() * formula if self.unit is None else formula
        return constant_units(whole, units, target) is not None


def faults_of(error: ValidationError) -> list[tuple[str, str]]:
    """Each field at fault, such as "key[2].unit", with what is wrong."""
    faults = error.errors()
    # A list whose items are all bad is also reported as too short.
    faults = [fault for fault in faults if fault["type"] != "too_short"] or faults
    return [_fault(fault) for fault in faults]


def _fault(fault: Any) -> tuple[str, str]:
    cause = fault.get("ctx", {}).get("error")
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    field = cause.field if isinstance(cause, FieldError) else "".join(steps).lstrip(".")
    plain = {
        "missing": "It is missing.",
        "extra_forbidden": "There is no such field.",
        "tuple_type": "It must be a list of tables.",
        "model_type": "It must be a table.",
    }
    return field, str(cause) if cause else plain.get(fault["type"], f"{fault['msg']}.")
