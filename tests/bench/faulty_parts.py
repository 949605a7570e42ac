"""Pipelines that misbehave on chosen seeds. Workers import them as "faulty_parts:NAME"."""

import os
import time
from pathlib import Path

from srframe.core import Pipeline, Proposer, Settings
from srframe.expr import constant, variable


class Products(Proposer):
    """Proposes random products of powers, and prints like a careless plugin."""

    class Settings(Settings):
        faults: list[str] = []  # noqa: RUF012 (by seed)
        gate: str = ""  # Seed 2 says here that it has begun, and waits for the file to go.

    def setup(self):
        seed = self.context.options.seed
        print("noise on standard output")
        fault = [*self.settings.faults, *[""] * (seed + 1)][seed]
        if fault == "crash":
            os.write(2, b"last words")
            os._exit(7)
        if fault == "raise":
            raise KeyError("no such thing")
        if fault == "hang":
            time.sleep(3600)
        gate = Path(self.settings.gate)
        if self.settings.gate and seed == 2 and (gate / "closed").exists():
            (gate / "waiting").write_text(str(os.getppid()))
            while (gate / "closed").exists():
                time.sleep(0.02)

    def propose(self):
        def product():
            formula = constant()
            for name in self.problem.names:
                formula = formula * variable(name) ** int(self.rng.choice([-1, 1, 2]))
            return formula

        return [product() for _ in range(20)]


PRODUCTS = Pipeline(Products)
