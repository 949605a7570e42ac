"""The hint that tells an agent how its equation errs."""

import numpy as np

from srframe.core import Context
from srframe.expr import Expression

_PLACES = ("small", "mid-range", "large")


class Direction:
    """Whether an equation overestimates or underestimates, and with `located`, where.

    The paper compares the squared errors above and below the data. After a fit with an
    intercept that shows only their skew, so the located hint names the third of an input's range
    in which the errors lean most to one side.
    """

    def __init__(self, context: Context, located: bool) -> None:
        self.rows, self.problem, self.located = context.rows, context.problem, located
        low, high = np.quantile(self.rows.X, [1 / 3, 2 / 3], axis=0)[:, :, None]
        values = self.rows.X.T
        thirds = np.stack([values <= low, (low < values) & (values < high), values >= high], 1)
        self._thirds = thirds.reshape(-1, len(self.rows)).astype(float)

    def of(self, equation: Expression) -> str:
        errors = self.problem.predict(equation, self.rows) - self.rows.y
        errors = np.nan_to_num(errors * np.sqrt(self.rows.weights / self.rows.baseline))
        if not self.located:
            return _verb(errors @ np.abs(errors))
        leans = self._thirds @ errors / np.sqrt(np.maximum(self._thirds.sum(1), 1))
        column, place = divmod(worst := int(np.abs(leans).argmax()), len(_PLACES))
        return f"{_verb(leans[worst])} where {self.problem.names[column]} is {_PLACES[place]}"


def _verb(lean: float) -> str:
    return "overestimates" if lean >= 0 else "underestimates"
