"""One recursive network for each root."""

import numpy as np
import torch
from torch import Tensor, nn

from rootward.cells.graph.base import Edges, GraphCell, numbered, remembered, rows
from rootward.engine import Fields, fold
from rootward.errors import DataError
from rootward.structures import Structures

LARGEST = 1000  # nodes in one graph; the work grows with their square


class UGRNN(GraphCell):
    """Each node's state is that of a tree which is rooted at it and spans its graph. Sum them for the whole graph.

    Lusci, Pollastri and Baldi (2013), "Deep architectures and deep learning in chemoinformatics". `over` folds the
    cell up the tree of shortest paths to each node. For children k on edges with the inputs e_k::

        h = tanh(V tanh(W x + U sum_k h_k * (1 + e_k) + b) + c)

    The paper gives each child a slot; the sum needs no order among them. Of two equally short paths, the order of the
    edges picks one.

    Shapes
    ------
    x : (input_size,)
    e_k : (hidden_size,) for each edge, read as `children.edge` if there is one
    returns h : (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.hidden, self.output = nn.Linear(input_size + hidden_size, hidden_size), nn.Linear(hidden_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        messages = children.h * (1 + children.edge) if hasattr(children, "edge") else children.h
        return self.output(self.hidden(torch.cat([node.x, messages.sum(0)])).tanh()).tanh()

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        if (size := graph.sizes.max(initial=0)) > LARGEST:
            raise DataError(
                f"UG-RNN copies a graph for each of its nodes, up to {LARGEST:,}, but one has {size:,}. "
                "Use a convolution, such as GIN."
            )
        trees = remembered(graph, "rerooted", lambda: numbered(graph).reroot(np.arange(graph.num_nodes)))
        roots = np.flatnonzero(trees.nodes["origin"] == trees.owner)
        copied = {name: rows(values, trees.edges["origin"]) for name, values in (edges or {}).items()}
        return fold(self, trees, edges=copied, at=roots, backend=backend, x=rows(x, trees.nodes["origin"])).h
