"""The child-sum Tree-GRU."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields, mean


class TreeGRU(Cell):
    """A gated recurrent unit for any number of unordered children.

    Zhou, Liu and Pan (2016), "Modelling sentence pairs with tree-structured attentive encoder", without the
    attention. For a node with input x whose children k hold the states h_k::

        s   = mean_k h_k
        z   = sigmoid(W_z x + U_z s + b_z)
        r_k = sigmoid(W_r x + U_r h_k + b_r)
        u   = tanh(W_u x + U_u sum_k r_k * h_k + b_u)
        h   = z * s + (1 - z) * u

    The paper's s is a sum. The mean keeps h within (-1, 1), where a sum can double at every level.

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.from_input = nn.Linear(input_size, 3 * hidden_size)
        self.to_update = nn.Linear(hidden_size, hidden_size, bias=False)
        self.to_reset = nn.Linear(hidden_size, hidden_size, bias=False)
        self.to_candidate = nn.Linear(hidden_size, hidden_size, bias=False)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        xz, xr, xu = self.from_input(node.x).chunk(3)
        s = mean(children.h)
        z = torch.sigmoid(xz + self.to_update(s))
        r = torch.sigmoid(xr + self.to_reset(children.h))
        u = torch.tanh(xu + self.to_candidate((r * children.h).sum(0)))
        return z * s + (1 - z) * u
