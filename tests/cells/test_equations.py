"""Cells against their papers' equations, written out for one parent and its leaves."""

import pytest
import torch
from torch import sigmoid, tanh
from torch.testing import assert_close

import rootward as rw
from rootward import cells


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def run(cell, leaves, **inputs):
    """The inputs and states of a star, whose root is node 0."""
    for weight in cell.parameters():
        weight.normal_(std=0.4)
    x = torch.randn(1 + leaves, 3)
    return x, rw.fold(cell, rw.Structures.from_parents([[-1] + [0] * leaves]), x=x, backend="reference", **inputs)


def test_neural_tensor():
    _, states = run(cell := cells.NeuralTensor(3, 4, inner_inputs=False), 2)
    s = states.h[1:].flatten()
    forms = torch.stack([s @ matrix @ s for matrix in cell.tensor.weight])
    assert_close(states.h[0], tanh(forms / 8 + cell.from_children(s)))


@pytest.mark.parametrize("leaves", [1, 2])
def test_matrix_vector(leaves):
    _, states = run(cell := cells.MatrixVector(3, 6, rank=2, inner_inputs=False), leaves)
    (a, b), (A, B) = [*states.h[1:], torch.zeros(6)][:2], [*states.matrix[1:], torch.eye(6)][:2]
    assert_close(states.h[0], tanh(cell.from_children(torch.cat([B @ a, A @ b]))))
    assert_close(states.matrix[0], cell.from_matrices[:, :6] @ A + cell.from_matrices[:, 6:] @ B)
    assert torch.linalg.matrix_rank(A - torch.eye(6), atol=1e-5) == 2


def test_untied():
    x, states = run(cell := cells.Untied(3, 4, kinds=3), 3, kind=[1, 2, 0, 1])
    W, h = cell.from_child.view(3, 2, 4, 4), states.h
    assert_close(h[0], tanh(W[2, 0] @ h[1] + W[0, 1] @ h[2] + W[1, 1] @ h[3] + cell.from_input(x[0])))


def test_tree_gru():
    x, states = run(cell := cells.TreeGRU(3, 4), 2)
    (xz, xr, xu), (_, a, b) = cell.from_input(x[0]).chunk(3), states.h
    z = sigmoid(xz + cell.to_update((a + b) / 2))
    u = tanh(xu + cell.to_candidate(sum(sigmoid(xr + cell.to_reset(h)) * h for h in (a, b))))
    assert_close(states.h[0], z * (a + b) / 2 + (1 - z) * u)


def test_attentive_lstm():
    x, states = run(cell := cells.AttentiveLSTM(3, 4), 2)
    first, second = (cell.score(tanh(cell.key(h) + cell.query(x[0]))) for h in states.h[1:])
    xi, xo, xu, xf = cell.from_input(x[0]).chunk(4)
    i, o, u = cell.from_sum(states.h[2].lerp(states.h[1], sigmoid(first - second))).chunk(3)
    c = sigmoid(xi + i) * tanh(xu + u) + sum(sigmoid(xf + cell.from_child(states.h[k])) * states.c[k] for k in (1, 2))
    assert_close(states.h[0], sigmoid(xo + o) * tanh(c))


def test_plan_unit():
    x, states = run(cell := cells.PlanUnit(3, 4, kinds=3, layers=1), 1, kind=[2, 0])
    (first, last), z = cell.weights, torch.cat([x[0], states.h[1], torch.zeros(4)])
    assert_close(states.h[0], last[2] @ (first[2] @ z + cell.biases[0][2]).relu() + cell.biases[1][2])


@pytest.mark.parametrize("shares", [[], [0.5], [0, 1], [0, 1 / 3, 2 / 3, 1]])
def test_tree_convolution(shares):
    x, states = run(cell := cells.TreeConvolution(3, 4), len(shares))
    below = sum(cell.left.weight.lerp(cell.right.weight, r) @ row for r, row in zip(shares, x[1:], strict=True))
    assert_close(states.h[0], tanh(cell.top(x[0]) + below))


def test_dag_gru():
    inverted = torch.tensor([[0.0] * 4, [-2.0] * 4])
    x, states = run(cell := cells.DagGRU(3, 4, edge_inputs=True), 2, edges={"edge": inverted})
    a, b = states.h[1], -states.h[2]
    assert_close(states.h[0], cell.step(x[0], b.lerp(a, sigmoid(cell.score(a - b)))))
