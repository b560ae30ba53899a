"""Published cells, each a few lines on the public API."""

from rootward.cells import graph
from rootward.cells.attentive_lstm import AttentiveLSTM
from rootward.cells.basic import Basic
from rootward.cells.child_sum_lstm import ChildSumLSTM
from rootward.cells.dag_gru import DagGRU
from rootward.cells.elman import Elman
from rootward.cells.fed import Fed
from rootward.cells.gru import GRU
from rootward.cells.lstm import LSTM
from rootward.cells.maps import MapUnits, MergeSom, RecursiveSom, SomSD, TemporalKohonen
from rootward.cells.matrix_vector import MatrixVector
from rootward.cells.nary_lstm import NaryLSTM
from rootward.cells.neural_tensor import NeuralTensor
from rootward.cells.ordered import Ordered
from rootward.cells.plan_unit import PlanUnit
from rootward.cells.recurrent_mlp import RecurrentMLP
from rootward.cells.reservoir import Reservoir
from rootward.cells.scored import Scored
from rootward.cells.statement_encoder import StatementEncoder
from rootward.cells.tree_convolution import TreeConvolution
from rootward.cells.tree_gru import TreeGRU
from rootward.cells.untied import Untied

__all__ = [
    "GRU",
    "LSTM",
    "AttentiveLSTM",
    "Basic",
    "ChildSumLSTM",
    "DagGRU",
    "Elman",
    "Fed",
    "MapUnits",
    "MatrixVector",
    "MergeSom",
    "NaryLSTM",
    "NeuralTensor",
    "Ordered",
    "PlanUnit",
    "RecurrentMLP",
    "RecursiveSom",
    "Reservoir",
    "Scored",
    "SomSD",
    "StatementEncoder",
    "TemporalKohonen",
    "TreeConvolution",
    "TreeGRU",
    "Untied",
    "graph",
]
