"""Every built-in cell, as a function from a device, a type and a backend to its outputs and its weights."""

import inspect
from functools import partial

import torch

import rootward as rw
from rootward.cells import graph
from tests.cells import test_contract
from tests.cells.graph.samples import graphs

WIDTH = 8
LAYERS = [kind for kind in vars(graph).values() if inspect.isclass(kind) and kind is not graph.GraphCell]
OPTIONS = {graph.Scarselli: {"contraction": 0.1}, graph.DisenGCN: {"channels": 2}}


def _folded(kind, device, dtype, backend):
    cell = test_contract.make(kind).to(device, dtype)
    structures = test_contract.samples(cell)
    states = rw.fold(cell, structures, edges=structures.edges, backend=backend, **structures.nodes)
    return cell, torch.cat([states[name].flatten() for name in sorted(states)])


def _layer(kind, device, dtype, backend):
    torch.manual_seed(0)
    parameters = inspect.signature(kind).parameters
    sizes = {name: WIDTH for name, each in parameters.items() if each.default is each.empty}
    layer, structures = kind(**sizes | OPTIONS.get(kind, {})).to(device, dtype), graphs()[:2].undirected()
    x = torch.randn(structures.num_nodes, *[2] * (kind in (graph.GraphGRU, graph.GatedGraphRNN)), WIDTH)
    layer.input = torch.nn.Parameter(x.to(device, dtype))
    return layer, layer.over(structures, layer.input, backend=backend)


CELLS = {kind.__name__: partial(_folded, kind) for kind in test_contract.CELLS}
CELLS |= {kind.__name__: partial(_layer, kind) for kind in LAYERS}


def outcome(name, device, dtype=torch.float32, backend="compiled"):
    cell, h = CELLS[name](device, dtype, backend)
    if h.requires_grad:
        h.backward(torch.arange(h.numel()).sin().view_as(h).to(h))
    return {"h": h} | {name: weight.grad for name, weight in cell.named_parameters() if weight.grad is not None}
