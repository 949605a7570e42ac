"""A folder of a user's problem files and tables as a suite."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from srframe.bench.tasks import Instance, Suite, Task, thinned
from srframe.errors import InputError
from srframe.problem.problem_file import load_problems
from srframe.problem.spec import ProblemSpec
from srframe.problem.study import HeldRows

_TABLES = (".csv", ".tsv", ".dat", ".xlsx", ".parquet")


@dataclass(frozen=True)
class FileTask(Task):
    name: str
    path: Path
    place: int = 0  # Among the file's targets.
    formula: None = None

    def load(self, rng: np.random.Generator, rows: int | None = None) -> Instance:
        """The test rows are the file's, or else those that it holds out for validation."""
        try:
            studies = load_problems(self.path, seed=int(rng.integers(2**31)))
        except InputError as error:
            raise InputError(f"In the problem {self.name}: {error}") from None
        study = studies[self.place]
        problem, test = study.problem, study.test
        if study.held_out is not None:
            held = problem.take(study.held_out)
            problem = problem.take(~study.held_out)
            test = test or HeldRows(held.X, held.y, held.groups)
        return Instance(thinned(problem, rng, rows), {"test": test} if test else {})


def read_folder_suite(folder: Path) -> Suite:
    """A problem for each target of each problem file, and for each table that none of them uses."""
    files = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    tasks, used = [], set[Path]()
    for path in (path for path in files if path.suffix.lower() == ".toml"):
        try:
            spec = ProblemSpec.read(path)
            studies = load_problems(path) if len(spec.target) > 1 else []
        except InputError as error:
            raise InputError(f"In {path}: {error}") from None
        used |= {table.resolve() for table in (spec.data, spec.test) if table}
        tasks += [
            FileTask(f"{path.stem}:{study.problem.target.name}", path, place)
            for place, study in enumerate(studies)
        ] or [FileTask(path.stem, path)]
    for path in files:
        if path.suffix.lower() in _TABLES and path.resolve() not in used:
            is_taken = any(task.name == path.stem for task in tasks)
            tasks.append(FileTask(path.name if is_taken else path.stem, path))
    if not tasks:
        raise InputError(f"{folder} holds no problem file (.toml) and no table (such as .csv).")
    return Suite.of(tasks)
