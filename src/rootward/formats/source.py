"""What the readers of source code share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rootward.errors import DataError
from rootward.formats.files import File
from rootward.formats.reader import Malformed, Names, Reader, Record, forest, objects
from rootward.structures import Structures

Row = tuple[int, str, str | None, int, str | None]  # parent, kind, text, line, field


@dataclass(kw_only=True)
class Source(Reader):
    """By function, the function's own name goes to the global `name` and is left out of its tree."""

    by: str = "file"

    not_inputs: ClassVar[Names] = {"nodes": ("file", "line"), "globals": ("name", "line")}

    def __post_init__(self) -> None:
        if self.by not in ("file", "function"):
            raise DataError(f'source code is read by="file" or by="function", not {self.by!r}.')

    def syntax_tree(self, source: str | File) -> Any:
        raise NotImplementedError

    def functions(self, tree: Any) -> Iterator[tuple[Any, str, int]]:
        """Each function's node, name and line."""
        raise NotImplementedError

    def walk(self, root: Any, rows: list[Row]) -> None:
        """Append a row for each node, parents first."""
        raise NotImplementedError

    def split(self, file: File) -> Iterator[Record]:
        try:
            tree = self.syntax_tree(file)
        except Malformed as fault:
            yield Record(1, fault, {"id": file.name})
            return
        if self.by == "file":
            yield Record(1, tree, {"id": file.name, "name": file.path.stem})
            return
        for node, name, line in self.functions(tree):
            yield Record(line, node, {"id": f"{file.name}:{line}", "name": name, "line": line})

    def build(self, contents: list[Any]) -> Structures:
        rows: list[Row] = []
        for content in contents:
            self.walk(self._root_of_text(content) if isinstance(content, str) else content, rows)
        parents, kinds, texts, lines, fields = zip(*rows, strict=True)
        nodes = {"kind": objects(kinds), "text": objects(texts), "line": np.array(lines)}
        return forest(parents, nodes, {"field": objects(fields)})

    def _root_of_text(self, text: str) -> Any:
        tree = self.syntax_tree(text)
        if self.by == "file":
            return tree
        for node, _, _ in self.functions(tree):
            return node
        raise Malformed('there is no function here. Give one, or read by="file".')

    def place(self, built: Structures, file: File) -> None:
        built.nodes["file"] = np.full(built.num_nodes, file.name, object)

    def is_untyped(self, owner: str, name: str) -> bool:
        return name != "name" and super().is_untyped(owner, name)
