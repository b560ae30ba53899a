"""The models that learn without backpropagation through structure: reservoirs and cascades."""

from typing import Any

from rootward.cells.reservoir import Reservoir
from rootward.estimators.model import Model
from rootward.models.linear_readout import SolvedNetwork
from rootward.models.reservoirs import DeepReservoir, Search
from rootward.training.network import Factory

LAYERS = 3


def _reservoir(summary: str, build: Factory, units: int) -> Model:
    defaults: dict[str, Any] = {"hidden_size": units, "input_size": 128}
    return Model(summary, build, defaults, network=SolvedNetwork, learner=Search)


SOLVED = {
    "tree-esn": _reservoir(
        "tree echo state network: a random cell and a ridge readout, fitted in seconds",
        lambda b: Reservoir(b.input_size, b.hidden_size, ordered=True, edge_inputs=bool(b.edge_size)),
        768,
    ),
    "deep-tree-esn": _reservoir(
        "three tree echo state networks in layers",
        lambda b: DeepReservoir(b.input_size, b.hidden_size, LAYERS, ordered=True, edge_inputs=bool(b.edge_size)),
        256,
    ),
    "graph-esn": _reservoir(
        "three layers of graph echo state networks, each at its fixed point",
        lambda b: DeepReservoir(b.input_size, b.hidden_size, LAYERS, undirected=True, edge_inputs=bool(b.edge_size)),
        256,
    ),
}
