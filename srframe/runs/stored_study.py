"""A study as JSON values and arrays, and back."""

from dataclasses import asdict, fields
from typing import Any

from srframe.core import registry
from srframe.errors import InputError
from srframe.expr import OPERATORS, Constant, Operator, UnitRule, from_data, to_data
from srframe.problem.problem import Problem, Variable
from srframe.problem.study import HeldRows, Study
from srframe.tables.categories import Category


def study_to_data(study: Study) -> dict[str, Any]:
    problem = study.problem
    return {
        "study": {**_fields_of(study), "problem": None},
        "problem": {
            **_fields_of(problem),
            "inputs": list(map(asdict, problem.inputs)),
            "target": asdict(problem.target),
            "constants": list(map(asdict, problem.constants)),
            "custom_operators": [
                {**_fields_of(entry), "function": None, "units": entry.units.value}
                for entry in problem.custom_operators
            ],
            "template": problem.template and to_data(problem.template),
        },
    }


def study_from_data(data: dict[str, Any]) -> Study:
    registry.load_operators()
    said, study = _with_tuples(data["problem"]), _with_tuples(data["study"])
    study["test"] = study["test"] and HeldRows(*study["test"])
    said["inputs"] = tuple(Variable(**column) for column in said["inputs"])
    said["categories"] = Category.from_data(said.get("categories", ()))
    said["target"] = Variable(**said["target"])
    said["constants"] = tuple(Constant(**entry) for entry in said["constants"])
    said["custom_operators"] = tuple(map(_operator, said["custom_operators"]))
    said["template"] = said["template"] and from_data(list(said["template"]))
    study["problem"] = Problem(**said)
    return Study(**study)


def _operator(data: dict[str, Any]) -> Operator:
    if data["formula"]:
        return Operator(**_with_tuples(data | {"units": UnitRule(data["units"])}))
    if data["name"] not in OPERATORS:
        raise InputError(
            f"The operator {data['name']!r} is a Python function, which a run does not store. "
            "Register it before resuming."
        )
    return OPERATORS[data["name"]]


def _fields_of(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def _with_tuples(data: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}
