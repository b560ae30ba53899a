"""Edge weights that are normalised by degree, and the cell that only applies them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from rootward.cells.graph.base import Activation, Edges, GraphCell, activated, remembered
from rootward.engine import Fields, iterate
from rootward.errors import DataError
from rootward.structures import Structures


def degree_weights(
    graph: Structures, like: Tensor, edges: Edges = None, normalisation: str = "symmetric", loops: bool = True
) -> dict[str, Any]:
    """The normalised adjacency as keyword inputs of `rw.iterate`: `children.weight` and `node.loop`.

    Parameters
    ----------
    like : Tensor
        Gives the type and device.
    edges : mapping, optional
        Its "weight" holds the entries of the adjacency A. Without one they are 1, and the result is computed once.
    normalisation : "symmetric" or "row"
        D^-1/2 A D^-1/2 or D^-1 A, where D sums the weights into each node.
    loops : bool
        First give a loop of weight 1 to each node that has none.

    Examples
    --------
    >>> path = Structures.from_edges([[(0, 1), (1, 2)]]).undirected()
    >>> degree_weights(path, torch.ones(1), normalisation="row")["loop"]
    tensor([0.5000, 0.3333, 0.5000])
    """
    if normalisation not in ("symmetric", "row"):
        raise DataError(f'normalisation must be "symmetric" or "row", not {normalisation!r}.')

    def normalised(weight: Tensor) -> dict[str, Any]:
        source, target = (torch.tensor(end, device=like.device) for end in (graph.child, graph.parent))
        loop = like.new_full([graph.num_nodes], loops).index_fill_(0, source[source == target], 0)
        degree = loop.index_add(0, target, weight)
        inverse = (degree > 0) / degree.masked_fill(degree == 0, 1)
        if normalisation == "row":
            return {"loop": loop * inverse, "edges": {"weight": weight * inverse.index_select(0, target)}}
        root = (degree > 0) * degree.masked_fill(degree == 0, 1).rsqrt()
        scaled = root.index_select(0, source) * weight * root.index_select(0, target)
        return {"loop": loop * inverse, "edges": {"weight": scaled}}

    if not edges or "weight" not in edges:
        key = normalisation, loops, like.dtype, like.device
        return remembered(graph, key, lambda: normalised(like.new_ones(graph.num_edges)))
    weight = torch.as_tensor(edges["weight"]).to(like)
    if weight.shape != (graph.num_edges,) or not (weight.isfinite() & (weight >= 0)).all():
        raise DataError(f"the edge input 'weight' must be {graph.num_edges} finite numbers from 0, one for each edge.")
    return normalised(weight)


def weighted_sum(own: Tensor, theirs: Tensor, node: Fields, children: Fields) -> Tensor:
    """This node's row of the product of `degree_weights` with a matrix."""
    return node.loop * own + (children.weight[:, None] * theirs).sum(0)


class Diffusion(GraphCell):
    """One product with the normalised adjacency, and nothing to learn: a layer of LightGCN.

    He et al. (2020), "LightGCN: simplifying and powering graph convolution network for recommendation"::

        h = loop x + sum_k weight_k x_k

    Shapes
    ------
    x : (size,)
    loop, weight_k : from `degree_weights`
    returns h : (size,), through `activation` if there is one
    """

    def __init__(
        self, size: int, normalisation: str = "symmetric", loops: bool = False, activation: Activation = None
    ) -> None:
        super().__init__(h=size)
        self.normalisation, self.loops, self.activation = normalisation, loops, activation

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return activated(weighted_sum(node.x, children.x, node, children), self.activation)

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        weights = degree_weights(graph, x, edges, self.normalisation, self.loops)
        return iterate(self, graph, backend=backend, x=x, **weights).h
