"""Graph cells in layers, as the bodies of networks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward.cells.graph import GGNN, GraphCell
from rootward.cells.graph.base import numbered, remembered, rows
from rootward.structures import Structures
from rootward.training.batches import Batch
from rootward.training.sampling import Sample, important_neighbours

RELATIONS = 8  # codes of an edge's first category that get a matrix; rarer ones share the last


def both_ways(graph: Structures) -> Structures:
    """The graph with an opposite for each edge that lacks one. Edge columns: `origin`, and whether it was `added`."""

    def derive() -> Structures:
        full = numbered(graph).undirected()
        full.edges["added"] = full.child != graph.child[full.edges["origin"]]
        return full

    return remembered(graph, "both ways", derive)


def dropped(x: Tensor, share: float) -> Tensor:
    return x * torch.rand_like(x).ge_(share).div_(1 - share) if share else x  # 3x as fast as PyTorch's dropout


class GraphNetwork(nn.Module):
    """Layers in turn, with an activation and dropout between them. Messages pass along each edge in both directions.

    Parameters
    ----------
    edge_size : int
        The width of the edges' inputs, if the layers read `children.edge`. A learned vector is added to it on the way
        against a one-way edge, so that such layers see direction.
    fanouts : list of int, optional
        For layers that average their neighbours, how many to sample at each hop when a graph is too large for a batch.
    """

    def __init__(
        self,
        layers: Sequence[GraphCell],
        activation: Callable[[Tensor], Tensor] | None = None,
        dropout: float = 0.0,
        edge_size: int = 0,
        fanouts: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(layers)
        self.activation, self.dropout, self.fanouts = activation, dropout, fanouts
        self.against = nn.Parameter(torch.randn(edge_size) / 2) if edge_size else None

    def wired(self, structures: Structures) -> Structures:
        return both_ways(structures)

    def forward(self, batch: Batch, x: Tensor, edges: Tensor | None) -> Tensor:
        graph = batch.structures if isinstance(batch.structures, Sample) else self.wired(batch.structures)
        inputs = self.edge_inputs(graph, x, edges)
        for number, layer in enumerate(self.layers):
            x = layer.over(graph, dropped(x, self.dropout) if number and self.training else x, inputs)
            x = self.activation(x) if self.activation else x
        return x

    def edge_inputs(self, graph: Structures, x: Tensor, edges: Tensor | None) -> dict[str, Any]:
        if self.against is None:
            return {}
        if not graph.edges["added"].any():
            return {} if edges is None else {"edge": edges}
        turned = x.new_tensor(graph.edges["added"])[:, None] * self.against
        return {"edge": turned if edges is None else turned + rows(edges, graph.edges["origin"])}


class SkipNetwork(GraphNetwork):
    """Each layer reads normalised states and adds to them. Without that, or a batch norm, a deep GIN learns little."""

    def forward(self, batch: Batch, x: Tensor, edges: Tensor | None) -> Tensor:
        graph = self.wired(batch.structures)
        inputs = self.edge_inputs(graph, x, edges)
        for layer in self.layers:
            x = x + layer.over(graph, nn.functional.layer_norm(x, x.shape[1:]), inputs)
        return x


class WalkNetwork(GraphNetwork):
    """Layers on the neighbours that random walks find, with the counts of visits as `children.weight`."""

    def wired(self, structures: Structures) -> Structures:
        return remembered(structures, "walks", lambda: important_neighbours(both_ways(structures)))

    def edge_inputs(self, graph: Structures, x: Tensor, edges: Tensor | None) -> dict[str, Any]:
        return {"weight": graph.edges["weight"]}


class GatedReadout(nn.Module):
    """Each node's share of its graph's vector: sigmoid(i([h; x])) * tanh(j([h; x])). Pool the shares by their sum.

    Li, Tarlow, Brockschmidt and Zemel (2016), arXiv:1511.05493, equation 7.
    """

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_size, 2 * output_size)

    def forward(self, h: Tensor, x: Tensor) -> Tensor:
        gate, value = self.linear(torch.cat([h, x], 1)).chunk(2, 1)
        return gate.sigmoid() * value.tanh()


class GatedNetwork(nn.Module):
    """`GGNN` with its readout. An edge's type is its direction and its first category column."""

    def __init__(self, input_size: int, hidden_size: int, typed: bool, steps: int = 4) -> None:
        super().__init__()
        self.annotate = nn.Linear(input_size, hidden_size)
        self.cell = GGNN(hidden_size, 2 * RELATIONS if typed else 2, steps)
        self.readout = GatedReadout(2 * hidden_size, hidden_size)

    def forward(self, batch: Batch, x: Tensor, edges: Tensor | None) -> Tensor:
        graph, annotations = both_ways(batch.structures), self.annotate(x)
        relation = graph.edges["added"].astype(np.int64)
        if batch.edges and batch.edges.codes.shape[1]:
            relation += 2 * np.minimum(batch.edges.codes[graph.edges["origin"], 0], RELATIONS - 1)
        return self.readout(self.cell.over(graph, annotations, {"relation": relation}), annotations)


class GatedSequence(nn.Module):
    """GGS-NN: a gated network that gives a sequence of outputs for each graph, rewriting its annotations in between.

    Li, Tarlow, Brockschmidt and Zemel (2016), arXiv:1511.05493, section 4, with one propagation for both purposes and
    latent annotations. In each of `length` rounds::

        h      = GGNN(x)
        output = W (the sum over nodes of GatedReadout(h, x)) + b
        x      = sigmoid(V [h; x] + c)

    Shapes
    ------
    x : (nodes, annotation_size)
    relation : (edges,) integers below `relations`
    returns : (graphs, length, output_size)
    """

    def __init__(
        self, annotation_size: int, hidden_size: int, output_size: int, relations: int, steps: int = 5
    ) -> None:
        super().__init__()
        self.cell = GGNN(hidden_size, relations, steps)
        self.readout = GatedReadout(hidden_size + annotation_size, hidden_size)
        self.output = nn.Linear(hidden_size, output_size)
        self.annotate = nn.Linear(hidden_size + annotation_size, annotation_size)

    def forward(self, graph: Structures, x: Tensor, relation: Any, length: int = 1) -> Tensor:
        outputs = []
        for _ in range(length):
            h = self.cell.over(graph, x, {"relation": relation})
            outputs.append(self.output(graph.pool(self.readout(h, x), "sum")))
            x = self.annotate(torch.cat([h, x], 1)).sigmoid()
        return torch.stack(outputs, 1)
