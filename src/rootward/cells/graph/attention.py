"""Graph attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.cells.graph.base import Activation, Edges, GraphCell, activated, remembered
from rootward.engine import Fields
from rootward.errors import DataError
from rootward.structures import Structures


class GAT(GraphCell):
    """Several heads, each a mean of the neighbours with weights that it computes.

    Veličković et al. (2018), arXiv:1710.10903. For each head::

        a_k = softmax_k(leaky_relu(s . W x_k + t . W x))
        h   = sum_k a_k W x_k + b

    The heads are joined. `over` first gives each node a loop, so that it attends to itself too.

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,), through `activation` if there is one
    """

    def __init__(
        self, input_size: int, hidden_size: int, heads: int = 4, dropout: float = 0.0, activation: Activation = None
    ) -> None:
        super().__init__(h=hidden_size)
        if heads < 1 or hidden_size % heads:
            raise DataError(f"hidden_size must be a multiple of the {heads} heads, but is {hidden_size}.")
        self.linear, self.dropout = nn.Linear(input_size, hidden_size, bias=False), nn.Dropout(dropout)
        self.source, self.target = (nn.Parameter(torch.empty(heads, hidden_size // heads)) for _ in range(2))
        self.bias, self.activation = nn.Parameter(torch.zeros(hidden_size)), activation
        for weight in self.linear.weight, self.source, self.target:
            nn.init.xavier_uniform_(weight)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        own, theirs = (self.linear(x).unflatten(-1, self.source.shape) for x in (node.x, children.x))
        scores = functional.leaky_relu((theirs * self.source).sum(-1) + (own * self.target).sum(-1), 0.2)
        h = (self.dropout(scores.softmax(0))[..., None] * theirs).sum(0).flatten() + self.bias
        return activated(h, self.activation)

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        looped = remembered(graph, "looped", lambda: Structures(graph.counts, graph.ends).self_loops())
        return super().over(looped, x, backend=backend)

    @torch.no_grad()
    def start_as_mean(self) -> None:
        """Set the weights so that the layer only smooths its input."""
        nn.init.eye_(self.linear.weight)
