"""The gradient of `x[index]` adds atomically on several CPU threads, so its bits change from run to run."""

import torch

import rootward as rw
from rootward.cells.graph.degrees import degree_weights
from rootward.training.readouts import Readout

STAR = rw.Structures.from_parents([[-1] + [0] * 40_000])


def gradient_repeats(function, *shape):
    x = torch.rand(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    first, *others = (torch.autograd.grad(function(x).square().sum(), x)[0] for _ in range(20))
    return all(torch.equal(first, other) for other in others)


def test_the_columns_of_a_structure_beside_each_node(two_threads):
    readout, states = Readout(4, 4, 2, 0.0), torch.randn(STAR.num_nodes, 4)
    assert gradient_repeats(lambda context: readout(STAR, states, context, None), 1, 4)


def test_learned_edge_weights(two_threads):
    assert gradient_repeats(lambda x: degree_weights(STAR, x, {"weight": x}, "row")["edges"]["weight"], STAR.num_edges)


def test_a_fold_in_pieces(two_threads):
    cell = rw.cells.Elman(4, 4)
    assert gradient_repeats(lambda x: rw.fold(cell, STAR, "down", x=x, budget=20_000).h, STAR.num_nodes, 4)
