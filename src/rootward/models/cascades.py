"""Networks that grow one unit at a time, and never change a unit again."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.cells.cascade_units import CascadeUnits
from rootward.engine import Cell, Fields, fold, iterate
from rootward.models.passes import Passes
from rootward.structures import Structures

MOST_SLOTS = 8
EDGE_CHANNELS = 4


class Spread(Cell):
    """One step that sums a unit's states at a node's neighbours, apart for each channel."""

    def __init__(self, channels: int) -> None:
        super().__init__(h=channels)

    def forward(self, node: Fields, children: Fields) -> Tensor:
        return (children.channel * children.unit).sum(0)


class Cascade(Passes):
    """Recursive cascade correlation, its contextual form, or the neural network for graphs.

    Unit i at node v, with the inputs x, the children k and the parents p, is::

        h_i(v) = tanh(w x + b + sum_{j<i} a_j h_j(v) + sum_k sum_{j<i} c_jk h_j(k)
                      + sum_k c_ik h_i(k)               if `recursive`
                      + sum_p sum_{j<i} d_jp h_j(p))    if `contextual`

    Sperduti, Majidi and Starita (1996) is the recursive form, and Micheli, Sonetti and Sperduti (2004), "Contextual
    processing of structured data by recursive cascade correlation", adds the parents. Without recursion, cycles do no
    harm: that is Micheli (2009), "Neural network for graphs: a contextual constructive approach".

    The weights c and d of an edge are a linear map of its *channels*: 1, a flag for its slot, and a few of its inputs.

    Parameters
    ----------
    most_units : int
        Room is kept for this many. `units` of them are in use, and `Growth` adds more.
    slots : int
        The slots with weights of their own; later ones share the last. With 1, the children's order does not show.

    Shapes
    ------
    x : (nodes, input_size)
    returns : (nodes, units)
    """

    ordered: Tensor
    units: Tensor
    weights: Tensor
    loops: Tensor

    def __init__(
        self,
        input_size: int,
        most_units: int,
        slots: int = 1,
        *,
        recursive: bool = True,
        contextual: bool = False,
        edge_inputs: bool = False,
    ) -> None:
        super().__init__()
        self.slots, self.recursive, self.contextual = min(slots, MOST_SLOTS), recursive, contextual
        self.undirected, self.output_size = not recursive, most_units
        self.channels = 1 + self.slots * (self.slots > 1) + EDGE_CHANNELS * edge_inputs
        self.unit, self.spread = CascadeUnits(1), Spread(self.channels)
        # The inputs and a constant unit come first, as in `Frozen.table`.
        width = input_size + (most_units + 1) * (1 + self.channels * (1 + contextual))
        self.register_buffer("ordered", torch.tensor(True))
        self.register_buffer("units", torch.tensor(0))
        self.register_buffer("weights", torch.zeros(most_units, width))
        self.register_buffer("loops", torch.zeros(most_units, self.channels))

    def run(self, structures: Structures, x: Tensor, edges: Any = None, backend: str = "auto", **_: Any) -> Tensor:
        frozen = Frozen(self, structures, x, edges and edges["edge"], backend)
        return torch.cat([x[:, :0], *(frozen.extend(unit) for unit in range(int(self.units)))], 1)


class Frozen:
    """What a new unit can read at each node of some structures. Each frozen unit is computed only once.

    Attributes
    ----------
    table : (nodes, columns) tensor
        The inputs; then, for each frozen unit, its state and its sums over the children and the parents by channel.
        The first unit is the constant 1, which gives the bias, and whose sums count the neighbours.
    """

    def __init__(
        self, cascade: Cascade, structures: Structures, x: Tensor, edges: Tensor | None, backend: str = "auto"
    ) -> None:
        self.cascade, self.structures, self.backend, self.table = cascade, structures, backend, x
        self.sides = [structures, structures.reverse()] if cascade.contextual else [structures]
        channels = [x.new_ones(structures.num_edges, 1)]
        if cascade.slots > 1:
            slot = torch.tensor(np.minimum(structures.position, cascade.slots - 1), device=x.device)
            channels.append(functional.one_hot(slot, cascade.slots).to(x) * cascade.ordered)
        if edges is not None:
            channels.append(edges.repeat(1, EDGE_CHANNELS)[:, :EDGE_CHANNELS])
        self.channels = torch.cat(channels, 1)
        self._append(x.new_ones(len(x), 1))

    def states(self, cell: CascadeUnits, weights: Tensor, loops: Tensor) -> Tensor:
        """The states of new units, each with a row of `weights` and of `loops`."""
        x = self.table @ weights.T
        if not self.cascade.recursive:
            return x.tanh()
        edges = {"loop": self.channels @ loops.T}
        return fold(cell, self.structures, x=x, edges=edges, backend=self.backend, share=False).h

    def extend(self, unit: int) -> Tensor:
        """Add the cascade's next unit to the table. Returns its (nodes, 1) states."""
        cascade = self.cascade
        states = self.states(
            cascade.unit, cascade.weights[None, unit, : self.table.shape[1]], cascade.loops[None, unit]
        )
        self._append(states)
        return states

    def _append(self, unit: Tensor) -> None:
        options: dict[str, Any] = {"unit": unit, "edges": {"channel": self.channels}, "backend": self.backend}
        sums = [iterate(self.cascade.spread, side, **options).h for side in self.sides]
        self.table = torch.cat([self.table, unit, *sums], 1)


class Candidates(nn.Module):
    """The weights of a pool of rival units.

    They are trained for standardised columns, so that one learning rate suits counts and states alike.
    """

    def __init__(self, size: int, table: Tensor, channels: int, one: int) -> None:
        super().__init__()
        spread = table.std(0, correction=0)
        self.scale = torch.where(spread > 1e-4, 1 / spread, 0) / table.shape[1] ** 0.5
        self.centre, self.one = table.mean(0), functional.one_hot(torch.tensor(one), table.shape[1]).to(table)
        self.weights = nn.Parameter(torch.randn(size, table.shape[1]).to(table) * 0.5)
        self.bias = nn.Parameter(torch.randn(size, 1).to(table) * 0.5)
        self.loops = nn.Parameter(torch.randn(size, channels).to(table) * 0.2)

    def forward(self) -> tuple[Tensor, Tensor]:
        """The weights of the raw columns, in which column `one` is the constant; and those of the loops."""
        weights = self.weights * self.scale
        return weights + (self.bias - weights @ self.centre[:, None]) * self.one, self.loops
