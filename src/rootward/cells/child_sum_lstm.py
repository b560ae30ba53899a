"""The child-sum Tree-LSTM."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields


class ChildSumLSTM(Cell):
    """Tree-LSTM for any number of unordered children.

    Tai, Socher and Manning (2015), arXiv:1503.00075, equations 2 to 8.
    For a node with input x whose children k hold the states (h_k, c_k)::

        s       = sum_k h_k
        i, o, u = sigmoid(W_i x + U_i s + b_i), sigmoid(W_o x + U_o s + b_o), tanh(W_u x + U_u s + b_u)
        f_k     = sigmoid(W_f x + U_f h_k + b_f)
        c       = i * u + sum_k f_k * c_k
        h       = o * tanh(c)

    Both sums are zero at a leaf. Swapping two children changes nothing; use `NaryLSTM` when their order matters.

    Shapes
    ------
    x : (input_size,)
    returns h, c : (hidden_size,) each
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size, c=hidden_size)
        self.from_input = nn.Linear(input_size, 4 * hidden_size)
        self.from_sum = nn.Linear(hidden_size, 3 * hidden_size, bias=False)
        self.from_child = nn.Linear(hidden_size, hidden_size, bias=False)

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        xi, xo, xu, xf = self.from_input(node.x).chunk(4)
        i, o, u = self.from_sum(self.summary(node, children)).chunk(3)
        f = torch.sigmoid(xf + self.from_child(children.h))
        c = torch.sigmoid(xi + i) * torch.tanh(xu + u) + (f * children.c).sum(0)
        return {"h": torch.sigmoid(xo + o) * torch.tanh(c), "c": c}

    def summary(self, node: Fields, children: Fields) -> Tensor:
        return children.h.sum(0)
