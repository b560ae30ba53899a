"""Structures that stay on disk until they are asked for."""

from __future__ import annotations

from collections.abc import Collection, Iterator, MutableMapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from rootward.structures import topology
from rootward.structures.columns import Column, Columns
from rootward.structures.structures import Structures

LEVELS = {"nodes": "node", "edges": "edge", "globals": "structure"}


class Store(Protocol):
    """Structures in batches, of which any rows and columns can be read."""

    counts: np.ndarray
    batch_offsets: np.ndarray
    names: dict[str, list[str]]  # of the columns, by level

    def load(self, chosen: np.ndarray, names: dict[str, list[str]]) -> Structures: ...

    def column(self, level: str, name: str) -> Column: ...


class _Stored(MutableMapping[str, Column]):
    """The columns of one level. One that is asked for whole, or is set, is held in memory from then on."""

    def __init__(self, store: Store, level: str) -> None:
        self.store, self.level, self.held = store, level, dict.fromkeys(store.names[level])

    def __getitem__(self, name: str) -> Column:
        if self.held[name] is None:
            self.held[name] = self.store.column(self.level, name)
        return self.held[name]

    def __setitem__(self, name: str, column: Column) -> None:
        self.held[name] = column

    def __delitem__(self, name: str) -> None:
        del self.held[name]

    def __contains__(self, name: object) -> bool:
        return name in self.held

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)


class Mapped(Structures):
    """What `read` gives for Arrow files: only the counts of nodes and edges are in memory.

    Indexing, `load` and `chunks` give ordinary `Structures`, and read only what those hold. All else works too, but
    reads the whole of each column that it needs.

    Attributes
    ----------
    batch_offsets : array
        The first structure of each stored batch, and then their number. Structures of one batch are read together.
    """

    mapped = True

    def __init__(self, store: Store, reading: dict[str, Any]) -> None:
        self._store, self.batch_offsets = store, store.batch_offsets
        self.counts, self.reading, self.schedules = topology.read_only(store.counts), reading, {}
        self._stored = {level: _Stored(store, level) for level in LEVELS}
        for (level, owner), rows in zip(LEVELS.items(), [*self.counts.sum(0).tolist(), len(self)], strict=True):
            setattr(self, level, Columns.unchecked(owner, rows, self._stored[level]))

    @cached_property
    def ends(self) -> np.ndarray:  # type: ignore[override]
        return self.load(slice(None), ()).ends

    def load(self, index: Any, columns: Collection[str] | None = None) -> Structures:
        """As indexing does, but with only the named columns, of whatever level."""
        chosen = topology.chosen(index, len(self))
        wanted = {
            level: {name: held for name, held in stored.held.items() if columns is None or name in columns}
            for level, stored in self._stored.items()
        }
        on_disk = {level: [name for name, held in table.items() if held is None] for level, table in wanted.items()}
        part = self._store.load(chosen, on_disk)
        for level, table in wanted.items():
            if len(on_disk[level]) < len(table):
                loaded, rows = getattr(part, level), self._rows(level, chosen)
                merged = {name: loaded[name] if held is None else held[rows] for name, held in table.items()}
                setattr(part, level, Columns.unchecked(loaded.owner, loaded.rows, merged))
        part.reading = self.reading
        return part

    def _rows(self, level: str, chosen: np.ndarray) -> np.ndarray:
        if level == "globals":
            return chosen
        offsets = self.node_offsets if level == "nodes" else self.edge_offsets
        return topology.ranges(offsets[chosen], offsets[chosen + 1] - offsets[chosen])

    def __getitem__(self, index: Any) -> Structures:
        return self.load(index)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mapped, (self._store, self.reading), {level: stored.held for level, stored in self._stored.items()}

    def __setstate__(self, held: Any) -> None:
        for level, stored in self._stored.items():
            stored.held = dict(held[level])

    def _tables(self) -> dict[str, Columns]:
        return self[:0]._tables()
