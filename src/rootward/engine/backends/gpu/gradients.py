"""Writes the gradients of weights, which are sums of outer products over all rows."""

from __future__ import annotations

from rootward.engine.backends.gpu import sizes
from rootward.engine.backends.gpu.code import Term
from rootward.engine.backends.gpu.frame import Frame, Index, Rows, below, both, fitted, tiles_in
from rootward.engine.backends.gpu.memory import PIECE, Pieces
from rootward.engine.backends.gpu.products import kinds_of, vectors
from rootward.engine.backends.gpu.sizes import SIDE, Tile
from rootward.engine.ir import Value
from rootward.engine.passes.storage import Place


class Outer:
    """One term of a gradient. Its rows are cut into pieces, and each piece's sum is kept apart until `add_up`.

    The number of pieces follows from the batch alone, so the order of the additions does too. If the term `leads`,
    it covers the whole matrix, and its first piece is written straight to the gradient.
    """

    def __init__(self, frame: Frame, value: Value, number: int, is_first: bool) -> None:
        self.frame, self.value, self.window = frame, value, value.attribute
        matrix, window = value.arguments[0], value.attribute
        self.space, self.kinds = value.operands[0].space, matrix.attribute.kinds
        self.floats = self.kinds * window.rows * window.columns  # of each piece
        self.leads = int(is_first and self.floats == matrix.width)
        self.is_sum = frame.storage.rows_of(value.operands[0]) is None  # its first factor is 1
        rows, columns, depth, _ = sizes.LARGE_OUTER if window.rows >= 128 else sizes.SMALL_OUTER
        self.tile = Tile(
            1 if self.is_sum else fitted(window.rows, rows, SIDE), fitted(window.columns, columns, SIDE), depth
        )
        self.down, self.across = tiles_in(window.rows, self.tile.rows), tiles_in(window.columns, self.tile.columns)
        most = min(max(128 // (self.kinds * self.down * self.across), 1), 32)
        self.memory = Pieces(self.space, most, self.leads, self.floats)
        self.sums = frame.parameter("sums", number)
        self.pieces = frame.code.call("tl.minimum", frame.size(self.space) // PIECE + 1, most)

    def write(self) -> None:
        frame, code, window, tile = self.frame, self.frame.code, self.window, self.tile
        (a, b, *kind), groups = self.value.operands, window.groups
        count = frame.size(self.space) * groups
        for number in frame.deal(self.pieces * (self.kinds * self.down * self.across)):
            layer = number // (self.down * self.across)
            piece, wanted = layer // self.kinds, layer % self.kinds
            top = number // self.across % self.down * tile.rows
            row = below(top + code.arange(tile.rows, -2), window.rows, tile.rows)
            column = frame.columns(number, window.columns, tile.columns)
            sides = [(a, row, window.rows, -1), (b, column, window.columns, -2)][self.is_sum :]
            total = code.variable(code.full(0, tile.depth if self.is_sum else tile.rows, tile.columns))
            ahead = 0 if self.is_sum or kind else sizes.AHEAD
            for taken in code.loop(piece * tile.depth, count, self.pieces * tile.depth, ahead):
                factors = []
                for x, index, width, axis in sides:
                    vector = Index(at := taken + code.arange(tile.depth, axis), at < count)
                    if kind:
                        vector = vector.where(kinds_of(frame, kind[0], vector, groups).equals(wanted))
                    first = vectors(frame, frame.storage.rows_of(x), self.space, vector.at, groups, width)
                    factors.append(frame.load(first + index.at, vector.live, index.live))
                total.set(
                    total + factors[0] if self.is_sum else code.call("dot", *factors, total, repr(frame.precision))
                )
            whole = code.call("tl.sum", total, 0) if self.is_sum else total
            frame.store(self._at(piece, wanted, row.at, column.at), whole, row.live, column.live)

    def _at(self, piece: Term, kind: Term, row: Term, column: Term) -> Term:
        first = self.sums + (piece - self.leads) * self.floats
        if self.leads:
            first = self.frame.code.call("tl.where", piece > 0, first, _gradient(self.frame, self.value.arguments[0]))
        return first + ((kind * self.window.rows + row) * self.window.columns + column)

    def add_to(self, total: Term, row: Index, column: Index) -> None:
        """`row` counts through all the matrix's kinds."""
        window, rows = self.window, self.value.arguments[0].attribute.rows
        down, across = row.at % rows - window.row, column.at - window.column
        inside = both(row.live, down >= 0, down < window.rows, across >= 0, across < window.columns)
        for piece in self.frame.code.loop(0, self.pieces):
            total.set(total + self.frame.load(self._at(piece, row.at // rows, down, across), inside))


def _gradient(frame: Frame, matrix: Value) -> Term:
    return frame.at(Place(frame.storage.gradients[matrix]), matrix.space, 0)


def add_up(frame: Frame, matrix: Value, outers: list[Outer]) -> None:
    kinds, rows, columns, _ = matrix.attribute
    stop = kinds * rows
    if len(outers) == 1 and outers[0].leads:
        if outers[0].memory.most == 1:
            return
        stop = frame.code.call("tl.where", outers[0].pieces > 1, stop, 0)
    across = fitted(columns, 256)
    shape = fitted(kinds * rows, 1024 // across), across
    for row, column in frame.tiles(Rows(0, stop), columns, *shape):
        total = frame.code.variable(frame.code.full(0, *shape))
        for outer in outers:
            outer.add_to(total, row, column)
        frame.store(_gradient(frame, matrix) + (row.at * columns + column.at), total, row.live, column.live)
