"""Directed message passing."""

import torch
from torch import Tensor, nn

from rootward.cells.graph.base import Edges, GraphCell, remembered, rows
from rootward.engine import Fields, iterate
from rootward.structures import Structures


class DMPNN(GraphCell):
    """States on directed edges, so that no message returns at once to where it came from.

    Yang et al. (2019), "Analyzing learned molecular representations for property prediction". The cell runs on the
    line graph. For an edge u -> v with the input e, fed by the edges k -> u with k != v::

        s = relu(W x_u + e + b)
        h = relu(s + U sum_k h_k)             `steps` times, from h = s

    `over` then gives each node relu(V [x; the sum of h over its incoming edges] + c).

    Shapes
    ------
    x : (input_size,)
    e : (hidden_size,), the edge input "edge", if there is one
    `over` returns (hidden_size,)
    """

    def __init__(self, input_size: int, hidden_size: int, steps: int = 3) -> None:
        super().__init__(h=hidden_size)
        self.steps, self.from_source = steps, nn.Linear(input_size, hidden_size)
        self.from_edges = nn.Linear(hidden_size, hidden_size, bias=False)
        self.to_node = _Arrivals(input_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return torch.relu(node.start + self.from_edges(children.h.sum(0)))

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        line = remembered(graph, "line", lambda: Structures(graph.counts, graph.ends).line_graph(backtracking=False))
        start = torch.relu(rows(self.from_source(x), graph.child) + (edges or {}).get("edge", 0))
        states = iterate(self, line, self.steps, initial={"h": start}, backend=backend, start=start)
        return self.to_node.over(graph, x, {"message": states.h}, backend)


class _Arrivals(GraphCell):
    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(h=hidden_size)
        self.linear = nn.Linear(input_size + hidden_size, hidden_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return self.linear(torch.cat([node.x, children.message.sum(0)])).relu()
