"""What only a real device can show: large batches, precision, streams, and the host never waiting."""

import copy
import sys

import numpy as np
import pytest
import torch
from torch import nn

import rootward as rw
from rootward.engine.backends.gpu import runtime
from rootward.errors import CellError

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Words(nn.Embedding):
    def forward(self, node):
        return super().forward(node.word)


def model(hidden_size=64, kind=rw.cells.ChildSumLSTM):
    torch.manual_seed(0)
    return rw.cells.Fed(kind(32, hidden_size), Words(500, 32)).cuda()


def forest(trees, size=41):
    """Random binary trees, and words of which a few are frequent."""
    random, parents = np.random.default_rng(0), []
    for _ in range(trees):
        parents.append([-1])
        leaves = [0]
        while len(parents[-1]) < size:
            parents[-1] += [leaves.pop(random.integers(len(leaves)))] * 2
            leaves += [len(parents[-1]) - 2, len(parents[-1]) - 1]
    structures = rw.Structures.from_parents(parents)
    return structures, random.zipf(1.5, structures.num_nodes) % 500


def outcome(cell, structures, words, backend="compiled"):
    h = rw.fold(cell, structures, word=words, backend=backend).h
    weights = torch.arange(h.numel(), device=h.device).double().sin().view_as(h)
    return [h.detach(), *torch.autograd.grad((h * weights).sum(), list(cell.parameters()))]


def error(cell, structures, words):
    """The largest relative error of the output or of a gradient."""
    got = outcome(cell, structures, words)
    with torch.autocast("cuda", enabled=False):
        want = outcome(copy.deepcopy(cell).double(), structures, words, "eager")
    return torch.stack([(a - b).norm() / b.norm() for a, b in zip(got, want, strict=True)]).max().item()


@pytest.mark.parametrize(
    ("kind", "hidden_size"), [(rw.cells.ChildSumLSTM, 64), (rw.cells.ChildSumLSTM, 200), (rw.cells.NaryLSTM, 256)]
)
def test_large_batches_are_accurate_and_repeat_bit_for_bit(device, kind, hidden_size):
    cell, batch = model(hidden_size, kind), forest(1000)
    assert error(cell, *batch) < 2e-5
    first = outcome(cell, *batch)
    for _ in range(20):
        assert all(map(torch.equal, outcome(cell, *batch), first))


def test_tf32_follows_pytorch(device, monkeypatch):
    cell, batch = model(), forest(20)
    assert error(cell, *batch) < 1e-5
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    assert 2e-5 < error(cell, *batch) < 5e-3


@pytest.mark.parametrize(("dtype", "least", "most"), [(torch.bfloat16, 1e-3, 2e-2), (torch.float16, 2e-5, 2e-3)])
def test_autocast(device, dtype, least, most):
    with torch.autocast("cuda", dtype):
        assert least < error(model(), *forest(20)) < most


def test_other_shapes_need_no_compiling_and_no_waiting(device, monkeypatch):
    cell = model()
    outcome(cell, *forest(2))
    monkeypatch.setattr(runtime, "launcher", None)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for shape in [(1, 1), (16, 3), (300, 41)]:
            outcome(cell, *forest(*shape))
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_runs_on_the_current_stream(device):
    cell, batch = model(), forest(20)
    want, weights = outcome(cell, *batch), copy.deepcopy(cell.state_dict())
    nn.init.zeros_(cell.features.weight)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # a kernel on another stream would run now, and see the zeros
        cell.load_state_dict(weights)
        got = outcome(cell, *batch)
    torch.cuda.synchronize()
    assert all(map(torch.equal, got, want))


def test_eager_runs_without_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    structures, words = forest(2)
    assert rw.fold(model(), structures, word=words).backend == "eager"
    with pytest.raises(CellError, match="no kernels"):
        rw.fold(model(), structures, word=words, backend="compiled")
