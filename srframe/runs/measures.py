"""How well predictions fit, in the measures that suit the target."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from srframe.links import IDENTITY, Kind, Link

_LEAST_CHANCE = 1e-15


@dataclass(frozen=True)
class Errors:
    """Unweighted errors. `invalid` counts rows where the formula is not finite."""

    rmse: float
    r2: float
    wmape: float
    rows: int
    invalid: int = 0
    log_loss: float | None = None
    accuracy: float | None = None
    auc: float | None = None
    """These three are those of a yes/no target."""
    deviance: float | None = None
    """Poisson's, for each row. Counts have it."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, predictions: np.ndarray, y: np.ndarray, link: Link = IDENTITY) -> "Errors":
        own = _of_answers(predictions, y) if link.kind == Kind.LOGIT else {}
        if link.kind == Kind.POISSON:
            own = {"deviance": _or_infinite(np.mean(link.residuals(predictions, y) ** 2))}
        if invalid := int(np.count_nonzero(~np.isfinite(predictions))):
            return cls(math.inf, -math.inf, math.inf, len(y), invalid, **own)
        size = float(np.abs(y).max()) or 1.0  # Squares of values near 1e-170 would vanish.
        residuals, scaled = (predictions - y) / size, y / size
        error, variance = np.mean(residuals * residuals), scaled.var()
        r2 = 1 - error / variance if variance > 1e-30 else error < 1e-24
        wmape = np.abs(residuals).sum() / (np.abs(scaled).sum() or len(y))
        return cls(size * math.sqrt(error), float(r2), float(wmape), len(y), 0, **own)

    def to_data(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def _of_answers(chances: np.ndarray, y: np.ndarray) -> dict[str, float]:
    of_truth = np.clip(np.where(y > 0, chances, 1 - chances), _LEAST_CHANCE, 1)
    yes, no = chances[y > 0], np.sort(chances[y == 0])
    # The share of pairs in which the yes has the higher chance. A tie counts half.
    below = no.searchsorted(yes).sum() + no.searchsorted(yes, "right").sum()
    return {
        "log_loss": _or_infinite(-np.mean(np.log(of_truth))),
        "accuracy": float(np.mean(np.where(y > 0, chances > 0.5, chances <= 0.5))),
        "auc": float(below / 2 / np.float64(len(yes) * len(no))),
    }


def _or_infinite(value: float) -> float:
    return math.inf if math.isnan(value) else float(value)
