"""The matrix-vector recursive network."""

import torch
from torch import Tensor, nn

from rootward.engine import Cell, Fields


class MatrixVector(Cell):
    """Gives each node of a binary tree a vector for what it means, and a matrix for what it does to its sibling.

    Socher, Huval, Manning and Ng (2012), "Semantic compositionality through recursive matrix-vector spaces": the
    MV-RNN. For children with the vectors a, b and the matrices A, B::

        h      = tanh(W [B a; A b] + V x + bias)
        matrix = W_M [A; B]

    A leaf has h = tanh(V x + b_leaf) and, as in the paper, a matrix of low rank, I + P Q. The paper keeps P and Q in
    a table of words; here they are linear in x, so that pretrained vectors and other columns can feed them too.
    A missing child is a zero vector with the identity. With `inner_inputs=False`, only leaves read `x`.

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,) and matrix : (hidden_size, hidden_size)
    """

    arity = 2
    identity: Tensor

    def __init__(self, input_size: int, hidden_size: int, rank: int = 3, inner_inputs: bool = True) -> None:
        super().__init__(h=hidden_size, matrix=(hidden_size, hidden_size))
        self.rank, self.inner_inputs = rank, inner_inputs
        self.register_buffer("identity", torch.eye(hidden_size), persistent=False)
        self.from_input = nn.Linear(input_size, hidden_size)
        self.to_factors = nn.Linear(input_size, 2 * rank * hidden_size)
        self.from_children = nn.Linear(2 * hidden_size, hidden_size)
        self.from_matrices = nn.Parameter(self.identity.repeat(1, 2) / 2)

    def leaf(self, node: Fields) -> dict[str, Tensor]:
        p, q = self.to_factors(node.x).view(2, self.rank, -1)
        return {"h": torch.tanh(self.from_input(node.x)), "matrix": self.identity + p.T @ q / len(self.identity)}

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        a, b = children.h
        left, right = children.matrix
        right = torch.where(children.present[1], right, self.identity)
        merged = self.from_children(torch.cat([right @ a, left @ b]))
        h = torch.tanh(merged + self.from_input(node.x) if self.inner_inputs else merged)
        return {"h": h, "matrix": self.from_matrices @ torch.cat([left, right])}
