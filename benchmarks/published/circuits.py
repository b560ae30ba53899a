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
NODES_AT_ONCE = 100_000
TRAINING_DRAWS, TEST_DRAWS = 16, 256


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
    paths = sorted((data / "circuits_epfl").glob("*.aig*"))
    return {path.name.partition(".")[0]: simulated(rw.read(path), rng) for path in paths}


class Gate(rw.Cell):
    """`DagGRU` at the gates, with an embedding of each edge's inversion, and a layer on a random sign at each input."""

    def __init__(self, width):
        super().__init__(h=width)
        self.from_sign = nn.Linear(1, width, bias=False)
        self.cell = rw.cells.DagGRU(1, width, edge_inputs=True)
        # The cell multiplies a message by 1 + edge, so an inverted edge starts by negating it.
        self.inversion = nn.Embedding.from_pretrained(torch.tensor([[0.0], [-2.0]]).repeat(1, width), freeze=False)
        self.head = nn.Linear(width, 1)

    def leaf(self, node):
        return self._outputs(torch.tanh(self.from_sign(node.sign)))

    def forward(self, node, children):
        return self._outputs(
            self.cell(node.plus(x=torch.ones(1)), children.plus(edge=self.inversion(children.inverted)))
        )

    def _outputs(self, h):
        return {"h": h, "answer": torch.sigmoid(self.head(h))}


def answers(cell, circuits, draws):
    """(draws, gates): what the cell says at each gate, for independent draws of the inputs' signs."""
    copies = min(draws, max(NODES_AT_ONCE // circuits.num_nodes, 1))
    many = rw.Structures(np.tile(circuits.counts, (copies, 1)), np.tile(circuits.ends, (copies, 1)))
    edges, inputs = {"inverted": np.tile(circuits.edges["inverted"].astype(np.int64), copies)}, many.arity == 0
    rows, leaves = [], torch.from_numpy(np.flatnonzero(inputs))
    for _ in range(0, draws, copies):
        signs = torch.zeros(many.num_nodes, 1).index_copy_(0, leaves, torch.randn(len(leaves), 1).sign())
        rows.append(rw.fold(cell, many, edges=edges, only=["answer"], sign=signs, backend="compiled").answer)
    return torch.cat(rows).view(-1, circuits.num_nodes)[:draws, torch.from_numpy(circuits.arity > 0)]


def at_gates(circuits, column):
    return torch.from_numpy(circuits.nodes[column][circuits.arity > 0])


@torch.no_grad()
def error(cell, circuits):
    return (answers(cell, circuits, TEST_DRAWS).mean(0) - at_gates(circuits, "probability")).abs().mean().item()


def train(circuits, seed, settings):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    pieces, valid = windows(circuits, 2000, (20, 150), rng), windows(circuits, 5, (1000, 3000), rng)
    cell = Gate(settings.hidden_size)

    def loss(chosen):
        batch = pieces[chosen]
        errors = answers(cell, batch, TRAINING_DRAWS) - at_gates(batch, "probability")
        # The squared error that endless draws would have. With their variance left in, the cell would ignore them.
        return (errors.mean(0).square() - errors.var(0) / TRAINING_DRAWS).mean()

    Descent(cell, loss, pieces.sizes, lambda: {"error": error(cell, valid)}, settings, seed).run()
    return cell


def gate_probabilities(data, params, tune):
    """With `tune`, the first fold's network is scored on its own training circuits, whole."""
    circuits, settings, rows = read(data), SETTINGS | params, {}
    seed = settings.pop("random_state")
    for fold in range(1 if tune else FOLDS):
        others = {name: circuit for index, (name, circuit) in enumerate(circuits.items()) if index % FOLDS != fold}
        cell = train(list(others.values()), seed, Settings(**settings))
        for name in others if tune else list(circuits)[fold::FOLDS]:
            circuit = circuits[name]
            formula = (at_gates(circuit, "formula") - at_gates(circuit, "probability")).abs().mean().item()
            rows[name] = error(cell, circuit), formula
    rows = {"mean": np.mean(list(rows.values()), 0)} | dict(sorted(rows.items()))
    return {f"{name}, {how}": x for name in rows for how, x in zip(("network", "formula"), rows[name], strict=True)}


SETTINGS = {"hidden_size": 16, "learning_rate": 0.02, "weight_decay": 0, "batch_size": 4, "epochs": 2}
TASKS = {"circuits": gate_probabilities}
