"""The `Structures` container."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from rootward.errors import StructureError
from rootward.structures import interop, topology, transforms
from rootward.structures.columns import Columns, is_sparse, is_tensor

Table = Mapping[str, Any] | None


class Structures:
    """Many sequences, trees, DAGs or graphs in flat arrays.

    Nodes and edges are numbered structure by structure, in the order they were given. An edge runs from a child
    to its parent (in a graph, from source to target), and a node's children are ordered as its edges are.

    Parameters
    ----------
    counts : (structures, 2) integers
        The number of nodes and of edges in each structure.
    ends : (edges, 2) integers
        The child and the parent of each edge, counted from 0 within its structure.
    nodes, edges, globals : mappings of names to columns
        One row per node, per edge and per structure.

    Examples
    --------
    >>> trees = Structures.from_parents([[-1, 0, 0], [-1, 0, 1, 1]], globals={"name": ["a", "b"]})
    >>> trees[1]
    Structures(1 structure, 4 nodes, 3 edges, globals={name: text})
    """

    mapped = False  # whether the columns are on disk

    def __init__(self, counts: Any, ends: Any, nodes: Table = None, edges: Table = None, globals: Table = None) -> None:
        counts, ends = topology.checked(counts, ends)
        self._set(
            counts,
            ends,
            Columns("node", int(counts[:, 0].sum()), nodes),
            Columns("edge", len(ends), edges),
            Columns("structure", len(counts), globals),
        )

    def _set(self, counts: np.ndarray, ends: np.ndarray, nodes: Columns, edges: Columns, globals: Columns) -> None:
        self.counts, self.ends = topology.pairs(counts), topology.pairs(ends)
        self.nodes, self.edges, self.globals = nodes, edges, globals
        self.reading: dict[str, Any] = {}  # how `read` made these, so that a model can read more the same way
        self.schedules: dict[Any, Any] = {}  # kept for the engine; valid because the edges never change

    @staticmethod
    def _unchecked(*parts: Any) -> Structures:
        """For our own code, whose int64 indices are in range by construction."""
        made = object.__new__(Structures)
        made._set(*parts)
        return made

    def _like(self, *parts: Any) -> Structures:
        made = object.__new__(Structures)
        made._set(*parts)
        made.reading = self.reading
        return made

    @classmethod
    def from_parents(cls, parents: Iterable[Any], **columns: Table) -> Structures:
        """Trees from one array each, which holds every node's parent, or -1 at a root."""
        return cls(*topology.from_parents(parents), **columns)

    @classmethod
    def from_edges(cls, edges: Iterable[Any], /, sizes: Any = None, **columns: Table) -> Structures:
        """DAGs or graphs from one list of (child, parent) or (source, target) pairs each.

        `sizes` gives the numbers of nodes; without it, each structure ends at its highest node.
        """
        return cls(*topology.from_edges(edges, sizes), **columns)

    @classmethod
    def from_lengths(cls, lengths: Any, **columns: Table) -> Structures:
        """Sequences as chains: each item is the child of the next, so the last is the root."""
        return cls(*topology.from_lengths(lengths), **columns)

    @classmethod
    def from_nested(
        cls,
        roots: Iterable[Any],
        children: Callable[[Any], Iterable[Any]],
        nodes: Mapping[str, Callable[[Any], Any]] | None = None,
        globals: Table = None,
    ) -> Structures:
        """Trees from any nested objects, numbered parents first. `nodes` maps column names to functions of a node."""
        objects, parents = topology.walk(roots, children)
        columns = {name: [value_of(node) for node in objects] for name, value_of in (nodes or {}).items()}
        return cls.from_parents(parents, nodes=columns, globals=globals)

    @staticmethod
    def concatenate(parts: Iterable[Structures]) -> Structures:
        """All structures of all parts, in order. Use it as a `DataLoader`'s `collate_fn`."""
        parts = list(parts)
        if not parts:
            return Structures([], [])
        if len(parts) == 1:
            (part,) = parts
            return part._like(part.counts, part.ends, part.nodes.copy(), part.edges.copy(), part.globals.copy())
        ends, nodes = topology.joined([part.ends for part in parts]), [part.nodes for part in parts]
        joined = Structures._unchecked(
            counts := topology.joined([part.counts for part in parts]),
            ends,
            Columns.concatenate("node", sum([columns.rows for columns in nodes]), nodes),
            Columns.concatenate("edge", len(ends), [part.edges for part in parts]),
            Columns.concatenate("structure", len(counts), [part.globals for part in parts]),
        )
        if readings := {id(part.reading): part.reading for part in parts if part.reading}:
            joined.reading = _joined_readings(*readings.values())
        return joined

    @property
    def num_nodes(self) -> int:
        return self.nodes.rows

    @property
    def num_edges(self) -> int:
        return self.edges.rows

    @property
    def shape(self) -> tuple[int]:
        """Lets scikit-learn's splitters index this as they would an array."""
        return (len(self),)

    @property
    def sizes(self) -> np.ndarray:
        """The number of nodes in each structure."""
        return self.counts[:, 0]

    @cached_property
    def node_offsets(self) -> np.ndarray:
        """Structure `i` holds the nodes from `node_offsets[i]` up to `node_offsets[i + 1]`."""
        return topology.read_only(topology.offsets(self.sizes))

    @cached_property
    def edge_offsets(self) -> np.ndarray:
        """As `node_offsets`, for edges."""
        return topology.read_only(topology.offsets(self.counts[:, 1]))

    @cached_property
    def owner(self) -> np.ndarray:
        """The structure of each node."""
        return topology.read_only(np.arange(len(self)).repeat(self.sizes))

    @cached_property
    def child(self) -> np.ndarray:
        """The child, or source, of each edge, counted over all structures."""
        return topology.read_only(self.ends[:, 0] + self.node_offsets[:-1].repeat(self.counts[:, 1]))

    @cached_property
    def parent(self) -> np.ndarray:
        """The parent, or target, of each edge, counted over all structures."""
        return topology.read_only(self.ends[:, 1] + self.node_offsets[:-1].repeat(self.counts[:, 1]))

    @cached_property
    def arity(self) -> np.ndarray:
        """The number of children of each node."""
        return topology.read_only(np.bincount(self.parent, minlength=self.num_nodes))

    @cached_property
    def position(self) -> np.ndarray:
        """Each edge's slot under its parent, from 0."""
        position = np.empty(self.num_edges, np.int64)
        position[np.argsort(self.parent, kind="stable")] = topology.ranges(np.zeros_like(self.arity), self.arity)
        return topology.read_only(position)

    @cached_property
    def roots(self) -> np.ndarray:
        """The nodes that have no parent, in order."""
        return topology.read_only(np.flatnonzero(np.bincount(self.child, minlength=self.num_nodes) == 0))

    @cached_property
    def heights(self) -> np.ndarray:
        """Each node's longest distance to a leaf, in edges; -1 on or above a cycle."""
        from rootward.structures.levels import heights  # Numba is slow to import

        return topology.read_only(heights(self.num_nodes, self.child, self.parent))

    def pool(self, values: Any, how: str = "root", by: Any = None) -> Any:
        """Reduce one row per node to one row per structure, by "root", "mean", "sum" or "max".

        "root" averages where a structure has several. With `by`, an integer node column or its name, there is one
        row for each of its values in each structure, in that order; nodes with a negative value are left out.
        """
        from rootward.structures.pooling import pool  # PyTorch is slow to import

        return pool(self, values, how, self.nodes[by] if isinstance(by, str) else by)

    reverse = transforms.reverse
    undirected = transforms.undirected
    self_loops = transforms.self_loops
    line_graph = transforms.line_graph
    binarise = transforms.binarise
    collapse_unary = transforms.collapse_unary
    reroot = transforms.reroot
    root_at_centre = transforms.root_at_centre
    subtrees = transforms.subtrees
    cut = transforms.cut
    break_cycles = transforms.break_cycles

    from_networkx = classmethod(interop.from_networkx)
    from_pyg = classmethod(interop.from_pyg)
    from_pandas = classmethod(interop.from_pandas)
    from_nltk = classmethod(interop.from_nltk)
    from_linkage = classmethod(interop.from_linkage)
    to_networkx = interop.to_networkx
    to_pyg = interop.to_pyg

    def to(self, device: Any) -> Structures:
        """The same structures with their dense numeric columns as tensors on `device`, floats as float32.

        Edges stay on the host, where they are scheduled.
        """
        import torch

        def move(column: Any) -> Any:
            if is_tensor(column):
                return column.to(device)
            if is_sparse(column) or column.dtype.kind not in "biuf":
                return column
            return torch.tensor(column, dtype=torch.float32 if column.dtype.kind == "f" else None, device=device)

        tables = self.nodes, self.edges, self.globals
        moved = [Columns(old.owner, old.rows, {name: move(old[name]) for name in old}) for old in tables]
        return self._like(self.counts, self.ends, *moved)

    def __len__(self) -> int:
        return len(self.counts)

    def __iter__(self) -> Iterator[Structures]:
        return (self[index] for index in range(len(self)))

    def chunks(self, nodes: int) -> Iterator[Structures]:
        """Runs of whole structures, in order, of about this many nodes each."""
        starts = np.flatnonzero(np.diff(self.node_offsets[:-1] // nodes, prepend=-1)).tolist()
        return (self[start:end] for start, end in pairwise([*starts, len(self)]))

    def __add__(self, other: Structures) -> Structures:
        return Structures.concatenate([self, other])

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray | Any) -> Structures:
        chosen = topology.chosen(index, len(self))
        counts = self.counts[chosen]
        nodes = topology.ranges(self.node_offsets[chosen], counts[:, 0])
        edges = topology.ranges(self.edge_offsets[chosen], counts[:, 1])
        columns = self.nodes.take(nodes), self.edges.take(edges), self.globals.take(chosen)
        return self._like(counts, self.ends.take(edges, 0), *columns)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.counts, self.ends, self.nodes, self.edges, self.globals, self.reading

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._set(*state[:-1])
        self.reading = state[-1]

    def __repr__(self) -> str:
        totals = {"structure": len(self), "node": self.num_nodes, "edge": self.num_edges}
        words = [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in totals.items()]
        words += [f"{level}={table}" for level, table in self._tables().items() if table]
        return f"{type(self).__name__}({', '.join(words)})"

    def _repr_html_(self) -> str:
        from rootward.structures.drawing import draw

        return draw(self)

    def _tables(self) -> dict[str, Columns]:
        return {"nodes": self.nodes, "edges": self.edges, "globals": self.globals}

    def place(self, node: int) -> str:
        """Where a node is, for messages."""
        owner = self.owner[node]
        return f"node {node - self.node_offsets[owner]} of structure {owner}"

    def require_acyclic(self) -> None:
        """Raise a `StructureError` that lists a cycle, if there is one."""
        stuck = self.heights < 0
        if not stuck.any():
            return
        inside = stuck[self.child]
        below = dict(zip(self.parent[inside].tolist(), self.child[inside].tolist(), strict=True))
        node, path = int(stuck.argmax()), dict[int, int]()
        while node not in path:
            path[node], node = len(path), below[node]
        cycle = [step - self.node_offsets[self.owner[node]] for step in [*list(path)[path[node] :], node]][::-1]
        listed = " -> ".join(map(str, cycle if len(cycle) <= 20 else [*cycle[:10], "...", *cycle[-10:]]))
        raise StructureError(
            f"structure {self.owner[node]} has a cycle: {listed}. "
            "Remove one of these edges, or use rw.iterate or rw.fixed_point, which allow cycles."
        )


def _joined_readings(first: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    """The first, but a column that is no input in any part must be none in the whole."""
    if not others:
        return first
    hidden: dict[str, dict[str, None]] = {}
    for reading in first, *others:
        for level, names in reading.get("not_inputs", {}).items():
            hidden.setdefault(level, {}).update(dict.fromkeys(names))
    return first | {"not_inputs": {level: list(names) for level, names in hidden.items()}}
