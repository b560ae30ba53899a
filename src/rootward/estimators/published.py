"""The models from the literature."""

from rootward import cells
from rootward.errors import DataError
from rootward.estimators.model import Model
from rootward.training.network import Blueprint

MOST_SLOTS = 16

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


def slots(blueprint: Blueprint) -> int:
    """The arity of a cell that has weights for each child's slot."""
    if blueprint.arity > MOST_SLOTS:
        raise DataError(
            f"this model has weights for each child, up to {MOST_SLOTS}, but a node has {blueprint.arity} children. "
            'Use the model "ordered", or binarise the trees.'
        )
    return max(blueprint.arity, 2)


PUBLISHED = {
    "basic": Model(
        "the basic recursive network, tanh(W [c1; c2] + b)",
        lambda b: cells.Basic(b.input_size, b.hidden_size, slots(b), inner_inputs=b.inner_inputs),
        {"pooling": "root"},
    ),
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
}
