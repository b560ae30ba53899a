"""The models that learn without backpropagation through structure: reservoirs and cascades."""

from typing import Any

from rootward.cells.reservoir import Reservoir
from rootward.estimators.model import Model
from rootward.models.cascades import Cascade
from rootward.models.growth import CascadeNetwork, Growth
from rootward.models.linear_readout import SolvedNetwork
from rootward.models.reservoirs import DeepReservoir, Search
from rootward.training.network import Blueprint, Factory

LAYERS = 3
CASCADES = {
    "hidden_size": 64,
    "input_size": 32,
    "epochs": 24,
    "batch_size": 128,
    "learning_rate": 0.1,
    "weight_decay": 2.5,
}


def _reservoir(summary: str, build: Factory, units: int) -> Model:
    defaults: dict[str, Any] = {"hidden_size": units, "input_size": 128}
    return Model(summary, build, defaults, network=SolvedNetwork, learner=Search)


def _cascade(summary: str, recursive: bool = True, contextual: bool = False) -> Model:
    def build(b: Blueprint) -> Cascade:
        form = {"recursive": recursive, "contextual": contextual, "edge_inputs": bool(b.edge_size)}
        return Cascade(b.input_size, b.hidden_size, b.arity if recursive else 1, **form)

    return Model(summary, build, CASCADES, network=CascadeNetwork, learner=Growth)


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
    "reccc": _cascade("recursive cascade correlation: grows one unit at a time"),
    "contextual-reccc": _cascade("the same, and each unit sees earlier units at the parents", contextual=True),
    "nn4g": _cascade("neural network for graphs: a cascade in which each unit sees one edge further", recursive=False),
}
