import numpy as np

from srframe.core import Batch, Fits, Memory, Scored, Settings


class Recent(Memory):
    """Keeps the results that were asked for most recently."""

    class Settings(Settings):
        capacity: int = 50_000

    def setup(self) -> None:
        self.results: dict[int, tuple] = {}

    def unseen(self, batch: Batch) -> Batch:
        for key in list(self.results)[: -self.settings.capacity or None]:
            del self.results[key]
        places = {key: i for i, key in enumerate(batch.keys.tolist()) if key not in self.results}
        return batch.take(list(places.values()))

    def record(self, fits: Fits, scores: np.ndarray) -> None:
        for key, (expression, loss), score in zip(fits.keys.tolist(), fits, scores, strict=True):
            self.results[key] = expression, loss, score

    def recall(self, batch: Batch) -> Scored:
        # A dict keeps its order, so putting a result back makes it the newest.
        found = [self.results.setdefault(k, self.results.pop(k)) for k in batch.keys.tolist()]
        expressions, losses, scores = zip(*found, strict=True)
        fitted = Batch.of(expressions, batch.symbols).on(batch.rows)
        return Scored(fitted, np.array(losses), np.array(scores))
