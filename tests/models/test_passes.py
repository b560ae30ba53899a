"""Models of several passes."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rootward as rw
from rootward import cells, models

TREES = rw.Structures.from_parents([[-1, 0, 1, 1, 0, 4, 5], [-1], [-1, 0]])
KINDS = np.array([0, 1, 0, 0, 1, 0, 1, 0, 1, 0])


def reach(model, node, structures=TREES):
    """The nodes whose inputs can change this node's output."""
    x = torch.randn(structures.num_nodes, 3, requires_grad=True)
    outputs = model(structures, x, backend="reference")
    assert outputs.shape == (structures.num_nodes, model.output_size)
    return torch.autograd.grad(outputs[node].sum(), x)[0].any(1).nonzero().flatten().tolist()


def test_what_each_model_sees():
    torch.manual_seed(0)
    assert reach(models.Stacked(cells.TreeGRU(3, 4), cells.TreeGRU(4, 5)), 4) == [4, 5, 6]
    assert reach(models.Bidirectional(cells.TreeGRU(3, 4), cells.TreeGRU(4, 5)), 2) == list(range(7))
    assert reach(models.InOrder(cells.GRU(3, 4)), 3) == [0, 1, 2, 3]
    windows = models.Stacked(cells.TreeConvolution(3, 4), cells.TreeConvolution(4, 4), recursive=False)
    assert reach(windows, 0) == [0, 1, 2, 3, 4, 5]


def test_each_round_of_sweeps_crosses_one_more_shared_node():
    zigzag = rw.Structures.from_edges([[(0, 1), (2, 1), (2, 3), (4, 3), (4, 5), (6, 5)]])
    for rounds in 1, 2:
        model = models.Sweeps(cells.DagGRU(7, 4), cells.DagGRU(7, 4), rounds)
        assert reach(model, 0, zigzag) == list(range(2 * rounds + 1))


@pytest.mark.parametrize("backend", ["reference", "compiled"])
def test_statement_sequence_equals_a_bidirectional_gru_over_pooled_statements(backend):
    torch.manual_seed(0)
    model, gru, x = models.StatementSequence(3, 4, [1]), torch.nn.GRU(4, 4, bidirectional=True), torch.randn(10, 3)
    with torch.no_grad():
        for ours, theirs in zip(list(model.parameters())[2:], gru.parameters(), strict=True):
            theirs.copy_(ours)
    own = model.encoder.from_input(x)

    def statement(*subtrees):
        return torch.stack([own[nodes].sum(0) for nodes in subtrees]).amax(0)

    first = [statement([0]), statement([1, 2, 3], [2], [3]), statement([4, 5], [5]), statement([6])]
    want = [
        gru(torch.stack(first))[0][[0, 1, 1, 1, 2, 2, 3]],
        gru(statement([7])[None])[0],
        gru(statement([8, 9], [9])[None])[0][[0, 0]],
    ]
    assert_close(model(TREES, x, kind=KINDS, backend=backend), torch.cat(want))
