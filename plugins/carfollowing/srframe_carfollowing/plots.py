"""Speed and gap over time: the driver's, and each model's in closed loop."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from srframe_carfollowing.comparison import Verdict
from srframe_carfollowing.pairs import Pairs

TITLE = "srframe-carfollowing"


def is_our_plot(path: Path) -> bool:
    """Whether the path is free, or holds a plot that was drawn here."""
    return not path.exists() or (path.is_file() and TITLE.encode() in path.read_bytes())


def plot_pairs(pairs: Pairs, verdicts: Mapping[str, Verdict], path: Path, count: int = 4) -> None:
    """Draw pairs that range from the first model's best fit to its worst."""
    order = np.argsort(next(iter(verdicts.values())).gap_errors)
    shown = order[np.unique(np.linspace(0, len(order) - 1, count).round().astype(int))]
    figure = Figure(figsize=(3.6 * len(shown) + 1, 5.5), layout="constrained")
    grid = figure.subplots(2, len(shown), sharex="col", squeeze=False)
    for (top, bottom), pair in zip(grid.T, shown, strict=True):
        line = partial(_with_holes, pairs, pair)
        time = line(pairs.time)
        top.plot(time, line(pairs.leader_speed), ":", color="grey", label="leader")
        for axes, field in ((top, "speed"), (bottom, "gap")):
            axes.plot(time, line(getattr(pairs, field)), color="black", lw=2, label="driver")
            for name, verdict in verdicts.items():
                axes.plot(time, line(getattr(verdict, field)), lw=1.2, label=name)
        top.set_title(f"Pair {pairs.labels[pair]}", parse_math=False)
        bottom.set_xlabel("time (s)")
    grid[0, 0].set_ylabel("speed (m/s)")
    grid[1, 0].set_ylabel("gap (m)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, metadata={"Title": TITLE})


def _with_holes(pairs: Pairs, pair: int, values: np.ndarray) -> np.ndarray:
    """One pair's values, with NaN where the line must break."""
    seen = pairs.observed[pair]
    return np.insert(values[pair][seen], np.flatnonzero(pairs.begins[pair][seen]), np.nan)
