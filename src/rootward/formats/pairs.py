"""Tables that name two structures, and a label, in each row."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from rootward.errors import DataError
from rootward.formats.column_types import COMMA, POINT, Survey, convert
from rootward.formats.labels import plain_key, rows_of, spellings
from rootward.formats.reader import Reader, objects
from rootward.formats.tables import simplified
from rootward.structures import Structures
from rootward.structures.columns import as_column

_LABEL_NAMES = ("label", "target", "class", "score", "similarity")


class Pairs(NamedTuple):
    ends: np.ndarray  # (pairs, 2) numbers of structures
    labels: np.ndarray | None
    name: str = "label"


def read_pairs(source: Any, structures: Structures, label: str | None = None) -> Pairs:
    """Pairs from rows of two structures and, perhaps, a label.

    In a file or a data frame, the rows hold ids or file names, and `label` may name the labels' column. In a list or
    an array, they hold ids as text, or else the structures' positions.

    >>> trees = Structures.from_parents([[-1]] * 3, globals={"id": ["a", "b", "c"]})
    >>> read_pairs([("a", "c", "same"), ("b", "a", "other")], trees).ends.tolist()
    [[0, 2], [1, 0]]
    """
    if isinstance(source, Pairs):
        return source
    if isinstance(source, str | os.PathLike) or hasattr(source, "itertuples"):
        return _from_table(source, structures, label)
    rows = np.asarray(source if isinstance(source, np.ndarray | list | tuple) else (), object)
    if rows.ndim != 2 or rows.shape[1] not in (2, 3) or not len(rows):
        raise DataError("pairs must be a file, a data frame, or rows of (first, second) or (first, second, label).")
    labels = as_column(rows[:, 2].tolist()) if rows.shape[1] == 3 else None
    keys = as_column(rows[:, :2].ravel().tolist())
    if keys.dtype.kind not in "iuf":
        places = [f"row {number}" for number in range(len(rows))]
        return Pairs(_Finder(structures).ends(rows[:, :2].tolist(), places), labels)
    if (bad := ~((keys >= 0) & (keys < len(structures)) & (keys % 1 == 0))).any():
        raise DataError(
            f"row {bad.argmax() // 2} of the pairs holds {keys[bad.argmax()]}, but the structures' positions are 0 to "
            f"{len(structures) - 1:,}. Give ids as text."
        )
    return Pairs(keys.astype(np.int64).reshape(-1, 2), labels)


def _from_table(source: Any, structures: Structures, label: str | None) -> Pairs:
    origin, finder = "the pairs" if hasattr(source, "itertuples") else os.fspath(source), _Finder(structures)
    options = structures.reading.get("options", {})
    names, rows = rows_of(source, Reader(encoding=options.get("encoding", Reader.encoding)))
    if origin != "the pairs" and len(names) > 1 and all(plain_key(name) in finder.numbers for name in names[:2]):
        raise DataError(f"{origin} starts with a pair. Put a header above it, such as: first,second,label")
    places, simple = [place for place, name in enumerate(names) if name], list(map(simplified, names))
    if label is not None and simplified(label) not in simple:
        raise DataError(f"{origin} has no column {label!r}. Those there are: {', '.join(names)}.")
    usual = _LABEL_NAMES if label is None else [simplified(label)]
    at = next((simple.index(name) for name in usual if name in simple), places[2] if len(places) == 3 else None)
    sides = [place for place in places if place != at]
    if len(sides) > 2:
        sides = [side for side in sides if all(plain_key(cells[side]) in finder.numbers for _, cells in rows)]
    if not rows:
        raise DataError(f"{origin} has a header, but no pairs.")
    if len(sides) != 2:
        raise DataError(
            f"{origin} needs two columns that hold only ids of the structures, such as {finder.example!r}, but has "
            f"{len(sides)} among: {', '.join(names)}."
        )
    ends = finder.ends([[cells[side] for side in sides] for _, cells in rows], [f"{origin}, {at}" for at, _ in rows])
    if at is None:
        return Pairs(ends, None)
    column, survey = objects([cells[at] for _, cells in rows]), Survey()
    survey.add(column)
    ruled_out = {".": {COMMA}, ",": {POINT}}.get(options.get("decimal"), set())
    return Pairs(ends, convert(column, survey.choose(names[at], ruled_out, is_used=True)), names[at])


class _Finder:
    """Structures by their ids, or by any end of their files' paths that only one of them has."""

    def __init__(self, structures: Structures) -> None:
        if "id" not in structures.globals:
            raise DataError("these structures have no column `id`, so give the pairs as a list of their positions.")
        ids = structures.globals["id"].tolist()
        files = structures.globals["file"].tolist() if "file" in structures.globals else ids
        own: dict[str, set[int]] = {}
        self.numbers: dict[str, set[int]] = {}
        for number, (id, file) in enumerate(zip(map(plain_key, ids), files, strict=True)):
            own.setdefault(id, set()).add(number)
            for key in spellings(id, file) if "file" in structures.globals else ():
                self.numbers.setdefault(key, set()).add(number)
        self.numbers |= own
        self.example = next(iter(own), "")

    def ends(self, rows: list[list[Any]], places: list[str]) -> np.ndarray:
        numbers: list[int] = []
        for keys, place in zip(rows, places, strict=True):
            for key in keys:
                found = self.numbers.get(plain_key(key), set())
                if len(found) != 1:
                    raise DataError(
                        f"{place}: {key!r} matches {len(found) or 'none'} of the structures. "
                        f"Each needs an id of its own, such as {self.example!r}."
                    )
                numbers += found
        return np.array(numbers, np.int64).reshape(-1, 2)
