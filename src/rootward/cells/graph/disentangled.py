"""The disentangled graph convolution."""

from torch import Tensor, nn
from torch.nn import functional

from rootward.cells.graph.base import Edges, GraphCell
from rootward.engine import Fields, iterate
from rootward.errors import DataError
from rootward.structures import Structures

SHORTEST = 1e-3  # a shorter channel is not stretched to length one, which would blow up its gradient


class DisenGCN(GraphCell):
    """Splits a state into channels, and routes each neighbour to the channels in which it agrees with the node.

    Ma, Cui, Kuang, Wang and Zhu (2019), "Disentangled graph convolutional networks". For each channel c, with
    `unit` scaling to length one, `over` sets z and then repeats the cell's step from h = z::

        z_c  = unit(x_c)
        p_kc = softmax_c(z_kc . h_c)
        h_c  = unit(z_c + sum_k p_kc z_kc)

    The layer has no weights: the paper's projection into channels is whatever makes `x`.

    Shapes
    ------
    x : (size,)
    returns h : (size,)
    """

    def __init__(self, size: int, channels: int = 4, steps: int = 3) -> None:
        super().__init__(h=size)
        if channels < 1 or size % channels:
            raise DataError(f"the state's size must be a multiple of the {channels} channels, but is {size}.")
        self.steps, self.split = steps, nn.Unflatten(-1, (channels, size // channels))

    def forward(self, node: Fields, children: Fields) -> Tensor:
        theirs = self.split(children.z)
        shares = (theirs * self.split(node.h)).sum(-1, keepdim=True).softmax(1)
        return functional.normalize(self.split(node.z) + (shares * theirs).sum(0), dim=-1, eps=SHORTEST).flatten()

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        z = functional.normalize(self.split(x), dim=-1, eps=SHORTEST).flatten(1)
        return iterate(self, graph, self.steps, initial={"h": z}, backend=backend, z=z).h
