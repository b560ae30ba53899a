"""`iterate` and `fixed_point`."""

import pytest
import torch
from torch import nn

import rootward as rw
from rootward.errors import ConvergenceWarning
from tests.engine.language import CASES, EDGES, INPUTS, Lambda

GRAPHS = rw.Structures.from_edges([[(0, 1), (1, 2), (2, 0), (0, 2)], [(0, 1), (1, 0), (2, 1)]])
every_backend = pytest.mark.parametrize("backend", ["reference", "eager", "compiled"])


def contraction(m, node, children):
    h = torch.tanh(m.linear(node.x) + 0.4 * m.mix(rw.mean(children.h)) + 0.2 * node.c)
    return {"h": h, "c": 0.5 * node.h, "out": m.linear(node.h)}


def contracting():
    torch.manual_seed(0)
    return Lambda(contraction, {"h": 4, "c": 4}, linear=nn.Linear(4, 4), mix=nn.Linear(4, 4))


@every_backend
def test_steps_are_powers_of_the_adjacency_matrix(backend):
    cell = Lambda(lambda m, node, children: (children.weight[:, None] * children.h).sum(0), {"h": 2})
    weight, start, adjacency = torch.arange(1.0, 8), torch.arange(12.0).view(6, 2), torch.zeros(6, 6)
    adjacency[GRAPHS.parent.tolist(), GRAPHS.child.tolist()] = weight
    states = rw.iterate(cell, GRAPHS, 3, initial={"h": start}, edges={"weight": weight}, backend=backend)
    assert torch.equal(states.h, adjacency.matrix_power(3) @ start)


@pytest.mark.parametrize(
    "name", ["attention", "missing children", "network on edges", "dropout", "weights by edge kind", "readout"]
)
def test_a_graph_without_leaves(name):
    rw.testing.check_cell(CASES[name].cell(), GRAPHS[0], "step", edges=EDGES, **INPUTS)


@every_backend
def test_fixed_point_equals_many_steps(backend):
    found, x = [], torch.linspace(-1, 1, 24).view(6, 4).requires_grad_()
    for run in (
        lambda c: rw.iterate(c, GRAPHS, 60, x=x, backend="eager"),
        lambda c: rw.fixed_point(c, GRAPHS, x=x, backend=backend),
    ):
        states = run(cell := contracting())
        loss = sum((value * torch.arange(24).view(6, 4)).sum() for value in states.values()) / 24
        found.append([*states.values(), *torch.autograd.grad(loss, [x, *cell.parameters()])])
    assert states.backend == backend and states.converged.all()
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


def test_a_structure_settles_as_it_would_alone():
    cell, x = contracting(), torch.linspace(-3, 1, 24).view(6, 4)
    together = rw.fixed_point(cell, GRAPHS, tolerance=1e-2, x=x).h
    alone = [rw.fixed_point(cell, GRAPHS[number], tolerance=1e-2, x=rows).h for number, rows in enumerate(x.split(3))]
    torch.testing.assert_close(together, torch.cat(alone))


def test_the_structure_that_does_not_converge_is_named():
    cell = Lambda(lambda m, node, children: 1 + node.gain * node.h, {"h": 1})
    with pytest.warns(ConvergenceWarning, match="1 of 2 structures.*structure 1"):
        states = rw.fixed_point(cell, GRAPHS, gain=torch.tensor([0.5] * 5 + [2.0]))
    assert states.converged.tolist() == [True, False]
    torch.testing.assert_close(states.h[:3], torch.full((3, 1), 2.0), rtol=1e-4, atol=0)


def test_memory_does_not_grow_with_the_steps():
    def saved(tolerance):
        tensors = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: tensors.append(x) or x, lambda x: x):
            rw.fixed_point(contracting(), GRAPHS, tolerance=tolerance, x=torch.ones(6, 4))
        return len(tensors)

    assert 0 < saved(1e-1) == saved(1e-6)


def test_mistakes_in_initial():
    with pytest.raises(rw.CellError, match="states are h, c"):
        rw.iterate(contracting(), GRAPHS, initial={"g": torch.ones(6, 4)})
    with pytest.raises(rw.DataError, match=r"shape \(3,\), but the state is \(4,\)"):
        rw.iterate(contracting(), GRAPHS, initial={"h": torch.ones(6, 3)})
    with pytest.raises(rw.CellError, match="both a state and an input"):
        rw.iterate(contracting(), GRAPHS, h=torch.ones(6, 4))
