"""The graph isomorphism network."""

import torch
from torch import Tensor, nn

from rootward.cells.graph.base import Activation, GraphCell, activated
from rootward.engine import Fields


class GIN(GraphCell):
    """A perceptron on the sum of a node and its neighbours, which unlike a mean can count them.

    Xu, Hu, Leskovec and Jegelka (2019), arXiv:1810.00826; with edge inputs e_k, GINE of Hu et al. (2020)::

        h = MLP((1 + epsilon) x + sum_k x_k)
        h = MLP((1 + epsilon) x + sum_k relu(x_k + e_k))

    Shapes
    ------
    x : (input_size,)
    e_k : (input_size,) for each edge, read as `children.edge` if `edge_inputs` is set
    returns h : (hidden_size,), through `activation` if there is one
    """

    def __init__(
        self, input_size: int, hidden_size: int, edge_inputs: bool = False, activation: Activation = None
    ) -> None:
        super().__init__(h=hidden_size)
        self.edge_inputs, self.activation, self.epsilon = edge_inputs, activation, nn.Parameter(torch.zeros(1))
        self.mlp = nn.Sequential(nn.Linear(input_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, hidden_size))

    def forward(self, node: Fields, children: Fields) -> Tensor:
        messages = (children.x + children.edge).relu() if self.edge_inputs else children.x
        return activated(self.mlp(node.x + self.epsilon * node.x + messages.sum(0)), self.activation)
