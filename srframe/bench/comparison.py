"""Turn stored outcomes into figures for each pipeline, with intervals over seeds."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any, TypeVar

from scipy.special import stdtrit

from srframe.bench.results import Conditions, Outcome, read_outcomes
from srframe.errors import InputError

_Key = TypeVar("_Key", bound=Hashable)
_BUDGET_FIELDS = ("time_limit", "max_candidates", "jobs")
_SURE = 0.9
_WORST = {"r2": float("-inf"), "wmape": float("inf")}


@dataclass(frozen=True)
class Estimate:
    """The mean over seeds of a figure for the suite, with Student's 95% interval of that mean."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Entry:
    """One pipeline, with one choice of settings and budget."""

    name: str
    outcomes: list[Outcome]
    budget: dict[str, Any]
    figures: dict[str, Estimate | None]

    @property
    def failures(self) -> int:
        return sum(outcome.failure is not None for outcome in self.outcomes)


@dataclass(frozen=True)
class HeadToHead:
    """Median seconds to solution on the runs (problem and seed) that both entries solved."""

    first: str
    second: str
    both_solved: int
    first_seconds: float
    second_seconds: float


@dataclass(frozen=True)
class Comparison:
    """The entries that met one suite under the same conditions."""

    suite: str
    conditions: Conditions
    entries: list[Entry]
    head_to_head: list[HeadToHead]
    warnings: list[str]

    @property
    def title(self) -> str:
        return f"{self.suite}: {self.conditions}"


def compare(folders: Sequence[Path]) -> list[Comparison]:
    """One comparison for each suite and set of conditions found in the folders."""
    return compare_outcomes({folder: read_outcomes(folder) for folder in folders})


def compare_outcomes(stored: Mapping[Path, Sequence[Outcome]]) -> list[Comparison]:
    if not any(stored.values()):
        raise InputError(f"No run has ended yet in {', '.join(map(str, stored))}.")
    # The same trial in two folders is a before and after; otherwise folders add up.
    counts = Counter(outcome.trial.key for outcomes in stored.values() for outcome in outcomes)
    repeated = {o.trial.label for os in stored.values() for o in os if counts[o.trial.key] > 1}
    tables: dict[tuple[str, Conditions], dict[tuple[str, str], list[Outcome]]] = defaultdict(dict)
    for folder, outcomes in stored.items():
        for outcome in outcomes:
            trial = outcome.trial
            label = f"{trial.label} in {folder}" if trial.label in repeated else trial.label
            entry = (label, json.dumps(trial.options, sort_keys=True))
            tables[trial.suite, trial.conditions].setdefault(entry, []).append(outcome)
    return [_compare_entries(*key, groups) for key, groups in tables.items()]


def _compare_entries(
    suite: str, conditions: Conditions, groups: dict[tuple[str, str], list[Outcome]]
) -> Comparison:
    tested = {rows for group in groups.values() for o in group for rows in _row_sets(o)}
    entries = []
    for (label, _), outcomes in sorted(groups.items()):
        options = outcomes[0].trial.options
        namesakes = [group[0].trial.options for key, group in groups.items() if key[0] == label]
        by_seed = _group(outcomes, lambda outcome: outcome.trial.seed)
        per_seed = [_figures(runs, tested) for runs in by_seed.values()]
        entries.append(
            Entry(
                name=label + _differences(options, namesakes),
                outcomes=outcomes,
                budget={field: options.get(field) for field in _BUDGET_FIELDS},
                figures={name: _estimate([s[name] for s in per_seed]) for name in per_seed[0]},
            )
        )
    pairs = [pair for a, b in combinations(entries, 2) if (pair := _head_to_head(a, b))]
    return Comparison(suite, conditions, entries, pairs, _warnings(entries))


def _row_sets(outcome: Outcome) -> list[tuple[str, str]]:
    return [(outcome.trial.problem, rows) for rows in outcome.errors]


def _group(
    outcomes: Iterable[Outcome], key: Callable[[Outcome], _Key]
) -> dict[_Key, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return groups


def _differences(options: dict[str, Any], namesakes: list[dict[str, Any]]) -> str:
    """What tells these options from those of other entries with the same label."""

    def flat(options: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in options.items() if k != "settings"} | options.get("settings", {})

    own, others = flat(options), [flat(other) for other in namesakes]
    keys = sorted(
        {key for other in others for key in other if other[key] != own.get(key)}
        | {key for key in own if any(other.get(key) != own[key] for other in others)}
    )
    shown = [f"{key}={own[key]}" for key in keys if own.get(key) is not None]
    return f" ({', '.join(shown)})" if shown else ""


def _figures(runs: list[Outcome], tested: set[tuple[str, str]]) -> dict[str, float | None]:
    """The figures of one seed. A failed run counts as not recovered, with the worst error."""
    judged = [run for run in runs if run.trial.truth]
    solved = [run for run in judged if run.recovered]
    ended = [run for run in runs if run.failure is None]

    def error(measure: str, *row_sets: str) -> float | None:
        values = []
        for run in runs:
            rows = next((r for r in row_sets if (run.trial.problem, r) in tested), None)
            if rows:
                found = run.errors.get(rows)
                values.append(getattr(found, measure) if found else _WORST[measure])
        return _median(values)

    return {
        "recovery": len(solved) / len(judged) if judged else None,
        "tidiness": fmean(run.tidy for run in solved) if solved else None,
        "among_rivals": _mean(run.is_among_rivals for run in runs),
        "right_when_sure": _mean(run.recovered for run in runs if (run.probability or 0) > _SURE),
        "error_ratio": _median(run.error_ratio for run in runs),
        "as_good": _mean(run.is_as_good for run in runs),
        "coverage": _mean(run.coverage.get("test") for run in runs),
        "coverage_ood": _mean(run.coverage.get("ood") for run in runs),
        "r2": error("r2", "test", "train"),
        "wmape": error("wmape", "test", "train"),
        "wmape_ood": error("wmape", "ood"),
        "size": _median(run.nodes for run in ended),
        "seconds_to_solution": _median(run.seconds_to_solution for run in solved),
        "candidates_to_solution": _median(run.candidates_to_solution for run in solved),
        "llm_calls": fmean(run.llm_calls for run in ended) if ended else None,
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _estimate(per_seed: list[float | None]) -> Estimate | None:
    values = [value for value in per_seed if value is not None]
    if not values:
        return None
    mean = fmean(values)
    if len(values) < 2 or abs(mean) == float("inf"):
        return Estimate(mean)
    margin = float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / len(values) ** 0.5
    return Estimate(mean, mean - margin, mean + margin)


def _head_to_head(first: Entry, second: Entry) -> HeadToHead | None:
    a, b = (
        {
            (run.trial.problem, run.trial.seed): run.seconds_to_solution
            for run in entry.outcomes
            if run.recovered and run.seconds_to_solution is not None
        }
        for entry in (first, second)
    )
    both = a.keys() & b.keys()
    if not both:
        return None
    return HeadToHead(
        first.name, second.name, len(both), median(a[k] for k in both), median(b[k] for k in both)
    )


def _warnings(entries: list[Entry]) -> list[str]:
    def runs(entry: Entry) -> frozenset[tuple[str, int]]:
        return frozenset((o.trial.problem, o.trial.seed) for o in entry.outcomes)

    def each(describe: Callable[[Entry], object]) -> str:
        return "; ".join(f"{entry.name}: {describe(entry)}" for entry in entries)

    def operators(entry: Entry) -> str:
        return " ".join(entry.outcomes[0].trial.options.get("operators") or ["its own"])

    warnings = []
    if len({describe_budget(entry.budget) for entry in entries}) > 1:
        warnings.append(f"The budgets differ ({each(lambda e: describe_budget(e.budget))}).")
    if len({operators(entry) for entry in entries}) > 1:
        warnings.append(f"The operators differ ({each(operators)}).")
    if len({runs(entry) for entry in entries}) > 1:
        warnings.append(f"The problems or seeds differ ({each(lambda e: f'{len(runs(e))} runs')}).")
    machines = {o.hardware for entry in entries for o in entry.outcomes if o.hardware}
    if len(machines) > 1:
        warnings.append(f"The hardware differs ({'; '.join(sorted(machines))}).")
    return warnings


def describe_budget(budget: dict[str, Any]) -> str:
    words = []
    if budget["time_limit"] is not None:
        words.append(f"{budget['time_limit']:g} s")
    if budget["max_candidates"] is not None:
        words.append(f"{budget['max_candidates']:,} candidates")
    cores = budget["jobs"] or 1
    return ", ".join([*words, f"{cores} core{'s' * (cores > 1)}"])
