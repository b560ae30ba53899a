"""Each distinct subtree of a collection once, in pieces of bounded size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rootward.structures import Structures, topology
from rootward.training.batches import fill, nodes_of


class Piece(NamedTuple):
    """Some structures as one DAG, in which equal subtrees are one node."""

    dag: Structures
    examples: np.ndarray  # for each node of the DAG, a node of the collection that it stands for
    counts: np.ndarray  # and how many it stands for in all; 0 if an earlier piece has it too
    nodes: np.ndarray  # all of the collection's nodes in this piece
    places: np.ndarray  # and the DAG's node for each


def identities(structures: Structures, keys: np.ndarray) -> np.ndarray:
    """A number for each node, which two nodes share if their keys are equal and their children are, in order."""
    structures.require_acyclic()
    distinct, numbers = np.unique(keys, return_inverse=True)
    branches = np.flatnonzero(structures.arity)
    branches = branches[structures.heights[branches].argsort(kind="stable")]
    children = structures.child[structures.parent.argsort(kind="stable")].tolist()
    offsets, found, seen = topology.offsets(structures.arity).tolist(), numbers.tolist(), dict[tuple[int, ...], int]()
    for node in branches.tolist():
        shape = found[node], *map(found.__getitem__, children[offsets[node] : offsets[node + 1]])
        found[node] = seen.setdefault(shape, len(distinct) + len(seen))
    return np.array(found, np.int64)


def pieces(structures: Structures, identity: np.ndarray, order: np.ndarray, budget: int) -> Iterator[Piece]:
    """The structures in this order, cut wherever they have brought `budget` new subtrees."""
    visited, is_first = nodes_of(structures, order), np.zeros(structures.num_nodes, bool)
    is_first[visited[np.unique(identity[visited], return_index=True)[1]]] = True
    place, counts = np.empty(structures.num_nodes, np.int64), np.bincount(identity)
    for chosen in fill(order, np.bincount(structures.owner[is_first], minlength=len(structures)), None, budget):
        nodes = nodes_of(structures, chosen)
        _, first, place[nodes] = np.unique(identity[nodes], return_index=True, return_inverse=True)
        examples, edges = nodes[first], topology.ranges(structures.edge_offsets[chosen], structures.counts[chosen, 1])
        child, parent = structures.child[edges], structures.parent[edges]
        ends = place[np.column_stack([child, parent])[examples[place[parent]] == parent]]
        dag = Structures([[len(examples), len(ends)]], ends)
        yield Piece(dag, examples, counts[identity[examples]] * is_first[examples], nodes, place[nodes])
