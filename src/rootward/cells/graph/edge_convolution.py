"""Edge convolution, and the graph of correlated signals on which cGCN runs it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward.cells.graph.base import GraphCell
from rootward.engine import Fields, amax
from rootward.errors import DataError
from rootward.structures import Structures


class EdgeConvolution(GraphCell):
    """The strongest response to a node and its difference from any one neighbour.

    Wang et al. (2019), arXiv:1801.07829. On a `correlation_graph` it is the layer of cGCN: Wang, Li and Hu (2021),
    "Graph convolutional network for fMRI analysis based on connectivity neighborhood"::

        h = max_k relu(W [x; x_k - x] + b)

    It is zero at a node without neighbours.

    Shapes
    ------
    x : (input_size,)
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.from_node = nn.Linear(input_size, hidden_size)
        self.from_difference = nn.Linear(input_size, hidden_size, bias=False)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        # Apart, the products run once for each node and not for each edge.
        own = self.from_node(node.x) - self.from_difference(node.x)
        return amax(torch.relu(self.from_difference(children.x) + own))


def correlation_graph(signals: Any, neighbours: int) -> Structures:
    """A graph in which each signal is fed by the `neighbours` others that correlate best with it, the best first.

    `signals` has a row for each time and a column for each node. A constant signal correlates with none. The edge
    column `correlation` holds Pearson's coefficient.

    Examples
    --------
    >>> correlation_graph([[1, 1, 3], [2, 3, 2], [3, 4, 2]], neighbours=1).child
    array([1, 0, 0])
    """
    signals = np.asarray(signals, np.float64)
    if signals.ndim != 2 or len(signals) < 2 or not np.isfinite(signals).all():
        raise DataError(f"signals must be finite numbers of shape (times, nodes), but have shape {signals.shape}.")
    count = signals.shape[1]
    if not 0 < neighbours < count:
        raise DataError(f"{count} signals can have from 1 to {count - 1} neighbours each, not {neighbours}.")
    centred = signals - signals.mean(0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    correlations = unit.T @ unit
    np.fill_diagonal(correlations, -np.inf)
    source = np.argsort(-correlations, axis=1, kind="stable")[:, :neighbours].ravel()
    target = np.arange(count).repeat(neighbours)
    edges = {"correlation": correlations[target, source]}
    return Structures.from_edges([np.column_stack([source, target])], [count], edges=edges)
