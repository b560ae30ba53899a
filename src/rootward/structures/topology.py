"""Index arithmetic that builds and checks the `counts` and `ends` arrays of `Structures`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rootward.errors import StructureError

Topology = tuple[np.ndarray, np.ndarray]

_INTEGERS = np.dtype(np.int64)


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def pairs(array: np.ndarray) -> np.ndarray:
    """Counts or ends as they are kept, which is what `joined` and the scheduler need."""
    return read_only(np.ascontiguousarray(array, _INTEGERS))


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    """The rows of many `pairs`. For small ones this is four times as quick as `np.concatenate`."""
    data = b"".join(arrays)  # type: ignore[arg-type]
    return np.ndarray((len(data) // 16, 2), _INTEGERS, data)


def offsets(counts: np.ndarray) -> np.ndarray:
    """0, then the running total."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=totals[1:])
    return totals


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each pair, joined."""
    if len(starts) == 1:  # an item of a data set
        return np.arange(starts.item(), starts.item() + lengths.item())
    before = offsets(lengths)
    return (starts - before[:-1]).repeat(lengths) + np.arange(before[-1])


def integers(values: Any, what: str, *row: int) -> np.ndarray:
    """A private int64 copy of `values`, whose rows must have the shape `row`."""
    expected = "pairs of integers" if row else "integers"
    try:
        array = np.asarray(values)
    except ValueError:
        raise StructureError(f"{what} must be a list of {expected}, but its items differ in length.") from None
    if array.size == 0 and array.ndim:
        return np.empty((0, *row), np.int64)
    if array.dtype.kind not in "iu" or array.ndim == 0 or array.shape[1:] != row:
        raise StructureError(f"{what} must be a list of {expected}, but has shape {array.shape} of {array.dtype}.")
    if array.dtype == np.uint64 and array.max() >= 2**63:
        raise StructureError(f"{what} holds {array.max()}, which is too large. Use signed integers.")
    return np.array(array, np.int64, order="C")


def checked(counts: Any, ends: Any) -> Topology:
    counts, ends = integers(counts, "counts", 2), integers(ends, "ends", 2)
    if counts.min(initial=0) < 0 or counts.max(initial=0) >= 2**31:
        raise StructureError("a structure's numbers of nodes and edges must be from 0 to 2,147,483,647.")
    if counts[:, 1].sum() != len(ends):
        raise StructureError(f"the structures have {counts[:, 1].sum()} edges in all, but {len(ends)} were given.")
    outside = ends.view(np.uint64) >= counts[:, :1].repeat(counts[:, 1], 0).view(np.uint64)  # negatives too
    if outside.any():
        edge = outside.any(1).argmax()
        owner = np.searchsorted(counts[:, 1].cumsum(), edge, "right")
        raise StructureError(
            f"structure {owner} has an edge from node {ends[edge, 0]} to node {ends[edge, 1]}, but only "
            f"{counts[owner, 0]} nodes. Number the nodes from 0 within each structure."
        )
    return counts, ends


def chosen(index: Any, length: int) -> np.ndarray:
    """The structure numbers that an integer, slice, mask or array picks."""
    if isinstance(index, tuple) and len(index) == 2 and index[1] is Ellipsis:  # how scikit-learn indexes
        index = index[0]
    if isinstance(index, slice):
        return np.arange(*index.indices(length))
    array = np.atleast_1d(index)
    if array.dtype == bool and array.shape == (length,):
        return np.flatnonzero(array)
    if array.size == 0:
        return np.empty(0, np.int64)
    if array.dtype.kind not in "iu" or array.ndim != 1:
        raise IndexError(
            f"index structures by an integer, a slice, integers or a mask of length {length}. "
            "Columns are in .nodes, .edges and .globals."
        )
    if len(outside := array[(array < -length) | (array >= length)]):
        raise IndexError(f"index {outside[0]} is outside {length} structures.")
    return array.astype(np.int64) % length


def from_parents(parents: Iterable[Any]) -> Topology:
    arrays = [integers(array, f"the parents of structure {number}") for number, array in enumerate(parents)]
    sizes = np.array([len(array) for array in arrays], np.int64)
    parent = np.concatenate([sizes[:0], *arrays])
    linked = parent != -1
    edges = np.diff(offsets(linked.astype(np.int64))[offsets(sizes)])
    return np.column_stack([sizes, edges]), np.column_stack([ranges(0 * sizes, sizes), parent])[linked]


def from_edges(edges: Iterable[Any], sizes: Any) -> Topology:
    arrays = [integers(array, f"the edges of structure {number}", 2) for number, array in enumerate(edges)]
    sizes = integers([array.max(initial=0) + 1 for array in arrays] if sizes is None else sizes, "sizes")
    if len(sizes) != len(arrays):
        raise StructureError(f"there are {len(arrays)} edge lists but {len(sizes)} sizes; give one size for each.")
    lengths = np.array([len(array) for array in arrays], np.int64)
    return np.column_stack([sizes, lengths]), np.concatenate([np.empty((0, 2), np.int64), *arrays])


def from_lengths(lengths: Any) -> Topology:
    sizes = integers(lengths, "lengths")
    edges = np.maximum(sizes - 1, 0)
    child = ranges(0 * edges, edges)
    return np.column_stack([sizes, edges]), np.column_stack([child, child + 1])


def walk(roots: Iterable[Any], children: Callable[[Any], Iterable[Any]]) -> tuple[list[Any], list[list[int]]]:
    """Every nested object, parents first, and a parent array for each root."""
    objects: list[Any] = []
    trees: list[list[int]] = []
    for root in roots:
        parents: list[int] = []
        stack, ancestors = [(root, -1)], dict[int, int]()
        while stack:
            node, parent = stack.pop()
            while ancestors and next(reversed(ancestors.values())) != parent:
                ancestors.popitem()
            if id(node) in ancestors:
                raise StructureError(
                    f"structure {len(trees)} has a cycle: a {type(node).__name__} is its own descendant. "
                    "Build graphs with Structures.from_edges."
                )
            ancestors[id(node)] = len(parents)
            stack += [(child, len(parents)) for child in children(node)][::-1]
            objects.append(node)
            parents.append(parent)
        trees.append(parents)
    return objects, trees


class LinkError(StructureError):
    """A fault in the `row` (from 0) of a table of ids and parents."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"row {row}: {problem}")
        self.row, self.problem = row, problem


def tops(parents: np.ndarray) -> np.ndarray:
    """The root above each node, or -1 on or below a cycle. Each round doubles the distance that is jumped."""
    top = np.where(parents < 0, np.arange(len(parents)), parents)
    for _ in range(len(parents).bit_length()):
        if np.array_equal(top, top := top[top]):
            break
    return np.where(parents[top] < 0, top, -1)


def from_ids(ids: list[Any], parents: list[Any], groups: list[Any] | None) -> tuple[np.ndarray, ...]:
    """Counts, ends, and the rows in the order of their structures: one for each root, or for each of the `groups`."""
    scopes = groups or [None] * len(ids)
    rows: dict[Any, int] = {}
    for row, key in enumerate(zip(scopes, ids, strict=True)):
        if key[1] is None or key[1] != key[1]:
            raise LinkError(row, "this node has no id. Give each node one.")
        if rows.setdefault(key, row) != row:
            raise LinkError(
                row,
                f"the id {key[1]!r} is used twice. If ids repeat, pass by=, the column that names each tree.",
            )
    above = np.array([rows.get(key, -1) for key in zip(scopes, parents, strict=True)], np.int64)
    for row in np.flatnonzero(above < 0).tolist():
        if parents[row] == parents[row] and parents[row] not in (None, "", -1, 0, "-1", "0", "-", "None"):
            raise LinkError(row, f"no node has the id {parents[row]!r}, this one's parent. A root's parent is empty.")
    above[above == np.arange(len(above))] = -1
    if len(stuck := np.flatnonzero((top := tops(above)) < 0)):
        raise LinkError(int(stuck[0]), f"the parents of {ids[stuck[0]]!r} form a cycle. Make one of them a root.")

    numbers: dict[Any, int] = {}
    owner = np.array([numbers.setdefault(key, len(numbers)) for key in groups or top.tolist()], np.int64)
    order, sizes = np.argsort(owner, kind="stable"), np.bincount(owner)
    local = np.empty_like(order)
    local[order] = ranges(0 * sizes, sizes)
    children = order[above[order] >= 0]
    counts = np.column_stack([sizes, np.bincount(owner[children], minlength=len(sizes))])
    return counts, np.column_stack([local[children], local[above[children]]]), order
