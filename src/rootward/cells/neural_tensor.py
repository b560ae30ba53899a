"""The recursive neural tensor network."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields


class NeuralTensor(Cell):
    """Merges ordered children through a quadratic form for each unit, so that one child can scale or flip another.

    Socher, Perelygin, Wu, Chuang, Manning, Ng and Potts (2013), "Recursive deep models for semantic compositionality
    over a sentiment treebank": the RNTN. With s = [h_1; ...; h_N]::

        h   = tanh(V x + b_leaf)                              at a leaf
        h_i = tanh(s' T_i s / len(s) + (W s + V x + b)_i)     elsewhere

    The division is ours: without it, one step of AdaGrad on all of T saturates every unit. A missing child is zero.
    With `inner_inputs=False`, only leaves read `x`. T has N^2 hidden_size^3 numbers, so keep the state narrow.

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
        self.tensor = nn.Bilinear(arity * hidden_size, arity * hidden_size, hidden_size, bias=False)

    def leaf(self, node: Fields) -> Tensor:
        return torch.tanh(self.from_input(node.x))

    def forward(self, node: Fields, children: Fields) -> Tensor:
        stacked = children.h.flatten()
        merged = self.tensor(stacked, stacked) / len(stacked) + self.from_children(stacked)
        return torch.tanh(merged + self.from_input(node.x) if self.inner_inputs else merged)
