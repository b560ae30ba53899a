"""With the same weights, each layer gives PyTorch Geometric's outputs and gradients."""

import pytest
import torch
from torch import nn

from rootward.cells import graph as cells
from tests.cells.graph.samples import graphs

pyg = pytest.importorskip("torch_geometric.nn")
WIDTH = 12


def mlp():
    return nn.Sequential(nn.Linear(WIDTH, 20), nn.ReLU(), nn.Linear(20, 20))


def gin_weights(p):
    return {"eps": p["epsilon"]} | {name.replace("mlp", "nn"): p[name] for name in p if "mlp" in name}


def gcn_weights(p):
    return {"lin.weight": p["linear.weight"], "bias": p["bias"]}


def chebyshev_weights(p):
    return {"bias": p["linear.bias"]} | {f"lins.{j}.weight": w for j, w in enumerate(p["linear.weight"].chunk(4, 1))}


# Our layer, theirs, their weights as a function of ours, and the edge input.
PAIRS = {
    "gcn": (lambda: cells.GCN(WIDTH, 20), lambda: pyg.GCNConv(WIDTH, 20), gcn_weights, None),
    "weighted gcn": (lambda: cells.GCN(WIDTH, 20), lambda: pyg.GCNConv(WIDTH, 20), gcn_weights, "weight"),
    "row gcn": (
        lambda: cells.GCN(WIDTH, 20, "row"),
        lambda: pyg.Sequential(
            "x, edges", [(pyg.SimpleConv("mean", "self_loop"), "x, edges -> x"), nn.Linear(WIDTH, 20)]
        ),
        lambda p: {"module_1.weight": p["linear.weight"], "module_1.bias": p["bias"]},
        None,
    ),
    "lightgcn": (lambda: cells.Diffusion(WIDTH), lambda: pyg.LGConv(), lambda p: {}, "weight"),
    "chebyshev": (lambda: cells.Chebyshev(WIDTH, 20, 4), lambda: pyg.ChebConv(WIDTH, 20, 4), chebyshev_weights, None),
    "sage": (
        lambda: cells.GraphSAGE(WIDTH, 20),
        lambda: pyg.SAGEConv(WIDTH, 20),
        lambda p: {
            "lin_l.weight": p["from_neighbours.weight"],
            "lin_l.bias": p["from_neighbours.bias"],
            "lin_r.weight": p["from_node.weight"],
        },
        None,
    ),
    "gin": (lambda: cells.GIN(WIDTH, 20), lambda: pyg.GINConv(mlp(), train_eps=True), gin_weights, None),
    "gine": (lambda: cells.GIN(WIDTH, 20, True), lambda: pyg.GINEConv(mlp(), train_eps=True), gin_weights, "edge"),
    "gat": (
        lambda: cells.GAT(WIDTH, 20, heads=4),
        lambda: pyg.GATConv(WIDTH, 5, heads=4),
        lambda p: gcn_weights(p) | {"att_src": p["source"][None], "att_dst": p["target"][None]},
        None,
    ),
    "ggnn": (
        lambda: cells.GGNN(20, steps=3),
        lambda: pyg.GatedGraphConv(20, 3),
        lambda p: {"weight": p["message"].expand(3, -1, -1)} | {f"rnn.{n[7:]}": p[n] for n in p if "update" in n},
        None,
    ),
    "edge convolution": (
        lambda: cells.EdgeConvolution(WIDTH, 20),
        lambda: pyg.EdgeConv(nn.Sequential(nn.Linear(2 * WIDTH, 20), nn.ReLU())),
        lambda p: {
            "nn.0.weight": torch.cat([p["from_node.weight"], p["from_difference.weight"]], 1),
            "nn.0.bias": p["from_node.bias"],
        },
        None,
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_outputs_and_gradients_are_those_of_pyg(name):
    torch.manual_seed(0)
    make_ours, make_theirs, translate, edge_input = PAIRS[name]
    ours, theirs = make_ours(), make_theirs()
    weights = dict(ours.named_parameters())
    for weight in weights.values():
        nn.init.normal_(weight, std=0.3)
    graph = graphs(undirected=name == "chebyshev")  # a Laplacian is defined for these
    if name in ("gcn", "gat"):
        graph += type(graph).from_edges([[(0, 0), (0, 1), (1, 0)]])  # a loop that is there already
    x = torch.randn(graph.num_nodes, WIDTH, requires_grad=True)
    row = {"weight": (), "edge": (WIDTH,)}
    edges = {edge_input: torch.rand(graph.num_edges, *row[edge_input]).add(0.1).requires_grad_()} if edge_input else {}
    index = torch.tensor([graph.child.tolist(), graph.parent.tolist()])

    got = ours.over(graph, x, edges, backend="compiled")
    want = torch.func.functional_call(theirs, translate(weights), (x, index, *edges.values()), strict=True)

    seed, leaves = torch.randn_like(want), {"x": x} | edges | weights
    got, want = (
        {"h": h} | dict(zip(leaves, torch.autograd.grad(h, [*leaves.values()], seed), strict=True)) for h in (got, want)
    )
    torch.testing.assert_close(got, want, rtol=1e-4, atol=2e-5)
