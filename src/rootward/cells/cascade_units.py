"""The units of cascade correlation."""

import torch
from torch import Tensor

from rootward.engine import Cell, Fields


class CascadeUnits(Cell):
    """Units side by side, each of which feeds only itself: a pool of candidates, or the one that was kept.

    Sperduti, Majidi and Starita (1996), "Extended cascade-correlation for syntactic and structural pattern
    recognition". For children k with the states h_k::

        h = tanh(x + sum_k loop_k * h_k)

    All that a unit takes from the inputs and from frozen units is summed up in `x` beforehand. The cell has no weights
    of its own, so one kernel serves however many units are frozen.

    Shapes
    ------
    x : (units,)
    loop_k : (units,) for each child, an edge input
    returns h : (units,)
    """

    def __init__(self, units: int) -> None:
        super().__init__(h=units)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return torch.tanh(node.x + (children.loop * children.h).sum(0))
