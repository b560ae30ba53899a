"""The original graph neural network."""

import torch
from torch import Tensor, nn

from rootward.cells.graph.base import Edges, GraphCell, penalised, rows
from rootward.engine import Fields, fixed_point, mean
from rootward.structures import Structures


class Scarselli(GraphCell):
    """States that are the fixed point of a perceptron on each edge, which a penalty keeps a contraction.

    Scarselli, Gori, Tsoi, Hagenbuchner and Monfardini (2009), "The graph neural network model", in its non-positional,
    nonlinear form::

        h = mean_k V tanh(W x + W' x_k + U h_k + e_k + b)

    The paper sums; with the mean, one bound on the weights holds for any degree. In training, `over` adds the gradient
    of `strength * penalty` to that of whatever loss follows. It returns tanh(O [x; h] + c).

    Shapes
    ------
    x : (input_size,)
    e_k : (hidden_size,) for each edge, read as `children.edge` if there is one
    h : (state_size,)
    `over` returns (hidden_size,)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        state_size: int = 16,
        contraction: float = 0.9,
        strength: float = 1.0,
    ) -> None:
        super().__init__(h=state_size)
        self.contraction, self.strength = contraction, strength
        self.from_node = nn.Linear(input_size, hidden_size)
        self.from_neighbour = nn.Linear(input_size, hidden_size, bias=False)
        self.from_state = nn.Linear(state_size, hidden_size, bias=False)
        self.to_state = nn.Linear(hidden_size, state_size, bias=False)
        self.output = nn.Linear(input_size + state_size, hidden_size)
        nn.init.normal_(self.from_state.weight, std=0.5 / state_size)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        inputs = node.own + children.sent + getattr(children, "edge", 0)
        return self.to_state(mean(torch.tanh(inputs + self.from_state(children.h))))

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        own, sent = self.from_node(x), self.from_neighbour(x)  # the same at every step
        h = fixed_point(self, graph, tolerance=1e-4, edges=edges, backend=backend, own=own, sent=sent).h
        if self.training and h.requires_grad:
            h = penalised(h, self.strength * self.penalty(graph, x, h.detach(), edges))
        return self.output(torch.cat([x, h], 1)).tanh()

    def sensitivity(self, graph: Structures, x: Tensor, h: Tensor, edges: Edges = None) -> Tensor:
        """For each number of each state, the absolute sum of its row of a step's Jacobian. Below 1, steps contract."""
        inputs = rows(self.from_node(x), graph.parent) + rows(self.from_neighbour(x) + self.from_state(h), graph.child)
        slopes = 1 - torch.tanh(inputs + (edges or {}).get("edge", 0)).square()
        paths = self.to_state.weight.T[:, :, None] * self.from_state.weight[:, None]  # (hidden, new, old)
        per_edge = torch.tensordot(slopes, paths, 1).abs().sum(2)
        totals = torch.zeros_like(h).index_add(0, torch.tensor(graph.parent, device=h.device), per_edge)
        return totals / h.new_tensor(graph.arity).clamp(min=1)[:, None]

    def penalty(self, graph: Structures, x: Tensor, h: Tensor, edges: Edges = None) -> Tensor:
        """By how much each node's sensitivities exceed `contraction`, as a mean over the nodes."""
        return (self.sensitivity(graph, x, h, edges) - self.contraction).relu().sum(1).mean()
