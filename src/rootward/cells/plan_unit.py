"""The neural units of a plan-structured network."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields


class PlanUnit(Cell):
    """A small network for each kind of operator, which reads the operator's inputs and its children's outputs.

    Marcus and Papaemmanouil (2019), "Plan-structured deep neural network models for query performance prediction":
    QPPNet. For an operator of kind c::

        z_0 = [x; h_1; ...; h_N]
        z_l = relu(W_l[c] z_(l-1) + b_l[c])        for each hidden layer l
        h   = W[c] z_last + b[c]

    A missing child is zero. The paper reads a latency from the first unit of h; here a readout takes all of it.

    Shapes
    ------
    x : (input_size,)
    kind : an integer below `kinds`
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int, kinds: int, arity: int = 2, layers: int = 2) -> None:
        super().__init__(h=hidden_size)
        self.arity, self.input_size = arity, input_size
        widths = [input_size + arity * hidden_size] + [hidden_size] * layers
        # All kinds start alike, so that a rare one does not hand its parent noise.
        starts = [torch.randn(hidden_size, width) / width**0.5 for width in widths]
        self.weights = nn.ParameterList(start.repeat(kinds, 1, 1) for start in starts)
        self.biases = nn.ParameterList(torch.zeros(kinds, hidden_size) for _ in widths)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        z = torch.cat([node.x, children.h.flatten()])
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            z = weight[node.kind] @ (torch.relu(z) if layer else z) + bias[node.kind]
        return z
