"""Recurrent networks for a series at each node of a graph."""

import torch
from torch import Tensor, nn

from rootward.cells.graph.base import Edges, GraphCell
from rootward.cells.graph.degrees import degree_weights, weighted_sum
from rootward.engine import Fields, iterate
from rootward.structures import Structures


class OverTime(GraphCell):
    """A cell that takes one step for each time, with the row-normalised adjacency S from `degree_weights`."""

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        weights, states = degree_weights(graph, x, edges, "row", loops=False), dict[str, Tensor]()
        for now in x.unbind(1):
            states = iterate(self, graph, initial=states, backend=backend, x=now, **weights)
        return states["h"]


class GraphGRU(OverTime):
    """A GRU at each node that reads a graph convolution of the inputs.

    After Zhao et al. (2019), "T-GCN: a temporal graph convolutional network for traffic prediction". At each time::

        h = GRU([x; S x], h)

    The node's own input stays apart from its neighbours' mean, since it says the most about its future.

    Shapes
    ------
    x : (input_size,) in the cell; `over` takes (nodes, times, input_size)
    returns h : (hidden_size,); from `over`, after the last time
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.update = nn.GRUCell(2 * input_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return self.update(torch.cat([node.x, weighted_sum(node.x, children.x, node, children)]), node.h)


class GatedGraphRNN(OverTime):
    """A recurrent network whose matrices are graph filters, with an input gate and a forget gate at each node.

    Ruiz, Gama and Ribeiro (2020), "Gated graph recurrent neural networks". With S the row-normalised adjacency and
    the filters A(x) = A_0 x + A_1 S x and B(h) = B_0 h + B_1 S h, at each time::

        i, f = sigmoid(G [x; S x; h; S h] + g)
        h    = tanh(i A(x) + f B(h) + b)

    The paper computes each gate by a recurrent network of its own; here they read the cell's state.

    Shapes
    ------
    x : (input_size,) in the cell; `over` takes (nodes, times, input_size)
    loop, weight_k : from `degree_weights`, which `over` calls
    returns h : (hidden_size,); from `over`, after the last time
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.from_input = nn.Linear(2 * input_size, hidden_size)
        self.from_state = nn.Linear(2 * hidden_size, hidden_size, bias=False)
        self.gates = nn.Linear(2 * (input_size + hidden_size), 2)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        x = torch.cat([node.x, weighted_sum(node.x, children.x, node, children)])
        h = torch.cat([node.h, weighted_sum(node.h, children.h, node, children)])
        let_in, keep = self.gates(torch.cat([x, h])).sigmoid().chunk(2)
        return torch.tanh(let_in * self.from_input(x) + keep * self.from_state(h))
