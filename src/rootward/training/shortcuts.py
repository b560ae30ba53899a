"""Linear models that run beside a network, whose outputs are added to its own.

With few examples a network memorises before it finds the plain effects. A shortcut finds those first, and leaves the
network what only the shape can explain. Each gives a row of outputs per node, which the readout adds up.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.training.batches import Batch
from rootward.training.encoder import Encoder
from rootward.training.targets import Classes, Target

PAIR_ROWS = 8191  # a prime: pairs of kinds share this many rows, by their remainders
MOST_WEIGHTS = 2_000_000  # past this, updating a shortcut would cost more than the network
RARE_SHARE, RARE_COUNT = 0.04, 50  # of the structures; a row that the lesser of these hold learns at half the pace


def row_paces(table: Tensor, batch: Batch, nodes: np.ndarray, rows: np.ndarray) -> Tensor:
    """From 0 to 1 for each row of a table, by how many structures hold it, given which nodes use which rows."""
    held = np.unique(batch.structures.owner[nodes] * len(table) + rows) % len(table)
    holders = np.bincount(held, minlength=len(table))[:, None]
    return table.new_tensor(holders / (holders + min(len(batch) * RARE_SHARE, RARE_COUNT)))


class Presence(nn.Module):
    """For classes: a vote from each category, word and pair of neighbouring kinds that a structure holds at all."""

    def __init__(self, table_size: int, kinds: int, outputs: int) -> None:
        super().__init__()
        self.table_size = table_size
        self.votes = nn.Parameter(torch.zeros(table_size + 2 * min(kinds**2, PAIR_ROWS), outputs))

    def entries(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Nodes, and rows of `votes` that they hold: their own, with their parent, and with their left sibling."""
        structures, kind, (nodes, ids) = batch.structures, batch.kind, batch.nodes.entries()
        order = structures.parent.argsort(kind="stable")
        child, parent = structures.child[order], structures.parent[order]
        left = np.flatnonzero(parent[1:] == parent[:-1])
        above, beside = self._row(kind[parent], kind[child]), self._row(kind[child[left]], kind[child[left + 1]]) + 1
        return np.concatenate([nodes, child, child[left + 1]]), np.concatenate([ids, above, beside])

    def _row(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Pairs are numbered in growing squares, so that they keep their rows when kinds are added."""
        number = np.where(first >= second, first**2 + first + second, second**2 + first)
        return self.table_size + 2 * (number % PAIR_ROWS)

    def paces(self, batch: Batch) -> dict[Tensor, Tensor]:
        # Any faster, and the votes overfit and end the training before the network has learned.
        return {self.votes: 2 * row_paces(self.votes, batch, *self.entries(batch))}

    def forward(self, batch: Batch) -> Tensor:
        nodes, ids = self.entries(batch)
        holders = batch.structures.owner[nodes] * len(self.votes) + ids
        _, which, counts = np.unique(holders, return_inverse=True, return_counts=True)
        order, starts = nodes.argsort(kind="stable"), np.bincount(nodes + 1, minlength=len(batch.nodes.codes) + 1)
        shares = (1 / counts).astype(np.float32)[which]  # the nodes that hold one entry split its vote
        rows, offsets, weights = (
            torch.as_tensor(array, device=self.votes.device) for array in (ids[order], starts.cumsum(), shares[order])
        )
        return functional.embedding_bag(
            rows, self.votes, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )


class PowerLaw(nn.Module):
    """For log amounts: a linear function of a node's scaled numbers, with a correction for each kind of node.

    Heavy-tailed numbers are on a log scale too, so this is a power law, which holds further from the training data
    than a network does.
    """

    def __init__(self, numbers: int, kinds: int, outputs: int) -> None:
        super().__init__()
        self.shared = nn.Parameter(torch.zeros(outputs, numbers))
        self.by_kind = nn.Parameter(torch.zeros(kinds, outputs, numbers))

    def paces(self, batch: Batch) -> dict[Tensor, Tensor]:
        return {self.shared: self.shared.new_tensor(3.0)}

    def forward(self, batch: Batch) -> Tensor:
        numbers, kind = (
            torch.as_tensor(array, device=self.shared.device) for array in (batch.nodes.numbers, batch.kind)
        )
        return self.apply_to(numbers, self.by_kind.index_select(0, kind))

    def apply_to(self, numbers: Tensor, by_kind: Tensor) -> Tensor:
        """For one node, as inside a cell, or for many."""
        return (by_kind @ numbers.unsqueeze(-1)).squeeze(-1) + functional.linear(numbers, self.shared)


def choose_shortcut(encoder: Encoder, target: Target, additive: bool) -> PowerLaw | Presence | None:
    """The one that suits a target on whole structures, if any does and is small enough."""
    table, kinds = encoder.tables["nodes"], encoder.kinds
    if additive and 0 < kinds * table.width * target.size <= MOST_WEIGHTS:
        return PowerLaw(table.width, kinds, target.size)
    if isinstance(target, Classes) and (table.table_size + 2 * PAIR_ROWS) * target.size <= MOST_WEIGHTS:
        return Presence(table.table_size, kinds, target.size)
    return None
