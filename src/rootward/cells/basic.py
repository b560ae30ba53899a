"""The basic recursive network."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields


class Basic(Cell):
    """One layer that merges a fixed number of ordered children.

    Goller and Küchler (1996); Socher, Lin, Ng and Manning (2011). With the children's states h_1 to h_N::

        h = tanh(V x + b_leaf)                      at a leaf
        h = tanh(W [h_1; ...; h_N] + V x + b)       elsewhere

    A missing child is zero. With `inner_inputs=False`, only leaves read `x`, as in a parse tree.

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int, arity: int = 2, inner_inputs: bool = True) -> None:
        super().__init__(h=hidden_size)
        self.arity, self.inner_inputs = arity, inner_inputs
        self.from_input = nn.Linear(input_size, hidden_size)
        self.from_children = nn.Linear(arity * hidden_size, hidden_size)

    def leaf(self, node: Fields) -> Tensor:
        return torch.tanh(self.from_input(node.x))

    def forward(self, node: Fields, children: Fields) -> Tensor:
        merged = self.from_children(children.h.flatten())
        return torch.tanh(merged + self.from_input(node.x) if self.inner_inputs else merged)
