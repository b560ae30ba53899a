import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from torch.nn import functional

import rootward as rw
from rootward.cells import graph as cells
from tests.cells.graph.samples import graphs

# The layers that PyTorch Geometric lacks, and the shapes of their inputs.
LAYERS = {
    "pinsage": (lambda: cells.PinSage(6, 9), (6,)),
    "typed ggnn": (lambda: cells.GGNN(9, relations=3, steps=2), (6,)),
    "disengcn": (lambda: cells.DisenGCN(6, channels=2), (6,)),
    "dmpnn": (lambda: cells.DMPNN(6, 9), (6,)),
    "ugrnn": (lambda: cells.UGRNN(6, 9), (6,)),
    "scarselli": (lambda: cells.Scarselli(6, 9, state_size=4, contraction=0.1), (6,)),
    "residual": (lambda: cells.Residual(9), (9,)),
    "ngcf": (lambda: cells.NGCF(6, 9), (6,)),
    "recurrent": (lambda: cells.GatedGraphRNN(2, 9), (3, 2)),
}


def outcome(layer, shape, backend, dtype):
    torch.manual_seed(1)
    graph, layer = graphs()[:2].undirected(), copy.deepcopy(layer).to(dtype)
    x = torch.randn(graph.num_nodes, *shape).to(dtype).requires_grad_()
    edges = {"edge": torch.randn(graph.num_edges, 9).to(dtype)}
    if isinstance(layer, cells.GGNN):
        edges = {"relation": np.arange(graph.num_edges) % 3}
    h = layer.over(graph, x, edges, backend)
    h.backward(torch.randn(h.shape).to(dtype))
    return {"h": h, "x": x.grad} | {name: weight.grad for name, weight in layer.named_parameters()}


@pytest.mark.parametrize("name", LAYERS)
def test_compiled_layer_agrees_with_reference(name):
    torch.manual_seed(0)
    make, shape = LAYERS[name]
    layer = make()
    got, want = outcome(layer, shape, "compiled", torch.float32), outcome(layer, shape, "reference", torch.float64)
    torch.testing.assert_close(got, want, rtol=1e-4, atol=2e-5, check_dtype=False)


def test_disengcn_routes_as_the_paper_does():
    graph, x = graphs(), torch.randn(17, 6)
    source, target = graph.child.copy(), torch.tensor(graph.parent)
    z = h = functional.normalize(x.view(-1, 2, 3), dim=2)
    for _ in range(3):
        shares = (z[source] * h[target]).sum(2).softmax(1)
        h = functional.normalize(z.index_add(0, target, shares[..., None] * z[source]), dim=2)
    torch.testing.assert_close(cells.DisenGCN(6, channels=2).over(graph, x, backend="eager"), h.flatten(1))


def test_a_directed_message_never_turns_back():
    pair, x = rw.Structures.from_edges([[(0, 1), (1, 0)]]), torch.randn(2, 3)
    layer = cells.DMPNN(3, 8, steps=4)
    arrived = layer.from_source(x).relu().flip(0)
    want = layer.to_node.linear(torch.cat([x, arrived], 1)).relu()
    torch.testing.assert_close(layer.over(pair, x, backend="eager"), want)


def test_each_root_sees_its_whole_component_and_no_other():
    graph = rw.Structures.from_edges([[(0, 1), (1, 2), (2, 3), (4, 5)]]).undirected()
    layer = cells.UGRNN(2, 8)
    jacobian = torch.autograd.functional.jacobian(lambda x: layer.over(graph, x, backend="eager"), torch.randn(6, 2))
    component = torch.tensor([0, 0, 0, 0, 1, 1])
    assert torch.equal(jacobian.abs().sum((1, 3)) > 0, component[:, None] == component)


def test_sensitivity_is_the_row_sum_of_the_jacobian():
    graph, layer = graphs()[0], cells.Scarselli(3, 5, state_size=2)
    x, h = torch.randn(4, 3), torch.randn(4, 2)
    inputs = {"own": layer.from_node(x), "sent": layer.from_neighbour(x), "backend": "reference"}
    jacobian = torch.autograd.functional.jacobian(lambda h: rw.iterate(layer, graph, initial={"h": h}, **inputs).h, h)
    torch.testing.assert_close(layer.sensitivity(graph, x, h), jacobian.abs().sum((2, 3)))


def test_the_penalty_alone_restores_a_contraction():
    torch.manual_seed(0)
    graph, layer, x = graphs(True), cells.Scarselli(6, 9, state_size=4, contraction=0.05), torch.randn(17, 6)
    optimizer, h = torch.optim.SGD(layer.parameters(), 0.1), torch.zeros(17, 4)
    before = layer.penalty(graph, x, h).item()
    for _ in range(15):
        optimizer.zero_grad()
        (0 * layer.over(graph, x, backend="eager").sum()).backward()
        optimizer.step()
    assert layer.penalty(graph, x, h).item() < before / 4


def test_correlation_graph_links_the_most_correlated():
    random = np.random.default_rng(0)
    signals = random.normal(size=(200, 3)).repeat(3, 1) + 0.3 * random.normal(size=(200, 9))
    graph = cells.correlation_graph(signals, 2)
    assert (graph.child // 3 == graph.parent // 3).all() and (graph.child != graph.parent).all()
    np.testing.assert_allclose(graph.edges["correlation"], np.corrcoef(signals.T)[graph.child, graph.parent])


def test_what_is_remembered_does_not_keep_a_graph_alive():
    graph = graphs()
    with torch.inference_mode():
        weights = cells.degree_weights(graph, torch.ones(1))
    assert weights is cells.degree_weights(graph, torch.ones(1)) and not weights["loop"].is_inference()
    alive = weakref.ref(graph)
    del graph
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cells.GAT(4, 10, heads=4), "multiple of the 4 heads"),
        (lambda: cells.DisenGCN(10, channels=4), "multiple of the 4 channels"),
        (lambda: cells.GCN(2, 2, "column").over(graphs(), torch.ones(17, 2)), '"symmetric" or "row"'),
        (lambda: cells.GCN(2, 2).over(graphs()[0], torch.ones(4, 2), {"weight": [1, -1, 1, 1]}), "from 0"),
        (lambda: cells.GGNN(2).over(graphs(), torch.ones(17, 3)), "Raise hidden_size"),
        (lambda: cells.UGRNN(1, 2).over(rw.Structures.from_lengths([1001]), torch.ones(1001, 1)), "has 1,001"),
        (lambda: cells.correlation_graph(np.eye(3), 3), "from 1 to 2 neighbours"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(rw.DataError, match=message):
        call()
