"""Tree-based convolution."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields


class TreeConvolution(Cell):
    """A window over a node and its children. It reads inputs, not states, so run it with `rw.iterate`.

    Mou, Li, Zhang, Wang and Jin (2016), "Convolutional neural networks over tree structures for programming language
    processing": the TBCNN. The weight of child k of n slides from a left matrix to a right one::

        r_k = k / (n - 1), or 1/2 for an only child
        h   = activation(W_top x + sum_k ((1 - r_k) W_left + r_k W_right) x_k + b)

    With two children this is the filter of Bao (Marcus et al. 2021), which has one matrix for each.

    Shapes
    ------
    x : (input_size,), for the node and each child
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int, activation: Callable[[Tensor], Tensor] = torch.tanh) -> None:
        super().__init__(h=hidden_size)
        self.activation = activation
        self.top = nn.Linear(input_size, hidden_size)
        self.left = nn.Linear(input_size, hidden_size, bias=False)
        self.right = nn.Linear(input_size, hidden_size, bias=False)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        r = torch.where(children.count > 1, children.position / (children.count - 1).clamp(min=1), 0.5)[:, None]
        below = (1 - r) * self.left(children.x) + r * self.right(children.x)
        return self.activation(self.top(node.x) + below.sum(0))
