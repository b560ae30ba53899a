"""Decides which values are written to memory, and where. All others are computed in the loops that read them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rootward.engine.builder import spans
from rootward.engine.ir import Value, ordered
from rootward.engine.layout import Layout
from rootward.engine.spaces import ROW, Space

REDUCTIONS = ("sum", "max", "fold_sum", "fold_max")
_ALWAYS = (*REDUCTIONS, "product", "concat", "join")
_FREE = ("constant", "broadcast", "index")  # can be read at any row and column as they are


@dataclass(eq=False)
class Buffer:
    """Row-major float32 memory with a row for each of `space`; a matrix has a single one.

    `role` is "argument" or "result" for a tensor of the call. Otherwise it is "work", or "block" when the rows are
    needed only while their block of a stage is being computed.
    """

    number: int
    space: Space
    width: int
    role: str


class Place(NamedTuple):
    """Columns of a buffer. A value on branches starts at the first branch when its buffer is on rows."""

    buffer: Buffer
    column: int = 0

    def shifted(self, columns: int) -> Place:
        return Place(self.buffer, self.column + columns)


@dataclass(eq=False)
class Store:
    """Write `value` to the columns of `place` that `layout` gives. Unless this is its `home`, it is a copy."""

    value: Value
    place: Place
    layout: Layout
    home: bool

    @property
    def operation(self) -> str:
        """What kind of step it takes: a product, a reduction, or else "pointwise"."""
        return self.value.operation if self.home and self.value.operation in _ALWAYS else "pointwise"


class Storage:
    """Places for values, and the stores that fill them. It goes on from the places of an `earlier` kernel."""

    def __init__(
        self, arguments: Sequence[Value], results: Sequence[Value], outers: Sequence[Value], earlier: Storage | None
    ) -> None:
        self.buffers: list[Buffer] = list(earlier.buffers) if earlier else []
        self.places: dict[Value, Place] = (
            {x: at for x, at in earlier.places.items() if at.buffer.role != "block"} if earlier else {}
        )
        self.places |= {value: self._new(value, "argument") for value in arguments}
        self.values = ordered([*results, *outers], known := set(self.places))
        self.writers: dict[Value, list[Store]] = {}

        self.results = [self._new(value, "result") for value in results]
        matrices = dict.fromkeys(outer.arguments[0] for outer in outers)
        self.gradients = {matrix: self._new(matrix, "result").buffer for matrix in matrices}
        copies = [
            store for value, place in zip(results, self.results, strict=True) for store in self._put(value, place)
        ]
        needed = {operand for value in self.values if value not in known for operand in self._in_memory(value)}
        for value in reversed(self.values):  # a concatenation before its pieces, so that they can live in it
            if value not in self.places and (value in needed or value.operation in _ALWAYS):
                self.places[value] = self._new(value, "work")
            if value in self.places and value not in known:
                self.writers[value] = list(self._stores(value))
        for value in self.values:
            if value.operation == "carry" and value.space == ROW and value.definition and value not in known:
                self.places[value] = self.places[value.definition]
        self.stores = [store for value in self.values for store in self.writers.get(value, ())] + copies

    def _new(self, value: Value, role: str) -> Place:
        self.buffers.append(Buffer(len(self.buffers), value.space, value.width, role))
        return Place(self.buffers[-1])

    def _in_memory(self, value: Value) -> Iterator[Value]:
        """The operands that `value` cannot compute as it goes."""
        if value.operation in ("product", "outer"):
            for operand in value.operands:
                if value.operation == "product" or not _is_one(operand) or operand is not value.arguments[1]:
                    yield _sliced(operand)[0]
        elif value.operation in ("view", "gather"):
            operand = value.arguments[0]
            moves = value.operation == "gather" and operand.operation in ("view", "gather")
            if not moves and operand.operation not in _FREE and (operand.operation, operand.space) != ("carry", ROW):
                yield operand

    def _put(self, value: Value, place: Place, outer: int = 1, stride: int = 0) -> Iterator[Store]:
        """Make `place` the home of `value` if it can be, and otherwise copy it there."""
        layout = Layout.of(0, (outer, stride), (value.width // outer, 1))
        if layout.is_slice and value not in self.places and value.operation not in (*_FREE, "view", "gather", "carry"):
            self.places[value] = place
        else:
            yield Store(value, place, layout, False)

    def _stores(self, value: Value) -> Iterator[Store]:
        place = self.places[value]
        if value.operation == "join":
            for side in value.arguments:
                yield from self._put(side, place)
        elif value.operation == "concat":
            outer = value.attribute
            for start, piece in spans(value.arguments):
                yield from self._put(piece, place.shifted(start // outer), outer, value.width // outer)
        else:
            yield Store(value, place, Layout.slice(0, value.width), True)

    def filling(self, value: Value) -> list[Store]:
        """The stores that must be done before a value in memory can be read."""
        if value.operation == "carry" and value.definition in self.writers and value.space == ROW:
            value = value.definition
        stores = list(self.writers.get(value, ()))
        if value in self.writers and value.operation in ("concat", "join"):
            copied = {store.value for store in stores}
            homed = [piece for piece in value.arguments if piece not in copied]
            stores += [store for piece in homed for store in self.filling(piece)]
        return stores

    def rows_of(self, operand: Value) -> Place | None:
        """Where an operand of a product or an outer product lies; None for a column of ones."""
        base, column = _sliced(operand)
        return self.places[base].shifted(column) if base in self.places else None


def _is_one(value: Value) -> bool:
    return value.operation == "constant" and value.attribute == 1 and value.width == 1


def _sliced(value: Value) -> tuple[Value, int]:
    """The value that `value` is a run of columns of, and the first of them."""
    if value.operation == "view" and value.attribute.is_slice:
        return value.arguments[0], value.attribute.offset
    return value, 0
