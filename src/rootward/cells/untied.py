"""The syntactically untied recursive network."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields


class Untied(Cell):
    """The basic network with weights that depend on the children's categories.

    Socher, Bauer, Manning and Ng (2013), "Parsing with compositional vector grammars": the SU-RNN. For children k
    with the states h_k and the categories c_k::

        h = tanh(sum_k W[c_k, slot of k] h_k + V x + b)

    The paper has one matrix for each pair of categories. Here each child's category picks its own half, so the
    weights grow with the categories and not with their square. Slots from the last on share their weights. As in the
    paper, the matrices start near I / 2, which averages two children.

    Shapes
    ------
    x : (input_size,)
    kind : an integer below `kinds`
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int, kinds: int, slots: int = 2) -> None:
        super().__init__(h=hidden_size)
        self.slots = slots
        self.from_input = nn.Linear(input_size, hidden_size)
        noise = torch.randn(kinds * slots, hidden_size, hidden_size) / hidden_size
        self.from_child = nn.Parameter(torch.eye(hidden_size) / 2 + noise)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        weights = self.from_child[children.kind * self.slots + children.position.clamp(max=self.slots - 1)]
        return torch.tanh(torch.einsum("koi,ki->ko", weights, children.h).sum(0) + self.from_input(node.x))
