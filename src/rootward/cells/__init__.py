"""Published cells, each a few lines on the public API."""

from rootward.cells.basic import Basic
from rootward.cells.child_sum_lstm import ChildSumLSTM
from rootward.cells.fed import Fed
from rootward.cells.nary_lstm import NaryLSTM

__all__ = ["Basic", "ChildSumLSTM", "Fed", "NaryLSTM"]
