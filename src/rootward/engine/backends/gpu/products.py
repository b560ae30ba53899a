"""Writes products with weights, and the outer products that are the weights' gradients."""

from __future__ import annotations

from collections.abc import Iterator
from math import nan
from typing import Any, NamedTuple

from rootward.engine.backends.gpu.code import Term
from rootward.engine.backends.gpu.frame import Frame, Index, below, both, fitted, tiles_in
from rootward.engine.backends.gpu.tuning import T
from rootward.engine.ir import Value
from rootward.engine.passes.stages import Step
from rootward.engine.passes.storage import Place
from rootward.engine.spaces import Space

SIDE = 16  # the shortest side of a tile that tensor cores take


class Tile(NamedTuple):
    """Each of `splits` warps takes its own run of `depth` terms."""

    rows: int
    columns: int
    depth: int
    splits: int = 1


def _vectors(frame: Frame, place: Place | None, space: Space, vector: Term, groups: int, width: int) -> Term:
    """The start of each numbered vector, where a row holds `groups` of them."""
    assert place is not None
    return frame.at(place, space, vector // groups) + (vector % groups * width if groups > 1 else 0)


def _kinds(frame: Frame, kind: Value, vector: Index, groups: int) -> Term:
    return frame.load(_vectors(frame, frame.storage.rows_of(kind), kind.space, vector.at, groups, 0), vector.live)


class Product:
    def __init__(self, frame: Frame, step: Step) -> None:
        self.frame, self.code, self.step = frame, frame.code, step
        value = step.stores[0].value
        (self.x, self.matrix, *self.kind), self.window = value.arguments, value.attribute
        self.held: dict[Index, dict[Index, Term]] = {}

    @property
    def floats(self) -> int:
        """What `hold` would take."""
        is_fixed = not self.kind and self.window.groups == 1
        (across, columns), (down, depth) = map(self._cut, (self.window.width, self.window.depth))
        return across * columns * down * depth if is_fixed else 2**31

    @staticmethod
    def _cut(length: int) -> tuple[int, int]:
        side = fitted(length, 64, SIDE)
        return tiles_in(length, side), side

    def _runs(self, length: int, axis: int) -> list[Index]:
        count, side = self._cut(length)
        return [below(self.code.arange(side, axis) + number * side, length, side) for number in range(count)]

    def hold(self) -> None:
        """Load the weights here, to stay on the chip for all the levels that follow."""
        terms = list(zip(self._runs(self.window.depth, -1), self._runs(self.window.depth, -2), strict=True))
        for column in self._runs(self.window.width, -1):
            self.held[column] = {across: self._weights(0, down, column) for across, down in terms}

    def write(self, start: Any, stop: Term) -> None:
        frame, window = self.frame, self.window
        start, stop = start * window.groups, stop * window.groups
        if self.held:
            self._from_held(start, stop)
        elif frame.alone:
            self._tiled(start, stop, Tile(*T.MID))
        elif window.depth <= T.SHALLOW:
            self._tiled(start, stop, Tile(*T.LARGE))
        else:  # few rows would leave most programs idle, and the rest with long sums
            small = Tile(*T.SMALL)
            tiles = tiles_in(stop - start, small.rows) * tiles_in(window.width, small.columns)
            middle = self.code.call("tl.where", tiles > frame.programs * T.FEW, start, stop)
            self._tiled(start, middle, small)
            self._tiled(middle, stop, Tile(*T.LARGE))

    def _weights(self, kind: Any, term: Index, column: Index) -> Term:
        (_, rows, columns, _), window = self.matrix.attribute, self.window
        down, across = (column, term) if window.transposed else (term, column)
        corner = self.frame.at(self.frame.storage.places[self.matrix], self.matrix.space, 0) + kind * (rows * columns)
        pointer = corner + (down.at + window.row) * columns + (across.at + window.column)
        return self.frame.load(pointer, term.live, column.live)

    def _factor(self, row: Index, term: Index) -> Term:
        frame, window = self.frame, self.window
        first = _vectors(frame, frame.storage.rows_of(self.x), self.step.space, row.at, window.groups, window.depth)
        return frame.load(first + term.at, row.live, term.live)

    def _store(self, row: Index, column: Index, total: Term) -> None:
        step, window = self.step, self.window
        first = _vectors(self.frame, step.stores[0].place, step.space, row.at, window.groups, window.width)
        self.frame.store(first + column.at, total, row.live, column.live)

    def _from_held(self, start: Any, stop: Term) -> None:
        for row, _ in self.frame.tiles(start, stop, 1, SIDE, 1):
            totals = dict.fromkeys(self.held, self.code.full(0, SIDE, self._cut(self.window.width)[1]))
            for column, weights in self.held.items():
                for term, tile in weights.items():
                    factor = self._factor(row, term)
                    totals[column] = self.code.call("dot", factor, tile, totals[column], repr(self.frame.precision))
            for column, total in totals.items():
                self._store(row, column, total)

    def _tiled(self, start: Any, stop: Term, tile: Tile) -> None:
        code, window = self.code, self.window
        columns, depth = fitted(window.width, tile.columns, SIDE), fitted(window.depth, tile.depth, SIDE)
        shape, stride = (tile.splits, tile.rows, columns)[tile.splits == 1 :], tile.splits * depth
        for rows, column in self.frame.tiles(start, stop, window.width, tile.rows, columns):
            for kind, row in self._by_kind(rows, column):
                total = code.variable(code.full(0, *shape))
                for taken in code.loop(0, window.depth, stride):
                    first = taken + (code.arange(tile.splits, -3) * depth if tile.splits > 1 else 0)
                    across, down = (below(first + code.arange(depth, axis), window.depth, stride) for axis in (-1, -2))
                    factors = self._factor(row, across), self._weights(kind, down, column)
                    total.set(code.call("dot", *factors, total, repr(self.frame.precision)))
                self._store(row, column, code.call("tl.sum", total, 0) if tile.splits > 1 else total)

    def _by_kind(self, row: Index, column: Index) -> Iterator[tuple[Any, Index]]:
        """Loops over the matrices that the tile's rows pick. A row whose kind does not exist gets NaN."""
        if not self.kind:
            yield 0, row
            return
        code, count = self.code, self.matrix.attribute.kinds
        found = _kinds(self.frame, self.kind[0], row, self.window.groups)
        self._store(row.where(code.let(f"~{(found >= 0) & (found < count)}")), column, code.full(nan))
        kinds = code.call("tl.where", both(found >= 0, found < count, row.live), found.to("int32"), count)
        kind = code.variable(f"tl.min({kinds})")
        with code.block(f"while {kind} < {count}"):
            yield kind, row.where(kinds.equals(kind))
            kind.set(f"tl.min(tl.where({kinds} > {kind}, {kinds}, {count}))")


class Outer:
    """One term of a gradient. Its rows are cut into pieces, and each piece's sum is kept apart until `add_up`.

    The number of pieces follows from the batch alone, so the order of the additions does too.
    """

    def __init__(self, frame: Frame, value: Value, number: int) -> None:
        self.frame, self.value, self.window = frame, value, value.attribute
        self.space, self.kinds = value.operands[0].space, value.arguments[0].attribute.kinds
        self.is_sum = frame.storage.rows_of(value.operands[0]) is None  # its first factor is 1
        rows = 1 if self.is_sum else fitted(self.window.rows, T.OUTER[0], SIDE)
        self.tile = Tile(rows, fitted(self.window.columns, T.OUTER[1], SIDE), 64 if self.is_sum else T.OUTER[2])
        self.down, self.across = tiles_in(self.window.rows, rows), tiles_in(self.window.columns, self.tile.columns)
        self.floats = self.kinds * self.window.rows * self.window.columns  # of each piece
        self.most_pieces = min(max(128 // (self.kinds * self.down * self.across), 1), 32)
        self.sums, self.pieces = frame.parameter("sums", number), frame.parameter("pieces", number)

    def write(self) -> None:
        frame, code, window, tile = self.frame, self.frame.code, self.window, self.tile
        (a, b, *kind), groups = self.value.operands, window.groups
        vectors = frame.size(self.space) * groups
        for number in frame.deal(self.pieces * (self.kinds * self.down * self.across)):
            layer = number // (self.down * self.across)  # a piece and a kind
            top, left = number // self.across % self.down * tile.rows, number % self.across * tile.columns
            row = below(top + code.arange(tile.rows, -2), window.rows, tile.rows)
            column = below(left + code.arange(tile.columns, -1), window.columns, tile.columns)
            total = code.variable(code.full(0, tile.depth if self.is_sum else tile.rows, tile.columns))
            for taken in code.loop(layer // self.kinds * tile.depth, vectors, self.pieces * tile.depth):
                factors = []
                for x, index, width, axis in [(a, row, window.rows, -1), (b, column, window.columns, -2)][
                    self.is_sum :
                ]:
                    vector = Index(at := taken + code.arange(tile.depth, axis), at < vectors)
                    if kind:
                        vector = vector.where(_kinds(frame, kind[0], vector, groups).equals(layer % self.kinds))
                    first = _vectors(frame, frame.storage.rows_of(x), self.space, vector.at, groups, width)
                    factors.append(frame.load(first + index.at, vector.live, index.live))
                total.set(
                    total + factors[0] if self.is_sum else code.call("dot", *factors, total, repr(frame.precision))
                )
            whole = code.call("tl.sum", total, 0) if self.is_sum else total
            frame.store(self._at(layer, row.at, column.at), whole, row.live, column.live)

    def _at(self, layer: Term, row: Term, column: Term) -> Term:
        return self.sums + (layer * self.window.rows + row) * self.window.columns + column

    def add_to(self, total: Term, row: Index, column: Index) -> None:
        """`row` counts through all the matrix's kinds."""
        window, rows = self.window, self.value.arguments[0].attribute.rows
        down, across = row.at % rows - window.row, column.at - window.column
        inside = both(row.live, down >= 0, down < window.rows, across >= 0, across < window.columns)
        for piece in self.frame.code.loop(0, self.pieces):
            total.set(total + self.frame.load(self._at(piece * self.kinds + row.at // rows, down, across), inside))


def add_up(frame: Frame, matrix: Value, outers: list[Outer]) -> None:
    kinds, rows, columns, _ = matrix.attribute
    across = fitted(columns, 256)
    shape = fitted(kinds * rows, 2048 // across), across
    for row, column in frame.tiles(0, kinds * rows, columns, *shape):
        total = frame.code.variable(frame.code.full(0, *shape))
        for outer in outers:
            outer.add_to(total, row, column)
        first = frame.at(Place(frame.storage.gradients[matrix]), matrix.space, 0)
        frame.store(first + row.at * columns + column.at, total, row.live, column.live)
