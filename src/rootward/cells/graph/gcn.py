"""The graph convolutional network."""

import torch
from torch import Tensor, nn

from rootward.cells.graph.base import Activation, activated
from rootward.cells.graph.degrees import Diffusion, weighted_sum
from rootward.engine import Fields


class GCN(Diffusion):
    """A linear map, averaged over a node and its neighbours.

    Kipf and Welling (2017), arXiv:1609.02907, equation 2. With d the number of a node's neighbours plus one::

        h = W x / d + sum_k W x_k / sqrt(d d_k) + b       "symmetric"
        h = (W x + sum_k W x_k) / d + b                   "row"

    Shapes
    ------
    x : (input_size,)
    loop, weight_k : from `degree_weights`, which `over` calls
    returns h : (hidden_size,), through `activation` if there is one
    """

    def __init__(
        self, input_size: int, hidden_size: int, normalisation: str = "symmetric", activation: Activation = None
    ) -> None:
        super().__init__(hidden_size, normalisation, True, activation)
        self.linear = nn.Linear(input_size, hidden_size, bias=False)
        self.bias = nn.Parameter(torch.zeros(hidden_size))
        nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return activated(self.linear(weighted_sum(node.x, children.x, node, children)) + self.bias, self.activation)
