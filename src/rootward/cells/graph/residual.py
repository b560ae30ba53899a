"""The default cell of the estimators for graphs with cycles."""

import torch
from torch import Tensor, nn

from rootward.cells.graph.base import GraphCell
from rootward.engine import Fields


class Residual(GraphCell):
    """A perceptron on a node and the sum of its messages, added to the node's own input.

    For neighbours k on edges with the inputs e_k::

        s = sum_k x_k * (1 + e_k)
        h = x + V relu(layer_norm(W [x; s]))

    The sum can count neighbours, as in `GIN`. The norm keeps a node of any degree in range, and unlike a batch norm
    it makes no graph depend on the others in its batch.

    Shapes
    ------
    x : (size,)
    e_k : (size,) for each edge, read as `children.edge` if there is one
    returns h : (size,)
    """

    def __init__(self, size: int, dropout: float = 0.0) -> None:
        super().__init__(h=size)
        self.mlp = nn.Sequential(
            nn.Linear(2 * size, size), nn.LayerNorm(size), nn.ReLU(), nn.Dropout(dropout), nn.Linear(size, size)
        )

    def forward(self, node: Fields, children: Fields) -> Tensor:
        messages = children.x * (1 + children.edge) if hasattr(children, "edge") else children.x
        return node.x + self.mlp(torch.cat([node.x, messages.sum(0)]))
