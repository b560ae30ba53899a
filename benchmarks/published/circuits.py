"""The probability that a gate is 1, on the and-inverter graphs of the EPFL suite.

Each circuit is tested whole, by a network that was trained on small windows cut from the other folds' circuits.
"""

from functools import cache

import numba
import numpy as np
import torch
from torch import nn

import rootward as rw
from rootward.training.loop import Descent
from rootward.training.settings import Settings

PATTERNS = 16_384
FOLDS = 3  # in alphabetical order, circuit i is in fold i % FOLDS


@numba.njit
def propagate(values, child, parent, inverted, chances):
    """Fill in each gate's AND of bit patterns, and its probability if its two inputs were independent."""
    for edge in range(len(child)):  # AIGER lists a gate after its inputs
        below, gate = child[edge], parent[edge]
        values[gate] &= ~values[below] if inverted[edge] else values[below]
        chances[gate] *= 1 - chances[below] if inverted[edge] else chances[below]


def simulated(circuits, rng):
    """With the node columns `probability` and `formula`."""
    values = rng.integers(2**64, size=(circuits.num_nodes, PATTERNS // 64), dtype=np.uint64)
    values[circuits.arity > 0] = ~np.uint64(0)
    formula = np.where(circuits.arity > 0, 1.0, 0.5)
    propagate(values, circuits.child, circuits.parent, circuits.edges["inverted"], formula)
    circuits.nodes["probability"] = (np.bitwise_count(values).sum(1) / PATTERNS).astype(np.float32)
    circuits.nodes["formula"] = formula
    return circuits


def windows(circuits, count, sizes, rng):
    """Runs of consecutive gates, as circuits of their own: whatever feeds one from outside becomes an input."""
    ends, inverted = [], []
    for index in rng.integers(len(circuits), size=count):
        circuit = circuits[index]
        gates = circuit.num_edges // 2
        size = min(rng.integers(*sizes), gates)
        edges = 2 * rng.integers(gates - size + 1) + np.arange(2 * size)
        ends.append(np.unique(circuit.ends[edges], return_inverse=True)[1].reshape(-1, 2))
        inverted.append(circuit.edges["inverted"][edges])
    return simulated(rw.Structures.from_edges(ends, edges={"inverted": np.concatenate(inverted)}), rng)


@cache
def read(data):
    rng = np.random.default_rng(0)
    return [simulated(rw.read(path), rng) for path in sorted((data / "circuits_epfl").glob("*.aig*"))]


class Gate(rw.Cell):
    """`DagGRU` at the gates, a random vector at each input, and an embedding of each edge's inversion."""

    def __init__(self, width, start):
        super().__init__(h=width)
        self.cell = rw.cells.DagGRU(1, width, edge_inputs=True)
        self.inversion = nn.Embedding(2, width)
        with torch.no_grad():
            self.inversion.weight[0], self.inversion.weight[1] = 0, -2
            if start:
                step = self.cell.step
                for weight in self.cell.parameters():
                    weight *= 0.1
                step.weight_hh[2 * width :] += 2 * start * torch.eye(width)
                step.bias_ih[width : 2 * width] -= 4
                step.bias_ih[2 * width :] -= start / 2

    def leaf(self, node):
        return node.vector

    def forward(self, node, children):
        return self.cell(node.plus(x=torch.ones(1)), children.plus(edge=self.inversion(children.inverted)))


class Probabilities(nn.Module):
    def __init__(self, width, start):
        super().__init__()
        self.width, self.gate = width, Gate(width, start)
        self.head = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, 1))

    def errors(self, circuits, draws=1):
        """The error at each gate, of the mean answer over draws of the inputs' vectors."""
        inputs, total = torch.tensor(circuits.arity == 0), 0
        edges = {"inverted": circuits.edges["inverted"].astype(np.int64)}
        for _ in range(draws):
            vector = torch.zeros(circuits.num_nodes, self.width)
            vector[inputs] = torch.randn(int(inputs.sum()), self.width).sign()
            total += self.head(rw.fold(self.gate, circuits, edges=edges, vector=vector, backend="compiled").h)[:, 0]
        return (total / draws - torch.from_numpy(circuits.nodes["probability"]))[~inputs].abs()


def train(circuits, seed, width=64, start=0, count=4000, **settings):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    pieces, valid = windows(circuits, count, (30, 300), rng), windows(circuits, 20, (1000, 3000), rng)
    network = Probabilities(width, start)
    Descent(
        network,
        lambda chosen: network.errors(pieces[chosen]).mean(),
        pieces.sizes,
        torch.no_grad()(lambda: {"error": network.errors(valid).mean().item()}),
        Settings(**{"epochs": 4, "batch_size": 8, "weight_decay": 0} | settings),
        seed,
    ).run()
    return network


def gate_probabilities(data, params, tune):
    circuits, params, rows = read(data), dict(params), {}
    seed = params.pop("random_state")
    for fold in range(1 if tune else FOLDS):
        others = [circuit for index, circuit in enumerate(circuits) if index % FOLDS != fold]
        network = train(others, seed, **params)
        tested = windows(others, 30, (2000, 6000), np.random.default_rng(100)) if tune else circuits[fold::FOLDS]
        for index, circuit in enumerate(tested):
            with torch.no_grad():
                errors = [network.errors(circuit, draws).mean().item() for draws in (1, 8)]
            formula = np.abs(circuit.nodes["formula"] - circuit.nodes["probability"])[circuit.arity > 0].mean()
            rows[index if tune else circuit.globals["id"][0].rpartition("/")[2].split(".")[0]] = *errors, formula
    columns = "one draw", "eight draws", "formula"
    figures = dict(zip(columns, np.mean(list(rows.values()), 0), strict=True))
    if not tune:
        figures |= {f"{name}, {how}": x for name in sorted(rows) for how, x in zip(columns, rows[name], strict=True)}
    return figures


TASKS = {"circuits": gate_probabilities}
