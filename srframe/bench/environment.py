"""The versions and the hardware that a result was measured with."""

import os
import platform
import re
import sys
from functools import cache
from importlib import metadata
from pathlib import Path


def loaded_versions() -> dict[str, str]:
    """Python, srframe, and every installed package that this process has imported."""
    owners = _owners()
    names = {name for module in owners.keys() & sys.modules.keys() for name in owners[module]}
    versions = {name: _version(name) for name in sorted({"srframe", *names})}
    return {"python": platform.python_version(), **versions}


@cache
def describe_hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    processor = model[1] if model else platform.processor() or platform.machine()
    return f"{processor}, {os.cpu_count()} logical cores, {platform.system()}"


_owners = cache(metadata.packages_distributions)
_version = cache(metadata.version)
