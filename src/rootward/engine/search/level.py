"""One level of a cell, on rows that a search has gathered."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward.engine.cell import Cell, Fields, evaluate
from rootward.engine.drivers import States, fold
from rootward.errors import CellError
from rootward.structures import Structures

FED = "children."  # starts the name of an input that holds a field of `children`
SMALL = 256  # rows; up to here, making and scheduling a level's nodes would cost about as much as running them
Form = tuple[str, tuple[int, ...], torch.dtype]


class Level(Cell):
    """`cell` at a node that `count` others feed, as a cell for nodes without edges, so that `fold` can run it.

    Parameters
    ----------
    given : names
        The inputs of each row. One named `children.NAME` holds that field, for all `count` children.
    blank : (name, shape, dtype) each
        Fields of `node` that are zero.
    barred : (name, reason) each
        Fields that a search cannot supply, named as in `given`.
    """

    def __init__(
        self, cell: Cell, count: int, given: Sequence[str], blank: Sequence[Form], barred: Sequence[tuple[str, str]]
    ) -> None:
        super().__init__(**cell.state_shapes)
        if cell.arity is not None and cell.arity < count:
            raise CellError(f"{type(cell).__name__} has arity {cell.arity}, but a merge has {count} children.")
        self.cell, self.count, self.given, self.blank, self.barred = cell, count, given, blank, barred
        self.small = cache(lone_nodes)

    @staticmethod
    def of(cell: Cell, *arguments: Any) -> Level:
        """Kept with the cell's traces, so that it is traced once and does not become one of the cell's modules."""
        if (key := (Level, *arguments)) not in cell._traces:
            cell._traces[key] = Level(cell, *arguments)
        return cell._traces[key]

    def run(self, inputs: Mapping[str, Any], only: Sequence[str], backend: str) -> States:
        rows = len(next(iter(inputs.values())))
        nodes = self.small(rows) if rows <= SMALL else lone_nodes(rows)
        return fold(self, nodes, only=only, backend=backend, share=False, **inputs)

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        fields: dict[str, Any] = {name: getattr(node, name) for name in self.given}
        device, rows = fields[self.given[0]].device, self.cell.arity or self.count
        fields.setdefault(FED + "position", torch.arange(self.count, device=device))
        fields[FED + "present"] = torch.ones(self.count, dtype=torch.bool, device=device)
        fed = {name: self._padded(x, rows) for name, x in fields.items() if name.startswith(FED) and self.count}
        fields |= fed | {FED + "count": torch.tensor(self.count, device=device)}
        fields |= {name: partial(torch.zeros, shape, dtype=dtype, device=device) for name, shape, dtype in self.blank}
        fields |= {name: partial(_refuse, name, reason) for name, reason in self.barred}
        own = {name: x for name, x in fields.items() if not name.startswith(FED)}
        fed = {name.removeprefix(FED): x for name, x in fields.items() if name.startswith(FED)}
        return evaluate(self.cell, own, fed, is_leaf=not self.count)

    def _padded(self, x: Tensor, rows: int) -> Tensor:
        x = x if x.ndim else x[None]  # a lone parent's integers come as plain indices
        return x if rows == self.count else torch.cat([x, x.new_zeros(rows - self.count, *x.shape[1:])])


def _refuse(name: str, reason: str) -> None:
    raise CellError(f"the cell reads {name if name.startswith(FED) else f'node.{name}'}, but {reason}")


def lone_nodes(count: int) -> Structures:
    return Structures(np.array([[count, 0]]), np.empty((0, 2), np.int64))


def take(values: Any, rows: np.ndarray) -> Any:
    """Rows of a tensor or an array."""
    if isinstance(values, Tensor):
        return values.index_select(0, torch.tensor(rows, device=values.device))
    return values[rows]
