"""Models that run cells over the same nodes more than once, or in another order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rootward.engine import Cell, fold, iterate
from rootward.structures import Structures
from rootward.training.batches import Batch


class Passes(nn.Module):
    """Maps inputs `x` to `output_size` numbers for each node, through the state `h` of its cells.

    Call it as `model(structures, x, edges=..., backend=..., **inputs)`, or give it to an estimator as its `model`.
    """

    output_size: int

    def forward(
        self, structures: Structures | Batch, x: Tensor, edges: Mapping[str, Any] | Tensor | None = None, **options: Any
    ) -> Tensor:
        if isinstance(structures, Batch):
            options = {"kind": structures.kind} | options
            structures = structures.structures
        return self.run(structures, x, edges={"edge": edges} if isinstance(edges, Tensor) else edges, **options)

    def run(self, structures: Structures, x: Tensor, **options: Any) -> Tensor:
        raise NotImplementedError


class Stacked(Passes):
    """Cells in layers: each reads the states of the one before as its `x`.

    Irsoy and Cardie (2014), "Deep recursive neural networks for compositionality in language". For each layer l::

        h^l = cell_l(h^(l-1), the children's h^l),  with h^0 = x

    Parameters
    ----------
    recursive : bool
        If False, each layer is one step of `rw.iterate`, as in a stack of tree convolutions.

    Examples
    --------
    >>> from rootward.cells import TreeGRU
    >>> Stacked(TreeGRU(4, 8), TreeGRU(8, 6))(Structures.from_parents([[-1, 0, 0]]), torch.ones(3, 4)).shape
    torch.Size([3, 6])
    """

    def __init__(self, *cells: Cell, recursive: bool = True) -> None:
        super().__init__()
        self.cells, self.recursive, self.output_size = nn.ModuleList(cells), recursive, width(cells[-1])

    def run(self, structures: Structures, x: Tensor, **options: Any) -> Tensor:
        driver: Any = fold if self.recursive else iterate
        for cell in self.cells:
            x = driver(cell, structures, x=x, **options).h
        return x


class Bidirectional(Passes):
    """One cell up, then one down over its states, so that each node sees the whole tree. Returns both states.

    Irsoy and Cardie (2013), "Bidirectional recursive neural networks for token-level labeling with structure"::

        u = up(x, the children's u)
        d = down(u, the parents' d)
    """

    def __init__(self, up: Cell, down: Cell) -> None:
        super().__init__()
        self.up, self.down, self.output_size = up, down, width(up) + width(down)

    def run(self, structures: Structures, x: Tensor, **options: Any) -> Tensor:
        below = fold(self.up, structures, x=x, **options).h
        return torch.cat([below, fold(self.down, structures, "down", x=below, **options).h], 1)


class Sweeps(Passes):
    """Rounds of one sweep up a DAG and one back down, with the same two cells in every round.

    Li et al. (2022), "DeepGate: learning neural representations of logic gates". Each sweep reads, as its `x`, the
    node's input beside its state from the sweep before, which starts as zero. So both cells have the same width, and
    take that many more inputs. Returns the states of the last sweep in each direction. In round t::

        u^t = up([x; d^(t-1)], the children's u^t)
        d^t = down([x; u^t], the parents' d^t)
    """

    def __init__(self, up: Cell, down: Cell, rounds: int = 2) -> None:
        super().__init__()
        self.up, self.down, self.rounds, self.output_size = up, down, rounds, 2 * width(up)

    def run(self, structures: Structures, x: Tensor, **options: Any) -> Tensor:
        below = above = x.new_zeros(len(x), width(self.up))
        for _ in range(self.rounds):
            below = fold(self.up, structures, x=torch.cat([x, above], 1), **options).h
            above = fold(self.down, structures, "down", x=torch.cat([x, below], 1), **options).h
        return torch.cat([below, above], 1)


class InOrder(Passes):
    """A sequence cell over each structure's nodes in their stored order, whatever its edges."""

    def __init__(self, cell: Cell) -> None:
        super().__init__()
        self.cell, self.output_size = cell, width(cell)

    def run(self, structures: Structures, x: Tensor, edges: Any = None, **options: Any) -> Tensor:
        return fold(self.cell, Structures.from_lengths(structures.sizes), x=x, **options).h


def width(cell: Cell) -> int:
    return cell.state_shapes["h"].numel()
