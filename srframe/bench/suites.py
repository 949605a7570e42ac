"""The built-in suites, and finding a suite or one of its problems by name."""

from dataclasses import replace
from pathlib import Path

from srframe.bench.conditions import present
from srframe.bench.folders import read_folder_suite
from srframe.bench.formulas import read_formula_suite
from srframe.bench.generator import generate
from srframe.bench.lab import lab_suite
from srframe.bench.measured import measured_tasks
from srframe.bench.results import Conditions
from srframe.bench.tasks import Instance, Suite, Task
from srframe.core import registry
from srframe.errors import InputError
from srframe.expr import WIDE_OPERATORS

_FILES = Path(__file__).parent / "problems"
_GENERATED_PART = 100
_FIRST_PRINCIPLES = "first_principles_"
_MCI_MEASURED = {
    "NDO": "oscillator2", "MSB": "stressstrain", "BDC": "bdc", "SFL": "sfl", "NOMC": "nomc",
    "ECBG": "bactgrow",
}  # fmt: skip
_MCI_ORDER = ("Chi2PDF", "NDO", "NNN", "MSB", "FHST", "BDC", "SFL", "NOMC", "ECBG", "HHM")


def feynman() -> Suite:
    """The 100 Feynman equations, with units."""
    return read_formula_suite(_FILES / "feynman.toml")


def fundamental() -> Suite:
    """100 classic problems: Nguyen, Livermore, Keijzer, Korns and others."""
    return read_formula_suite(_FILES / "fundamental.toml")


def random() -> Suite:
    """SR-LLM's 50 random expressions."""
    return read_formula_suite(_FILES / "random.toml")


def laws() -> Suite:
    """Laws of chemistry, biology, engineering and dynamics, in SI magnitudes."""
    return read_formula_suite(_FILES / "laws.toml")


def lab() -> Suite:
    """Small, noisy tables as laboratories record them, simulated. Some twist a textbook law."""
    return lab_suite()


def generated() -> Suite:
    """Random formulas of 10 to 35 nodes. Every whole number names one."""

    def make(name: str) -> Task:
        if not name.isdecimal():
            raise KeyError(name)
        return generate(int(name))

    names = [str(seed) for seed in range(2 * _GENERATED_PART)]
    return Suite(
        names, make, {"tuning": names[:_GENERATED_PART], "held-out": names[_GENERATED_PART:]}
    )


def mci() -> Suite:
    """The ten problems of the MCI paper."""
    simulated = read_formula_suite(_FILES / "mci.toml")
    tasks = {name: simulated.task(name) for name in simulated.names}
    tasks |= {
        name: replace(measured_tasks()[own], name=name) for name, own in _MCI_MEASURED.items()
    }
    return Suite(_MCI_ORDER, tasks.__getitem__, operators=WIDE_OPERATORS)


def llmsr() -> Suite:
    """LLM-SR's two oscillators, bacterial growth and stress-strain curves."""
    return _measured("oscillator1", "oscillator2", "bactgrow", "stressstrain")


def empirical() -> Suite:
    """The measurements behind historic laws."""
    return _measured("hubble", "kepler", "leavitt", "tully", "bode", "nikuradse")


def measured() -> Suite:
    """Classic measured tables from R, each with its textbook model."""
    return _measured(
        "Puromycin", "DNase", "Indometh", "Theoph", "Orange", "Loblolly", "ChickWeight",
        "pressure", "trees", "cars", "mammals", "wtloss", "stormer",
    )  # fmt: skip


def first_principles() -> Suite:
    """PMLB's 13 tables with a known law."""
    tasks = (
        replace(task, name=name.removeprefix(_FIRST_PRINCIPLES))
        for name, task in measured_tasks().items()
        if name.startswith(_FIRST_PRINCIPLES)
    )
    return Suite.of(tasks, operators=WIDE_OPERATORS)


def _measured(*names: str) -> Suite:
    return Suite.of((measured_tasks()[name] for name in names), operators=WIDE_OPERATORS)


def load_suite(name: str) -> Suite:
    """An installed suite, a folder of problem files or a file of formulas."""
    registry.load_operators()  # A suite may use them.
    path = Path(name)
    if name not in registry.installed("suite"):
        if path.is_dir():
            return read_folder_suite(path)
        if path.is_file():
            return read_formula_suite(path)
    suite = registry.load("suite", name)()
    if not isinstance(suite, Suite):
        raise InputError(f"The suite {name!r} must be a function that returns a Suite.")
    return suite


def is_suite_problem(text: str) -> bool:
    """Whether the text has the form SUITE/NAME, with an installed suite."""
    suite, _, name = text.partition("/")
    return bool(name) and suite in registry.installed("suite")


def load_problem(text: str, seed: int = 0, conditions: Conditions | None = None) -> Instance:
    """The problem SUITE/NAME, by default with its names, units and descriptions."""
    suite, _, name = text.partition("/")
    return present(load_suite(suite).task(name), conditions or Conditions(track="described"), seed)
