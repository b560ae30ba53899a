"""Any JSON. The nesting is the tree, unless `children` names the key that holds a node's children."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from rootward.errors import DataError
from rootward.formats import fields
from rootward.formats.documents import decode, documents
from rootward.formats.files import File
from rootward.formats.reader import Malformed, Reader, Record, columns_of, forest
from rootward.structures import Structures

# DuckDB's profiles mix estimates with measurements. As for PostgreSQL, only the planner's fields are inputs.
_DUCKDB_MEASURED = {"operator_timing", "operator_cardinality", "cumulative_cardinality"}
_DUCKDB_PLANNED = ("name", "operator_name", "operator_type", "extra_info")


@dataclass(kw_only=True)
class Json(Reader):
    children: str | None = None
    records: str | None = None
    by: str = "record"

    parsed = (dict, list, tuple)

    def __post_init__(self) -> None:
        if self.by not in ("file", "record"):
            raise DataError(f'JSON is read by="record" or by="file", not {self.by!r}.')
        self._is_profile = False

    def split(self, file: File) -> Iterator[Record]:
        for record in documents(file, unpack=self.by == "record"):
            try:
                found = self.records and _at(decode(record.content, self), self.records)
            except Malformed:
                found = None  # `build` reports it
            if isinstance(found, list):
                yield from (Record(record.line, [item] if type(item) is str else item) for item in found)
            elif self.records:
                yield Record(record.line, Malformed(f"there is no array {self.records!r} here. Check records=."))
            else:
                yield record

    def build(self, contents: list[Any]) -> Structures:
        values = [decode(content, self) for content in contents]
        if self.children:
            return self._by_children(values, self.children)
        found = fields.Fields(self)
        for value in values:
            first = len(found.rows)
            self._by_nesting(value, found)
            if found.above_wanted:
                found.drop_emptied(first)
        return found.structures()

    def _by_nesting(self, root: Any, found: fields.Fields) -> None:
        rows, wanted = found.rows, found.wanted
        found.taken.append({})
        stack: list[tuple[Any, int, str | None, str, int]] = [(root, -1, None, "", 0)]
        while stack:
            value, parent, key, path, depth = stack.pop()
            number: Any = None
            text = None
            if path in wanted:
                found.take(path, value)
                continue
            if isinstance(value, str):
                kind, number = fields.number_in(value, self) or ("string", None)
                text = value if number is None else None
            elif isinstance(value, bool):
                kind, number, text = "boolean", value, "true" if value else "false"
            elif isinstance(value, dict):  # sorted, so that the order of keys means nothing
                kind, names = "object", sorted(value, key=str, reverse=True)
                stack += [
                    (value[name], len(rows), str(name), fields.extend(path, str(name)), depth + 1) for name in names
                ]
            elif isinstance(value, list | tuple):
                kind, below = "array", fields.extend_by_item(path)
                stack += [(item, len(rows), None, below, depth + 1) for item in reversed(value)]
            elif value is None:
                kind = "null"
            elif isinstance(value, int | float | Real):
                kind, number = "number", value
            else:
                raise Malformed(f"{path or 'the document'} is a {type(value).__name__}, which JSON cannot hold.")
            if depth > self.max_depth:
                self.require("max_depth", depth, "the nesting")
            rows.append((parent, kind, key, path, number, text))

    def _by_children(self, roots: list[Any], key: str) -> Structures:
        parents: list[int] = []
        rows, tops = list[dict[str, Any]](), []
        for root in roots:
            first, stack = len(rows), [(root[0] if isinstance(root, list) and len(root) == 1 else root, -1, 0)]
            while stack:
                node, parent, depth = stack.pop()
                self.require("max_depth", depth, "the nesting")
                if not isinstance(node, dict):
                    raise Malformed(f"with children={key!r} each node must be an object, but one is {node!r:.40}.")
                below = node.get(key) or []
                stack += [
                    (child, len(rows), depth + 1) for child in (below[::-1] if isinstance(below, list) else [below])
                ]
                parents.append(parent)
                rows.append(self._flat(node, key))
            named = {self.id or "id": "id"} | {name: name for name in self.targets}
            tops.append({name: rows[first][path] for path, name in named.items() if path in rows[first]})
        nodes = columns_of(rows)
        self._is_profile |= not _DUCKDB_MEASURED.isdisjoint(nodes)
        return forest(parents, nodes, globals=columns_of(tops))

    def _flat(self, node: dict[str, Any], children: str) -> dict[str, Any]:
        row, stack = {}, [(str(name), value, 0) for name, value in node.items() if name != children]
        while stack:
            path, value, depth = stack.pop()
            self.require("max_depth", depth, "the nesting")
            if isinstance(value, dict):
                stack += [(fields.extend(path, str(name)), item, depth + 1) for name, item in value.items()]
            elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
                stack += [(fields.extend(path, str(place)), item, depth + 1) for place, item in enumerate(value)]
            else:
                row[path] = fields.scalar(path, value)
        return dict(sorted(row.items()))

    def has_untyped(self, built: Structures) -> bool:
        return bool(self.children or built.globals)

    def is_untyped(self, owner: str, name: str) -> bool:
        return bool(self.children) if owner == "nodes" else super().is_untyped(owner, name)

    def is_input(self, owner: str, name: str) -> bool:
        if owner == "nodes" and self.children:
            planned = not self._is_profile or name.partition(".")[0] in _DUCKDB_PLANNED
            return planned and name not in (self.id or "id", *self.targets)
        return super().is_input(owner, name)

    def describe(self) -> Mapping[str, Any]:
        return {} if self.children else fields.HINTS


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
