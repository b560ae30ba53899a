"""The default cell of the estimators."""

from typing import Any

import torch
from torch import Tensor, nn

from rootward.engine.cell import Cell, amax, mean

SLOTS = 32


class Ordered(Cell):
    """A gated cell for any number of children that sees their order and their edges.

    For a node with input x whose children k hold the states h_k, on edges with the inputs e_k::

        m_k  = h_k * (1 + e_k)
        s    = [sum_k p_k * m_k / sqrt(1 + count);  max_k m_k]
        z    = relu(W x + U s + b)
        g, u = sigmoid(G z), V z
        h    = g * u + (1 - g) * mean_k h_k

    The learned vector p_k belongs to the child's slot (slots from the 32nd on share one), so the sum tells
    `a - b` from `b - a`. The maximum finds one telling child wherever it stands, and the gate carries a state up a
    long chain.

    Shapes
    ------
    x : (input_size,)
    e_k : (hidden_size,) for each child, read as `children.edge` if `edge_inputs` is set
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int, edge_inputs: bool = False) -> None:
        super().__init__(h=hidden_size)
        self.edge_inputs = edge_inputs
        self.slot = nn.Embedding(SLOTS, hidden_size)
        self.from_input = nn.Linear(input_size, hidden_size)
        self.from_children = nn.Linear(2 * hidden_size, hidden_size, bias=False)
        self.to_state = nn.Linear(hidden_size, 2 * hidden_size)

    def forward(self, node: Any, children: Any) -> Tensor:
        messages = children.h * (1 + children.edge) if self.edge_inputs else children.h
        placed = (messages * self.slot(children.position.clamp(max=SLOTS - 1))).sum(0)
        summary = torch.cat([placed * torch.rsqrt(children.count + 1.0), amax(messages)])
        gate, update = self.to_state(torch.relu(self.from_input(node.x) + self.from_children(summary))).chunk(2)
        gate = torch.sigmoid(gate)
        return gate * torch.tanh(update) + (1 - gate) * mean(children.h)
