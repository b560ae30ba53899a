"""What every format provides: `split` cuts a file into records, and `build` makes a structure of each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from rootward.errors import FormatError
from rootward.structures import Structures, topology

if TYPE_CHECKING:
    from rootward.formats.files import File

OWNERS = ("nodes", "edges", "globals")
Names = Mapping[str, Sequence[str]]


class Malformed(Exception):
    """A fault in one record, at an `offset` into its text or some `lines` below its first. The caller adds the file."""

    def __init__(self, problem: str, *, offset: int | None = None, lines: int = 0) -> None:
        super().__init__(problem)
        self.offset, self.lines = offset, lines


class Record(NamedTuple):
    """One structure, not yet parsed. Its content is a `Malformed` where `split` has already found it bad."""

    line: int
    content: Any
    globals: dict[str, Any] | None = None


@dataclass(kw_only=True)
class Reader:
    """A format. The fields are its options; `docs/formats.md` and `docs/limits.md` explain them."""

    target: str | list[str] | None = None
    id: str | None = None
    encoding: str = "utf-8-sig"
    structure: str | None = None
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    types: dict[str, str] | None = None
    max_expansion: int = 200
    max_record_size: int = 2**28
    max_depth: int = 10_000
    max_count: int = 20_000_000

    not_inputs: ClassVar[Names] = {}
    hints: ClassVar[Mapping[str, Any]] = {}  # further entries of `Structures.reading`
    untyped: ClassVar[Sequence[str]] = ()  # node and edge columns whose values decide their type
    one_per_file: ClassVar[bool] = False
    parsed: ClassVar[tuple[type, ...]] = ()  # what `parse` takes beside text

    def gather(self, files: list[File]) -> list[File]:
        """The files to split, where some only accompany others."""
        return files

    def split(self, file: File) -> Iterator[Record]:
        yield Record(1, file.text())

    def build(self, contents: list[Any]) -> Structures:
        """One structure for each content, or `Malformed`, whose place need only be right for a single content."""
        raise NotImplementedError

    def build_one(self, content: Any) -> Structures:
        return self.build([content])

    def place(self, built: Structures, file: File) -> None:
        """Add the columns that depend on the file."""

    def has_untyped(self, built: Structures) -> bool:
        return bool(self.untyped or built.globals)

    def is_untyped(self, owner: str, name: str) -> bool:
        return name not in ("id", "file") if owner == "globals" else name in self.untyped

    def is_input(self, owner: str, name: str) -> bool:
        return name not in self.not_inputs.get(owner, ()) and not (owner == "globals" and name in ("id", "file"))

    def describe(self) -> Mapping[str, Any]:
        return self.hints

    @property
    def targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else list(self.target or ())

    def require(self, limit: str, found: int, what: str) -> None:
        """Refuse what is past one of the `max_` options."""
        if found > getattr(self, limit):
            raise Malformed(f"{what} is over the limit of {getattr(self, limit):,}. If that is meant, raise {limit}.")


def objects(values: Sequence[Any]) -> np.ndarray:
    """A column that holds the values as they are."""
    return np.fromiter(values, object, len(values))


def columns_of(rows: Sequence[Mapping[str, Any] | None]) -> dict[str, np.ndarray]:
    """Untyped columns from one mapping a row."""
    filled = [row or {} for row in rows]
    return {name: objects([row.get(name) for row in filled]) for name in {name: 0 for row in filled for name in row}}


def forest(parents: Any, nodes: Any = None, above: Any = None, globals: Any = None) -> Structures:
    """Trees from one parent array over all their nodes, in which -1 starts a tree.

    `above` holds edge columns with one row per node, for the edge to its parent.
    """
    parents = np.asarray(parents, np.int64)
    starts, children = np.flatnonzero(parents < 0), np.flatnonzero(parents >= 0)
    sizes = np.diff(starts, append=len(parents))
    ends = np.column_stack([children, parents[children]]) - starts.repeat(sizes - 1)[:, None]
    edges = {name: column[children] for name, column in (above or {}).items()}
    return Structures(np.column_stack([sizes, sizes - 1]), ends, nodes, edges, globals)


def parents_by_depth(depths: np.ndarray) -> np.ndarray:
    """The parents of nodes that are listed parents first: each is the latest node one level up."""
    order = np.argsort(depths.astype(np.min_scalar_type(depths.max(initial=0))), kind="stable")  # a radix sort
    is_first_child = np.diff(depths, prepend=0)[order] > 0
    # Level by level, siblings are neighbours, and the first of them directly follows its parent in the text.
    first = np.maximum.accumulate(np.where(is_first_child, np.arange(len(order)), 0))
    parents = np.empty(len(order), np.int64)
    parents[order] = order[first] - 1
    parents[depths == 0] = -1
    return parents


def totals(flags: np.ndarray) -> np.ndarray:
    """How many of the flags come before each place, and before the end."""
    return topology.offsets(flags.astype(np.int64))


def optional(module: str, extra: str) -> Any:
    """Import a library that only some formats need."""
    try:
        return import_module(module)
    except ImportError:
        raise FormatError(f"this needs the library {module}. Run: pip install 'rootward[{extra}]'") from None
