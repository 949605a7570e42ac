"""Problems whose rows are read from published files, as problems/measured.toml lists them."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from srframe.bench.downloads import DataFile, fetch, find_local
from srframe.bench.judge import Truth
from srframe.bench.ranges import Input
from srframe.bench.tasks import Instance, Task, thinned
from srframe.errors import InputError
from srframe.problem.problem import Problem, Variable
from srframe.problem.study import HeldRows
from srframe.tables.readers import read_table


@dataclass(frozen=True)
class MeasuredTask(Task):
    name: str
    columns: dict[str, list[str]]  # Name to unit and description. The target comes last.
    files: list[DataFile]  # Their rows are joined.
    description: str = ""
    formula: str | None = None
    ranges: dict[str, list[float]] = field(default_factory=dict)  # Where not those of the rows.
    headers: dict[str, str] = field(default_factory=dict)  # Where the files have other names.
    yaml_key: str = ""  # The entry to take from EmpiricalBench's list.
    prepared: str = ""  # A table under SRFRAME_DATA that can stand in for the files.
    rows: int | None = None  # Checked, since not every file has a checksum.
    test_files: dict[str, DataFile] = field(default_factory=dict)
    test_every: int = 0
    test_last: int = 0

    def load(self, rng: np.random.Generator, rows: int | None = None) -> Instance:
        table = self._read_all()
        place = np.arange(1, len(table) + 1)
        is_test = (
            place % self.test_every == 0 if self.test_every else place > len(table) - self.test_last
        )
        held = {key: self._read(fetch(file)) for key, file in self.test_files.items()}
        if is_test.any():
            held["test"] = table[is_test]
        *inputs, target = (
            Variable(name, "", unit or None, text) for name, (unit, text) in self.columns.items()
        )
        train = table[~is_test]
        problem = Problem(
            train[:, :-1], train[:, -1], tuple(inputs), target,
            name=self.name, description=self.description,
        )  # fmt: skip
        tests = {key: HeldRows(part[:, :-1], part[:, -1]) for key, part in held.items()}
        return Instance(thinned(problem, rng, rows), tests, self._truth(problem), is_noisy=True)

    def _truth(self, problem: Problem) -> Truth | None:
        if not self.formula:
            return None
        ranges = {name: [x.min(), x.max()] for name, x in problem.columns.items()} | self.ranges
        inputs = tuple(Input(name, low, high) for name, (low, high) in ranges.items())
        return Truth(problem.parse(self.formula), inputs)

    def _read_all(self) -> np.ndarray:
        prepared = find_local(self.prepared)
        paths = [prepared] if prepared else [fetch(file) for file in self.files]
        table = np.vstack([self._read(path) for path in paths])
        if self.rows not in (None, len(table)):
            found = " and ".join(map(str, paths))
            raise InputError(f"{self.name} has {self.rows} rows, but {found} gave {len(table)}.")
        return table

    def _read(self, path: Path) -> np.ndarray:
        if path.suffix == ".yml":
            import yaml

            entries = yaml.safe_load(path.read_bytes())["problems"].values()
            data = next(entry["data"] for entry in entries if entry["key"] == self.yaml_key)
            return np.column_stack([*data["inputs"].values(), data["target"]]).astype(np.float64)
        table = read_table(path)
        columns = [table.find(n) or table.column(self.headers.get(n, n)) for n in self.columns]
        return np.column_stack([column.values for column in columns])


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
        tasks[name] = MeasuredTask(name, **facts)
    return tasks
