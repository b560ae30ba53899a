"""Tables with a row for each node and the id of its parent, or with a row for each edge."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rootward.errors import FormatError
from rootward.formats.column_types import as_key
from rootward.formats.files import File, natural
from rootward.formats.reader import Malformed, Reader, Record, objects
from rootward.formats.registry import END_NAMES, PARENT_NAMES, format_of
from rootward.formats.tables import Table, id_column, simplified
from rootward.structures import Structures, topology

_GROUP_NAMES = ("tree", "treeid", "graph", "graphid", "structure", "structureid")
_NODE_NAMES = ("id", "nodeid", "node", "child", "childid")


class _Rows(NamedTuple):
    """Rows of a table, with the places of the columns that are kept and their names."""

    lines: list[int]
    cells: list[list[Any]]
    names: dict[int, str]

    def column(self, place: int) -> list[Any]:
        return [row[place] for row in self.cells]

    def keys(self, place: int) -> list[str | None]:
        return list(map(as_key, self.column(place)))

    def pick(self, rows: Any) -> _Rows:
        return _Rows([self.lines[row] for row in rows], [self.cells[row] for row in rows], self.names)

    def grouped(self, place: int | None) -> dict[str | None, _Rows]:
        groups: dict[str | None, list[int]] = {}
        for row, key in enumerate([None] * len(self.lines) if place is None else self.keys(place)):
            groups.setdefault(key, []).append(row)
        return {key: self.pick(rows) for key, rows in groups.items()}


def _load(table: Table, *without: int | None) -> _Rows:
    rows = _Rows(
        [],
        [],
        {place: name for place, name in enumerate(table.names) if name and place not in without and name != "id"},
    )
    for line, cells in table.rows():
        if isinstance(cells, Malformed):  # no one structure can be left out for it
            raise FormatError(f"{table.file.name}, line {line}: {cells}")
        rows.lines.append(line)
        rows.cells.append(cells)
    return rows


def _columns(parts: list[_Rows]) -> dict[str, np.ndarray]:
    return {
        name: objects([row[place] for part in parts for row in part.cells]) for place, name in parts[0].names.items()
    }


@dataclass(kw_only=True)
class _Linked(Reader):
    by: str | None = None  # the column that names each row's structure

    not_inputs: ClassVar[dict[str, Any]] = {"nodes": ("id",)}

    def build_one(self, content: Any) -> Structures:
        raise Malformed("a table of nodes or edges is not one record. Use read, or Structures.from_pandas.")

    def is_untyped(self, owner: str, name: str) -> bool:
        return name not in ("id", "file")


@dataclass(kw_only=True)
class Parents(_Linked):
    """A target that has one value in each structure, on its root or on all its rows, becomes a global."""

    parent: str | None = None

    def split(self, file: File) -> Iterator[Record]:
        table = Table(file)
        id, parent, by = (
            table.find(self.id, _NODE_NAMES),
            table.find(self.parent, PARENT_NAMES),
            table.find(self.by, _GROUP_NAMES),
        )
        id = id_column(table, self) if id is None else id
        if id is None or parent is None or id in (parent, by):
            raise FormatError(
                f"{file.name} needs a column of ids and one of parents. Pass id= and parent=, from: {table.listing}."
            )
        rows = _load(table, id, parent, by)
        trees = rows.grouped(by)
        if by is None and rows.lines:
            try:
                counts, _, order = topology.from_ids(rows.keys(id), rows.keys(parent), None)
            except topology.LinkError as error:
                raise FormatError(f"{file.name}, line {rows.lines[error.row]}: {error.problem}") from None
            parts = [rows.pick(part) for part in np.split(order, counts[:-1, 0].cumsum())]
            trees = {_root_id(part.keys(id), part.keys(parent)): part for part in parts}

        lifted = {
            place: name
            for place, name in rows.names.items()
            if name in self.targets and all(_is_shared(tree, place, id, parent) for tree in trees.values())
        }
        for place in lifted:
            del rows.names[place]
        for key, tree in trees.items():
            globals = {
                name: next((cell for cell in tree.column(place) if cell is not None), None)
                for place, name in lifted.items()
            }
            yield Record(tree.lines[0], (tree, id, parent), {"id": key} | globals)

    def build(self, contents: list[tuple[_Rows, int, int]]) -> Structures:
        trees, (_, id, parent) = [tree for tree, *_ in contents], contents[0]
        ids, parents = ([key for tree in trees for key in tree.keys(place)] for place in (id, parent))
        try:
            counts, ends, _ = topology.from_ids(
                ids, parents, [number for number, tree in enumerate(trees) for _ in tree.lines]
            )
        except topology.LinkError as error:
            lines = [line for tree in trees for line in tree.lines]
            raise Malformed(error.problem, lines=lines[error.row] - lines[0]) from None
        return Structures(counts, ends, {"id": objects(ids)} | _columns(trees))


def _root_id(ids: list[Any], parents: list[Any]) -> Any:
    known = set(ids)
    return next((id for id, parent in zip(ids, parents, strict=True) if parent == id or parent not in known), None)


def _is_shared(tree: _Rows, place: int, id: int, parent: int) -> bool:
    values, ids = tree.column(place), tree.keys(id)
    filled = [key for key, value in zip(ids, values, strict=True) if value is not None]
    return len(set(values)) == 1 or filled == [_root_id(ids, tree.keys(parent))]


@dataclass(kw_only=True)
class Edges(_Linked):
    """A table of nodes in the same folder gives their order and columns, and a Matrix Market file their `features`."""

    ends: list[str] | None = None

    def gather(self, files: list[File]) -> list[File]:
        tables = [file for file in files if file.suffix != ".mtx" and (file.named or format_of(file) == "table")]
        lists = [file for file in tables if self._ends(Table(file))] or tables[:1]
        self._others = [
            file
            for file in files
            if file not in lists
            and (file.suffix == ".mtx" or (file in tables and (file.named or "node" in file.path.stem.lower())))
        ]
        return lists

    def _ends(self, table: Table) -> list[int] | None:
        places = (
            [table.find(None, [simplified(name)]) for name in pair]
            for pair in ([self.ends] if self.ends else END_NAMES)
        )
        return next((pair for pair in places if len(pair) == 2 and None not in pair), None)  # type: ignore[return-value]

    def _beside(self, file: File, matrix: bool) -> File | None:
        found = [
            other
            for other in self._others
            if (other.suffix == ".mtx") == matrix and (other.named or other.path.parent == file.path.parent)
        ]
        found = [
            other
            for other in found
            if other.path.stem == file.path.stem.replace("edges", "features" if matrix else "nodes")
        ] or found
        if len(found) > 1:
            raise FormatError(
                f"both {found[0].name} and {found[1].name} could go with {file.name}. List the files to read."
            )
        return found[0] if found else None

    def split(self, file: File) -> Iterator[Record]:
        table = Table(file)
        if not (ends := self._ends(table)):
            raise FormatError(
                f"{file.name} needs a column for each end of an edge. Pass ends=, two of: {table.listing}."
            )
        by = table.find(self.by, _GROUP_NAMES)
        edges = _load(table, *ends, by)
        edge_groups, node_groups, id = edges.grouped(by), {}, 0
        if node_file := self._beside(file, matrix=False):
            table = Table(node_file)
            id, by = table.find(self.id, _NODE_NAMES) or 0, None if by is None else table.find(self.by, _GROUP_NAMES)
            node_groups = _load(table, id, by).grouped(by)
        features = self._matrix(matrix) if (matrix := self._beside(file, matrix=True)) else None
        for key in node_groups | edge_groups:
            own = edge_groups.get(key) or edges.pick([])
            nodes = node_groups.get(key)
            yield Record((own.lines or [1])[0], (own, ends, nodes, id, features), {"id": key or file.name})

    def _matrix(self, file: File) -> Any:
        import scipy.io

        data = file.bytes()
        try:
            rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(data))
            self.require("max_count", max(rows, columns, entries * (entries > len(data))), "a count in the header")
            return scipy.io.mmread(io.BytesIO(data))
        except (ValueError, OverflowError, Malformed) as error:
            raise FormatError(f"{file.name} cannot be read as a Matrix Market file: {error}") from None

    def build(self, contents: list[Any]) -> Structures:
        return Structures.concatenate(_graph(*content) for content in contents)


def _graph(edges: _Rows, places: list[int], nodes: _Rows | None, id: int, features: Any) -> Structures:
    sources, targets = map(edges.keys, places)
    ids = (
        nodes.keys(id)
        if nodes
        else sorted({key for key in sources + targets if key}, key=lambda key: (natural(key), key))
    )
    number = {key: place for place, key in enumerate(ids)}
    if len(number) < len(ids) or None in number:
        twice = next(key for place, key in enumerate(ids) if key is None or number[key] != place)
        raise Malformed(f"in the table of nodes, the id {twice!r} is empty or used twice. Give each node its own.")
    ends = np.array([[number.get(key, -1) for key in keys] for keys in (sources, targets)], np.int64).T
    for row, end in np.argwhere(ends < 0)[:1]:
        key = (sources, targets)[end][row]
        problem = f"the node {key!r} is not in the table of nodes. Add it there." if key else "this edge lacks an end."
        raise Malformed(problem, lines=edges.lines[row] - edges.lines[0])
    columns = {"id": objects(ids)} | (_columns([nodes]) if nodes else {})
    if features is not None:
        if features.shape[0] != len(ids):
            raise Malformed(
                f"the matrix of features has {features.shape[0]} rows, but this graph has {len(ids)} nodes."
            )
        columns["features"] = features
    return Structures([(len(ids), len(ends))], ends, columns, _columns([edges]))
