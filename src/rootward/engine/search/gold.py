"""Whether a merge agrees with a known tree.

A merge is right if it completes a node of the gold tree, or if it joins two right pieces among the children of one
node. So a node with many children accepts them in any order, as a region of an image accepts its segments.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rootward.errors import StructureError
from rootward.structures import Structures
from rootward.structures.levels import jit

TOP, COUNT, WRONG = range(3)  # a piece's marks: the lowest gold node above all its items, their number, and 0 or 1


class Gold(NamedTuple):
    """Gold trees without their chains of only children. `marks` has a row for each item."""

    above: np.ndarray
    height: np.ndarray
    size: np.ndarray
    marks: np.ndarray

    @classmethod
    def of(cls, trees: Structures, items: Structures) -> Gold:
        require_trees(trees, "gold structure")
        if len(trees) != len(items):
            raise StructureError(f"there are {len(trees)} gold trees for {len(items)} structures. Give one for each.")
        leaves = np.flatnonzero(trees.arity == 0)
        counts = np.bincount(trees.owner[leaves], minlength=len(trees))
        for number in np.flatnonzero(counts != items.sizes):
            raise StructureError(
                f"gold tree {number} has {counts[number]} leaves, but its structure has {items.sizes[number]} nodes. "
                "The leaves, in the order of their numbers, must be the nodes to merge."
            )
        above, height = parents(trees), trees.heights.copy()
        size = _skip_chains(above, height.argsort())
        return cls(above, height, size, np.column_stack([leaves, 0 * leaves + 1, 0 * leaves]))

    def judge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The marks of merges, from those of their parts."""
        return _judge(left, right, self.above, self.height, self.size)


def require_trees(structures: Structures, what: str = "structure") -> None:
    """Raise unless each structure is one tree."""
    wrong = structures.counts[:, 1] != structures.sizes - 1
    wrong[structures.owner[np.bincount(structures.child, minlength=structures.num_nodes) > 1]] = True
    if wrong.any():
        raise StructureError(
            f"{what} {wrong.argmax()} is not one tree: it is empty, has several roots, or has a node with several "
            "parents. Structures.root_at_centre() makes a tree of a connected graph."
        )
    structures.require_acyclic()


def parents(trees: Structures) -> np.ndarray:
    """The parent of each node, or -1."""
    above = np.full(trees.num_nodes, -1)
    above[trees.child] = trees.parent
    return above


@jit
def _skip_chains(above: np.ndarray, upwards: np.ndarray) -> np.ndarray:
    """Point each node at its nearest ancestor that has more leaves, and return the leaves under each."""
    size = np.zeros(len(above), np.int64)
    for node in upwards:
        if not size[node]:
            size[node] = 1
        if above[node] >= 0:
            size[above[node]] += size[node]
    for node in upwards[::-1]:
        if above[node] >= 0 and size[above[node]] == size[node]:
            above[node] = above[above[node]]
    return size


@jit
def _judge(left: np.ndarray, right: np.ndarray, above: np.ndarray, height: np.ndarray, size: np.ndarray) -> np.ndarray:
    marks = np.empty_like(left)
    for pair in range(len(left)):
        a, b = left[pair, TOP], right[pair, TOP]
        host_a = above[a] if left[pair, COUNT] == size[a] else a
        host_b = above[b] if right[pair, COUNT] == size[b] else b
        while a != b:
            a, b = (above[a], b) if height[a] < height[b] else (a, above[b])
        count = left[pair, COUNT] + right[pair, COUNT]
        continues = host_a == host_b and left[pair, WRONG] + right[pair, WRONG] == 0
        marks[pair, TOP], marks[pair, COUNT], marks[pair, WRONG] = a, count, not (continues or count == size[a])
    return marks
