"""The experience buffer: islands of equations, clustered by score."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

FIRST_TEMPERATURE = 0.1
COOLING_PERIOD = 30_000


@dataclass
class Island:
    clusters: dict[float, list[str]] = field(default_factory=dict)
    received: int = 0

    def add(self, equation: str, score: float) -> None:
        # Fits of one function in different spellings agree only to the solver's tolerance.
        members = self.clusters.setdefault(float(f"{score:.6g}"), [])
        members.append(equation)
        self.received += 1

    @property
    def best_score(self) -> float:
        return max(self.clusters, default=-np.inf)

    def examples(self, count: int, rng: np.random.Generator) -> list[str]:
        """Equations for a prompt, the worst first. Good clusters and short members are likelier."""
        if not self.clusters:
            return []
        scores = np.array(list(self.clusters))
        temperature = FIRST_TEMPERATURE * (1 - self.received % COOLING_PERIOD / COOLING_PERIOD)
        drawn = rng.choice(scores, min(count, len(scores)), p=softmax(scores / temperature))
        return [_short_member(self.clusters[score], rng) for score in sorted(drawn)]


def reset_weaker_half(islands: list[Island], rng: np.random.Generator) -> None:
    """Restart each of the weaker islands from the best equation of a random survivor."""
    order = sorted(rng.permutation(len(islands)), key=lambda place: islands[place].best_score)
    weaker, survivors = order[: len(order) // 2], order[len(order) // 2 :]
    for place in weaker:
        founder, islands[place] = islands[rng.choice(survivors)], Island()
        if founder.clusters:
            islands[place].add(founder.clusters[founder.best_score][0], founder.best_score)


def _short_member(members: list[str], rng: np.random.Generator) -> str:
    lengths = np.array([len(member) for member in members])
    chances = softmax(-(lengths - lengths.min()) / (lengths.max() + 1e-6))
    return members[rng.choice(len(members), p=chances)]
