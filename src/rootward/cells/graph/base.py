"""What the graph cells share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from rootward.engine import Cell, iterate
from rootward.structures import Structures

Edges = Mapping[str, Any] | None
Activation = Callable[[Tensor], Tensor] | None  # given to a cell, it runs in the cell's kernel
Derived = TypeVar("Derived")

_derived: WeakKeyDictionary[Structures, dict[Hashable, Any]] = WeakKeyDictionary()


class GraphCell(Cell):
    """A cell that also knows how its paper runs it: for how many steps, from which states, with which weights."""

    def over(self, graph: Structures, x: Tensor, edges: Edges = None, backend: str = "auto") -> Tensor:
        """The whole layer, from a row of `x` for each node to a row of `h`. Messages go from source to target."""
        return iterate(self, graph, edges=edges, backend=backend, x=x).h


def activated(h: Tensor, activation: Activation) -> Tensor:
    return activation(h) if activation else h


def remembered(graph: Structures, key: Hashable, derive: Callable[[], Derived]) -> Derived:
    """`derive()`, kept for as long as the graph is. It may depend on the edges, which are fixed, but on no column."""
    known = _derived.setdefault(graph, {})
    if key not in known:
        with torch.inference_mode(False):  # it may be trained with later
            known[key] = derive()
    return known[key]


def numbered(graph: Structures) -> Structures:
    """The graph with one column, `origin`, on nodes and on edges, which says after a transform where each came from."""
    nodes, edges = ({"origin": np.arange(rows)} for rows in (graph.num_nodes, graph.num_edges))
    return Structures(graph.counts, graph.ends, nodes, edges)


def rows(values: Tensor, chosen: np.ndarray) -> Tensor:
    """`values[chosen]`, with a gradient that is faster and that repeats bit for bit."""
    return values.index_select(0, torch.tensor(chosen, device=values.device))


def penalised(values: Tensor, penalty: Tensor) -> Tensor:
    """`values`, such that whatever loss follows from them is differentiated as if `penalty` had been added to it."""
    return _Penalised.apply(values, penalty)


class _Penalised(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, penalty: Tensor) -> Tensor:
        return values.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, gradient.new_ones(())
