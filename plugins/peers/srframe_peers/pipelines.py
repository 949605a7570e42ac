"""Each peer's settings, and its pipeline. The tools themselves are imported on first use."""

from pydantic import Field

from srframe.core import Pipeline, Settings
from srframe_peers.parts import AsFound, Peer


class Operon(Peer):
    module = "srframe_peers.operon"
    is_float32 = True

    class Settings(Settings):
        population_size: int = Field(1000, ge=10, description="Trees in a generation.")
        max_length: int = Field(50, ge=10, description="Most nodes in a tree.")
        max_depth: int = Field(10, ge=3, description="Most levels in a tree.")
        optimizer_iterations: int = Field(5, ge=0, description="Levenberg-Marquardt steps a tree.")
        epsilon: float = Field(1e-10, ge=0, description="Objectives this close count as equal.")


class Gplearn(Peer):
    module = "srframe_peers.gplearn"
    fits_constants = False

    class Settings(Settings):
        population_size: int = Field(1000, ge=10, description="Programs in a generation.")
        tournament_size: int = Field(10, ge=1, description="Programs in a tournament.")
        parsimony: float = Field(1e-3, ge=0, description="A node's cost, in spreads of the target.")


class Physo(Peer):
    module = "srframe_peers.physo"
    is_float32 = True  # Its constants are only fitted that far.
    fits_constants = False  # It has few, and none with a unit.

    class Settings(Settings):
        batch_size: int = Field(0, ge=0, description="Programs an epoch; 0 suits the budget.")
        constants: int = Field(2, ge=0, description="Free constants that a program may use.")


class Network(Peer):
    module = "srframe_peers.network"

    class Settings(Settings):
        hidden_units: int = Field(32, ge=1, le=128, description="Units in the hidden layer.")


def _pipeline(peer: type[Peer], description: str) -> Pipeline:
    untouched = {"finish.steps": "none", "finish.choose": "loss", "engine.stop_when_exact": False}
    return Pipeline(peer, calibrator=AsFound, settings=untouched, description=description)


OPERON = _pipeline(Operon, "Operon: genetic programming in C++, with fitted constants.")
GPLEARN = _pipeline(Gplearn, "gplearn: plain genetic programming.")
PHYSO = _pipeline(Physo, "PhySO: a recurrent network that is guided by units.")
NETWORK = _pipeline(Network, "A neural network with one hidden layer, as a baseline.")
