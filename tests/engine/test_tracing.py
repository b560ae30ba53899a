"""A trace follows whatever the cell reads, and the compiler puts work where the design says."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

import rootward as rw
from rootward.engine import cache
from tests.engine.language import CASES, EDGES, INPUTS, Lambda

TREE = rw.Structures.from_parents([[-1, 0, 0]])
ONES = torch.ones(3, 1)
SCALE = 1.0


def root(cell):
    return rw.fold(cell, TREE, x=ONES, backend="compiled").h[0].item()


def test_what_a_cell_reads_is_watched(monkeypatch):
    enclosed = 1.0

    class Scaled(rw.Cell):
        shared = 1.0

        def __init__(self):
            super().__init__(h=1)
            self.own, self.options, self.factors = 1.0, SimpleNamespace(scale=1.0), [1.0]
            self.register_buffer("buffer", torch.ones(1))

        def forward(self, node, children):
            numbers = self.own * self.options.scale * self.factors[0] * self.shared * SCALE * enclosed
            return node.x * numbers * (self.buffer + 0) * (1 if self.training else 2)

    cell = Scaled()
    assert root(cell) == 1
    changes = [
        lambda: setattr(cell, "own", 2.0),
        lambda: setattr(cell.options, "scale", 2.0),
        lambda: cell.factors.__setitem__(0, 2.0),
        lambda: setattr(Scaled, "shared", 2.0),
        lambda: monkeypatch.setitem(globals(), "SCALE", 2.0),
        lambda: cell.buffer.mul_(2),
        cell.eval,
    ]
    for done, change in enumerate(changes, 1):
        change()
        assert root(cell) == 2**done
    held = Lambda(lambda m, node, children: node.x * enclosed, {"h": 1})
    assert root(held) == 1
    enclosed = 2.0
    assert (root(cell), root(held)) == (256, 2)


def test_switching_between_training_and_evaluation_traces_each_once(monkeypatch):
    traces, trace = [], cache.trace
    monkeypatch.setattr(cache, "trace", lambda *arguments: traces.append(1) or trace(*arguments))
    cell = Lambda(lambda m, node, children: m.drop(node.x), {"h": 1}, drop=nn.Dropout(0.5))
    for training in [True, False] * 3:
        root(cell.train(training))
    assert len(traces) == 2


def test_random_numbers_are_drawn_for_each_node_and_call():
    cell = Lambda(lambda m, node, children: torch.randn(1) + 0 * children.h.sum(0), {"h": 1})
    draws = torch.cat([rw.fold(cell, TREE, backend="compiled").h for _ in range(2)])
    assert len(draws.unique()) == 6


def test_tracing_leaves_the_random_state_alone():
    cell = CASES["dropout"].cell()
    found = []
    for _ in range(2):
        torch.manual_seed(1)
        found.append(rw.fold(cell, TREE, kind=[0, 1, 2], backend="compiled").h)
    assert torch.equal(*found)


def described(capsys, cell, direction="up", **inputs):
    rw.describe(cell, TREE, direction, **inputs)
    return capsys.readouterr().out


def test_products_run_where_there_are_fewest_rows(capsys):
    class Words(nn.Embedding):
        def forward(self, node):
            return super().forward(node.word)

    text = described(capsys, rw.cells.Fed(rw.cells.ChildSumLSTM(4, 8), Words(9, 4)), word=[0, 1, 2])
    forward = text[text.index("forward kernel") : text.index("backward kernel")]
    products = [line.split()[2].rstrip(":") for line in forward.splitlines() if line.startswith("  product on")]
    assert sorted(products) == ["branch[24]", "branch[8]", "distinct0[32]", "distinct1[32]", "distinct1[8]"]
    assert " call[" not in text


@pytest.mark.parametrize("name", ["graph convolution", "attention with heads", "children's inputs"])
def test_messages_are_reduced_as_they_are_made(capsys, name):
    inputs = {"x": torch.ones(3, INPUTS["x"]), "kind": [0, 1, 2], "edges": {"weight": torch.ones(2, *EDGES["weight"])}}
    text = described(capsys, CASES[name].cell(), "step", **inputs)
    assert "sum on" in text and " work edge[12]" not in text


def test_a_weight_in_another_shape_costs_no_call(capsys):
    cell = Lambda(lambda m, n, c: m.one(n.x + c.h.sum(0)) * m.v.view(3, 4).flatten(), one=nn.Linear(12, 1), v=(12,))
    rw.describe(cell, rw.Structures.from_lengths([3]), x=torch.ones(3, 12))
    assert "call" not in capsys.readouterr().out
