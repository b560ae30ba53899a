"""The gated graph neural network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.cells.graph.base import Edges, GraphCell
from rootward.engine import Fields, iterate
from rootward.errors import DataError
from rootward.structures import Structures


class GGNN(GraphCell):
    """A GRU that reads the sum of its neighbours' states, through a matrix for each type of edge.

    Li, Tarlow, Brockschmidt and Zemel (2016), arXiv:1511.05493, equations 1 to 6. For edges of the types r_k::

        h = GRU(sum_k h_k W[r_k], h)

    `over` starts from each node's annotation x, padded with zeros, and takes `steps` steps. For messages against the
    edges too, give their opposites types of their own: see `Structures.undirected(mark=)`.

    Shapes
    ------
    x : at most (hidden_size,)
    r_k : an integer below `relations`, read as `children.relation` if there are several
    returns h : (hidden_size,)
    """

    def __init__(self, hidden_size: int, relations: int = 1, steps: int = 5) -> None:
        super().__init__(h=hidden_size)
        self.relations, self.steps, self.update = relations, steps, nn.GRUCell(hidden_size, hidden_size)
        self.message = nn.Parameter((2 * torch.rand(relations, hidden_size, hidden_size) - 1) * hidden_size**-0.5)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        if self.relations == 1:
            return self.update(children.h.sum(0) @ self.message[0], node.h)
        return self.update(torch.einsum("ki,kio->ko", children.h, self.message[children.relation]).sum(0), node.h)

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        if (spare := self.update.hidden_size - x.shape[-1]) < 0:
            raise DataError(f"an annotation of {x.shape[-1]} numbers does not fit the state. Raise hidden_size.")
        initial = {"h": functional.pad(x, (0, spare)) if spare else x}
        return iterate(self, graph, self.steps, initial=initial, edges=edges, backend=backend).h
