"""Vectors for users and items, spread over the graph of their events."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.cells.graph import NGCF, Diffusion, PinSage, degree_weights
from rootward.cells.graph.base import rows
from rootward.engine import iterate
from rootward.errors import DataError
from rootward.models.graph_networks import dropped
from rootward.structures import Structures
from rootward.training.sampling import important_neighbours

MODELS = ("lightgcn", "ngcf", "pinsage")
CANDIDATES = 2048  # items against which a batch's events are ranked
TEMPERATURE = 0.15


class Links:
    """A graph with an edge each way for each of `pairs`, whose columns are two nodes and a relation's number.

    Each relation is normalised by its own degrees, so that a dense one cannot drown the events, which are number 0.
    """

    def __init__(self, pairs: np.ndarray, size: int, walks: bool) -> None:
        ends, relation = np.concatenate([pairs[:, :2], pairs[:, 1::-1]]), np.tile(pairs[:, 2], 2)
        order = np.lexsort(ends.T)  # by target, as the kernel reads them
        self.graph, relation = Structures.from_edges([ends[order]], [size]), relation[order]
        self.relation, self.weight = torch.tensor(relation), torch.zeros(len(relation))
        for number in np.unique(relation):
            among = {"weight": relation == number}
            self.weight += degree_weights(self.graph, self.weight, among, loops=False)["edges"]["weight"]
        if walks:
            self.graph = important_neighbours(self.graph, most=20, walks=200)
            visits = degree_weights(self.graph, self.weight, self.graph.edges, "row", loops=False)
            self.weight, self.relation = visits["edges"]["weight"], torch.zeros(self.graph.num_edges, dtype=torch.long)


class Propagation(nn.Module):
    """A learned vector for each node, then layers over `Links`. Returns vectors of length one, to be multiplied.

    LightGCN and PinSage add up the layers' vectors, and NGCF joins them. Each relation has a learned strength. In
    training, each edge is left out with the chance `dropout`, so that an event must be told from the others.
    """

    def __init__(self, model: str, size: int, relations: int, hidden_size: int, layers: int, dropout: float) -> None:
        super().__init__()
        if model not in MODELS:
            raise DataError(f"there is no recommender {model!r}. Choose one of: {', '.join(MODELS)}.")
        self.joined, self.dropout = model == "ngcf", dropout
        self.start = nn.Parameter(0.01 * torch.randn(size, hidden_size))
        self.strengths = nn.Parameter(torch.tensor([1.0] + [0.3] * (relations - 1)))
        kind = {"ngcf": NGCF, "pinsage": PinSage}.get(model)
        self.layers: Any = nn.ModuleList(
            kind(hidden_size, hidden_size) if kind else Diffusion(hidden_size) for _ in range(layers)
        )

    def forward(self, links: Links) -> Tensor:
        weight = links.weight.to(self.start.device)
        if len(self.strengths) > 1:
            weight = weight * self.strengths.index_select(0, links.relation.to(weight.device))
        if self.training:
            weight = dropped(weight, self.dropout)
        vectors: list[Tensor] = [self.start]
        loop = weight.new_zeros(len(self.start))
        for layer in self.layers:
            vectors.append(iterate(layer, links.graph, edges={"weight": weight}, x=vectors[-1], loop=loop).h)
        return functional.normalize(torch.cat(vectors, 1) if self.joined else sum(vectors[1:], vectors[0]))


def ranking_loss(vectors: Tensor, users: np.ndarray, events: Any, items: int) -> Tensor:
    """The softmax loss of each event against a sample of the items, which are the first `items` nodes.

    `events` is a sparse matrix with a row for each of the nodes `users`.
    """
    tastes, (who, what) = rows(vectors, users) / TEMPERATURE, events.nonzero()
    rivals = vectors[:items] if items <= CANDIDATES else rows(vectors, torch.randint(items, (CANDIDATES,)).numpy())
    competition = (tastes @ rivals.T).exp_().sum(1).log()  # cosines are bounded, so this cannot overflow
    scores = torch.linalg.vecdot(rows(tastes, who), rows(vectors, what))
    return functional.softplus(rows(competition, who) - scores).mean()
