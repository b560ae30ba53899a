"""Mistakes give one clear error, and what cannot be compiled falls back with one warning."""

import random
import re
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import rootward as rw
from rootward.errors import FallbackWarning
from tests.engine.language import Lambda

TREE = rw.Structures.from_parents([[-1], [-1, 0, 0, 0, 1]])
X = torch.linspace(-1, 1, 6 * 12).view(6, 12)
every_backend = pytest.mark.parametrize("backend", ["reference", "eager", "compiled"])


@every_backend
def test_a_cycle_is_listed(backend):
    graph = rw.Structures.from_edges([[(0, 1)], [(0, 1), (1, 2), (2, 3), (3, 1)]])
    with pytest.raises(rw.StructureError, match="structure 1 has a cycle: 1 -> 2 -> 3 -> 1"):
        rw.fold(rw.cells.ChildSumLSTM(12, 4), graph, x=X, backend=backend)


@every_backend
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X[:, :5]}, r"(?s)child_sum_lstm.py, line \d+.*from_input\(node.x\).*node.x \(5,\) float32"),
        ({"x": X[:4]}, r"'x' has shape \(4, 12\), but needs 6 rows"),
        ({"y": X}, "reads node.x, but there is only: y"),
        ({"x": X, "h": X}, "children.h would be both a state and a node input"),
        ({"x": X, "edges": {"x": X[:4]}}, "children.x would be both a node input and an edge input"),
        ({"x": ["a"] * 6}, "not numbers"),
        ({"x": X, "at": [6]}, "node 6, but the nodes are 0 to 5"),
        ({"x": X, "at": [-1]}, "node -1"),
        ({"x": X, "only": ["g"]}, "the cell returns h, c"),
        ({"x": X, "direction": "left"}, '"up" or "down"'),
    ],
)
def test_bad_inputs(backend, inputs, message):
    with pytest.raises(rw.RootwardError, match=message):
        rw.fold(rw.cells.ChildSumLSTM(12, 4), TREE, backend=backend, **inputs)


@every_backend
def test_too_many_children(backend):
    with pytest.raises(rw.StructureError, match="node 0 of structure 1 has 3 children, but Basic has arity 2"):
        rw.fold(rw.cells.Basic(12, 4), TREE, x=X, backend=backend)


PICKS = {
    "embedding": lambda m, node, children: m.embed(node.kind) + children.h.sum(0),
    "weight": lambda m, node, children: m.w[node.kind] @ (node.x + children.h.sum(0)),
    "child's": lambda m, node, children: (m.embed(children.kind) * children.h).sum(0),
    "computed": lambda m, node, children: m.embed(node.kind * 1 + 0 * node.kind.abs()) + children.h.sum(0),
    "computed in the kernel": lambda m, node, children: m.w[node.kind.clamp(max=3)] @ children.h.sum(0),
}


@pytest.mark.parametrize("backend", ["reference", "compiled"])
@pytest.mark.parametrize("wrong", [-1, 3, 2**40])
@pytest.mark.parametrize("name", PICKS)
def test_no_index_leaves_its_table(name, wrong, backend):
    cell = Lambda(PICKS[name], embed=nn.Embedding(3, 12), w=(3, 12, 12))
    rw.fold(cell, TREE, x=X, kind=[0, 1, 2, 0, 1, 2], backend=backend)
    with pytest.raises(rw.RootwardError, match=r"test_errors.py, line \d+.*outside"):
        rw.fold(cell, TREE, x=X, kind=[0, 1, wrong, 0, 1, 2], backend=backend)


def test_an_index_is_checked_only_where_it_is_read():
    cell = Lambda(
        lambda m, node, children: children.h.sum(0) if children.count else m.embed(node.word), embed=nn.Embedding(3, 12)
    )
    assert rw.fold(cell, TREE, word=[0, -1, -1, 1, 2, 0], backend="compiled").h.isfinite().all()
    with pytest.raises(rw.DataError, match="'word' is -1 at node 2 of structure 1, outside 0 to 2"):
        rw.fold(cell, TREE, word=[0, -1, -1, -1, 2, 0], backend="compiled")


def test_edges_changed_behind_our_back_are_caught():
    tree = TREE[1]
    tree.ends = np.array([[1, 0], [2, 0], [3, 0], [400, 1]])
    with pytest.raises(AssertionError):
        rw.fold(rw.cells.ChildSumLSTM(12, 4), tree, x=X[:5], backend="compiled")


@every_backend
def test_a_wrong_result(backend):
    with pytest.raises(rw.CellError, match=r"returns 'h' with shape \(5,\), but declares \(12,\)"):
        rw.fold(Lambda(lambda m, node, children: node.x[:5]), TREE, x=X, backend=backend)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: -gradient)


def branches(m, node, children):
    if node.x[0] > 0:
        return node.x
    return children.h.sum(0)


def aliased(m, node, children):
    z = node.x + children.h.sum(0)
    z[:3].mul_(2)
    return z * 1


def counts_calls(m, node, children):
    m.calls = getattr(m, "calls", 0) + 1
    return node.x


UNCOMPILABLE = {
    "if": (branches, "reference", "if node.x[0] > 0:\nWrite torch.where"),
    "empty selection": (lambda m, n, c: n.x + c.h[c.x[:, 0] < 0].sum(0), "reference", "size of this result depends"),
    "full selection": (lambda m, n, c: n.x + c.h[c.x[:, 0] > 0].sum(0), "reference", "size of its result varies"),
    "nonzero": (lambda m, n, c: n.x + (-n.x).relu().nonzero().sum(), "reference", "size of this result depends"),
    "slice by a tensor": (lambda m, n, c: n.x + n.x[: (n.x < 0).sum()].sum(), "reference", "size of this result"),
    "range by a tensor": (lambda m, n, c: n.x + torch.arange((n.x < 0).sum()).sum(), "reference", "size of this"),
    "item": (lambda m, n, c: n.x * c.h.sum().item(), "reference", "into a Python value"),
    "a weight's item": (lambda m, n, c: n.x * m.v[0].item(), "reference", "into a Python value"),
    "first child": (lambda m, n, c: n.x + c.h[:1].sum(0), "reference", "set `arity`"),
    "pairs of children": (lambda m, n, c: n.x + (c.h @ c.h.T).sum(), "reference", "set `arity`"),
    "along children": (
        lambda m, n, c: n.x + c.h.cumprod(0).sum(0),
        "reference",
        "cumprod cannot be applied to each child",
    ),
    "Python arithmetic": (lambda m, n, c: n.x + c.h.sum(0) * (len(c.h) + 1) ** -0.5, "reference", "children.count"),
    "custom gradient": (lambda m, n, c: Reversed.apply(n.x + c.h.sum(0)), "reference", "autograd.Function"),
    "alias": (aliased, "reference", "changed in place"),
    "side effect": (counts_calls, "reference", "changes its own attributes"),
    "unknown call": (lambda m, n, c: (n.x + c.h.sum(0)).cumprod(0), "eager", "cumprod cannot be compiled"),
}


@pytest.mark.parametrize("name", UNCOMPILABLE)
def test_refusal_and_fallback(name):
    body, fallback, message = UNCOMPILABLE[name]
    cell = Lambda(body, v=(12,))
    with pytest.raises(rw.CellError, match=re.escape(message)):
        rw.fold(cell, TREE, x=X, backend="compiled")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        found = [rw.fold(cell, TREE, x=X) for _ in range(2)]
    assert [(each.category, each.filename) for each in caught] == [(FallbackWarning, __file__)]
    assert message in str(caught[0].message) and found[0].backend == fallback
    torch.testing.assert_close(found[0].h, rw.fold(cell, TREE, x=X, backend="reference").h)


def test_hooks_are_called():
    cell, calls = rw.cells.ChildSumLSTM(12, 4), []
    rw.fold(cell, TREE, x=X, backend="compiled")
    hook = cell.from_sum.register_forward_hook(lambda *_: calls.append(1))
    with pytest.warns(FallbackWarning, match="from_sum has a hook"):
        rw.fold(cell, TREE, x=X)
    assert len(calls) == 6
    hook.remove()
    assert rw.fold(cell, TREE, x=X).backend == "compiled"


def test_pythons_random_numbers_are_not_frozen():
    with pytest.raises(rw.CellError, match="Python's random numbers"):
        rw.fold(Lambda(lambda m, n, c: n.x * random.random()), TREE, x=X, backend="compiled")


def test_buffers_are_never_changed_by_tracing():
    cell = Lambda(lambda m, n, c: n.x + m.seen.add_(1))
    cell.register_buffer("seen", torch.zeros(12))
    with pytest.raises(rw.CellError, match="in place"):
        rw.fold(cell, TREE, x=X, backend="compiled")
    assert not cell.seen.any()


def test_a_selection_of_weights_that_changes_its_size():
    cell = Lambda(lambda m, n, c: n.x * m.v[m.v > 0], v=(24,))
    cell.v.data = torch.linspace(-1, 1, 24)
    torch.testing.assert_close(rw.fold(cell, TREE, x=X, backend="compiled").h, X * cell.v[12:])
    cell.v.data[-1] = -1
    with pytest.raises(rw.CellError, match="gave 12 numbers when the cell was traced, and now gives 11"):
        rw.fold(cell, TREE, x=X)
