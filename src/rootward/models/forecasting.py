"""From a window of a series at each node of a graph to its next values."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from rootward.cells.graph import Diffusion, GatedGraphRNN, GraphGRU
from rootward.errors import DataError
from rootward.structures import Structures

CELLS = {"gcn-gru": GraphGRU, "gated": GatedGraphRNN}
TRAITS = 16  # numbers learned for each node


class ForecastNetwork(nn.Module):
    """A recurrent graph cell over the window, a convolution of its last states, and a perceptron at each node.

    The perceptron also reads a learned vector for the node. A linear autoregression runs beside it, and starts as a
    repeat of the last value. The graph has an edge column `weight`.

    Shapes
    ------
    windows : (batch, nodes, window, channels); the channels add up to the series
    returns : (batch, nodes, horizon)
    """

    def __init__(self, model: str, graph: Structures, window: int, horizon: int, channels: int, width: int) -> None:
        super().__init__()
        if model not in CELLS:
            raise DataError(f"there is no forecaster {model!r}. Choose one of: {', '.join(CELLS)}.")
        self.graph, self.copies = graph, dict[int, Structures]()
        self.cell, self.spread = CELLS[model](channels, width), Diffusion(width, "row")
        self.traits = nn.Parameter(0.1 * torch.randn(graph.num_nodes, TRAITS))
        self.readout = nn.Sequential(nn.Linear(2 * width + TRAITS, 2 * width), nn.ReLU(), nn.Linear(2 * width, horizon))
        self.linear = nn.Linear(window * channels, horizon, bias=False)
        nn.init.zeros_(self.linear.weight)[:, -channels:].data.fill_(1)

    def forward(self, windows: Tensor) -> Tensor:
        count, x = len(windows), windows.flatten(0, 1)
        if count not in self.copies:  # kept, with their schedules
            self.copies = dict([*self.copies.items()][-3:]) | {count: self.graph[np.zeros(count, int)]}
        graph = self.copies[count]
        h = self.cell.over(graph, x, graph.edges)
        known = torch.cat([h, self.spread.over(graph, h, graph.edges), self.traits.repeat(count, 1)], 1)
        return (self.readout(known) + self.linear(x.flatten(1))).unflatten(0, (count, -1))
