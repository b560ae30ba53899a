"""The models from the literature."""

import re
from collections.abc import Callable

from torch import nn
from torch.nn import functional

from rootward import cells, models
from rootward.engine import Cell
from rootward.errors import DataError
from rootward.estimators.model import Model
from rootward.training.network import Blueprint

MOST_SLOTS = 16
MOST_WEIGHTS = 2**26  # in a model whose weights grow with the kinds of node, or with the cube of its width

# The kinds of node that are statements: in Python's `ast`, and in tree-sitter's grammars.
STATEMENT = re.compile(
    r"(Async)?(FunctionDef|For|With)|ClassDef|Return|Delete|(Aug|Ann)?Assign|While|If|Match|Raise|Try(Star)?|Assert"
    r"|Import(From)?|Global|Nonlocal|Expr|Pass|Break|Continue|ExceptHandler|(.*_)?(statement|declaration|definition)"
)

# For sentences, whose few labels and many words call for heavy dropout.
SENTENCES = {
    "hidden_size": 160,
    "input_size": 300,
    "input_dropout": 0.5,
    "dropout": 0.3,
    "pooling": "root",
    "min_count": 1,
    "optimizer": "adagrad",
    "learning_rate": 0.05,
    "weight_decay": 0.0,
    "batch_size": 25,
}


# The first recursive networks have no gates, and do best when narrow.
NARROW = SENTENCES | {"hidden_size": 32, "input_size": 64, "dropout": 0.1, "learning_rate": 0.03}


def slots(blueprint: Blueprint, most: int = MOST_SLOTS) -> int:
    """The arity of a cell that has weights for each child's slot."""
    if blueprint.arity > most:
        raise DataError(
            f"this model has weights for each child, up to {most}, but a node has {blueprint.arity} children. "
            'Use the model "ordered", or binarise the trees.'
        )
    return max(blueprint.arity, 2)


def _kinds(b: Blueprint, matrices: int) -> int:
    """The number of kinds, for a cell that has this many square matrices for each."""
    if b.kinds * matrices * b.hidden_size**2 > MOST_WEIGHTS or not b.kind_names:
        raise DataError(
            f"this model has weights for each kind of node, which is the first category column, but there are "
            f'{b.kinds:,} kinds. Put a column with a few values first, lower hidden_size, or use the model "ordered".'
        )
    return b.kinds


def _neural_tensor(b: Blueprint) -> Cell:
    if (weights := slots(b) ** 2 * b.hidden_size**3) > MOST_WEIGHTS:
        raise DataError(f"the tensor would hold {weights:,} weights. Lower hidden_size, or binarise the trees.")
    return cells.NeuralTensor(b.input_size, b.hidden_size, slots(b), b.inner_inputs)


def _matrix_vector(b: Blueprint) -> Cell:
    slots(b, most=2)
    return cells.MatrixVector(b.input_size, b.hidden_size, inner_inputs=b.inner_inputs)


def _widths(b: Blueprint, layers: int) -> list[tuple[int, int]]:
    """The sizes of the input and of the state, for each layer of a stack."""
    return [(b.input_size, b.hidden_size)] + [(b.hidden_size, b.hidden_size)] * (layers - 1)


def _statement_sequence(b: Blueprint) -> nn.Module:
    statements = [kind for kind, name in enumerate(b.kind_names) if STATEMENT.fullmatch(name)]
    if not statements:
        raise DataError(
            "astnn cuts syntax trees at their statements, but no kind of node here is one, such as If or "
            "if_statement. Use another model, or rw.models.StatementSequence with kinds of your own."
        )
    return models.StatementSequence(b.input_size, b.hidden_size, statements)


def _sweeps(b: Blueprint) -> nn.Module:
    up, down = (cells.DagGRU(b.input_size + b.hidden_size, b.hidden_size, bool(b.edge_size)) for _ in range(2))
    return models.Sweeps(up, down)


def _sequence(summary: str, cell: Callable[[int, int], Cell]) -> Model:
    def build(b: Blueprint) -> nn.Module:
        made = cell(b.input_size, b.hidden_size)
        return made if b.arity == 1 else models.InOrder(made)

    return Model(f"{summary}, along a chain or over the nodes in order", build)


PUBLISHED = {
    "basic": Model(
        "the basic recursive network, tanh(W [c1; c2] + b)",
        lambda b: cells.Basic(b.input_size, b.hidden_size, slots(b), inner_inputs=b.inner_inputs),
        NARROW,
    ),
    "su-rnn": Model(
        "the basic network with weights for each child's category",
        lambda b: cells.Untied(b.input_size, b.hidden_size, _kinds(b, 2)),
        {"hidden_size": 32, "learning_rate": 0.01},
    ),
    "mv-rnn": Model(
        "a vector and a matrix for each node of a binary tree", _matrix_vector, NARROW | {"hidden_size": 16}
    ),
    "rntn": Model("the recursive neural tensor network", _neural_tensor, NARROW | {"hidden_size": 24}),
    "nary-lstm": Model(
        "Tree-LSTM with weights for each child's slot",
        lambda b: cells.NaryLSTM(b.input_size, b.hidden_size, slots(b), inner_inputs=b.inner_inputs),
        SENTENCES,
    ),
    "childsum-lstm": Model(
        "Tree-LSTM for any number of unordered children",
        lambda b: cells.ChildSumLSTM(b.input_size, b.hidden_size),
        {"pooling": "root"},
    ),
    "attentive-lstm": Model(
        "Tree-LSTM with attention over the children", lambda b: cells.AttentiveLSTM(b.input_size, b.hidden_size)
    ),
    "stacked-lstm": Model(
        "two layers of child-sum Tree-LSTMs",
        lambda b: models.Stacked(*(cells.ChildSumLSTM(*sizes) for sizes in _widths(b, 2))),
    ),
    "bidirectional-lstm": Model(
        "a child-sum Tree-LSTM up the tree, then one down",
        lambda b: models.Bidirectional(*(cells.ChildSumLSTM(*sizes) for sizes in _widths(b, 2))),
    ),
    "tree-gru": Model("GRU for any number of unordered children", lambda b: cells.TreeGRU(b.input_size, b.hidden_size)),
    "qppnet": Model(
        "a small network for each operator of a query plan",
        lambda b: cells.PlanUnit(b.input_size, b.hidden_size, _kinds(b, slots(b) + 3), slots(b)),
        {"pooling": "root", "learning_rate": 0.001},
    ),
    "tbcnn": Model(
        "one tree convolution and max pooling, for programs",
        lambda b: models.Stacked(cells.TreeConvolution(b.input_size, b.hidden_size), recursive=False),
        {"pooling": "max", "hidden_size": 128},
    ),
    "bao": Model(
        "three tree convolutions and max pooling, for query plans",
        lambda b: models.Stacked(
            *(cells.TreeConvolution(*sizes, functional.leaky_relu) for sizes in _widths(b, 3)), recursive=False
        ),
        {"pooling": "max"},
    ),
    "astnn": Model(
        "a program as a sequence of statement trees",
        _statement_sequence,
        {"pooling": "max", "input_dropout": 0.5, "dropout": 0.3},
    ),
    "dag-gru": Model(
        "GRU with attention over the nodes that feed each node of a DAG",
        lambda b: cells.DagGRU(b.input_size, b.hidden_size, bool(b.edge_size)),
    ),
    "deepgate": Model("two rounds of dag-gru, each up and then down", _sweeps),
    "elman": _sequence("the simple recurrent network", cells.Elman),
    "lstm": _sequence("the long short-term memory", cells.LSTM),
    "gru": _sequence("the gated recurrent unit", cells.GRU),
    "recurrent-mlp": _sequence("the recurrent multilayer perceptron", cells.RecurrentMLP),
}
