"""Problems whose rows are read from published files, as problems/measured.toml lists them."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from srframe.bench.downloads import DataFile, fetch, find_local
from srframe.bench.judge import Truth
from srframe.bench.ranges import Input
from srframe.bench.tasks import Instance, Task, first_group, read_form, thinned
from srframe.errors import InputError
from srframe.expr import Expression
from srframe.problem.problem import Problem, Variable
from srframe.problem.study import HeldRows, number_labels
from srframe.tables.readers import read_table, table_of
from srframe.tables.table import Column, Table


@dataclass(frozen=True)
class MeasuredTask(Task):
    name: str
    columns: dict[str, list[str]]  # Name to unit and description. The target comes last.
    files: list[DataFile]  # Their rows are joined.
    description: str = ""
    formula: str | None = None  # The form, with its constants' values written in.
    form: str = ""
    constants: dict[str, float] = field(default_factory=dict)
    group: str = ""  # The column that holds the groups.
    by_group: list[str] = field(default_factory=list)  # The constants that differ between them.
    logarithmic: list[str] = field(default_factory=list)  # Inputs that span decades.
    ranges: dict[str, list[float]] = field(default_factory=dict)  # Where not those of the rows.
    headers: dict[str, str] = field(default_factory=dict)  # Where the files have other names.
    yaml_key: str = ""  # The entry to take from EmpiricalBench's list.
    prepared: str = ""  # A table under SRFRAME_DATA that can stand in for the files.
    rows: int | None = None  # Checked, since not every file has a checksum.
    test_files: dict[str, DataFile] = field(default_factory=dict)
    test_every: int = 0
    test_last: int = 0

    def load(self, rng: np.random.Generator, rows: int | None = None) -> Instance:
        whole = self._read_all()
        place = np.arange(1, len(whole) + 1)
        is_test = (
            place % self.test_every == 0 if self.test_every else place > len(whole) - self.test_last
        )
        held = {key: self._read([fetch(file)]) for key, file in self.test_files.items()}
        if is_test.any():
            held["test"] = whole.take(is_test)
        tests = {key: HeldRows(part.X, part.y, part.groups) for key, part in held.items()}
        problem = whole.take(~is_test)
        form = self._form(problem)
        truth = Truth(first_group(form), self._box(problem)) if form else None
        return Instance(thinned(problem, rng, rows), tests, truth, is_noisy=True, form=form)

    def _form(self, problem: Problem) -> Expression | None:
        if not self.form:
            return None
        starts = {
            name: [self.constants[name]] * len(problem.group_labels) for name in self.by_group
        }
        return read_form(self.form, problem.names, self.constants | starts)

    def _box(self, problem: Problem) -> tuple[Input, ...]:
        ranges = {name: [x.min(), x.max()] for name, x in problem.columns.items()} | self.ranges
        return tuple(
            Input(name, low, high, logarithmic=name in self.logarithmic)
            for name, (low, high) in ranges.items()
        )

    def _read_all(self) -> Problem:
        prepared = find_local(self.prepared)
        paths = [prepared] if prepared else [fetch(file) for file in self.files]
        whole = self._read(paths)
        if self.rows not in (None, len(whole)):
            found = " and ".join(map(str, paths))
            raise InputError(f"{self.name} has {self.rows} rows, but {found} gave {len(whole)}.")
        return whole

    def _read(self, paths: list[Path]) -> Problem:
        tables = [self._table(path) for path in paths]

        def parts(name: str) -> list[Column]:
            return [t.find(name) or t.column(self.headers.get(name, name)) for t in tables]

        *X, y = (np.concatenate([part.values for part in parts(name)]) for name in self.columns)
        labels, groups = (
            number_labels(np.concatenate([part.labels() for part in parts(self.group)]))
            if self.group
            else ((), None)
        )
        *inputs, target = (
            Variable(name, "", unit or None, text) for name, (unit, text) in self.columns.items()
        )
        return Problem(
            np.column_stack(X), y, tuple(inputs), target, groups=groups, group_labels=labels,
            name=self.name, description=self.description,
        )  # fmt: skip

    def _table(self, path: Path) -> Table:
        if path.suffix not in (".gz", ".yml"):
            return read_table(path)
        import pandas as pd
        import yaml

        if path.suffix == ".gz":
            return table_of(pd.read_csv(path, sep="\t"))
        entries = yaml.safe_load(path.read_bytes())["problems"].values()
        data = next(entry["data"] for entry in entries if entry["key"] == self.yaml_key)
        values = np.column_stack([*data["inputs"].values(), data["target"]]).astype(np.float64)
        return table_of(pd.DataFrame(values, columns=list(self.columns)))


@cache
def measured_tasks() -> dict[str, MeasuredTask]:
    listing = tomllib.loads((Path(__file__).parent / "problems/measured.toml").read_text("utf-8"))
    files = {path: DataFile(path, **facts) for path, facts in listing["files"].items()}
    tasks = {}
    for name, facts in listing["problems"].items():
        facts["files"] = [files[path] for path in facts["files"]]
        facts["test_files"] = {
            key: files[path] for key, path in facts.get("test_files", {}).items()
        }
        if "form" in facts:
            form = read_form(facts["form"], [*facts["columns"]][:-1], facts["constants"])
            facts["formula"] = str(first_group(form))
        tasks[name] = MeasuredTask(name, **facts)
    return tasks
