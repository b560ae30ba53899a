"""Small synthetic tasks for the tests of training, the estimators and the command line."""

from pathlib import Path

import numpy as np

from rootward.structures import Structures

DATA = Path(__file__).parents[2] / "examples" / "data"
SMALL = {"hidden_size": 16, "input_size": 16, "learning_rate": 0.02, "epochs": 20}


def pairs(count, seed=0):
    """A root over two different letters. `sorted` depends only on their order, and `total` on their `amount`s."""
    rng = np.random.default_rng(seed)
    letters = np.array([rng.choice(list("abcd"), 2, replace=False) for _ in range(count)], object)
    amounts = rng.normal(size=(count, 2))
    return Structures.from_parents(
        [[-1, 0, 0]] * count,
        nodes={
            "letter": [value for row in letters for value in (None, *map(str, row))],
            "amount": np.column_stack([np.full(count, np.nan), amounts]).ravel(),
        },
        globals={"sorted": np.where(letters[:, 0] < letters[:, 1], "yes", "no"), "total": amounts.sum(1)},
    )


def leaves(count, **globals):
    """Structures of one node, with columns of their own."""
    return Structures.from_parents([[-1]] * count, globals=globals)


def star(**nodes):
    """One structure with the given node columns."""
    return Structures.from_parents([[-1] + [0] * (np.shape(next(iter(nodes.values())))[0] - 1)], nodes=nodes)
