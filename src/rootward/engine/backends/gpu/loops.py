"""Writes the fused loops of a stage, a tile of rows and columns at a time."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf, nan
from typing import Any

from rootward.engine import noise, spaces
from rootward.engine.backends.gpu import sizes
from rootward.engine.backends.gpu.code import Term
from rootward.engine.backends.gpu.frame import FIRST, Frame, Index, Rows, below, both, fitted, tiles_in
from rootward.engine.ir import Value
from rootward.engine.operations import POINTWISE
from rootward.engine.passes.stages import Step, cost, inlined

# How two tiles combine, how one is reduced along an axis, and what changes neither.
_REDUCE = {"sum": (POINTWISE["add"].gpu, "tl.sum", 0.0), "max": (POINTWISE["maximum"].gpu, "largest", -inf)}


class Loop:
    def __init__(self, frame: Frame, step: Step) -> None:
        self.frame, self.code, self.step = frame, frame.code, step
        self.made: dict[tuple[Value, Index, Index], Term] = {}
        self.attribute = step.stores[0].value.attribute
        self.is_cheap = cost(inlined(frame.storage, step)) + 2 * len(step.stores) <= 16

    def write(self, span: Rows) -> None:
        operation = self.step.operation
        (self._pointwise if operation == "pointwise" else self._collect if operation in _REDUCE else self._fold)(span)

    def _shape(self, span: Rows, elements: int) -> tuple[int, int]:
        columns = fitted(self.step.width, sizes.COLUMNS)
        most = min(span.most, sizes.LEVEL_ROWS) if self.frame.in_recursion else span.most
        return fitted(elements // columns, most or 128), columns

    def _store(self, row: Index, column: Index, tiles: list[Term]) -> None:
        for store, tile in zip(self.step.stores, tiles, strict=True):
            pointer = self.frame.at(store.place, self.step.space, row.at) + store.layout.at(column.at)
            self.frame.store(pointer, tile, row.live, column.live)

    def _pointwise(self, span: Rows) -> None:
        step = self.step
        elements = sizes.CHEAP_ELEMENTS if self.is_cheap and not self.frame.in_recursion else sizes.ELEMENTS
        for row, column in self.frame.tiles(span, step.width, *self._shape(span, elements)):
            self.made = {}
            for value in [store.value for store in step.stores if store.home]:
                self.made[value, row, column] = self._computed(value, row, column)
            self._store(row, column, [self._value(store.value, row, column) for store in step.stores])

    def _fold(self, span: Rows) -> None:
        """A sum or maximum over the middle of (outer, middle, inner)."""
        (middle, inner), width = self.attribute, self.step.width
        depth = fitted(middle, max(4, 256 // fitted(width, sizes.COLUMNS)))
        rows, columns = self._shape(span, 2 * sizes.ELEMENTS // depth)
        for row, column in self.frame.tiles(span, width, rows, columns):
            first = column.at // inner * (middle * inner) + column.at % inner
            totals = self._totals(depth, rows, columns)
            for taken in self.code.loop(0, middle, depth):
                place = below(taken + self.code.arange(depth, -3), middle, depth)
                self._add(totals, row, Index(first + place.at * inner, both(column.live, place.live)))
            self._store(row, column, [self.code.call(self._rule[1], total, 0) for total in totals])

    def _collect(self, span: Rows) -> None:
        """A sum or maximum over the origins of a link, for a tile of rows at once.

        Most rows have a few origins, but a word or a shared subtree may have thousands. Such a hub gets its own tile.
        """
        frame, code = self.frame, self.code
        rows, columns = self._shape(span, sizes.ELEMENTS)
        for first, step, column in self._spread(span, rows, columns):
            row = Index(at := first + code.arange(rows, -2) * step, at < span.stop)
            low, high = self._bounds(row)
            row = row.where(high - low <= sizes.FEW_ORIGINS)
            # Every warp holds all of this copy, so reducing it needs no shared memory.
            lane = code.let(f"tl.arange(0, {max(rows, 32)})")
            probe = Index(at := first + lane * step, (at < span.stop) & (lane < rows))
            counts = code.let("{1} - {0}".format(*self._bounds(probe)))
            most = code.call("tl.max", counts)

            totals = self._totals(rows, columns)
            for taken in code.loop(0, code.call("tl.minimum", most, sizes.FEW_ORIGINS), sizes.ORIGINS_A_TURN):
                for member in [low + taken + more for more in range(sizes.ORIGINS_A_TURN)]:
                    self._add(totals, self._origin(Index(member, both(row.live, member < high))), column)
            self._store(row, column, totals)

            with code.block(f"if {most} > {sizes.FEW_ORIGINS}"):
                for hub in frame.each(
                    code.call("tl.where", counts > sizes.FEW_ORIGINS, probe.at, span.stop), span.stop
                ):
                    self._hub(hub, column, columns)

    def _spread(self, span: Rows, rows: int, columns: int) -> Iterator[tuple[Any, Any, Index]]:
        """Loops over tiles: the first row, the step to the next, and the columns."""
        frame, width = self.frame, self.step.width
        if frame.alone or self.attribute.is_target:
            yield from ((first, 1, column) for first, column in frame.corners(span, width, rows, columns))
            return
        # Hubs tend to come first, so neighbours go to different tiles, and every program gets one if it can.
        count, across = span.stop - span.start, tiles_in(width, columns)
        busy = self.code.call("tl.minimum", count, frame.programs // across)
        down = self.code.call("tl.maximum", tiles_in(count, rows), busy)
        for tile in frame.deal(down * across):
            yield span.start + tile // across, down, frame.columns(tile, width, columns)

    def _hub(self, row: Term, column: Index, columns: int) -> None:
        low, high = self._bounds(Index(row))
        depth = min(sizes.CHEAP_ELEMENTS // (1 if self.is_cheap else 2) // columns, 128)
        totals = self._totals(depth, columns)
        for taken in self.code.loop(low, high, depth):
            member = taken + self.code.arange(depth, -2)
            self._add(totals, self._origin(Index(member, member < high)), column)
        self._store(Index(row), column, [self.code.let(f"{self._rule[1]}({total}, 0)[None, :]") for total in totals])

    def _bounds(self, row: Index) -> list[Term]:
        """Where a row's origins start and stop among the link's members."""
        at = self.frame.row_in(self.attribute.destination, self.step.space, row.at)
        return [self.frame.entry(self.attribute.pointer, Index(at + end, row.live)) for end in (0, 1)]

    def _origin(self, member: Index) -> Index:
        link = self.attribute
        return member if link.is_target else member._replace(at=self.frame.entry(link.members, member))

    @property
    def _rule(self) -> tuple[str, str, float]:
        return _REDUCE[self.step.operation.removeprefix("fold_")]

    def _totals(self, *shape: int) -> list[Term]:
        return [self.code.variable(self.code.full(self._rule[2], *shape)) for _ in self.step.stores]

    def _add(self, totals: list[Term], row: Index, column: Index) -> None:
        self.made, (combine, _, neutral) = {}, self._rule
        for total, store in zip(totals, self.step.stores, strict=True):
            term = self._value(store.value.arguments[0], row, column)
            term = self.code.call("tl.where", both(row.live, column.live), term, self.code.full(neutral))
            total.set(combine.format(total, term))

    def _value(self, value: Value, row: Index, column: Index) -> Term:
        if (key := (value, row, column)) not in self.made:
            if (place := self.frame.storage.places.get(value)) is None:
                self.made[key] = self._computed(value, row, column)
            else:
                pointer = self.frame.at(place, value.space, row.at) + column.at
                self.made[key] = self.frame.load(pointer, row.live, column.live)
        return self.made[key]

    def _computed(self, value: Value, row: Index, column: Index) -> Term:
        frame, code, arguments, attribute = self.frame, self.code, value.arguments, value.attribute
        match value.operation:
            case "constant":
                return code.full(attribute)
            case "index":
                return frame.load(frame.parameter("numbers", attribute) + row.at, row.live)
            case "broadcast":
                return self._value(arguments[0], FIRST, column)
            case "view":
                is_repeated = not any(step for _, step in attribute.axes)
                shown = Index(attribute.offset) if is_repeated else column._replace(at=attribute.at(column.at))
                return self._value(arguments[0], row, shown)
            case "gather":
                return self._value(arguments[0], row._replace(at=frame.entry(attribute.slot, row)), column)
            case "carry":
                assert value.definition and value.space != spaces.ROW
                return self._value(value.definition, row, column)
            case "pick":
                low, high = (frame.entry(spaces.TARGETS + 1, row._replace(at=row.at + end)) for end in (0, 1))
                edge = Index(low + attribute, low + attribute < high)
                return code.call("tl.where", edge.live, self._value(arguments[0], edge, column), 0.0)
            case "lookup":
                index = self._value(arguments[1], row, FIRST)
                valid = (index >= 0) & (index < arguments[0].attribute.kinds)
                entry = Index(index.to("int64") * value.width + column.at, both(valid, row.live, column.live))
                return code.call("tl.where", valid, self._value(arguments[0], FIRST, entry), code.full(nan))
            case "noise":
                node, slot = (self._value(argument, row, FIRST).to("uint32") for argument in arguments)
                element = (slot * value.width + column.at).to("uint32")
                bits = noise.bits(frame.parameter("seed").to("uint32"), attribute, node, element)
                return bits.to("float32") * noise.SCALE
        return code.let(POINTWISE[value.operation].gpu.format(*(self._value(x, row, column) for x in arguments)))
