"""The work that every peer is timed on, and the clock. Needs NumPy only.

A peer is a class with
    __init__(weights, cell, args)   weights: dict of float32 arrays, see `make_weights`
    prepare(structure) -> item      once per structure, not timed (what a Dataset would cache)
    step(items, train) -> loss      timed: batching, forward, loss and, if train, backward
    gradient(name) -> array         after one training step, for the cross-check

The loss is the summed cross-entropy of a linear classifier on every labelled node.
The optimiser is left out, since it costs the same everywhere. Batches and weights repeat here but
would not in real training, so a step builds its batch afresh and a training step keeps nothing
derived from the weights.
"""

from __future__ import annotations

import argparse
import ast
import gzip
import itertools
import json
import os
import re
import statistics
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CLASSES = 5


@dataclass
class Structure:
    """A tree or DAG whose nodes are numbered children first."""

    children: list[list[int]]
    token: np.ndarray  # -1 where the node has no input
    label: np.ndarray  # -1 where the node has no target


def _structure(children, token, label) -> Structure:
    return Structure(children, np.asarray(token, np.int64), np.asarray(label, np.int64))


def sst(data: Path, split: str = "train", vocabulary: dict[str, int] | None = None) -> list[Structure]:
    """Binary parse trees: words at the leaves, a label on every node."""
    vocabulary = {} if vocabulary is None else vocabulary
    trees = []
    for line in gzip.decompress((data / f"sst/{split}.txt.gz").read_bytes()).decode().strip().split("\n"):
        children, token, label, open_nodes = [], [], [], []
        for piece in re.findall(r"\(\d|\)|[^ ()\n]+", line):
            if piece[0] == "(":
                open_nodes.append([int(piece[1]), -1, []])
            elif piece == ")":
                node_label, word, kids = open_nodes.pop()
                if open_nodes:
                    open_nodes[-1][2].append(len(children))
                children.append(kids), token.append(word), label.append(node_label)
            else:
                open_nodes[-1][1] = vocabulary.setdefault(piece.lower(), len(vocabulary))
        trees.append(_structure(children, token, label))
    return trees


def _rooted(root, children_of, kind_of, vocabulary: dict[str, int]) -> Structure:
    """Number a nested object children first; the root alone gets a label."""
    order, stack = [], [(root, -1)]
    while stack:
        node, parent = stack.pop()
        stack += [(child, len(order)) for child in children_of(node)]
        order.append((node, parent))
    last = len(order) - 1
    children: list[list[int]] = [[] for _ in order]
    for position, (_, parent) in reversed(list(enumerate(order))):
        if parent >= 0:
            children[last - parent].append(last - position)
    token = [vocabulary.setdefault(kind_of(node), len(vocabulary)) for node, _ in reversed(order)]
    return _structure(children, token, [-1] * last + [last % CLASSES])


def python_functions(_: Path) -> list[Structure]:
    """Syntax trees of the standard library's functions; they differ a little by Python version."""
    vocabulary: dict[str, int] = {}
    trees = []
    for path in sorted(Path(os.environ.get("AST_SOURCE", sysconfig.get_path("stdlib"))).glob("[a-m]*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef):
                trees.append(_rooted(node, ast.iter_child_nodes, lambda n: type(n).__name__, vocabulary))
    return [tree for tree in trees if len(tree.children) >= 20]


def query_plans(data: Path) -> list[Structure]:
    """PostgreSQL plans: many small trees."""
    vocabulary: dict[str, int] = {}
    paths = sorted((data / "query_plans_tpch").glob("*.gz"))
    lines = [line for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]
    plans = [json.loads(line)[0]["Plan"] for line in lines if line.strip()]
    return [_rooted(plan, lambda n: n.get("Plans", []), lambda n: n["Node Type"], vocabulary) for plan in plans]


def circuit(data: Path) -> list[Structure]:
    """One deep, narrow DAG (24,618 gates in 5,058 levels), with a label on every node."""
    with open(data / "circuits_epfl/sqrt.aig", "rb") as file:
        _, inputs, _, outputs, gates = map(int, file.readline().split()[1:6])
        for _ in range(outputs):
            file.readline()
        body = iter(file.read())

    def delta() -> int:
        value = shift = 0
        while (byte := next(body)) & 128:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    children, token = [[] for _ in range(inputs)], [0] * inputs
    for gate in range(inputs + 1, inputs + 1 + gates):
        left = 2 * gate - delta()
        right = left - delta()
        children.append([left // 2 - 1, right // 2 - 1])
        token.append(1 + left % 2 + right % 2)
    return [_structure(children, token, np.arange(len(token)) % CLASSES)]


def exported(path: Path) -> list[Structure]:
    """What `untuned.export` wrote."""
    file, structures = np.load(path), []
    nodes, edges = file["counts"].cumsum(0)[:-1].T
    columns = np.split(file["edges"], edges), np.split(file["token"], nodes), np.split(file["labelled"], nodes)
    for pairs, token, labelled in zip(*columns, strict=True):
        children: list[list[int]] = [[] for _ in token]
        for child, parent in pairs.tolist():
            children[parent].append(child)
        structures.append(_structure(children, token, np.where(labelled, np.arange(len(token)) % CLASSES, -1)))
    return structures


# name: reader, cell, input size, default hidden size
WORKLOADS = {
    "sst": (sst, "nary", 300, 256),
    "ast": (python_functions, "childsum", 128, 128),
    "plans": (query_plans, "childsum", 64, 64),
    "circuit": (circuit, "childsum", 64, 64),
}


def make_weights(cell: str, vocabulary: int, width: int, hidden: int) -> dict[str, np.ndarray]:
    """Both cells are from Tai et al. (2015). With x = embedding[token] and rows as vectors:

    nary      leaf:   i, o, u         = x @ W + b
              branch: i, o, u, fl, fr = concat(h_left, h_right) @ U + b_branch
    childsum  i, o, u, fx = x @ W + b;  i, o, u += sum(h_k) @ U;  f_k = fx + h_k @ U_f
    both      c = sigmoid(i) * tanh(u) + sum(sigmoid(f_k) * c_k);  h = sigmoid(o) * tanh(c)
              logits = h @ W_out + b_out
    """
    shapes = {"embedding": (vocabulary, width), "W_out": (hidden, CLASSES), "b_out": (CLASSES,)}
    if cell == "nary":
        shapes |= {"W": (width, 3 * hidden), "b": (3 * hidden,)}
        shapes |= {"U": (2 * hidden, 5 * hidden), "b_branch": (5 * hidden,)}
    else:
        shapes |= {"W": (width, 4 * hidden), "b": (4 * hidden,), "U": (hidden, 3 * hidden), "U_f": (hidden, hidden)}
    random = np.random.default_rng(0)
    weights = {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}
    for name, array in weights.items():
        if name != "embedding":
            array *= hidden**-0.5
    if cell == "childsum":
        weights["b"][3 * hidden :] -= 1.5  # forget gates below 1/2 keep c bounded in a deep DAG
    return weights


def operations(batch: list[Structure], weights: dict[str, np.ndarray]) -> int:
    """The floating-point operations in the products of a forward pass without sharing; a third of training.

    Each distinct token is projected once, and each child's forget gate once.
    """
    rows = {
        "W": len({token for structure in batch for token in structure.token.tolist()} - {-1}),
        "U": sum(bool(children) for structure in batch for children in structure.children),
        "U_f": sum(len({child for children in structure.children for child in children}) for structure in batch),
        "W_out": sum(int((structure.label >= 0).sum()) for structure in batch),
    }
    return 2 * sum(count * weights[name].size for name, count in rows.items() if name in weights)


def main(peer_class, variants: tuple[str, ...] = ("default",)) -> None:
    """Time one peer and print a JSON line per width, batch size and mode."""
    parser = argparse.ArgumentParser(description=peer_class.__doc__)
    parser.add_argument("--workload", default="sst", help=f"{', '.join(WORKLOADS)}, or a file from untuned.py")
    parser.add_argument("--hidden", type=int, nargs="+")
    parser.add_argument("--batch", type=int, nargs="+", default=[25])
    parser.add_argument("--mode", choices=["train", "infer"], nargs="+", default=["train"])
    parser.add_argument("--variant", choices=variants, default=variants[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--structures", type=int, default=1024, help="how many to draw the batches from")
    parser.add_argument("--data", type=Path, help="the folder of data sets; `ast` needs none")
    args = parser.parse_args()

    if args.data is None and args.workload in WORKLOADS.keys() - {"ast"}:
        parser.error(f"the {args.workload} workload needs --data")
    read, cell, width, usual = WORKLOADS.get(args.workload) or (lambda _: exported(args.workload), "childsum", 0, 64)
    structures = read(args.data)
    vocabulary = 1 + max(int(structure.token.max()) for structure in structures)
    chosen = [structures[index] for index in np.random.default_rng(0).permutation(len(structures))[: args.structures]]
    for hidden in args.hidden or [usual]:
        weights = make_weights(cell, vocabulary, width or hidden, hidden)
        peer = peer_class(weights, cell, args)
        items = [peer.prepare(structure) for structure in chosen]

        # Equal figures here show that two peers do the same work.
        check = {"loss": peer.step(items[:8], True)}
        check |= {name: float(np.linalg.norm(peer.gradient(name))) for name in ("U", "W", "embedding")}

        for size, mode in itertools.product(args.batch, args.mode):
            spans = [slice(start, start + size) for start in range(0, max(len(items) - size, 0) + 1, size)][:40]
            batches, passes, deadline = [items[span] for span in spans], [], time.perf_counter() + args.seconds
            while len(passes) < 2 or time.perf_counter() < deadline:
                start = time.perf_counter()
                for batch in batches:
                    peer.step(batch, mode == "train")
                passes.append((time.perf_counter() - start) / len(batches))
                deadline += passes[0] * len(batches) * (len(passes) == 1)  # the first pass warms up
            row = {"peer": peer_class.__name__, "variant": args.variant, "workload": Path(args.workload).stem}
            row |= {"hidden": hidden, "batch": size, "mode": mode, "device": args.device}
            row["ms_per_batch"] = round(1e3 * statistics.median(passes[1:]), 4)
            row["operations"] = statistics.mean(operations(chosen[span], weights) for span in spans)
            row["operations"] *= 3 if mode == "train" else 1
            row["check"] = {name: float(f"{value:.5g}") for name, value in check.items()}
            print(json.dumps(row), flush=True)
        del peer
