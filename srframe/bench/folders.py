"""A folder of a user's tables and problem files as a suite."""

from pathlib import Path

from srframe.bench.tasks import Suite
from srframe.errors import InputError


def read_folder_suite(folder: Path) -> Suite:
    raise InputError(f"{folder} holds no problem files.")
