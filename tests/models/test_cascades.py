import numpy as np
import pytest
import torch

import rootward as rw
from rootward.models.cascades import Cascade

# Nodes 1 to 4 each have one leaf, 5 or 6: two and two share them, or three and one. Both DAGs unfold to one tree, so
# whatever depends only on what lies below a node is the same in both, node for node.
TOP = [(1, 0), (2, 0), (3, 0), (4, 0)]
PAIR = rw.Structures.from_edges([[*TOP, (5, 1), (5, 2), (leaf, 3), (6, 4)] for leaf in (6, 5)])


def test_only_the_contextual_form_separates_dags_that_unfold_alike():
    dags, labels = PAIR[[0, 1] * 8], ["even", "uneven"] * 8
    causal, contextual = (
        rw.Classifier(name, hidden_size=4).fit(dags, labels) for name in ("reccc", "contextual-reccc")
    )
    np.testing.assert_array_equal(*np.split(causal.embed(PAIR, "node"), 2))
    assert causal.score(dags, labels) == 0.5
    assert contextual.score(dags, labels) == 1


@pytest.mark.parametrize(("recursive", "contextual"), [(True, False), (True, True), (False, False)])
def test_the_equation(recursive, contextual):
    torch.manual_seed(0)
    dag, x = PAIR[1], torch.randn(7, 2)
    cascade = Cascade(2, 3, recursive=recursive, contextual=contextual)
    cascade.weights.normal_(std=0.3), cascade.loops.normal_(std=0.3), cascade.units.fill_(3)

    below = torch.zeros(7, 7)
    below[dag.parent.copy(), dag.child.copy()] = 1
    table, unit, want = x, torch.ones(7), []
    for weights, loop in zip(cascade.weights, cascade.loops[:, 0] * recursive, strict=True):
        table = torch.column_stack([table, unit, below @ unit, *[below.T @ unit] * contextual])
        for _ in range(3):  # the DAG's levels
            unit = torch.tanh(table @ weights[: table.shape[1]] + loop * (below @ unit))
        want.append(unit)
    torch.testing.assert_close(cascade(dag, x), torch.column_stack(want))


def test_growth_stops_and_keeps_the_best():
    random = np.random.default_rng(0)
    trees = rw.Structures.from_parents([[-1, *(random.integers(node) for node in range(1, 9))] for _ in range(80)])
    noisy_depth = trees.heights[trees.roots] + random.normal(size=80) / 4
    model = rw.Regressor("reccc", patience=2).fit(trees, noisy_depth)

    errors = [entry["error"] for entry in model.history_]
    kept = int(np.argmin(errors)) + 1
    assert [entry["units"] for entry in model.history_] == list(range(1, kept + 3))
    assert 1 < kept == model.embed(trees, "node").shape[1] and model.score(trees, noisy_depth) > 0.8
