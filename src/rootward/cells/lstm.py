"""The long short-term memory."""

from torch import Tensor, nn

from rootward.engine import Cell, Fields


class LSTM(Cell):
    """The long short-term memory, on a chain. With the same weights in `step`, it is `torch.nn.LSTM`.

    Hochreiter and Schmidhuber (1997), with the forget gate of Gers, Schmidhuber and Cummins (2000). With (h', c') the
    state of the item before, or zero::

        i, f, o = sigmoid(W_i x + U_i h' + b_i), sigmoid(W_f x + U_f h' + b_f), sigmoid(W_o x + U_o h' + b_o)
        c       = f * c' + i * tanh(W_u x + U_u h' + b_u)
        h       = o * tanh(c)

    Shapes
    ------
    x : (input_size,)
    returns h, c : (hidden_size,) each
    """

    arity = 1

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size, c=hidden_size)
        self.step = nn.LSTMCell(input_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        h, c = self.step(node.x, (children.h[0], children.c[0]))
        return {"h": h, "c": c}
