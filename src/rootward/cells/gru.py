"""The gated recurrent unit."""

from torch import Tensor, nn

from rootward.engine import Cell, Fields


class GRU(Cell):
    """The gated recurrent unit, on a chain. With the same weights in `step`, it is `torch.nn.GRU`.

    Cho et al. (2014), arXiv:1406.1078, with PyTorch's place for the reset gate. With h' the state of the item before,
    or zero::

        r, z = sigmoid(W_r x + U_r h' + b_r), sigmoid(W_z x + U_z h' + b_z)
        n    = tanh(W_n x + b_n + r * (U_n h' + d_n))
        h    = z * h' + (1 - z) * n

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,)
    """

    arity = 1

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.step = nn.GRUCell(input_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return self.step(node.x, children.h[0])
