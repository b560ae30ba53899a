"""Neighbour sampling, for training on a graph that is too large for one batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward.errors import DataError
from rootward.structures import Structures, topology
from rootward.structures.levels import group, jit
from rootward.training.batches import Batch
from rootward.training.settings import Settings
from rootward.training.supervision import Supervision


class Sample(Structures):
    """Part of some graphs. The node column `origin` holds each node's number in the whole, in rising order."""


class Sampler:
    """Draws what the states of a few nodes depend on, in a time that does not grow with the graph or its degrees.

    Hamilton, Ying and Leskovec (2017), arXiv:1706.02216. Each node that is reached keeps at most `fanouts[hop]` of its
    incoming edges, with their columns. Each edge has the same chance, and none is drawn twice.

    Examples
    --------
    >>> star = Structures.from_parents([[-1] + [0] * 1000])
    >>> Sampler(star, fanouts=[5])(np.array([0]))
    Sample(1 structure, 6 nodes, 5 edges, nodes={origin: integer})
    """

    def __init__(self, graph: Structures, fanouts: Sequence[int], seed: int = 0) -> None:
        if min(fanouts, default=0) < 1:
            raise DataError(f"fanouts must hold a whole number from 1 for each hop, not {fanouts!r}.")
        self.graph, self.fanouts, self.random = graph, fanouts, np.random.default_rng(seed)
        self.pointer, self.incoming = group(graph.parent.copy(), graph.num_nodes)

    def __call__(self, seeds: np.ndarray) -> Sample:
        graph, drawn = self.graph, []
        nodes = frontier = np.unique(seeds)
        for fanout in self.fanouts:
            drawn.append(self._edges_into(frontier, fanout))
            frontier = np.setdiff1d(graph.child[drawn[-1]], nodes)
            nodes = np.concatenate([nodes, frontier])
        nodes, edges = np.sort(nodes), np.sort(np.concatenate(drawn))
        _, starts, sizes = np.unique(graph.owner[nodes], return_index=True, return_counts=True)
        ends = nodes.searchsorted(np.column_stack([graph.child[edges], graph.parent[edges]]))
        owner = starts.searchsorted(ends[:, 1], "right") - 1
        counts = np.column_stack([sizes, np.bincount(owner, minlength=len(sizes))])
        return Sample(counts, ends - starts[owner, None], {"origin": nodes}, graph.edges.take(edges))

    def _edges_into(self, nodes: np.ndarray, most: int) -> np.ndarray:
        """Evenly spaced edges of each node, from a random start."""
        degrees = self.graph.arity[nodes]
        kept = np.minimum(degrees, most)
        starts = self.random.integers(np.maximum(degrees, 1)).repeat(kept)
        places = (starts + topology.ranges(0 * kept, kept) * degrees.repeat(kept)) // kept.repeat(kept)
        return self.incoming[self.pointer[nodes].repeat(kept) + places]


def important_neighbours(graph: Structures, most: int = 10, walks: int = 64, length: int = 2) -> Structures:
    """The same nodes, each fed by the `most` others that short random walks from it, against the edges, visit most.

    Ying et al. (2018), arXiv:1806.01973. The edge column `weight` counts the visits. A graph gives the same result
    every time, whatever else is in its batch.

    Examples
    --------
    >>> important_neighbours(Structures.from_lengths([4])).ends.tolist()
    [[0, 1], [1, 2], [0, 2], [2, 3], [1, 3]]
    """
    pointer, incoming = group(graph.parent.copy(), graph.num_nodes)
    first = graph.node_offsets[graph.owner]
    visited, visits = _walk(pointer, graph.child[incoming], first, most, walks, length)
    target, rank = np.nonzero(visits)
    counts = np.column_stack([graph.sizes, np.bincount(graph.owner[target], minlength=len(graph))])
    ends = np.column_stack([visited[target, rank], target]) - first[target, None]
    return Structures(counts, ends, edges={"weight": visits[target, rank].astype(np.float32)})


@jit
def _walk(
    pointer: np.ndarray, sources: np.ndarray, first: np.ndarray, most: int, walks: int, length: int
) -> tuple[np.ndarray, np.ndarray]:
    visited, visits = np.zeros((len(first), most), np.int64), np.zeros((len(first), most), np.int64)
    tally, met = np.zeros(len(first), np.int64), np.empty(walks * length, np.int64)
    for start in range(len(first)):
        np.random.seed(start - first[start])  # Numba's own generator, not NumPy's
        found = 0
        for _ in range(walks):
            node = start
            for _ in range(length):
                if pointer[node] == pointer[node + 1]:
                    break
                node = sources[np.random.randint(pointer[node], pointer[node + 1])]
                if node != start:
                    met[found] = node
                    found += tally[node] == 0
                    tally[node] += 1
        for rank in range(min(most, found)):
            best = met[0]
            for node in met[:found]:
                best = node if tally[node] > tally[best] else best
            visited[start, rank], visits[start, rank], tally[best] = best, tally[best], 0
        for node in met[:found]:
            tally[node] = 0
    return visited, visits


def training_items(
    whole: Supervision, settings: Settings, seed: int
) -> tuple[Callable[[np.ndarray], Tensor], np.ndarray]:
    """The loss and the item sizes that `Descent` needs.

    Items are structures. They are labelled nodes instead if a structure is over `batch_nodes`, and the network's body
    has `fanouts`, and `wired(structures)`: the graph that its messages follow.
    """
    network: Any = whole.network
    batch, fanouts = whole.batch, getattr(network.body, "fanouts", None)
    if not fanouts or whole.examples.labels.level != "nodes" or batch.structures.sizes.max() <= settings.batch_nodes:
        return whole.loss, batch.structures.sizes
    sampler = Sampler(network.body.wired(batch.structures), fanouts, seed)
    labelled = np.flatnonzero(whole.weights.any(1))
    weights = whole.weights * np.float32(len(labelled) / whole.weights.sum())

    def loss(items: np.ndarray) -> Tensor:
        sampler.random = np.random.default_rng(int(torch.randint(2**31, ())))  # so that a resumed run draws the same
        sample = sampler(seeds := labelled[items])
        nodes = sample.nodes["origin"]
        globals = batch.globals and batch.globals.take(np.unique(batch.structures.owner[seeds]))
        outputs = network(Batch(sample, batch.nodes.take(nodes), None, globals))[nodes.searchsorted(seeds)]
        truth, weight = (torch.as_tensor(part[seeds], device=outputs.device) for part in (whole.truth, weights))
        return whole.target.loss(outputs, truth).flatten() @ weight.flatten() / len(seeds)

    return loss, np.full(len(labelled), 1 + np.cumprod(fanouts).sum())
