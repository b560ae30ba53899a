"""Spectral filters as Chebyshev polynomials."""

import torch
from torch import Tensor, nn

from rootward.cells.graph.base import Activation, Edges, GraphCell, activated
from rootward.cells.graph.degrees import degree_weights
from rootward.engine import Fields, iterate
from rootward.errors import DataError
from rootward.structures import Structures


class Chebyshev(GraphCell):
    """A polynomial of the graph's Laplacian, which reaches `terms - 1` edges far.

    Defferrard, Bresson and Vandergheynst (2016), arXiv:1606.09375. With the largest eigenvalue taken as 2, the scaled
    Laplacian is L = -D^-1/2 A D^-1/2. One step of the cell is the recurrence, and `over` adds up its terms::

        T_0, T_1, T_j = x, L x, 2 L T_(j-1) - T_(j-2)
        result        = sum_j W_j T_j + b

    Shapes
    ------
    h, earlier : (input_size,), the two latest terms
    weight_k : from `degree_weights`, without loops
    `over` returns (hidden_size,), through `activation` if there is one
    """

    def __init__(self, input_size: int, hidden_size: int, terms: int = 3, activation: Activation = None) -> None:
        super().__init__(h=input_size)
        if terms < 1:
            raise DataError(f"terms must be at least 1, not {terms}.")
        self.terms, self.activation, self.linear = terms, activation, nn.Linear(terms * input_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return -2 * (children.weight[:, None] * children.h).sum(0) - node.earlier

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        weights, terms = degree_weights(graph, x, edges, loops=False), [x]
        for term in range(1, self.terms):
            latest, earlier = (x / 2, torch.zeros_like(x)) if term == 1 else (terms[-1], terms[-2])
            terms.append(iterate(self, graph, initial={"h": latest}, backend=backend, earlier=earlier, **weights).h)
        return activated(self.linear(torch.cat(terms, 1)), self.activation)
