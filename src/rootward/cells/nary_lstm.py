"""The N-ary Tree-LSTM."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields


class NaryLSTM(Cell):
    """Tree-LSTM for up to N ordered children.

    Tai, Socher and Manning (2015), arXiv:1503.00075, equations 9 to 14. With s = [h_1; ...; h_N]::

        i, o, u = sigmoid(W_i x + U_i s + b_i), sigmoid(W_o x + U_o s + b_o), tanh(W_u x + U_u s + b_u)
        f_k     = sigmoid(W_f x + U_fk s + b_fk)
        c       = i * u + sum_k f_k * c_k
        h       = o * tanh(c)

    A missing child is zero, and leaves have biases of their own. With `inner_inputs=False`, only leaves read `x`, as in
    the paper's constituency trees.

    Shapes
    ------
    x : (input_size,)
    returns h, c : (hidden_size,) each
    """

    def __init__(self, input_size: int, hidden_size: int, arity: int = 2, inner_inputs: bool = True) -> None:
        super().__init__(h=hidden_size, c=hidden_size)
        self.arity, self.hidden_size = arity, hidden_size
        self.from_input = nn.Linear(input_size, 3 * hidden_size)
        self.forget_input = nn.Linear(input_size, hidden_size, bias=False) if inner_inputs else None
        self.from_children = nn.Linear(arity * hidden_size, (3 + arity) * hidden_size)

    def leaf(self, node: Fields) -> dict[str, Tensor]:
        return self._state(self.from_input(node.x), 0)

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        gates = self.from_children(children.h.flatten())
        iou, f = gates[: 3 * self.hidden_size], gates[3 * self.hidden_size :].view_as(children.c)
        if self.forget_input:
            iou, f = iou + self.from_input(node.x), f + self.forget_input(node.x)
        return self._state(iou, (torch.sigmoid(f) * children.c).sum(0))

    @staticmethod
    def _state(iou: Tensor, kept: Tensor | float) -> dict[str, Tensor]:
        i, o, u = iou.chunk(3)
        c = torch.sigmoid(i) * torch.tanh(u) + kept
        return {"h": torch.sigmoid(o) * torch.tanh(c), "c": c}
