"""The Tree-LSTM with attention over children."""

import torch
from torch import Tensor, nn

from rootward.cells.child_sum_lstm import ChildSumLSTM
from rootward.engine import Fields


class AttentiveLSTM(ChildSumLSTM):
    """The child-sum Tree-LSTM, with a weighted mean of the children in place of their sum.

    Zhou, Liu and Pan (2016), "Modelling sentence pairs with tree-structured attentive encoder". The paper's query is
    a second sentence; here it is the node's own input x::

        a_k = softmax_k(w . tanh(K h_k + Q x + b))
        s   = sum_k a_k h_k

    The rest is `ChildSumLSTM`. Unlike the sum, s does not grow with the number of children.

    Shapes
    ------
    x : (input_size,)
    returns h, c : (hidden_size,) each
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size)
        self.query = nn.Linear(input_size, hidden_size)
        self.key = nn.Linear(hidden_size, hidden_size, bias=False)
        self.score = nn.Linear(hidden_size, 1, bias=False)

    def summary(self, node: Fields, children: Fields) -> Tensor:
        attention = self.score(torch.tanh(self.key(children.h) + self.query(node.x))).softmax(0)
        return (attention * children.h).sum(0)
