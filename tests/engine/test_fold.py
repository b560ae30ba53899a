"""How `fold` lives with the rest of PyTorch, and what it does at the edges of its input."""

import copy
import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import rootward as rw
from rootward.engine import spaces
from rootward.engine.backends.cpu import runtime
from rootward.engine.cache import entry_for
from rootward.engine.request import Request
from rootward.engine.schedule import UP
from tests.engine.guard_zones import guard_zones
from tests.engine.language import CASES, Lambda

TREES = rw.Structures.from_parents([[-1, 0, 0, 1, 1], [2, 2, -1], [-1]])
BACKENDS = ["reference", "eager", "compiled"]


class Words(nn.Embedding):
    def forward(self, node):
        return super().forward(node.word)


@pytest.fixture
def cell():
    torch.manual_seed(0)
    return rw.cells.ChildSumLSTM(3, 20)


@pytest.fixture
def x():
    return torch.randn(TREES.num_nodes, 3, generator=torch.Generator().manual_seed(1))


def h(cell, x, backend="compiled", structures=TREES, **options):
    return rw.fold(cell, structures, x=x, backend=backend, **options).h


def gradients(module):
    return [weight.grad for weight in module.parameters()]


def agrees(cell, x):
    torch.testing.assert_close(h(cell, x), h(cell, x, "reference"))


def forest(trees, size, seed=0):
    draw = np.random.default_rng(seed)
    return rw.Structures.from_parents(
        [[-1, *draw.integers(np.arange(size - 1) // 2, np.arange(1, size))] for _ in range(trees)]
    )


def total():
    return Lambda(lambda m, node, children: node.x + children.h.sum(0), {"h": 1})


@pytest.mark.parametrize("backend", BACKENDS)
def test_states_come_in_the_users_order(backend):
    ones = torch.ones(TREES.num_nodes, 1)
    assert h(total(), ones, backend)[:, 0].tolist() == [5, 3, 1, 1, 1, 1, 1, 3, 1]
    assert h(total(), ones, backend, direction="down")[:, 0].tolist() == [1, 2, 2, 3, 3, 2, 2, 1, 1]
    assert h(total(), ones, backend, at="root")[:, 0].tolist() == [5, 3, 1]
    assert h(total(), ones, backend, at=[1, 7, 1])[:, 0].tolist() == [3, 3, 3]


@pytest.mark.parametrize("at", ["root", [3, 0, 3], []])
def test_gradients_of_chosen_rows_and_outputs(cell, x, at):
    twin = copy.deepcopy(cell)
    states = rw.fold(cell, TREES, x=x, at=at, only=["c"], backend="compiled")
    states.c.square().sum().backward()
    rw.fold(twin, TREES, x=x, backend="reference").c[
        TREES.roots.tolist() if at == "root" else at
    ].square().sum().backward()
    assert list(states) == ["c"]
    torch.testing.assert_close(gradients(cell), gradients(twin))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(cell, x, mode):
    with mode():
        agrees(cell, x)
        assert not h(cell, x).requires_grad
    h(cell, x).sum().backward()
    assert all(gradient is not None for gradient in gradients(cell))


def test_frozen_weights_get_no_gradient(cell, x):
    h(cell, x).sum().backward()
    want = cell.from_child.weight.grad
    cell.zero_grad()
    cell.from_input.requires_grad_(False)
    h(cell, x).sum().backward()
    assert cell.from_input.weight.grad is None
    torch.testing.assert_close(cell.from_child.weight.grad, want)


def test_retained_graph_accumulates(cell, x):
    states = rw.fold(cell, TREES, x=x, backend="compiled")
    loss = states.h.square().sum()
    loss.backward(retain_graph=True)
    once = [gradient.clone() for gradient in gradients(cell)]
    torch.autograd.grad(states.c.sum(), cell.from_sum.weight, retain_graph=True)
    loss.backward()
    torch.testing.assert_close(gradients(cell), [2 * gradient for gradient in once], rtol=0, atol=0)


def test_second_derivative(cell, x):
    found = {}
    for backend in BACKENDS:
        cell.zero_grad()
        leaf = x.clone().requires_grad_()
        [slope] = torch.autograd.grad(h(cell, leaf, backend).square().sum(), leaf, create_graph=True)
        slope.square().sum().backward()
        found[backend] = [leaf.grad, *gradients(cell)]
    torch.testing.assert_close(found["compiled"], found["reference"])
    torch.testing.assert_close(found["eager"], found["reference"])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda cell: pickle.loads(pickle.dumps(cell))])
def test_a_copy_uses_its_own_weights(cell, x, clone):
    before = h(cell, x)
    twin = clone(cell)
    twin.from_sum.weight.data.mul_(3)
    agrees(twin, x)
    assert torch.equal(h(cell, x), before) and not torch.equal(h(twin, x), before)


def test_every_way_of_changing_a_weight_is_seen(cell, x):
    h(cell, x).sum().backward()
    torch.optim.AdamW(cell.parameters(), lr=0.1, fused=True).step()
    agrees(cell, x)
    cell.from_sum.weight.data.neg_()
    agrees(cell, x)
    cell.from_sum.weight.data = torch.randn(20, 60).T / 4
    agrees(cell, x)
    cell.from_child.weight = nn.Parameter(torch.eye(20))
    agrees(cell, x)
    cell.from_child = nn.Linear(20, 20)
    agrees(cell, x)


def test_changing_a_weight_before_the_backward_pass_is_an_error(cell, x):
    states = h(cell, x)
    with torch.no_grad():
        cell.from_sum.weight.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        states.sum().backward()


def test_packs_last_as_long_as_the_frozen_block(cell, x):
    twin = copy.deepcopy(cell)
    twin.from_sum.weight.data.mul_(2)
    with rw.frozen(nn.ModuleList([cell, twin])):
        before = h(cell, x)
        agrees(twin, x)
        cell.from_sum.weight.data.zero_()
        assert torch.equal(h(cell, x), before)
    agrees(cell, x)


def test_other_float_types_run_eagerly(cell, x):
    agrees(cell, x)
    states = rw.fold(cell.double(), TREES, x=x.double())
    assert (states.backend, states.h.dtype) == ("eager", torch.float64)
    with pytest.raises(rw.CellError, match="float64"):
        h(cell, x.double())


def test_inside_checkpoint_and_torch_compile(cell, x):
    h(cell, x).sum().backward()
    want = gradients(cell)
    for wrapped in (
        lambda x: checkpoint(h, cell, x, use_reentrant=False),
        torch.compile(lambda x: h(cell, x + 0), backend="eager"),
    ):
        cell.zero_grad()
        wrapped(x).sum().backward()
        torch.testing.assert_close(gradients(cell), want)


def test_calls_from_several_threads(cell, two_threads):
    trees = forest(20, 50)
    inputs = torch.randn(8, trees.num_nodes, 3)

    def gradient(x):
        return torch.autograd.grad(h(cell, x, structures=trees).sum(), cell.from_sum.weight)[0]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(gradient, inputs))
    torch.testing.assert_close(found, list(map(gradient, inputs)), rtol=0, atol=0)


@pytest.mark.parametrize("width", [40, 200])  # threads share the rows of a narrow cell, and the columns of a wide one
def test_the_number_of_threads_changes_no_bit(width, two_threads):
    trees, found = forest(30, 40), []
    cell = rw.cells.Fed(rw.cells.ChildSumLSTM(16, width), nn.Sequential(Words(50, 16), nn.Dropout(0.2)))
    for threads, backend in (2, "compiled"), (1, "compiled"), (1, "eager"):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        states = rw.fold(cell, trees, word=np.arange(trees.num_nodes) % 50, backend=backend)
        found.append([states.h, *torch.autograd.grad(states.h.square().sum(), list(cell.parameters()))])
    torch.testing.assert_close(found[0], found[1], rtol=0, atol=0)
    torch.testing.assert_close(found[0], found[2], rtol=1e-4, atol=1e-3)  # gradients are sums over 1,200 nodes


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("trees", [TREES[:0], TREES[2]], ids=["empty", "lone node"])
def test_batches_without_edges(cell, backend, trees):
    states = h(cell, torch.ones(trees.num_nodes, 3), backend, trees)
    assert states.shape == (trees.num_nodes, 20)
    if backend == "compiled":
        states.sum().backward()
        assert not cell.from_sum.weight.grad.any()


@pytest.mark.parametrize(
    "parents", [np.arange(10**6) - 1, np.minimum(np.arange(10**5 + 1) - 1, 0)], ids=["chain", "star"]
)
def test_nothing_recurses(parents):
    ones = torch.ones(len(parents), 1, requires_grad=True)
    root = h(total(), ones, structures=rw.Structures.from_parents([parents]), at="root")
    root.backward(torch.ones(1, 1))
    assert root.item() == len(parents) and ones.grad.eq(1).all()


@pytest.mark.parametrize("name", ["activations", "elementary", "choices", "over children", "attention", "GRUCell"])
def test_nan_spreads_as_in_pytorch(name):
    x = torch.randn(TREES.num_nodes, 12)
    x[3, 5] = torch.nan
    got, want = (
        h(CASES[name].cell(), x, each, edges={"mark": x[:6].nan_to_num()}) for each in ("compiled", "reference")
    )
    assert want[[0, 1]].isnan().any() and not want[[2, 4]].isnan().any()
    torch.testing.assert_close(got, want, equal_nan=True)


@pytest.mark.parametrize(
    "function",
    [
        torch.exp,
        torch.log,
        torch.log1p,
        torch.tanh,
        torch.sigmoid,
        torch.erf,
        torch.sqrt,
        lambda x: x**2.5,
        lambda x: x**5,
    ],
)
def test_functions_over_the_whole_range(function):
    sizes = torch.cat([torch.logspace(-6, 6, 2000), torch.tensor([0, 88.5, 1e30, torch.inf, torch.nan])])
    x = torch.cat([sizes, -sizes])[None]
    cell = Lambda(lambda m, node, children: function(node.x), {"h": x.shape[1]})
    want = function(x.double()).float()
    want[0, -2] = (
        function(x)[0, -2] if function(torch.tensor(-1.0)).isfinite() else torch.nan
    )  # pow(-inf, 2.5) is a convention
    torch.testing.assert_close(h(cell, x, structures=TREES[2]), want, rtol=1e-5, atol=1e-37, equal_nan=True)


def test_what_no_parent_reads_may_be_missing():
    length, kind = torch.rand(TREES.num_nodes, 12), np.ones(TREES.num_nodes, int)
    length[TREES.roots.tolist()], kind[TREES.roots] = torch.nan, -1
    cell = Lambda(
        lambda m, n, c: (m.linear(c.length) * m.embed(c.kind) + c.h).sum(0),
        linear=nn.Linear(12, 12),
        embed=nn.Embedding(2, 12),
    )
    rw.testing.check_cell(cell, TREES, length=length, kind=kind)


def rows(cell, structures, **inputs):
    request = Request(cell, structures, UP, inputs, inputs.pop("edges", None), share=True)
    return entry_for(request).program.schedule(request)[2 * spaces.ROW.slot + 1]


def test_equal_subtrees_are_computed_once():
    trees, cell = forest(4, 30)[[0, 1, 2, 3] * 5], rw.cells.Fed(rw.cells.ChildSumLSTM(4, 9), Words(2, 4))
    word = np.tile(np.arange(120) // 7 % 2, 5)
    assert rows(cell, trees, word=word) < 120
    rw.testing.check_cell(cell, trees, word=word)


def test_what_tells_subtrees_apart():
    pairs, zeros = rw.Structures.from_parents([[-1, 0, 0]] * 2), torch.zeros(6, 12)
    weighted = CASES["graph convolution"].cell()
    assert rows(weighted, pairs, x=zeros, edges={"weight": torch.tensor([1.0, 2, 1, 2])}) == 2
    assert rows(weighted, pairs, x=zeros, edges={"weight": torch.tensor([1.0, 2, 2, 1])}) == 3
    assert rows(weighted, pairs, x=zeros.clone().requires_grad_(), edges={"weight": torch.ones(4)}) == 6
    assert rows(CASES["readout"].cell(), pairs, x=zeros, kind=np.arange(6) % 4) == 2
    dropped = CASES["dropout"].cell()
    assert rows(dropped, pairs, kind=np.zeros(6, int)) == 6 and rows(dropped.eval(), pairs, kind=np.zeros(6, int)) == 2


def test_going_down_position_tells_siblings_apart():
    cell = Lambda(lambda m, node, children: node.x + (children.h + children.position[:, None]).sum(0), {"h": 1})
    assert h(cell, torch.zeros(9, 1), direction="down")[:, 0].tolist() == [0, 0, 1, 0, 1, 0, 1, 0, 0]


def test_dropout_draws_anew_for_each_node_and_call():
    cell, ones = Lambda(lambda m, node, children: nn.functional.dropout(node.x, 0.25), {"h": 4000}), torch.ones(9, 4000)
    kept = torch.cat([h(cell, ones), h(cell, ones)]) > 0
    assert abs(kept.float().mean() - 0.75) < 0.01
    assert (torch.corrcoef(kept.float()) - torch.eye(18)).abs().max() < 0.08


def test_large_integers_stay_exact():
    cell = Lambda(
        lambda m, node, children: (node.time - children.time + children.h).sum() + (node.time == 2**40 + 1), {"h": ()}
    )
    states = rw.fold(cell, rw.Structures.from_lengths([3]), time=2**40 + np.array([0, 1, 4]), backend="compiled")
    assert states.h.tolist() == [0, 2, 5]


def test_a_cell_made_in_inference_mode():
    with torch.inference_mode():
        cell, trees, x = rw.cells.ChildSumLSTM(3, 4), rw.Structures.from_parents([[-1, 0, 0]]), torch.randn(3, 3)
        got, want = (rw.fold(cell, trees, x=x, backend=backend).h for backend in ("compiled", "reference"))
    torch.testing.assert_close(got, want)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_can_fold(two_threads):
    cell, trees = rw.cells.ChildSumLSTM(4, 64), rw.Structures.from_lengths([3] * 100)
    x = torch.randn(300, 4)
    with torch.no_grad():
        want = rw.fold(cell, trees, x=x, at=[2]).h
        child = multiprocessing.get_context("fork").Process(
            target=lambda: os._exit(not torch.equal(rw.fold(cell, trees, x=x, at=[2]).h, want)), daemon=True
        )
        child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("width", [16, 70, 150])
def test_weights_read_in_place_give_the_bits_of_packed_ones(width, monkeypatch):
    torch.manual_seed(0)
    cell, x = rw.cells.Untied(width, width, 3), torch.randn(TREES.num_nodes, width, requires_grad=True)

    def gradients(few):
        monkeypatch.setattr(runtime, "FEW", few)
        with guard_zones():
            h = rw.fold(cell, TREES, x=x, kind=np.arange(len(x)) % 3, backend="compiled").h
            return torch.autograd.grad(h.sum(), [x, *cell.parameters()], allow_unused=True, materialize_grads=True)

    assert all(map(torch.equal, gradients(0), gradients(100)))


def scored(sparse):
    def forward(m, n, c):
        h = (m.linear(m.dropout(m.words(n)) + n.x) + c.h.sum(0)).tanh()
        return {"h": h, "loss": m.head(h).square().sum()}

    torch.manual_seed(0)
    modules = {"words": Words(5, 12, sparse=sparse), "linear": nn.Linear(12, 12), "head": nn.Linear(12, 2)}
    return Lambda(forward, dropout=nn.Dropout(0.3), **modules)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("case", ["plain", "computed input", "hook", "frozen weight", "eager", "pieces"])
def test_backward_in_the_same_call_is_autograds(case, sparse, monkeypatch):
    options = {"eager": {"backend": "eager"}, "pieces": {"budget": 4}}.get(case, {"backend": "compiled"})
    by_autograd, real = [], torch.Tensor.backward
    monkeypatch.setattr(torch.Tensor, "backward", lambda loss: by_autograd.append(real(loss)))

    def outcome(backward):
        cell, x = scored(sparse), torch.randn(TREES.num_nodes, 12, requires_grad=True)
        cell.head.bias.requires_grad_(case != "frozen weight")
        if case == "hook":
            cell.linear.weight.register_hook(torch.neg)
        for _ in range(2):  # the second adds to the first
            inputs = {"x": 2 * x if case == "computed input" else x, "word": np.arange(len(x)) % 5}
            states = rw.fold(cell, TREES, backward=backward, **inputs, **options)
            assert states.h.requires_grad == (not backward)
            if not backward:
                states.loss.sum().backward()
        return dict(states), [x.grad, *(w.grad if w.grad is None else w.grad.to_dense() for w in cell.parameters())]

    got = outcome("loss")
    assert bool(by_autograd) == (case not in ("plain", "frozen weight"))
    torch.testing.assert_close(got, outcome(None), rtol=0, atol=0)


def test_backward_names_an_output(cell, x):
    with pytest.raises(rw.errors.CellError, match="'loss', but the outputs are h, c"):
        rw.fold(cell, TREES, x=x, backward="loss")
