"""Convolutions that average their neighbours, and so can train on a sample of them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.cells.graph.base import Activation, Edges, GraphCell, activated
from rootward.cells.graph.degrees import degree_weights
from rootward.engine import Fields, iterate, mean
from rootward.structures import Structures


class GraphSAGE(GraphCell):
    """Separate weights for a node and for the mean of its neighbours.

    Hamilton, Ying and Leskovec (2017), arXiv:1706.02216, with the mean aggregator::

        h = W x + U mean_k x_k + b

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,), through `activation` if there is one
    """

    def __init__(self, input_size: int, hidden_size: int, activation: Activation = None) -> None:
        super().__init__(h=hidden_size)
        self.from_node, self.activation = nn.Linear(input_size, hidden_size, bias=False), activation
        self.from_neighbours = nn.Linear(input_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return activated(self.from_node(node.x) + self.from_neighbours(mean(children.x)), self.activation)

    @torch.no_grad()
    def start_as_mean(self) -> None:
        """Set the weights so that the layer only smooths its input."""
        nn.init.eye_(self.from_node.weight).mul_(0.3)
        nn.init.eye_(self.from_neighbours.weight)
        self.from_neighbours.bias.zero_()


class PinSage(GraphCell):
    """GraphSAGE with a mean that is weighted by importance, and states of length one.

    Ying et al. (2018), arXiv:1806.01973, algorithm 1::

        n = sum_k weight_k relu(Q x_k + q)
        z = relu(W [x; n] + b)
        h = z / |z|

    The paper's neighbours and weights are those of `rootward.training.sampling.important_neighbours`.

    Shapes
    ------
    x : (input_size,)
    weight_k : a number for each edge; `over` scales them to a sum of 1 for each node
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.message = nn.Linear(input_size, hidden_size)
        self.update = nn.Linear(input_size + hidden_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        pooled = (children.weight[:, None] * self.message(children.x).relu()).sum(0)
        return functional.normalize(self.update(torch.cat([node.x, pooled])).relu(), dim=0)

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        return iterate(self, graph, backend=backend, x=x, **degree_weights(graph, x, edges, "row", loops=False)).h
