"""New structures from old, with all columns carried along. These are methods of `Structures`."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from rootward.errors import DataError, StructureError
from rootward.structures import topology
from rootward.structures.columns import Columns, is_tensor

if TYPE_CHECKING:
    from rootward.structures.structures import Structures

Fill = Mapping[str, Any] | None


def reverse(self: Structures) -> Structures:
    """Every edge turned round, so that parents become children."""
    return self._like(self.counts, self.ends[:, ::-1].copy(), *map(_copy, (self.nodes, self.edges, self.globals)))


def undirected(self: Structures, mark: str | None = None) -> Structures:
    """With an opposite, which has the same columns, for each edge that lacks one.

    With `mark`, every edge gets an opposite, and a boolean edge column of that name tells which are new.
    """
    child, parent = self.child, self.parent
    lone = edges = np.arange(self.num_edges)
    if not mark:
        known, opposite = np.sort(child * self.num_nodes + parent), parent * self.num_nodes + child
        lone = edges[known.take(known.searchsorted(opposite), mode="clip") != opposite]
    columns = self.edges.take(np.concatenate([edges, lone]))
    if mark:
        columns[mark] = np.arange(columns.rows) >= self.num_edges
    return _relinked(self, np.concatenate([child, parent[lone]]), np.concatenate([parent, child[lone]]), columns)


def self_loops(self: Structures, fill: Fill = None) -> Structures:
    """With an edge from each node to itself, after its other edges, unless it has one.

    The new edges hold the values in `fill`, and are missing from all other edge columns.
    """
    looped = np.zeros(self.num_nodes, bool)
    looped[self.child[self.child == self.parent]] = True
    new = np.flatnonzero(~looped)
    columns = _extended(self.edges, len(new), fill)
    return _relinked(self, np.concatenate([self.child, new]), np.concatenate([self.parent, new]), columns)


def line_graph(self: Structures, backtracking: bool = True) -> Structures:
    """A node for each edge, in order, and an edge from `u -> v` to each `v -> w`; with `backtracking=False`, w != u.

    Edge columns become node columns, beside `source.NAME` and `target.NAME` for each node column.
    """
    incoming = np.argsort(self.parent, kind="stable")
    feeding = self.arity[self.child]
    earlier = incoming[topology.ranges(topology.offsets(self.arity)[self.child], feeding)]
    later = np.arange(self.num_edges).repeat(feeding)
    if not backtracking:
        onward = self.child[earlier] != self.parent[later]
        earlier, later = earlier[onward], later[onward]
    nodes = _copy(self.edges, "node")
    for end, rows in ("source", self.child), ("target", self.parent):
        nodes.update({f"{end}.{name}": column for name, column in self.nodes.take(rows.copy()).items()})
    return _assembled(self, self.counts[:, 1], earlier, later, nodes, Columns("edge", len(later)))


def binarise(self: Structures, side: str = "left", fill: Fill = None) -> Structures:
    """With at most two children a node: `(a b c d)` becomes `(((a b) c) d)`, or `(a (b (c d)))` for "right".

    A new node repeats the columns of the node that it was split from, comes last in its structure, and is marked
    in the boolean node column `added`. The edge above it is filled as in `self_loops`.
    """
    if side not in ("left", "right"):
        raise DataError(f'binarise to the "left" or the "right", not {side!r}.')
    extra = np.maximum(self.arity - 2, 0)
    split, first_new = np.arange(self.num_nodes).repeat(extra), self.num_nodes + topology.offsets(extra)

    def holder(node: np.ndarray, rank: np.ndarray) -> np.ndarray:
        """The nodes that one is split into, innermost first; the outermost is itself."""
        return np.where(rank < extra[node], first_new[node] + rank, node)

    from_inside = self.position if side == "left" else self.arity[self.parent] - 1 - self.position
    new = np.arange(self.num_nodes, first_new[-1])
    child = np.concatenate([self.child, new])
    parent = np.concatenate(
        [holder(self.parent, np.maximum(from_inside - 1, 0)), holder(split, new - first_new[split] + 1)]
    )
    edge_order = np.roll(np.arange(len(child)), len(new) if side == "left" else 0)

    copied = np.concatenate([np.arange(self.num_nodes), split])
    order = np.argsort(self.owner[copied], kind="stable")
    renumbered = np.empty_like(order)
    renumbered[order] = np.arange(len(order))
    nodes = self.nodes.take(copied[order])
    nodes["added"] = (order >= self.num_nodes) | np.asarray(nodes.get("added", False), bool)
    sizes, edges = np.bincount(self.owner[copied], minlength=len(self)), _extended(self.edges, len(new), fill)
    return _assembled(
        self, sizes, renumbered[child[edge_order]], renumbered[parent[edge_order]], nodes, edges.take(edge_order)
    )


def collapse_unary(self: Structures, join: str | None = None) -> Structures:
    """With each node merged with its only child, unless that child has other parents too.

    A merged node has the highest value of its chain that is not missing. The text column `join` instead holds all
    of them, from the top down, joined by "+".
    """
    self.require_acyclic()
    merged = (self.arity[self.parent] == 1) & (np.bincount(self.child, minlength=self.num_nodes)[self.child] == 1)
    is_top = np.ones(self.num_nodes, bool)
    is_top[self.child[merged]] = False
    tops = np.flatnonzero(is_top)
    top, depth, _ = _search(self, self.parent[merged], self.child[merged], tops)
    chain = (is_top.cumsum() - 1)[top]
    starts = topology.offsets(np.bincount(chain, minlength=len(tops)))
    downward = np.empty(self.num_nodes, np.int64)
    downward[starts[chain] + depth] = np.arange(self.num_nodes)

    nodes = self.nodes.take(tops)
    for name, column in self.nodes.items():
        if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "OfM":
            known = downward[((column == column) & (column != None))[downward]]  # noqa: E711
            highest = known[np.diff(chain[known], prepend=-1) > 0]
            nodes[name][chain[highest]] = column[highest]
    if join is not None:
        values = self.nodes[join][downward].tolist()
        chains = ([str(value) for value in values[start:end] if value is not None] for start, end in pairwise(starts))
        nodes[join] = np.array(["+".join(parts) or None for parts in chains], object)
    kept, sizes = np.flatnonzero(~merged), np.bincount(self.owner[tops], minlength=len(self))
    return _assembled(self, sizes, chain[self.child[kept]], chain[self.parent[kept]], nodes, self.edges.take(kept))


def reroot(self: Structures, nodes: Any) -> Structures:
    """One tree for each of `nodes`: a copy of its structure in which all edges lead to it.

    Nodes keep their order. A structure with cycles gives its tree of shortest paths, without the other edges.
    """
    nodes = _node_numbers(self, nodes)
    owners = self.owner[nodes]
    copies = self[owners]
    return _rooted(copies, nodes - self.node_offsets[owners] + copies.node_offsets[:-1])


def root_at_centre(self: Structures) -> Structures:
    """Each tree rooted where its depth is least; of two such nodes, at the one with more neighbours.

    With cycles, the root is the middle of a long shortest path, and edges are dropped as in `reroot`.
    """
    near, far = _both_ways(self)
    everyone, degree = np.arange(self.num_nodes), np.bincount(near, minlength=self.num_nodes)
    component, distance, _ = _search(self, near, far, everyone)
    # The two ends of a longest path: the farthest node from anywhere, and the farthest from that.
    from_one_end = _search(self, near, far, _best(component, distance))[1]
    from_other_end = _search(self, near, far, _best(component, from_one_end))[1]
    reach = np.maximum(from_one_end, from_other_end)
    return _rooted(self, _best(component, degree - reach * (degree.max(initial=0) + 1)))


def subtrees(self: Structures, nodes: Any) -> Structures:
    """One structure for each of `nodes`: that node and all below it, parents first, with its structure's globals."""
    from rootward.structures.walks import cones  # Numba is slow to import

    nodes = _node_numbers(self, nodes)
    counts, ends, members, edges = cones(self.num_nodes, self.child, self.parent, nodes)
    columns = self.nodes.take(members), self.edges.take(edges), self.globals.take(self.owner[nodes])
    return self._like(counts, ends, *columns)


def cut(self: Structures, mask: Any) -> Structures:
    """Without the edges from the nodes in `mask` to their parents, so that each is the root of a piece.

    The node column `piece` numbers each structure's pieces in the order of their roots, for `pool(by="piece")`.
    A node that lies under several roots is counted with the first.
    """
    self.require_acyclic()
    is_cut = np.zeros(self.num_nodes, bool)
    is_cut[_node_numbers(self, mask)] = True
    pieces = _with_edges(self, np.flatnonzero(~is_cut[self.child]))
    root = _search(self, pieces.parent, pieces.child, pieces.roots)[0]
    roots_before = topology.offsets(np.bincount(pieces.roots, minlength=self.num_nodes))
    pieces.nodes["piece"] = roots_before[root] - roots_before[self.node_offsets[self.owner]]
    return pieces


def break_cycles(self: Structures) -> Structures:
    """Without the edges that close a cycle in a depth-first search down from the roots, then from the other nodes.

    A DAG is unchanged, and an undirected graph keeps one direction of every edge.
    """
    from rootward.structures.walks import back_edges

    starts = np.concatenate([self.roots, np.arange(self.num_nodes)])
    return _with_edges(self, np.flatnonzero(~back_edges(self.num_nodes, self.parent, self.child, starts)))


def _rooted(self: Structures, roots: np.ndarray) -> Structures:
    near, far = _both_ways(self)
    reached_by = _search(self, near, far, np.concatenate([roots, self.roots, np.arange(self.num_nodes)]))[2]
    used = np.zeros(len(near), bool)
    used[reached_by[reached_by >= 0]] = True
    edges, turned = np.nonzero(used.reshape(2, -1).T)
    steps = edges + turned * self.num_edges
    return _relinked(self, far[steps], near[steps], self.edges.take(edges))


def _both_ways(self: Structures) -> tuple[np.ndarray, np.ndarray]:
    """Each edge downwards, then each upwards, so that a search prefers to leave an edge as it is."""
    return np.concatenate([self.parent, self.child]), np.concatenate([self.child, self.parent])


def _search(self: Structures, near: np.ndarray, far: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    from rootward.structures.walks import breadth_first

    # Fresh arrays, because Numba would compile again for each mix of read-only ones.
    return breadth_first(self.num_nodes, near.copy(), far.copy(), starts.copy())


def _best(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The first node with the highest score in each group. Groups are numbered below the number of nodes."""
    highest, first = np.full(len(groups), scores.min(initial=0)), np.full(len(groups), len(groups))
    np.maximum.at(highest, groups, scores)
    winners = np.flatnonzero(scores == highest[groups])
    np.minimum.at(first, groups[winners], winners)
    return first[first < len(groups)]


def _node_numbers(self: Structures, nodes: Any) -> np.ndarray:
    array = np.atleast_1d(nodes.cpu() if is_tensor(nodes) else nodes)
    if array.dtype == bool and array.shape == (self.num_nodes,):
        return np.flatnonzero(array)
    numbers = topology.integers(array, f"nodes (unless it is a mask of length {self.num_nodes})")
    if len(outside := numbers[(numbers < 0) | (numbers >= self.num_nodes)]):
        raise StructureError(
            f"there is no node {outside[0]}. The {self.num_nodes} nodes are counted from 0 over all structures."
        )
    return numbers


def _copy(columns: Columns, owner: str | None = None) -> Columns:
    """The same arrays under a new mapping, so that adding a column to one does not change the other."""
    return Columns.unchecked(owner or columns.owner, columns.rows, dict(columns))


def _extended(columns: Columns, rows: int, fill: Fill) -> Columns:
    filled = {
        name: np.broadcast_to(value, (rows, *columns[name].shape[1:])).copy() for name, value in (fill or {}).items()
    }
    parts = [columns, Columns(columns.owner, rows, filled)]
    return Columns.concatenate(columns.owner, columns.rows + rows, parts) if rows else columns


def _with_edges(self: Structures, kept: np.ndarray) -> Structures:
    return _relinked(self, self.child[kept], self.parent[kept], self.edges.take(kept))


def _relinked(self: Structures, child: np.ndarray, parent: np.ndarray, edges: Columns) -> Structures:
    return _assembled(self, self.sizes, child, parent, _copy(self.nodes), edges)


def _assembled(
    self: Structures, sizes: np.ndarray, child: np.ndarray, parent: np.ndarray, nodes: Columns, edges: Columns
) -> Structures:
    """From edges that are numbered over all structures. They come in a few sorted runs, which merge in linear time."""
    owner = np.arange(len(self)).repeat(sizes)[child]
    order = np.argsort(owner, kind="stable")
    ends = (np.column_stack([child, parent]) - topology.offsets(sizes)[owner, None])[order]
    counts = np.column_stack([sizes, np.bincount(owner, minlength=len(self))])
    return self._like(counts, ends, nodes, edges.take(order), _copy(self.globals))
