"""Encoded structures, and their division into batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rootward.structures import Structures, topology
from rootward.structures.columns import Columns

NODE_BUDGET = 50_000
PART_NODES = 2**18  # that are read or encoded at once, where the whole need not be


class Bags(NamedTuple):
    """Weighted rows of the embedding table. Bag `i` runs from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray
    ids: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> Bags:
        lengths = self.offsets[rows + 1] - self.offsets[rows]
        members = topology.ranges(self.offsets[rows], lengths)
        return Bags(topology.offsets(lengths), self.ids[members], self.weights[members])


class Rows(NamedTuple):
    """The encoded inputs of nodes, of edges or of whole structures."""

    codes: np.ndarray  # (rows, categories) int64: a row of the embedding table for each category column
    numbers: np.ndarray  # (rows, numbers) float32, scaled; then a flag for each that can be missing
    bags: Bags | None = None  # words, sparse columns, and numbers that are scaled by key
    pretrained: tuple[np.ndarray, np.ndarray] | None = None  # each row's place in a matrix of vectors, and the matrix

    def take(self, rows: np.ndarray) -> Rows:
        bags = self.bags and self.bags.take(rows)
        pretrained = self.pretrained and (self.pretrained[0][rows], self.pretrained[1])
        return Rows(self.codes.take(rows, 0), self.numbers.take(rows, 0), bags, pretrained)

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Every use of the embedding table: by which of these rows, and of which of its rows."""
        rows = np.arange(len(self.codes))
        users, ids = rows.repeat(self.codes.shape[1]), self.codes.ravel()
        if not self.bags:
            return users, ids
        return np.append(users, rows.repeat(np.diff(self.bags.offsets))), np.append(ids, self.bags.ids)


class Batch:
    """Structures with their encoded inputs. Index it with an array of structure numbers for a smaller batch.

    `edges` and `globals` are None where there is no input at that level.
    """

    def __init__(self, structures: Structures, nodes: Rows, edges: Rows | None, globals: Rows | None) -> None:
        self.structures, self.nodes, self.edges, self.globals = structures, nodes, edges, globals

    def __len__(self) -> int:
        return len(self.structures)

    def __getitem__(self, chosen: np.ndarray) -> Batch:
        if len(self) == len(chosen) == 1:  # one large graph keeps its schedule from step to step
            return self
        whole = self.structures
        counts = whole.counts[chosen]
        edges = topology.ranges(whole.edge_offsets[chosen], counts[:, 1])
        nodes = nodes_of(whole, chosen)
        empty = Columns("node", len(nodes)), Columns("edge", len(edges)), Columns("structure", len(chosen))
        return Batch(
            Structures._unchecked(counts, whole.ends.take(edges, 0), *empty),
            self.nodes.take(nodes),
            self.edges and self.edges.take(edges),
            self.globals and self.globals.take(chosen),
        )

    @property
    def kind(self) -> np.ndarray:
        """Each node's value in the first category column, from 0 to `Encoder.kinds - 1`."""
        codes = self.nodes.codes
        return np.ascontiguousarray(codes[:, 0]) if codes.shape[1] else np.zeros(len(codes), np.int64)


def nodes_of(structures: Structures, chosen: np.ndarray) -> np.ndarray:
    """The nodes of the chosen structures."""
    return topology.ranges(structures.node_offsets[chosen], structures.sizes[chosen])


def parts_of(structures: Structures) -> Iterator[Structures]:
    """The structures in order, in parts that are in memory and of a bounded size."""
    if structures.num_nodes <= PART_NODES and not structures.mapped:
        yield structures
    else:
        for chosen in fill(np.arange(len(structures)), structures.sizes, None, PART_NODES):
            yield structures[chosen]


def fill(order: np.ndarray, sizes: np.ndarray, most: int | None, budget: int = NODE_BUDGET) -> Iterator[np.ndarray]:
    """Cut `order` into runs of at most `most` items and `budget` nodes. An item over the budget stands alone."""
    totals, start = topology.offsets(sizes[order]), 0
    while start < len(order):
        end = max(int(totals.searchsorted(totals[start] + budget, "right")) - 1, start + 1)
        end = min(end, start + most) if most else end
        yield order[start:end]
        start = end
