"""A fold in pieces gives what a whole one gives."""

import numpy as np
import pytest
import torch
from torch import nn

import rootward as rw
from rootward.engine import budget
from tests.engine.language import CASES, KINDS, WIDTH, Lambda


def outcome(cell, structures, **options):
    torch.manual_seed(0)
    nodes, edges = structures.num_nodes, structures.num_edges
    x, weight = torch.randn(nodes, WIDTH, requires_grad=True), torch.randn(edges, requires_grad=True)
    inputs = {"x": x, "kind": np.arange(nodes) % KINDS, "word": np.arange(nodes)}
    inputs["edges"] = {"weight": weight, "relation": np.arange(edges) % KINDS, "mark": torch.randn(edges, WIDTH)}
    states = rw.fold(cell, structures, backend="compiled", **inputs, **options)
    loss = sum((each * torch.randn(each.shape)).sum() for each in states.values())
    gradients = torch.autograd.grad(loss, [x, weight, *cell.parameters()], materialize_grads=True)
    with torch.no_grad():
        return dict(states), gradients, dict(rw.fold(cell, structures, backend="compiled", **inputs, **options))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("weights by edge kind", {}),
        ("weights by edge kind", {"direction": "down"}),
        ("readout", {"at": "root"}),
        ("readout", {"at": [20, 3, 3, 12], "direction": "down"}),
        *[(name, {}) for name, case in CASES.items() if case.arity or case.states],
    ],
)
def test_pieces_agree_with_the_whole(name, options):
    cell = CASES[name].cell()
    structures = rw.testing.sample_structures(cell.arity, options.get("direction", "up"))
    want = outcome(cell, structures, **options)
    for size in 1, 4:
        torch.testing.assert_close(outcome(cell, structures, budget=size, **options), want, rtol=1e-4, atol=1e-5)


def test_positions_going_down_are_those_of_the_whole_tree():
    cell = Lambda(lambda m, n, c: n.x + c.h.sum(0) + c.position.sum())
    star = rw.Structures.from_parents([[-1, 0, 0, 0, 0]])
    states = rw.fold(cell, star, "down", x=torch.zeros(5, WIDTH), budget=2)
    assert states.h[:, 0].tolist() == [0, 0, 1, 2, 3]


def test_the_backward_pass_replays_random_numbers_even_after_eval():
    cell = Lambda(lambda m, n, c: m.drop(n.x * torch.rand(WIDTH)) + c.h.sum(0), drop=nn.Dropout(0.5))
    x = torch.ones(9, WIDTH, requires_grad=True)
    root = rw.fold(cell, rw.Structures.from_lengths([9]), x=x, at="root", budget=3).h[0]
    cell.eval()
    root.sum().backward()
    torch.testing.assert_close(x.grad.sum(0), root)
    assert (x.grad == 0).any() and not torch.equal(x.grad[:3], x.grad[3:6])


def test_inference_keeps_only_the_states_that_wait(monkeypatch):
    tables, slots = [], budget._slots
    monkeypatch.setattr(budget, "_slots", lambda *given, reuse: tables.append(slots(*given, reuse)) or tables[-1])
    monkeypatch.setattr(budget, "_MOST_IN_INFERENCE", 1000)
    monkeypatch.setattr(budget, "_PIECE", 1000)
    tree = rw.Structures.from_parents([(np.arange(2**15 - 1) - 1) // 2])
    counter = Lambda(lambda m, n, c: n.x + c.h.sum(0), {"h": 1})
    with torch.no_grad():
        assert rw.fold(counter, tree, x=torch.ones(tree.num_nodes, 1), at="root").h.item() == tree.num_nodes
    assert 0 < tables[0].max() <= 2 * 15


def test_errors_name_the_users_own_node():
    cell = Lambda(lambda m, n, c: m.embed(n.word) + c.h.sum(0), embed=nn.Embedding(3, WIDTH))
    with pytest.raises(rw.DataError, match="'word' is 7 at node 3 of structure 1"):
        rw.fold(cell, rw.Structures.from_lengths([1, 4]), word=[0, 0, 0, 0, 7], budget=2)
    with pytest.raises(rw.DataError, match="budget must be"):
        rw.fold(cell, rw.Structures.from_lengths([1]), word=[0], budget=0)
