"""The models for graphs with cycles, and when "auto" takes one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from rootward.cells import graph as cells
from rootward.cells.graph.base import Activation
from rootward.estimators.model import Model
from rootward.models.graph_networks import GatedNetwork, GraphNetwork, SkipNetwork, WalkNetwork
from rootward.models.graph_priors import FEW, GraphPriors
from rootward.structures import Structures
from rootward.training.network import Blueprint, Factory
from rootward.training.splits import Examples

SCARCE = 200  # labels; with more, dropout and weight decay ease off
FANOUTS = (10, 10)

# A graph has no root to pool.
MANY_GRAPHS = {"pooling": "sum+mean+max", "input_dropout": 0.0}


def _for_few_graphs(shares: Mapping[str, float], train: Examples) -> dict[str, Any]:
    """An epoch is one step here, and the fewer the labels, the more they need holding back."""
    if train.labels.level != "nodes" or len(train.structures) >= FEW:
        return {}
    labels = int(train.labelled().sum())
    dropout = round(0.5 * min(SCARCE / labels, 1.0) ** 0.25, 2)
    usual = {
        "input_size": 32,
        "hidden_size": 32,
        "input_dropout": dropout,
        "dropout": dropout,
        "learning_rate": 0.01,
        "weight_decay": 1 / labels,
        "batch_size": 512,
        "patience": 30,
    }
    return {name: value * shares.get(name, 1) for name, value in usual.items()}


def _model(summary: str, build: Factory, shares: Mapping[str, float] | None = None, **defaults: Any) -> Model:
    """`shares` multiply the defaults for the nodes of a few graphs."""
    return Model(summary, build, MANY_GRAPHS | defaults, GraphPriors, adapt=partial(_for_few_graphs, shares or {}))


def _convolutions(
    layer: Callable[..., cells.GraphCell],
    network: type[GraphNetwork] = GraphNetwork,
    activation: Activation = torch.relu,
    fanouts: tuple[int, ...] | None = None,
) -> Factory:
    """Two layers for a target on nodes, where more would blur them together, and four for one on whole graphs."""

    def build(b: Blueprint) -> nn.Module:
        widths = [b.input_size] + [b.hidden_size] * (1 if b.per_node else 3)
        options = [{"activation": activation} if activation else {}] * len(widths)
        if b.per_node:
            options[-1] = {}  # the readout is this layer's last matrix
        layers = [layer(width, b.hidden_size, **given) for width, given in zip(widths, options, strict=True)]
        return network(layers, dropout=b.dropout * b.per_node, fanouts=fanouts)

    return build


def _gcn(normalisation: str) -> Factory:
    def build(b: Blueprint) -> nn.Module:
        if not b.per_node or b.input_size != b.hidden_size:
            return _convolutions(partial(cells.GCN, normalisation=normalisation))(b)
        # The paper's two matrices are the features' and the readout's. Any more would overfit a few labels.
        layers = [cells.Diffusion(b.hidden_size, normalisation, True, each) for each in (torch.relu, None)]
        return GraphNetwork(layers, dropout=b.dropout)

    return build


class _Widened(nn.Module):
    """A body whose layers keep their width, behind a linear map to that width."""

    def __init__(self, b: Blueprint, body: nn.Module) -> None:
        super().__init__()
        self.widen, self.body = nn.Linear(b.input_size, b.hidden_size), body

    def forward(self, batch: Any, x: torch.Tensor, edges: torch.Tensor | None) -> torch.Tensor:
        return self.body(batch, self.widen(x), edges)


class _Shifted(nn.Module):
    """A body behind a bias. With the features' matrix, it makes the projection that DisenGCN starts from."""

    def __init__(self, b: Blueprint, body: nn.Module) -> None:
        super().__init__()
        self.bias, self.body = nn.Parameter(0.01 * torch.randn(b.hidden_size)), body

    def forward(self, batch: Any, x: torch.Tensor, edges: torch.Tensor | None) -> torch.Tensor:
        return self.body(batch, x + self.bias, edges)


def _residual(b: Blueprint) -> nn.Module:
    layers = [cells.Residual(b.hidden_size) for _ in range(4)]
    return _Widened(b, GraphNetwork(layers, edge_size=b.hidden_size))


def _gin(b: Blueprint) -> nn.Module:
    layers = [cells.GIN(b.hidden_size, b.hidden_size, bool(b.edge_size)) for _ in range(2 if b.per_node else 4)]
    body = SkipNetwork(layers, edge_size=b.edge_size)
    return body if b.input_size == b.hidden_size else _Widened(b, body)


def _disentangled(b: Blueprint) -> nn.Module:
    body = GraphNetwork([cells.DisenGCN(b.hidden_size) for _ in range(4)], dropout=b.dropout)
    return (_Shifted if b.input_size == b.hidden_size else _Widened)(b, body)


GRAPH_MODELS = {
    "residual": _model("for graphs: four residual layers that see edges and their direction", _residual, shortcut=True),
    "gcn": _model("graph convolutions, normalised by the degrees of both ends", _gcn("symmetric")),
    "gcn-row": _model("graph convolutions that average a node with its neighbours", _gcn("row")),
    "chebyshev": _model("spectral graph filters, as polynomials of the Laplacian", _convolutions(cells.Chebyshev)),
    "sage": _model("GraphSAGE; samples neighbours in a large graph", _convolutions(cells.GraphSAGE, fanouts=FANOUTS)),
    "pinsage": _model(
        "GraphSAGE on the neighbours that random walks visit most",
        _convolutions(cells.PinSage, WalkNetwork, activation=None, fanouts=FANOUTS),
    ),
    "gin": _model("the graph isomorphism network, with skip connections", _gin, patience=20),
    "gat": _model(
        "graph attention with four heads; samples neighbours in a large graph",
        _convolutions(cells.GAT, activation=functional.elu, fanouts=FANOUTS),
    ),
    "disengcn": _model(
        "graph convolutions that route each neighbour to one of four channels",
        _disentangled,
        {"learning_rate": 0.5, "weight_decay": 0.7, "dropout": 0.7, "patience": 2},
    ),
    "edge-conv": _model(
        "the maximum over a node's differences from its neighbours",
        _convolutions(cells.EdgeConvolution, activation=None),
    ),
    "ggnn": _model(
        "the gated graph network, with typed edges and a gated readout",
        lambda b: GatedNetwork(b.input_size, b.hidden_size, typed=bool(b.edge_size)),
        pooling="sum",
    ),
    "scarselli": _model(
        "the original graph network: a fixed point, with a contraction penalty",
        lambda b: GraphNetwork([cells.Scarselli(b.input_size, b.hidden_size)], edge_size=b.hidden_size),
    ),
    "ugrnn": _model(
        "for molecules: a recursive network for each root atom, summed",
        lambda b: GraphNetwork([cells.UGRNN(b.input_size, b.hidden_size)], edge_size=b.edge_size),
        pooling="sum",
    ),
    "dmpnn": _model(
        "for molecules: message passing between directed bonds",
        lambda b: GraphNetwork([cells.DMPNN(b.input_size, b.hidden_size)], edge_size=b.edge_size),
    ),
}


def choose_graph_model(structures: Structures, inputs: Mapping[str, list[str]]) -> str | None:
    """The model for data that has cycles, or None for data that can be folded."""
    hints = structures.reading
    # An edge list often gives each undirected edge once, and then no cycle follows the edges' direction.
    listed = hints.get("options", {}).get("format") == "edges" and (structures.counts[:, 1] >= structures.sizes).any()
    if not (hints.get("undirected") or listed or (structures.heights < 0).any()):
        return None
    return "sage" if len(structures) < FEW and not inputs["edges"] else "residual"
