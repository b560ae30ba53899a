"""The simple recurrent network."""

from torch import Tensor, nn

from rootward.engine import Cell, Fields


class Elman(Cell):
    """The simple recurrent network, on a chain. With the same weights in `step`, it is `torch.nn.RNN`.

    Elman (1990), "Finding structure in time". With h' the state of the item before, or zero::

        h = tanh(W x + U h' + b)

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,)
    """

    arity = 1

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.step = nn.RNNCell(input_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return self.step(node.x, children.h[0])
