"""The columns that JSON, XML and HTML documents share: a node for each field, with its path and typed value."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from rootward.formats.column_types import as_text
from rootward.formats.dates import days
from rootward.formats.reader import Malformed, Reader, columns_of, forest, objects
from rootward.structures import Structures

HINTS = {"scale_by": {"number": "path"}}
_LONGEST_PATH = 256  # a longer one keeps its end, or deep documents would need quadratic memory
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+][0-9]+)?")  # not 007, nor a long id


def extend(path: str, key: str) -> str:
    return f"{path}.{key}"[-_LONGEST_PATH:] if path else key


def extend_by_item(path: str) -> str:
    return f"{path}[]"[-_LONGEST_PATH:]


def number_in(text: str, reader: Reader, strict: bool = True) -> tuple[str, float] | None:
    """The kind and value of a text that spells a number or a date, which is counted in days since 1970."""
    if len(text) > 35:
        return None
    if _NUMBER.fullmatch(text):
        return "number", float(text)
    readings = days(text, reader.day_first)
    if len(readings) > 1 and strict:
        raise Malformed(f"the date {text} may start with the day or the month. Pass day_first=True or day_first=False.")
    return ("date", readings.pop()) if len(readings) == 1 else None


def scalar(path: str, value: Any) -> Any:
    """A field as the value of a column: a list of values is joined by semicolons."""
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, dict | list | tuple) for item in items):
        raise Malformed(f"{path!r} is a nested object, not a value. Name a field inside it, as in '{path}.name'.")
    return ";".join(as_text(item) or "" for item in items) if items is value else value


class Fields:
    """The nodes of some documents, and the fields that were taken out of each."""

    def __init__(self, reader: Reader) -> None:
        self.rows: list[tuple[int, str, str | None, str, Any, str | None]] = []  # parent, kind, key, path, number, text
        self.taken: list[dict[str, Any]] = []
        self.wanted = {reader.id or "id": "id"} | {path: path for path in reader.targets}
        self.above_wanted = {path[: dot.start()] for path in self.wanted for dot in re.finditer(r"\.", path)}

    def take(self, path: str, value: Any) -> None:
        name, row = self.wanted[path], self.taken[-1]
        row[name] = scalar(path, [row[name], scalar(path, value)] if name in row else value)

    def drop_emptied(self, first: int) -> None:
        """Remove from the rows since `first` what held only targets, which a document to predict may lack."""
        rows, kept, needed = self.rows, [], set()
        for number in range(len(rows) - 1, first - 1, -1):
            parent, kind, _, path, _, text = rows[number]
            if number in needed or path not in self.above_wanted or kind not in ("object", "element") or text:
                kept.append(number)
                needed.add(parent)
        renumbered = {old: new for new, old in enumerate(reversed(kept), first)} | {-1: -1}
        rows[first:] = [(renumbered[rows[number][0]], *rows[number][1:]) for number in reversed(kept)]

    def structures(self) -> Structures:
        parents, kinds, keys, paths, numbers, texts = zip(*self.rows, strict=True)
        try:
            number = np.array(numbers, np.float64)
        except OverflowError:
            raise Malformed("a number here is too large for a float. Put it in quotes.") from None
        nodes = {
            "kind": objects(kinds),
            "key": objects(keys),
            "path": objects(paths),
            "number": number,
            "text": objects(texts),
        }
        return forest(parents, nodes, globals=columns_of(self.taken))
