"""The encoder of ASTNN's statement trees."""

from torch import Tensor, nn

from rootward.engine import Cell, Fields


class StatementEncoder(Cell):
    """Adds a node's projected input to its children's states.

    Zhang, Wang, Zhang, Sun, Wang and Liu (2019), "A novel neural source code representation based on abstract syntax
    tree", with the identity as its activation, as there::

        h = W x + b + sum_k h_k

    `rw.models.StatementSequence` is the whole model.

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.from_input = nn.Linear(input_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return self.from_input(node.x) + children.h.sum(0)
