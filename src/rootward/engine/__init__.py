"""Cells, the drivers that run them, and the compiler in between. `docs/architecture.md` is the map."""

from rootward.engine.cell import Cell, Fields, amax, mean
from rootward.engine.drivers import States, describe, fold, iterate
from rootward.engine.fixed_point import fixed_point
from rootward.engine.frozen import frozen
from rootward.engine.search import margin_loss, merge, unfold

__all__ = [
    "Cell",
    "Fields",
    "States",
    "amax",
    "describe",
    "fixed_point",
    "fold",
    "frozen",
    "iterate",
    "margin_loss",
    "mean",
    "merge",
    "unfold",
]
