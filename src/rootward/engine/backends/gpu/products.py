"""Writes products with weights."""

from __future__ import annotations

from collections.abc import Iterator
from math import nan
from typing import Any

from rootward.engine.backends.gpu import sizes
from rootward.engine.backends.gpu.code import Term
from rootward.engine.backends.gpu.frame import Frame, Index, Rows, below, both, fitted, tiles_in
from rootward.engine.backends.gpu.sizes import SIDE, Tile
from rootward.engine.ir import Value
from rootward.engine.passes.stages import Step
from rootward.engine.passes.storage import Place
from rootward.engine.spaces import Space


def vectors(frame: Frame, place: Place | None, space: Space, vector: Term, groups: int, width: int) -> Term:
    """The start of each numbered vector, where a row holds `groups` of them."""
    assert place is not None
    return frame.at(place, space, vector // groups) + (vector % groups * width if groups > 1 else 0)


def kinds_of(frame: Frame, kind: Value, vector: Index, groups: int) -> Term:
    return frame.load(vectors(frame, frame.storage.rows_of(kind), kind.space, vector.at, groups, 0), vector.live)


class Product:
    def __init__(self, frame: Frame, step: Step) -> None:
        self.frame, self.code, self.step = frame, frame.code, step
        value = step.stores[0].value
        (self.x, self.matrix, *self.kind), self.window = value.arguments, value.attribute
        self.held: dict[Index, dict[Index, Term]] = {}

    def _runs(self, length: int, axis: int) -> list[Index]:
        side = fitted(length, 64, SIDE)
        return [
            below(self.code.arange(side, axis) + number * side, length, side)
            for number in range(tiles_in(length, side))
        ]

    def hold(self) -> None:
        """Load the weights here, to stay on the chip for all the levels that follow."""
        terms = list(zip(self._runs(self.window.depth, -1), self._runs(self.window.depth, -2), strict=True))
        for column in self._runs(self.window.width, -1):
            self.held[column] = {across: self._weights(0, down, column) for across, down in terms}

    def write(self, span: Rows) -> None:
        frame, window = self.frame, self.window
        span = Rows(*(each * window.groups for each in span))
        if self.held:
            self._from_held(span)
        elif frame.alone:
            self._tiled(
                span, sizes.IN_BLOCK._replace(rows=fitted(span.most or sizes.FLAT_BLOCK, sizes.IN_BLOCK.rows, SIDE))
            )
        elif window.depth * window.width <= sizes.LIGHT_WEIGHTS:
            self._tiled(span, sizes.LIGHT)
        else:  # large tiles of few rows would leave most programs idle, and the rest with long sums
            is_deep = window.depth > sizes.SHALLOW.depth
            small, rounds = (sizes.DEEP, sizes.DEEP_ROUNDS) if is_deep else (sizes.SHALLOW, sizes.SHALLOW_ROUNDS)
            tiles = tiles_in(span.stop - span.start, small.rows) * tiles_in(window.width, small.columns)
            middle = self.code.call("tl.where", tiles > frame.programs * rounds, span.start, span.stop)
            self._tiled(span._replace(stop=middle), small)
            self._tiled(span._replace(start=middle), sizes.LARGE)

    def _weights(self, kind: Any, term: Index, column: Index) -> Term:
        (_, rows, columns, _), window = self.matrix.attribute, self.window
        down, across = (column, term) if window.transposed else (term, column)
        corner = self.frame.at(self.frame.storage.places[self.matrix], self.matrix.space, 0) + kind * (rows * columns)
        pointer = corner + (down.at + window.row) * columns + (across.at + window.column)
        return self.frame.load(pointer, term.live, column.live)

    def _factor(self, row: Index, term: Index) -> Term:
        frame, window = self.frame, self.window
        first = vectors(frame, frame.storage.rows_of(self.x), self.step.space, row.at, window.groups, window.depth)
        return frame.load(first + term.at, row.live, term.live)

    def _store(self, row: Index, column: Index, total: Term) -> None:
        step, window = self.step, self.window
        first = vectors(self.frame, step.stores[0].place, step.space, row.at, window.groups, window.width)
        self.frame.store(first + column.at, total, row.live, column.live)

    def _from_held(self, span: Rows) -> None:
        for row, _ in self.frame.tiles(span, 1, SIDE, 1):
            totals = dict.fromkeys(self.held, self.code.full(0, SIDE, fitted(self.window.width, 64, SIDE)))
            for column, weights in self.held.items():
                for term, tile in weights.items():
                    factor = self._factor(row, term)
                    totals[column] = self.code.call("dot", factor, tile, totals[column], repr(self.frame.precision))
            for column, total in totals.items():
                self._store(row, column, total)

    def _tiled(self, span: Rows, tile: Tile) -> None:
        code, window = self.code, self.window
        columns, depth = fitted(window.width, tile.columns, SIDE), fitted(window.depth, tile.depth, SIDE)
        shape, stride = (tile.splits, tile.rows, columns)[tile.splits == 1 :], tile.splits * depth
        for rows, column in self.frame.tiles(span, window.width, tile.rows, columns):
            for kind, row in self._by_kind(rows, column):
                total = code.variable(code.full(0, *shape))
                for taken in code.loop(0, window.depth, stride, sizes.AHEAD):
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
        found = kinds_of(self.frame, self.kind[0], row, self.window.groups)
        self._store(row.where(code.let(f"~{(found >= 0) & (found < count)}")), column, code.full(nan))
        kinds = code.call("tl.where", both(found >= 0, found < count, row.live), found.to("int32"), count)
        for kind in self.frame.each(kinds, count):
            yield kind, row.where(kinds.equals(kind))
