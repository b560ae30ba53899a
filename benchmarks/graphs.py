"""Graph layers beside PyTorch Geometric's: time for training and inference, and peak memory for attention.

    python benchmarks/graphs.py --data DATA [--threads 2] [--compile] [--models gcn gat ...]

DATA holds the folders cora and tu. Both sides run the same network on 64 random inputs a node: three layers of 64
units with ReLU, or five steps of the gated network. Training is the forward and backward pass. Batches, and whatever
depends only on their edges, are prepared beforehand for both. PyG's time is the best of an edge list and a sparse
adjacency, with cached normalisation and loops; --compile adds torch.compile, and about three minutes.
"""

import argparse
import itertools
import json
import subprocess
import sys
import time
import warnings
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import nn

import rootward as rw
from rootward.cells import graph as cells

WIDTH, LAYERS, STEPS, BATCHES = 64, 3, 5, 4
MODELS = ("gcn", "sage", "gin", "gat", "ggnn")


def ours(model):
    make = {"gcn": cells.GCN, "sage": cells.GraphSAGE, "gin": cells.GIN, "gat": cells.GAT}.get(model)
    layers = nn.ModuleList(
        [make(WIDTH, WIDTH, activation=torch.relu) for _ in range(LAYERS)] if make else [cells.GGNN(WIDTH, steps=STEPS)]
    )

    def network(x, graph):
        for layer in layers:
            x = layer.over(graph, x)
        return x

    return layers, network, lambda graph: (graph,)


def theirs(model, sparse, compiled=False):
    from torch_geometric import nn as pyg
    from torch_geometric import utils

    def mlp():
        return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))

    make = {
        "gcn": lambda: pyg.GCNConv(WIDTH, WIDTH, normalize=False),
        "sage": lambda: pyg.SAGEConv(WIDTH, WIDTH),
        "gin": lambda: pyg.GINConv(mlp(), train_eps=True),
        "gat": lambda: pyg.GATConv(WIDTH, WIDTH // 4, heads=4, add_self_loops=False),
    }.get(model)
    layers = nn.ModuleList([make() for _ in range(LAYERS)] if make else [pyg.GatedGraphConv(WIDTH, STEPS)])

    def network(x, *edges):
        for layer in layers:
            x = layer(x, *edges).relu_() if make else layer(x, *edges)
        return x

    def prepare(graph):
        edges, size = (torch.tensor(np.stack([graph.child, graph.parent])),), graph.num_nodes
        if model == "gcn":
            edges = pyg.conv.gcn_conv.gcn_norm(edges[0], num_nodes=size)
        if model == "gat":
            edges = utils.add_self_loops(edges[0], num_nodes=size)[:1]
        return (utils.to_torch_csr_tensor(edges[0].flip(0), *edges[1:], size=size),) if sparse else edges

    return layers, torch.compile(network, dynamic=True) if compiled else network, prepare


def stepper(side, batches, training):
    """A function that runs each batch once."""
    layers, network, prepare = side
    prepared = [(torch.randn(2, graph.num_nodes, WIDTH), prepare(graph)) for graph in batches]

    def run():
        with nullcontext() if training else rw.frozen(layers), torch.set_grad_enabled(training):
            for (x, gradient), edges in prepared:
                h = network(x, *edges)
                if training:
                    h.backward(gradient)
                    layers.zero_grad()

    return run


def fastest(steppers, seconds, clock):
    """The least time of each. They take turns, so that a slow spell of the machine meets them all."""
    best = dict.fromkeys(steppers, np.inf)
    for _, (name, run) in itertools.product(range(3), steppers.items()):
        run()
        stop = clock() + seconds / 3
        while (start := clock()) < stop:
            run()
            best[name] = min(best[name], clock() - start)
    return best


def workloads(data):
    molecules = rw.read(data / "tu" / "NCI1")
    order = np.random.default_rng(0).permutation(len(molecules))
    yield "Cora", [rw.read(data / "cora").undirected()]
    for size in 1, 32, 256:
        yield f"NCI1 x{size}", [molecules[part] for part in order[: size * BATCHES].reshape(BATCHES, size)]


def peak_megabytes(side, data):
    """What a training step of attention on all of NCI1 adds to the resident memory of this process (Linux only)."""

    def status(field):
        return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024

    molecules, network = rw.read(data / "tu" / "NCI1"), ours("gat") if side == "ours" else theirs("gat", False)
    stepper(network, [molecules[:2]], True)()
    run, before = stepper(network, [molecules], True), status("VmRSS")
    run()
    return status("VmHWM") - before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each contender in each case")
    parser.add_argument("--memory-of", choices=["ours", "theirs"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    warnings.filterwarnings("ignore", message="Sparse")
    if options.memory_of:
        return print(peak_megabytes(options.memory_of, options.data))

    clock = time.process_time if options.threads == 1 else time.perf_counter  # the first ignores other processes
    print("| model | data | pass | Rootward, ms | PyG, ms | PyG's best | ratio |\n|---|---|---|---|---|---|---|")
    ratios, cases = [], list(workloads(options.data))
    for model in options.models:
        sides = {"ours": ours(model), "edge list": theirs(model, False), "sparse": theirs(model, True)}
        if options.compile:
            torch.compiler.reset()
            sides["compiled"] = theirs(model, False, compiled=True)
        for (name, batches), training in itertools.product(cases, (True, False)):
            times = fastest(
                {key: stepper(side, batches, training) for key, side in sides.items()}, options.seconds, clock
            )
            own, rival = times.pop("ours"), min(times, key=times.get)
            ratios.append(times[rival] / own)
            shown = " | ".join(f"{1000 * each / len(batches):.3f}" for each in (own, times[rival]))
            what = "training" if training else "inference"
            print(f"| {model} | {name} | {what} | {shown} | {rival} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.2f}; least {min(ratios):.2f}.")
    if "gat" in options.models:
        command = [sys.executable, *sys.argv, "--memory-of"]
        own, rival = (json.loads(subprocess.check_output([*command, side])) for side in ("ours", "theirs"))
        print(f"Peak memory of attention: {own:.0f} MB, against PyG's {rival:.0f} MB.")


if __name__ == "__main__":
    main()
