"""Speed of every cell beside a level-batched PyTorch version of it, and of LSTM and GRU beside torch.nn's.

    python benchmarks/cells.py --data DATA [--seconds 0.6] [--no-share] [NAME ...]

DATA holds the folders sst, query_plans_tpch and circuits_epfl. A step is batching, an embedding, the fold, a linear
classifier and, in training, the backward pass. Both sides use the same weights and batches, must give the same loss
and gradients, and take turns on the clock. Each entry is the peer's time over ours, then our milliseconds.
"""

import argparse
import sysconfig
import time
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path

import cell_peers
import numpy as np
import torch
from published import circuits
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import rnn

import rootward as rw
from rootward import cells

CLASSES, BATCH_SIZES, BATCHES = 5, (1, 25, 256), {1: 32, 25: 4, 256: 1}

# The workload, the input size, and the cell for that size and a number of kinds.
CELLS = {
    "Basic": ("parses", 64, lambda size, kinds: cells.Basic(size, 64, inner_inputs=False)),
    "MatrixVector": ("parses", 64, lambda size, kinds: cells.MatrixVector(size, 32, inner_inputs=False)),
    "NeuralTensor": ("parses", 64, lambda size, kinds: cells.NeuralTensor(size, 32, inner_inputs=False)),
    "NaryLSTM": ("parses", 300, lambda size, kinds: cells.NaryLSTM(size, 160, inner_inputs=False)),
    "Untied": ("programs", 32, lambda size, kinds: cells.Untied(size, 32, kinds)),
    "PlanUnit": ("plans", 64, lambda size, kinds: cells.PlanUnit(size, 64, kinds, arity=3)),
    "DagGRU": ("circuits", 64, lambda size, kinds: cells.DagGRU(size, 64)),
    **{
        name: (workload, 128, lambda size, kinds, name=name: getattr(cells, name)(size, 128))
        for workload, names in {
            "programs": "ChildSumLSTM AttentiveLSTM TreeGRU Ordered TreeConvolution StatementEncoder",
            "sentences": "Elman LSTM GRU RecurrentMLP",
        }.items()
        for name in names.split()
    },
}


@cache
def workload(name, data):
    """Structures with the one node column `token`."""
    if name in ("parses", "sentences"):
        found = rw.read(data / "sst" / "train.txt.gz")
        values = found.nodes["word"]
        if name == "sentences":
            found, values = rw.Structures.from_lengths((found.sizes + 1) // 2), values[found.arity == 0]
    elif name == "programs":
        files = sorted(map(str, Path(sysconfig.get_path("stdlib")).glob("[a-m]*.py")))
        found = rw.read(files, "python", by="function")
        found = found[found.sizes >= 20]
        values = found.nodes["kind"]
    elif name == "plans":
        found = rw.read(data / "query_plans_tpch" / "*.gz")
        values = found.nodes["Node Type"]
    else:  # a token says which of a gate's inputs are inverted
        whole = [rw.read(data / "circuits_epfl" / f"{name}.aig") for name in ("arbiter", "bar", "i2c", "max", "sin")]
        found = circuits.windows(whole, 512, (30, 300), np.random.default_rng(0))
        values = np.bincount(found.parent, 1 + found.edges["inverted"] * (1 + found.position), found.num_nodes)
    return rw.Structures(found.counts, found.ends, {"token": np.unique(values.astype(str), return_inverse=True)[1]})


class Tokens(nn.Embedding):
    def forward(self, node):
        return super().forward(node if isinstance(node, torch.Tensor) else node.token)


class Convolved(cells.Fed):
    """A tree convolution reads its children's inputs too."""

    def forward(self, node, children):
        return super().forward(node, children.plus(x=self.features(children)))


class Task(nn.Module):
    """Our cell and its peers, each as a function from structure numbers to states."""

    def __init__(self, name, size, make, data, share):
        super().__init__()
        self.structures, self.share = workload(name, data), share
        tokens = self.structures.nodes["token"]
        self.table = Tokens(int(tokens.max()) + 1, size, sparse=bool(tokens.max() > 1000))
        self.cell = make(size, int(tokens.max()) + 1)
        self.is_step = isinstance(self.cell, cells.TreeConvolution)
        self.fed = (Convolved if self.is_step else cells.Fed)(self.cell, self.table)
        self.all_nodes = self.is_step or name in ("parses", "circuits")
        self.head = nn.Linear(self.cell.state_shapes["h"].numel(), CLASSES)
        self.item = cache(self.item)

    def item(self, index):
        """What a peer's data set would keep for a structure."""
        one = self.structures[int(index)]
        return one.heights, one.ends, one.position, one.nodes["token"], one.roots

    def ours(self, chosen):
        batch = self.structures[chosen]
        inputs = {"token": batch.nodes["token"], "kind": batch.nodes["token"], "backend": "compiled"}
        if self.is_step:
            return rw.iterate(self.fed, batch, **inputs).h
        return rw.fold(self.fed, batch, at=None if self.all_nodes else "root", share=self.share, **inputs).h

    def levels(self, chosen):
        items = [self.item(index) for index in chosen.tolist()]
        offsets = np.cumsum([0] + [len(item[0]) for item in items])
        roots = () if self.all_nodes else [item[4] + offset for item, offset in zip(items, offsets, strict=False)]
        wanted = np.concatenate(roots) if roots else np.arange(offsets[-1])
        return cell_peers.fold(self.cell, self.table, items, wanted)

    def library(self, packed, chosen):
        """`self.layer` is torch.nn's, and shares our cell's weights."""
        sentences = [torch.from_numpy(self.item(index)[3]) for index in chosen.tolist()]
        if packed:
            tokens = rnn.pack_sequence(sentences, enforce_sorted=False)
            last = self.layer(tokens._replace(data=self.table(tokens.data)))[1]
            return (last[0] if isinstance(last, tuple) else last)[0]
        states = self.layer(self.table(rnn.pad_sequence(sentences)))[0]
        return states[self.structures.sizes[chosen] - 1, np.arange(len(chosen))]

    def step(self, side, chosen):
        logits = self.head(side(chosen))
        loss = cross_entropy(logits, torch.arange(len(logits)) % CLASSES)
        if loss.requires_grad:
            for weight in self.weights:
                weight.grad = None
            loss.backward()
        return loss

    def milliseconds(self, sides, size, train, seconds):
        """Each side's time for a batch: the median over rounds of the same batches."""
        self.weights, rng = list(self.parameters()), np.random.default_rng(0)
        batches = [rng.choice(len(self.structures), size, replace=False) for _ in range(BATCHES[size])]
        with torch.set_grad_enabled(train), nullcontext() if train else rw.frozen(self):
            self.require_agreement(sides, batches[0])
            rounds, end = [], time.perf_counter() + seconds
            while len(rounds) < 4 or time.perf_counter() < end:
                rounds.append([])
                for side in sides:
                    start = CLOCK()
                    for chosen in batches:
                        self.step(side, chosen)
                    rounds[-1].append(1000 * (CLOCK() - start) / len(batches))
        return np.median(rounds[1:], 0)

    def require_agreement(self, sides, chosen):
        def outcome(side):
            loss = self.step(side, chosen)
            used = [weight for weight in self.weights if loss.requires_grad]
            return torch.stack([loss, *(torch.zeros(()) if w.grad is None else w.grad.to_dense().norm() for w in used)])

        for side in sides[1:]:
            torch.testing.assert_close(outcome(side), outcome(sides[0]), rtol=5e-3, atol=1e-5)


def beside_levels(names, arguments):
    rows = [(train, size) for train in (True, False) for size in BATCH_SIZES]
    print("| cell |", *(f"{'train' if train else 'infer'} {size} |" for train, size in rows), "geometric mean |")
    print("|---" * (len(rows) + 2) + "|")
    for name in names:
        task = Task(*CELLS[name], arguments.data, not arguments.no_share)
        times = [task.milliseconds([task.ours, task.levels], size, train, arguments.seconds) for train, size in rows]
        mean = np.exp(np.mean([np.log(peer / ours) for ours, peer in times]))
        entries = (f"{peer / ours:.1f} ({ours:.3g}) |" for ours, peer in times)
        print(f"| {name} |", *entries, f"{mean:.1f} |", flush=True)


def beside_library(arguments):
    print("\n| training, 25 sentences | ours, ms | packed over ours | padded over ours |\n|---|---|---|---|")
    for name in "LSTM", "GRU":
        for width in 64, 256:
            cell = getattr(cells, name)(width, width)
            task = Task("sentences", width, lambda *_, cell=cell: cell, arguments.data, not arguments.no_share)
            task.layer = getattr(nn, name)(width, width)
            for key, weight in cell.step.named_parameters():
                setattr(task.layer, f"{key}_l0", weight)
            sides = [task.ours, partial(task.library, True), partial(task.library, False)]
            ours, packed, padded = task.milliseconds(sides, 25, True, 3 * arguments.seconds)
            print(f"| {name}, {width} units | {ours:.3g} | {packed / ours:.1f} | {padded / ours:.1f} |", flush=True)


# On one thread, CPU time is the steadier clock.
CLOCK = time.process_time if torch.get_num_threads() == 1 else time.perf_counter


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(CELLS)}, torch.nn")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=0.6, help="the least time for each entry")
    parser.add_argument("--no-share", action="store_true", help="do not share equal subtrees")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    names = arguments.names or [*CELLS, "torch.nn"]
    beside_levels([name for name in names if name != "torch.nn"], arguments)
    if "torch.nn" in names:
        beside_library(arguments)


if __name__ == "__main__":
    main()
