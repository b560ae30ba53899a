"""Gives any cell the score that `merge` needs."""

from typing import Any

from torch import Tensor, nn

from rootward.engine import Cell, Fields


class Scored(Cell):
    """`cell`, with a further output that says how good a merge is.

    Socher, Lin, Ng and Manning (2011)::

        score = w . h

    Shapes
    ------
    returns score : (), beside all that `cell` returns
    """

    def __init__(self, cell: Cell) -> None:
        super().__init__(**cell.state_shapes)
        self.arity, self.cell = cell.arity, cell
        self.to_score = nn.Linear(cell.state_shapes["h"].numel(), 1, bias=False)

    @property
    def leaf(self) -> Any:
        inner = getattr(self.cell, "leaf", None)
        return inner and (lambda node: self._scored(inner(node)))

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        return self._scored(self.cell(node, children))

    def _scored(self, result: Any) -> dict[str, Tensor]:
        result = {"h": result} if isinstance(result, Tensor) else dict(result)
        return result | {"score": self.to_score(result["h"].flatten())[0]}
