"""Show a problem on a track, with noise and irrelevant columns."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srframe.bench.judge import Truth
from srframe.bench.results import Conditions
from srframe.bench.tasks import Instance, Task
from srframe.expr import variable
from srframe.problem.problem import Variable


def present(
    task: Task, conditions: Conditions, seed: int, operators: Sequence[str] | None = None
) -> Instance:
    """The rows depend on the task's name and the seed alone, so every pipeline gets the same."""
    rng = np.random.default_rng([seed, zlib.crc32(task.name.encode())])
    rows_rng, noise_rng, columns_rng = rng.spawn(3)
    instance = task.load(rows_rng, conditions.rows)
    if operators and not instance.problem.operators:
        instance = replace(instance, problem=replace(instance.problem, operators=tuple(operators)))
    if conditions.noise:
        instance = _with_noise(instance, conditions.noise, noise_rng)
    for _ in range(conditions.irrelevant):
        instance = _with_irrelevant_column(instance, columns_rng)
    if conditions.track != "described":
        instance = _anonymous(instance, keep_units=conditions.track == "units")
    return instance


def _with_noise(instance: Instance, share: float, rng: np.random.Generator) -> Instance:
    """Only the training rows get noise: test errors measure the distance to the truth."""
    y = instance.problem.y
    noisy = y + rng.normal(0, share * np.sqrt(np.mean(y**2)), len(y))
    return replace(instance, problem=replace(instance.problem, y=noisy), is_noisy=True)


def _with_irrelevant_column(instance: Instance, rng: np.random.Generator) -> Instance:
    """Add a shuffled copy of a column at a random place, so that nothing else gives it away."""
    problem, truth = instance.problem, instance.truth
    count = len(problem.inputs)
    model, place = int(rng.integers(count)), int(rng.integers(count + 1))
    taken = {*problem.names, problem.target.name, *(entry.name for entry in problem.constants)}
    name = next(f"z{n}" for n in range(1, len(taken) + 2) if f"z{n}" not in taken)

    def widen(X: np.ndarray) -> np.ndarray:
        return np.insert(X, place, rng.permutation(X[:, model]), axis=1)

    inputs = list(problem.inputs)
    inputs.insert(place, Variable(name, unit=inputs[model].unit))
    if truth:
        ranges = list(truth.inputs)
        ranges.insert(place, replace(ranges[model], name=name))
        truth = Truth(truth.formula, tuple(ranges))
    return replace(
        instance,
        problem=replace(problem, X=widen(problem.X), inputs=tuple(inputs)),
        tests={key: rows._replace(X=widen(rows.X)) for key, rows in instance.tests.items()},
        truth=truth,
    )


def _anonymous(instance: Instance, keep_units: bool) -> Instance:
    problem, truth = instance.problem, instance.truth
    new_names = {name: f"x{place + 1}" for place, name in enumerate(problem.names)}
    renamed = {old: variable(new) for old, new in new_names.items()}

    def hide(column: Variable, name: str) -> Variable:
        return Variable(name, unit=column.unit if keep_units else None)

    problem = replace(
        problem,
        inputs=tuple(hide(column, new_names[column.name]) for column in problem.inputs),
        target=hide(problem.target, "y"),
        strict_units=problem.strict_units and keep_units,
        constants=tuple(
            replace(entry, description="", unit=entry.unit if keep_units else None)
            for entry in problem.constants
        ),
        required=tuple(new_names[name] for name in problem.required),
        template=problem.template and problem.template.substitute(renamed),
        group_labels=tuple(str(place + 1) for place in range(len(problem.group_labels))),
        name="",
        description="",
        domain="",
    )
    if truth:
        ranges = tuple(replace(entry, name=new_names[entry.name]) for entry in truth.inputs)
        truth = Truth(truth.formula.substitute(renamed), ranges)
    form = instance.form and instance.form.substitute(renamed)
    return replace(instance, problem=problem, truth=truth, form=form)
