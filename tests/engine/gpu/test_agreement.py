"""Triton kernels against the float64 reference. The interpreter is slow, so it gets only some of the cases."""

from functools import partial
from itertools import cycle, pairwise, product

import numpy as np
import pytest
import torch
from torch import nn

import rootward as rw
from rootward.engine import schedule
from rootward.engine.backends.gpu import blocks
from tests.engine.gpu.built_in import CELLS, outcome
from tests.engine.language import CASES, WIDTH, Lambda
from tests.engine.random_cells import check_random_cell
from tests.engine.search.plain import Grower

COMPILED = {"backends": ["compiled"]}
DIRECTIONS = ["up", "down", "step"]
ON_DEVICE = torch.cuda.is_available()


def cases(*, every, some):
    return every if ON_DEVICE else some


@pytest.mark.parametrize(
    ("name", "direction"), cases(every=list(product(CASES, DIRECTIONS)), some=list(zip(CASES, cycle(DIRECTIONS))))
)
def test_language(device, name, direction):
    CASES[name].check(direction, device, **COMPILED)


@pytest.mark.parametrize("seed", range(cases(every=20, some=2)))
def test_random_cell(device, seed):
    check_random_cell(seed, device, **cases(every={}, some={"widths": (1, 7)}), **COMPILED)


@pytest.mark.parametrize("name", cases(every=CELLS, some=["GCN"]))
def test_built_in_cell(device, name):
    got, want = outcome(name, device), outcome(name, "cpu", torch.float64, "reference")
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4, check_dtype=False, check_device=False)


KINDS = [rw.cells.Basic, rw.cells.NaryLSTM, rw.cells.ChildSumLSTM]


@pytest.mark.parametrize(("kind", "width"), cases(every=list(product(KINDS, [1, 33, 150])), some=[(KINDS[0], 1)]))
def test_any_width(device, kind, width):
    rw.testing.check_cell(kind(5, width).to(device), x=5, **COMPILED)


def summing(width, reduce=lambda x: x.sum(0)):
    torch.manual_seed(0)
    return Lambda(lambda m, n, c: (n.x + m.linear(reduce(c.h))).tanh(), {"h": width}, linear=nn.Linear(width, width))


def layered(*sizes):
    starts = np.cumsum([0, *sizes])
    edges = [
        (starts[level] + child % below, starts[level + 1] + child % size)
        for level, (below, size) in enumerate(pairwise(sizes))
        for child in range(max(below, size))
    ]
    return rw.Structures.from_edges([edges], [sum(sizes)])


@pytest.mark.parametrize("reduce", [rw.mean, rw.amax])
def test_wide_levels_narrow_levels_and_hubs(device, reduce):
    rw.testing.check_cell(summing(8, reduce).to(device), layered(20, 20, 1, 1, 150, 1), x=8, **COMPILED)


def test_weights_too_large_for_one_program(device):
    """Also enough rows for large tiles, and for a gradient that is summed in pieces."""
    structures = layered(*cases(every=[3000, 3000, 2], some=[60, 60, 2]))
    rw.testing.check_cell(summing(130, rw.mean).to(device), structures, x=130, **COMPILED)


def test_gradient_in_pieces(device):
    rw.testing.check_cell(summing(4).to(device), layered(270, 270), x=4, **COMPILED)


def test_batch_in_parts(device):
    structures = rw.Structures.concatenate([layered(*[2] * length) for length in [7, 6, 6, 7, 2, 6, 7, 7, 6, 1, 6]])
    tape = schedule.build(structures.counts, structures.ends, schedule.UP, False, *[np.empty((0, 0), int)] * 2, 50, 0)
    assert blocks.split(tape, np.empty((6, blocks.worth_trying(tape, 3)[1] + 1), np.int32))
    rw.testing.check_cell(summing(4).to(device), structures, x=4, **COMPILED)


def test_a_schedule_that_stays_on_the_device(device):
    cell, x = summing(4).to(device), torch.randn(6, 4, device=device)
    for structures in (layered(3, 3), layered(2, 2, 2)):
        got, want = (rw.iterate(cell, structures, 4, x=x, backend=each).h for each in ("compiled", "eager"))
        torch.testing.assert_close(got, want)


def test_products_keep_infinity_and_nan(device):
    cell = Lambda(lambda m, n, c: m.linear(n.x) + c.h.sum(0), linear=nn.Linear(WIDTH, WIDTH)).to(device)
    x = torch.randn(3, WIDTH, device=device)
    x[0, 0], x[1, 1] = torch.inf, torch.nan
    got = rw.fold(cell, rw.Structures.from_parents([[-1]] * 3), x=x, backend="compiled").h
    torch.testing.assert_close(got, cell.linear(x), equal_nan=True)


def test_merge_and_unfold(device):
    torch.manual_seed(0)
    scorer, grower = rw.cells.Scored(rw.cells.Basic(5, 6)).to(device), Grower(6, 3).to(device)
    words, x = rw.Structures.from_lengths([4, 1, 3]), torch.randn(8, 6, device=device)
    for search in (partial(rw.merge, scorer, words, x=x[:, :5]), partial(rw.unfold, grower, [0, 2, 1], 5, code=x)):
        (trees, states), (wanted_trees, wanted) = search(backend="compiled"), search(backend="eager")
        assert np.array_equal(trees.ends, wanted_trees.ends)
        torch.testing.assert_close(states.h, wanted.h)


def test_only_leaves(device):
    rw.testing.check_cell(rw.cells.Basic(3, 8).to(device), rw.Structures.from_parents([[-1], [-1]]), x=3, **COMPILED)


def test_input_that_is_not_aligned(device):
    cell, structures = rw.cells.ChildSumLSTM(4, 8).to(device), rw.testing.sample_structures()
    x = torch.randn(4 * structures.num_nodes + 1, device=device)[1:].view(-1, 4)
    got, want = (rw.fold(cell, structures, x=x, backend=backend).h for backend in ("compiled", "eager"))
    torch.testing.assert_close(got, want)


def test_fixed_point(device):
    torch.manual_seed(0)
    cell = Lambda(lambda m, n, c: torch.tanh(n.x + 0.1 * m.linear(c.h.sum(0))), linear=nn.Linear(WIDTH, WIDTH))
    structures = rw.Structures.from_edges([[(0, 1), (1, 2), (2, 0), (0, 2)]], [3])
    x = torch.randn(3, WIDTH, device=device, requires_grad=True)
    states = [rw.fixed_point(cell.to(device), structures, x=x, backend=each).h for each in ("compiled", "eager")]
    got, want = ((h, *torch.autograd.grad(h.sum(), (x, cell.linear.weight))) for h in states)
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4)
