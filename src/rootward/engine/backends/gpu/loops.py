"""Writes the fused loops of a stage, a tile of rows and columns at a time."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf, nan
from typing import Any

from rootward.engine import noise, spaces
from rootward.engine.backends.gpu.code import Term
from rootward.engine.backends.gpu.frame import FIRST, Frame, Index, below, both, fitted
from rootward.engine.backends.gpu.tuning import T
from rootward.engine.ir import Value
from rootward.engine.operations import POINTWISE
from rootward.engine.passes.stages import Step

# How two tiles combine, how one is reduced along an axis, and what changes neither.
_REDUCE = {"sum": (POINTWISE["add"].gpu, "tl.sum", 0.0), "max": (POINTWISE["maximum"].gpu, "largest", -inf)}


class Loop:
    def __init__(self, frame: Frame, step: Step) -> None:
        self.frame, self.code, self.step = frame, frame.code, step
        self.made: dict[tuple[Value, Index, Index], Term] = {}

    def write(self, start: Any, stop: Term) -> None:
        frame, step = self.frame, self.step
        depth = self._depth()
        columns = fitted(step.width, min(T.COLUMNS, T.REDUCED // depth))
        rows = fitted(
            (T.ELEMENTS if depth == 1 else T.REDUCED) // (depth * columns), T.ALONE_ROWS if frame.alone else 64
        )
        for row, column in frame.tiles(start, stop, step.width, rows, columns):
            if step.operation == "pointwise":
                for value in [store.value for store in step.stores if store.home]:
                    self.made[value, row, column] = self._computed(value, row, column)
                tiles = [self._value(store.value, row, column) for store in step.stores]
            else:
                terms = self._origins if step.operation in _REDUCE else self._middles
                tiles = self._reduced(terms(row, column, depth), depth, rows, columns)
            for store, tile in zip(step.stores, tiles, strict=True):
                pointer = frame.at(store.place, step.space, row.at) + store.layout.at(column.at)
                frame.store(pointer, tile, row.live, column.live)

    def _depth(self) -> int:
        """How many terms of a reduction a tile takes at once."""
        operation, attribute = self.step.operation, self.step.stores[0].value.attribute
        if operation == "pointwise":
            return 1
        if operation not in _REDUCE:
            return fitted(attribute[0], max(4, 256 // fitted(self.step.width, 64)))
        # Most nodes have few edges, but a word or a shared subtree may recur thousands of times.
        return T.ALONE_DEPTH if self.frame.alone else T.EDGE_DEPTH if attribute.origin == spaces.EDGE else T.DEPTH

    def _origins(self, row: Index, column: Index, depth: int) -> Iterator[tuple[Index, Index]]:
        """Loops over the origins of a link, until the row with the most has none left."""
        frame, link = self.frame, self.step.stores[0].value.attribute
        destination = frame.row_in(link.destination, self.step.space, row.at)
        low, high = (frame.entry(link.pointer, Index(destination + end, row.live)) for end in (0, 1))
        for taken in self.code.loop(0, self.code.call("tl.max", high - low), depth):
            member = low + (taken + self.code.arange(depth, -3))
            origin = Index(member, member < high)
            yield origin if link.is_target else origin._replace(at=frame.entry(link.members, origin)), column

    def _middles(self, row: Index, column: Index, depth: int) -> Iterator[tuple[Index, Index]]:
        """Loops over the middle of (outer, middle, inner)."""
        middle, inner = self.step.stores[0].value.attribute
        first = column.at // inner * (middle * inner) + column.at % inner
        for taken in self.code.loop(0, middle, depth):
            place = below(taken + self.code.arange(depth, -3), middle, depth)
            yield row, Index(first + place.at * inner, both(column.live, place.live))

    def _reduced(self, terms: Iterator[tuple[Index, Index]], *shape: int) -> list[Term]:
        code, stores = self.code, self.step.stores
        combine, reduce, neutral = _REDUCE[self.step.operation.removeprefix("fold_")]
        nothing = code.full(neutral, *shape)
        totals = [code.variable(nothing) for _ in stores]
        for row, column in terms:
            for total, store in zip(totals, stores, strict=True):
                term = self._value(store.value.arguments[0], row, column)
                total.set(combine.format(total, code.call("tl.where", both(row.live, column.live), term, nothing)))
        return [code.call(reduce, total, 0) for total in totals]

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
                return frame.load(frame.parameter("array", attribute) + row.at, row.live).to("float32")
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
