"""Joining a table of labels to structures, by their ids or by the names of their files."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from rootward.errors import DataError, FormatError
from rootward.formats.column_types import as_key
from rootward.formats.files import COMPRESSIONS, find
from rootward.formats.reader import Malformed, Reader, columns_of
from rootward.formats.tables import Table, cell_of, simplified
from rootward.structures import Structures

_KEY_NAMES = ("id", "file", "filename", "path", "name")


class Labels:
    """Rows by key. The key is the column id, file, filename, path or name, or else the first."""

    def __init__(self, source: Any, settings: Reader) -> None:
        self.origin = os.fspath(source) if isinstance(source, str | os.PathLike) else "labels"
        names, rows = rows_of(source, settings)
        simple = list(map(simplified, names))
        key = next((simple.index(name) for name in _KEY_NAMES if name in simple), 0)
        self.names = {place: name for place, name in enumerate(names) if name and place != key and name != "file"}
        if not self.names:
            raise DataError(f"{self.origin} needs a column of ids or file names, and at least one of labels.")
        self.rows: dict[str, dict[str, Any]] = {}
        self.matched: dict[str, str] = {}
        for where, cells in rows:
            row = {name: cells[place] for place, name in self.names.items()}
            if cells[key] is None or self.rows.setdefault(plain_key(cells[key]), row) != row:
                raise DataError(f"{self.origin}, {where}: the id {cells[key]!r} is empty, or has other labels above.")

    def join(self, batch: Structures) -> None:
        rows = []
        for id, file in zip(batch.globals["id"], batch.globals["file"], strict=True):
            key = next((key for key in spellings(id, file) if key in self.rows), None)
            if key is not None and self.matched.setdefault(key, file) != file:
                raise DataError(
                    f"{self.origin}: {key!r} matches both {self.matched[key]} and {file}. "
                    "Give more of the path, or ids that differ from file to file."
                )
            rows.append(dict.fromkeys(self.names.values()) if key is None else self.rows[key])
        batch.globals.update(columns_of(rows))

    @property
    def unmatched(self) -> list[str]:
        return [key for key in self.rows if key not in self.matched]

    def describe(self, reading: dict[str, Any]) -> None:
        # New files come without this table, so none of its columns can be an input.
        hidden = reading["not_inputs"]["globals"]
        hidden += [name for name in self.names.values() if name not in hidden]
        reading["unmatched_labels"] = self.unmatched

    def report(self) -> None:
        examples = ", ".join(map(repr, self.unmatched[:5]))
        if not self.matched:
            raise DataError(f"no id in {self.origin} ({examples}) matches a structure. Use their ids or file names.")
        if examples:
            warnings.warn(
                f"{len(self.unmatched):,} ids in {self.origin} match nothing, such as {examples}.", stacklevel=4
            )


def rows_of(source: Any, settings: Reader) -> tuple[list[str], list[tuple[str, list[Any]]]]:
    if isinstance(source, Mapping):
        names, rows = ["id", (settings.targets or ["label"])[0]], list(source.items())
    elif hasattr(source, "itertuples") or hasattr(source, "to_frame"):
        frame = source.reset_index() if source.ndim == 1 or source.index.name or source.shape[1] == 1 else source
        names, rows = list(map(str, frame.columns)), frame.to_numpy(object, na_value=None).tolist()
    else:
        files = find(source, replace(settings, separator=None, sheet=None))
        if len(files) != 1:
            raise DataError(f"labels must be one table, but {source} names {len(files)} files.")
        table, located = Table(files[0]), []
        for line, cells in table.rows():
            if isinstance(cells, Malformed):
                raise FormatError(f"{source}, line {line}: {cells}")
            located.append((f"line {line}", cells))
        return table.names, located
    plain = ([cell_of(cell.item() if hasattr(cell, "item") else cell) for cell in row] for row in rows)
    return names, [(f"row {number}", cells) for number, cells in enumerate(plain)]


def plain_key(key: Any) -> str:
    return (as_key(key) or "").replace("\\", "/").removeprefix("./")


def spellings(id: str, file: str) -> Iterator[str]:
    """The id, then ever shorter ends of the file's path: with the record's number, bare, and without suffixes."""
    yield plain_key(id)
    path = PurePath(plain_key(file))
    bare = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    name, _, number = id.rpartition(":")
    numbered = [PurePath(f"{path}:{number}")] if name and file.endswith(name) else []
    for form in *numbered, path, bare, bare.with_suffix(""):
        yield from (PurePath(*form.parts[start:]).as_posix() for start in range(len(form.parts)))
