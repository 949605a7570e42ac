"""Simulated pairs, so that a search can be tried, and checked, with no download."""

import numpy as np
import pandas as pd

from srframe.errors import InputError
from srframe.expr import Expression
from srframe_carfollowing.calibration import bounds_of
from srframe_carfollowing.models import CONSTANTS
from srframe_carfollowing.pairs import DEFAULT_STEP, Pairs
from srframe_carfollowing.simulator import Simulator, compile_models

_LEADER_LENGTH = 4.5
_DRAWS_A_PAIR = 20
_LEAST_GAP = 0.5


def simulate_pairs(
    model: Expression, count: int = 16, seconds: float = 40.0, seed: int = 0
) -> pd.DataFrame:
    """A pair table of drivers with random constants behind leaders whose speed comes in waves.

    Followers that stop or come near a collision are left out, since a model's acceleration can
    only be read off a moving vehicle.
    """
    rng, draws = np.random.default_rng(seed), _DRAWS_A_PAIR * count
    time = np.arange(0, seconds, DEFAULT_STEP)
    shape = draws, 3, 1
    waves = rng.uniform(0.3, 1.5, shape) * np.sin(
        2 * np.pi * (time / rng.uniform(8, 40, shape) + rng.random(shape))
    )
    leader_speed = rng.uniform(7, 14, (draws, 1)) + waves.sum(axis=1)
    rear = rng.uniform(8, 25, (draws, 1)) + DEFAULT_STEP * np.cumsum(leader_speed, axis=1)
    everywhere = np.ones_like(rear)
    pairs = Pairs(
        tuple(map(str, range(draws))),
        DEFAULT_STEP,
        time * everywhere,
        rear,
        leader_speed,
        DEFAULT_STEP * leader_speed[:, :1] * everywhere,
        (leader_speed[:, :1] + rng.uniform(-2, 2, (draws, 1))) * everywhere,
        time * everywhere == 0,
        everywhere > 0,
    )
    low, high = bounds_of([model], CONSTANTS)
    if not np.isfinite(high - low).all():
        raise InputError(f"Use only the constants {', '.join(c.name for c in CONSTANTS)}.")
    constants = low + (high - low) * rng.uniform(0.15, 0.85, (1, draws, low.shape[2]))
    (gap,), (speed,) = Simulator(pairs).run(compile_models([model]), constants)
    kept = np.flatnonzero(((gap > _LEAST_GAP) & (speed > 0)).all(axis=1))[:count]
    if len(kept) < count:
        raise InputError("Nearly every follower stops or collides under this model.")
    return pd.DataFrame(
        {
            "pair": np.repeat([f"{number + 1:03}" for number in range(count)], len(time)),
            "time": np.tile(time, count),
            "leader_position": rear[kept].ravel() + _LEADER_LENGTH,
            "leader_speed": leader_speed[kept].ravel(),
            "leader_length": _LEADER_LENGTH,
            "follower_position": (rear - gap)[kept].ravel(),
            "follower_speed": speed[kept].ravel(),
        }
    )
