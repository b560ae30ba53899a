"""The batch algorithm that organises a map, on a lattice or as neural gas."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rootward.cells.maps import MapUnits
from rootward.engine import fold
from rootward.structures import Structures

ROWS_PER_NEIGHBOURHOOD = 30  # what a pass needs to see; wide neighbourhoods so need only a sample of large data
FAINTEST = 1e-200  # a unit with less pull on it than this stays where it is
NUDGE = 0.01  # parts an idle unit from the busy one that it would else equal, so that rounding picks no winner
RANKS = 8  # ranges of the gas; units ranked further off are not moved


class Sample(NamedTuple):
    """Structures with their nodes' inputs, and the (nodes, 1) weight of each node."""

    structures: Structures
    x: Tensor
    weights: Tensor


def organise(cell: MapUnits, samples: Sequence[Sample], epochs: int, radius: float, gas: bool) -> Iterator[float]:
    """Move each unit to the mean of all points, weighted by how near it is to their winners. Yields each pass's radius.

    On a lattice the weight is a Gaussian of the distance to the winner (Kohonen's batch map). In neural gas it is
    `exp(-rank / radius)` (Cottrell, Hammer, Hasenfuß and Villmann, 2006). The radius shrinks to the one given.
    """
    units, inputs = len(cell.weights), samples[0].x
    cell.weights[:, : cell.input_size] = inputs[torch.randint(len(inputs), (units,))]
    idle, outputs = torch.ones(units, dtype=torch.bool), ["point", "winner", *["distances"] * gas]
    _nudge(cell.weights, idle)
    widest = max(units / 2 if gas else max(cell.shape) / 3, radius)
    for epoch, reach in enumerate(np.geomspace(radius, widest, epochs)[::-1].tolist(), 1):
        sums = torch.zeros(units, cell.weights.shape[1] + 1, dtype=torch.float64)  # the last column counts
        wanted = ROWS_PER_NEIGHBOURHOOD * units / reach ** (1 if gas else 2) if epoch < epochs else math.inf
        for structures, x, weights in samples:
            states = fold(cell, structures, x=x, only=outputs, share=False)
            idle[states.winner] = False
            rows = torch.cat([states.point * weights, weights], 1)
            if gas:
                sums += _by_rank(states.distances, reach).T @ rows
            else:
                sums += rows.new_zeros(sums.shape).index_add_(0, states.winner, rows)
            if (wanted := wanted - len(states.point)) <= 0:
                break
        sums = sums if gas else _blurred(sums, cell.shape, reach)
        pull = sums[:, -1:]
        cell.weights.copy_(torch.where(pull > FAINTEST, sums[:, :-1] / pull, cell.weights))
        if gas and epoch < epochs:  # no lattice holds an idle unit, so it can go where the map fits worst
            worst = states.distances.amin(1).argsort(descending=True)[: int(idle.sum())]
            cell.weights[idle.nonzero()[: len(worst), 0]] = states.point[worst]
        _nudge(cell.weights, idle)
        idle.fill_(True)
        yield reach


def _nudge(weights: Tensor, chosen: Tensor) -> None:
    moved = weights[chosen]
    weights[chosen] = moved + NUDGE * functional.normalize(torch.randn_like(moved))


def _by_rank(distances: Tensor, reach: float) -> Tensor:
    ranked = distances.topk(min(math.ceil(RANKS * reach), distances.shape[1]), largest=False).indices
    pulls = torch.exp(-torch.arange(ranked.shape[1]) / reach)
    return torch.zeros_like(distances).scatter_(1, ranked, pulls.expand_as(ranked))


def _blurred(sums: Tensor, shape: tuple[int, int], reach: float) -> Tensor:
    """A Gaussian on the lattice is one along the rows times one along the columns."""
    steps = (torch.arange(size, dtype=sums.dtype) / reach for size in shape)
    down, across = (torch.exp(-((step[:, None] - step) ** 2) / 2) for step in steps)
    return (across @ (down @ sums.view(shape[0], -1)).view(*shape, -1)).view_as(sums)


def u_matrix(weights: np.ndarray) -> np.ndarray:
    """For (rows, columns, width) weights, each unit's mean distance to those beside it (Ultsch and Siemon, 1990)."""
    total, count = np.zeros((2, *weights.shape[:2]))
    for axis in 0, 1:
        gaps = np.linalg.norm(np.diff(weights, axis=axis), axis=2)
        for side in np.s_[1:], np.s_[:-1]:
            place = (slice(None),) * axis + (side,)
            total[place] += gaps
            count[place] += 1
    return total / np.maximum(count, 1)
