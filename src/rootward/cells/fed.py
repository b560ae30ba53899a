"""Puts the making of a cell's input inside the cell."""

from typing import Any

from torch import nn

from rootward.engine import Cell, Fields


class Fed(Cell):
    """`cell`, with `features(node)` as its `node.x`.

    Embeddings that are looked up here, and not beforehand, are projected once per distinct value, and they let equal
    subtrees be shared.

    Examples
    --------
    >>> class Words(nn.Embedding):
    ...     def forward(self, node):
    ...         return super().forward(node.word)
    >>> from rootward.cells import ChildSumLSTM
    >>> cell = Fed(ChildSumLSTM(32, 64), Words(1000, 32))
    """

    def __init__(self, cell: Cell, features: nn.Module) -> None:
        super().__init__(**cell.state_shapes)
        self.arity, self.cell, self.features = cell.arity, cell, features

    @property
    def leaf(self) -> Any:
        inner = getattr(self.cell, "leaf", None)
        return inner and (lambda node: inner(self._fed(node)))

    def forward(self, node: Fields, children: Fields) -> Any:
        return self.cell(self._fed(node), children)

    def _fed(self, node: Fields) -> Fields:
        return node.plus(x=lambda: self.features(node))
