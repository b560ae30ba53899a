"""How a generated kernel finds the schedule and its buffers, and how its programs share out tiles."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from rootward.engine.backends.gpu.code import Code, Term
from rootward.engine.backends.gpu.memory import stride
from rootward.engine.passes.storage import Place, Storage
from rootward.engine.spaces import BRANCH, LEAF, ROW, Space


class Index(NamedTuple):
    """The rows or the columns of a tile, and the mask of those that exist; None if all do."""

    at: Any
    live: Term | None = None

    def where(self, condition: Term | None) -> Index:
        return Index(self.at, both(self.live, condition))


FIRST = Index(0)


class Rows(NamedTuple):
    """A range of rows; of no more than `most`, if that is known."""

    start: Any
    stop: Any
    most: int = 0


def both(*masks: Term | None) -> Term | None:
    present = [mask for mask in masks if mask is not None]
    return reduce(Term.__and__, present) if present else None


def below(at: Term, stop: int, size: int) -> Index:
    """For tiles of `size` that cover `range(stop)`."""
    return Index(at, at < stop if stop % size else None)


def tiles_in(length: Any, size: int) -> Any:
    return (length + (size - 1)) // size


def fitted(length: int, most: int, least: int = 1) -> int:
    """The side of a tile: a power of two, and no longer than it need be."""
    return max(least, min(most, 1 << (length - 1).bit_length()))


class Frame:
    """The kernel's parameters are the addresses and sizes that it turns out to need, so they take no registers.

    While `alone`, a program does every tile itself. Otherwise tiles are dealt to the programs in turn.
    """

    def __init__(self, storage: Storage, precision: str) -> None:
        self.code, self.storage, self.precision = Code(), storage, precision
        self.parameters: dict[tuple[str, int], Term] = {}
        self.program, self.programs = self.code.let("tl.program_id(0)"), self.code.let("tl.num_programs(0)")
        self.alone, self._turn = False, self.program
        self.origin: Any = 0  # in the recursion, the row that comes first in buffers that hold only a block
        self._sign = self.code.variable(self.load(self.parameter("counter")))

    @property
    def in_recursion(self) -> bool:
        return isinstance(self.origin, Term)

    def parameter(self, kind: str, number: int = 0) -> Term:
        return self.parameters.setdefault((kind, number), Term(self.code, f"{kind}{number}"))

    def size(self, space: Space) -> Term:
        return self.parameter("size", space.slot)

    def load(self, pointer: Term, *masks: Term | None) -> Term:
        mask = both(*masks)
        return self.code.call("tl.load", pointer, *(() if mask is None else (mask, 0)))

    def store(self, pointer: Term, value: Term, *masks: Term | None) -> None:
        self.code.line(f"tl.store({pointer}, {value}, {both(*masks)})")

    def entry(self, slot: int, index: Index) -> Term:
        """From an array of the schedule."""
        return self.load(self.parameter("array", slot) + index.at, index.live)

    def row_in(self, wider: Space, space: Space, row: Any) -> Any:
        return row + self.size(LEAF) if (wider, space) == (ROW, BRANCH) else row

    def at(self, place: Place, space: Space, row: Any) -> Term:
        """The first of a place's columns, in a row of `space`."""
        row = row - self.origin if place.buffer.role == "block" else self.row_in(place.buffer.space, space, row)
        offset = (row.to("int64") if isinstance(row, Term) else row) * stride(place.buffer)
        return self.parameter("buffer", place.buffer.number) + offset + place.column

    def wait(self) -> None:
        """For all that was written before, by the programs that share the work."""
        if self.alone:
            self.code.line("tl.debug_barrier()")
        else:
            self._sign.set(f"barrier({self.parameter('counter')}, {self._sign})")
            self._turn = self.program

    def deal(self, count: Any) -> Iterator[Term]:
        """Loops over this program's share of `count` tiles. The next deal goes on where this one ends."""
        if self.alone:
            yield from self.code.loop(0, count)
        else:
            yield from self.code.loop(self._turn, count, self.programs)
            self._turn = (self._turn + self.programs - count % self.programs) % self.programs

    def each(self, numbers: Term, stop: Any) -> Iterator[Term]:
        """Loops over the distinct values below `stop` in a tile."""
        number = self.code.variable(f"tl.min({numbers})")
        with self.code.block(f"while {number} < {stop}"):
            yield number
            number.set(f"tl.min(tl.where({numbers} > {number}, {numbers}, {stop}))")

    def tiles(self, span: Rows, width: int, rows: int, columns: int) -> Iterator[tuple[Index, Index]]:
        for first, column in self.corners(span, width, rows, columns):
            row = first + self.code.arange(rows, -2)
            yield Index(row, row < span.stop), column

    def corners(self, span: Rows, width: int, rows: int, columns: int) -> Iterator[tuple[Any, Index]]:
        """Loops over tiles, as the first row and the columns of each."""
        across = tiles_in(width, columns)
        down = 1 if 0 < span.most <= rows else tiles_in(span.stop - span.start, rows)
        for tile in self.deal(down * across):
            yield span.start + (0 if down == 1 else tile // across * rows), self.columns(tile, width, columns)

    def columns(self, tile: Any, width: int, columns: int) -> Index:
        """Those of a numbered tile, where tiles run across and then down."""
        across = tiles_in(width, columns)
        return below((tile % across * columns if across > 1 else 0) + self.code.arange(columns, -1), width, columns)
