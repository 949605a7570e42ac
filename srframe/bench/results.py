"""What a benchmark asks for (trials), what came of it (outcomes), and the file that keeps them."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from srframe.core.settings import Settings
from srframe.errors import InputError
from srframe.runs.measures import Errors

FORMAT = 1
RESULTS_FILE = "results.jsonl"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Conditions(Settings):
    """How a problem is shown to a pipeline."""

    track: Literal["data", "units", "described"] = "data"
    noise: float = Field(default=0.0, ge=0, allow_inf_nan=False)  # A share of the target's RMS.
    irrelevant: int = Field(default=0, ge=0)
    rows: int | None = Field(default=None, ge=1)  # None leaves the number to the problem.

    def __str__(self) -> str:
        words = [f"{self.track} track"]
        if self.noise:
            words.append(f"{100 * self.noise:g}% noise")
        if self.irrelevant:
            words.append(f"{self.irrelevant} irrelevant columns")
        if self.rows:
            words.append(f"{self.rows:,} rows")
        return ", ".join(words)


class Trial(_Record):
    """One run of one pipeline on one problem. It holds all that a worker needs."""

    suite: str
    problem: str
    seed: int
    label: str
    options: dict[str, Any]  # The fields of RunOptions, less the seed, and the operators.
    conditions: Conditions = Conditions()
    truth: str | None = None

    @property
    def key(self) -> str:
        return json.dumps(self.model_dump(mode="json"), sort_keys=True)


class Outcome(_Record):
    """The judged result of a trial. After a failure, only `failure` says anything."""

    format: int = FORMAT
    trial: Trial
    failure: str | None = None
    expression: str | None = None
    nodes: int | None = None
    recovered: bool = False
    tidy: bool = False
    errors: dict[str, Errors] = {}  # By set of rows: train, test, ood.
    # Under noise, where the truth is known:
    is_among_rivals: bool | None = None
    probability: float | None = None
    error_ratio: float | None = None  # To that of the true form, fitted to the same rows.
    is_as_good: bool | None = None  # Within 15% of that error, and tidy in size.
    coverage: dict[str, float] = {}  # By set of rows: the share inside the 95% intervals.
    seconds: float | None = None
    cpu_seconds: float | None = None
    seconds_to_solution: float | None = None
    candidates: int | None = None
    candidates_to_solution: int | None = None
    stop_reason: str | None = None
    llm_calls: int = 0
    settings: dict[str, Any] = {}
    versions: dict[str, str] = {}
    hardware: str | None = None


def read_outcomes(folder: Path) -> list[Outcome]:
    """The outcomes stored in a folder. Of several for one trial, the last counts."""
    path = folder / RESULTS_FILE
    if not path.is_file():
        raise InputError(f"{folder} holds no {RESULTS_FILE}. Name the --out of a `srframe bench`.")
    return list({outcome.trial.key: outcome for outcome in _parse(path)}.values())


def append_outcome(folder: Path, outcome: Outcome) -> None:
    with (folder / RESULTS_FILE).open("ab") as file:
        file.write(outcome.model_dump_json().encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def open_for_appending(folder: Path) -> list[Outcome]:
    """Make the results file ready for more lines, and return the outcomes that it has."""
    path = folder / RESULTS_FILE
    path.touch()
    outcomes = read_outcomes(folder)
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    return outcomes


def _parse(path: Path) -> Iterator[Outcome]:
    # Whatever follows the last newline is a line that a killed benchmark did not finish.
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], start=1):
        try:
            version = _Versioned.model_validate_json(line).format
            if version != FORMAT:
                raise InputError(
                    f"{path} has results in format {version}; this srframe reads format {FORMAT}."
                )
            yield Outcome.model_validate_json(line)
        except ValidationError as error:
            raise InputError(
                f"Line {number} of {path} is not a benchmark result: {error.errors()[0]['msg']}. "
                "Delete the line, and the benchmark will repeat that run."
            ) from None


class _Versioned(BaseModel):
    format: int
