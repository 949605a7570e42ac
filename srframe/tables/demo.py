"""The table that `srframe run` works on when it is given none."""

import numpy as np

from srframe.tables.cells import Cells
from srframe.tables.table import Column, Table

NOTE = (
    "No data was given, so this is a demo: the speed of steel balls sinking through oil, "
    "simulated. For your own table, use: srframe run data.csv (or - for standard input)"
)


def demo_table() -> Table:
    rng = np.random.default_rng(0)
    radius, viscosity, density = rng.uniform([0.5, 0.2, 850], [3, 1.5, 1260], (120, 3)).T
    speed = 2 / 9 * 9.81e-3 * (7850 - density) * radius**2 / viscosity
    columns = {
        "radius [mm]": radius,
        "viscosity [Pa*s]": viscosity,
        "density [kg/m^3]": density,
        "speed [mm/s]": speed,
    }
    cells = [Column(header, Cells(values)) for header, values in columns.items()]
    return Table("The demo", cells, np.arange(len(speed)) + 1, [NOTE])
