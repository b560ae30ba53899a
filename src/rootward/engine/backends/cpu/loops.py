"""Writes the fused loops of a stage: for each row, vectors along its columns."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from math import gcd, inf
from typing import Any, NamedTuple

from rootward.engine import noise, spaces
from rootward.engine.backends.cpu import functions
from rootward.engine.backends.cpu.code import FLOAT, INT, WORD, Term, Variable
from rootward.engine.backends.cpu.frame import Frame
from rootward.engine.backends.cpu.library import LINE
from rootward.engine.ir import Value
from rootward.engine.layout import Layout
from rootward.engine.operations import POINTWISE
from rootward.engine.passes.stages import Step, cost, inlined
from rootward.engine.passes.storage import Buffer
from rootward.engine.spaces import EDGE, ROW, Space

_AHEAD = 8  # rows; the processor cannot foresee those that come through an index
_REDUCE: dict[str, tuple[Callable[[Term, Term], Term], float]] = {
    "sum": (Term.__add__, 0.0),
    "max": (functions.maximum, -inf),
}


class Span(NamedTuple):
    """`size` columns from `column` on, `stride` apart, in a vector whose length is a power of two."""

    column: Any
    size: int
    stride: int = 1

    @property
    def lanes(self) -> int:
        return 1 << (self.size - 1).bit_length()


def _run(layout: Layout) -> int:
    """How many columns in a row keep one stride; 0 if all do."""
    return layout.axes[-1][0] if len(layout.axes) > 1 else 0


def _written_run(layout: Layout) -> int:
    return _run(layout) if layout.axes[-1][1] == 1 else 1  # vectors are never scattered


class Loop:
    def __init__(self, frame: Frame, step: Step, descending: bool, warm: Container[Buffer]) -> None:
        """Rows go the way that levels do, so that what lies ahead is needed next. `warm` buffers are in the cache."""
        self.frame, self.code, self.step, self.descending, self.warm = frame, frame.code, step, descending, warm
        values = inlined(frame.storage, step)
        self.run = gcd(
            *(_run(x.attribute) for x in values if x.operation == "view"),
            *(_written_run(x.layout) for x in step.stores),
        )
        work = cost(values)  # several registers a value hide latency, until they run out
        self.lanes = frame.target.lanes * (4 if work <= 16 else 2 if work <= 160 else 1)
        self.made: dict[tuple[Value, Term], Term] = {}
        self.ahead: dict[Term, Term] = {}  # for a row, the one that will be read in its place a few turns later

    def write(self, start: Term, stop: Term) -> None:
        operation = self.step.operation
        write = self._pointwise if operation == "pointwise" else self._collect if operation in _REDUCE else self._fold
        for turn in self.code.loop(start, stop):
            self._look_ahead(row := start + stop - 1 - turn if self.descending else turn, self.step.space)
            write(row)

    def _look_ahead(self, row: Term, space: Space) -> None:
        last = self.frame.size(space) - 1
        self.ahead[row] = (row - _AHEAD).at_least(0) if self.descending else (row + _AHEAD).at_most(last)

    def _through(self, slot: int, row: Term) -> Term:
        found = self.frame.array(slot)[row]
        if row in self.ahead:
            self.ahead[found] = self.frame.array(slot)[self.ahead[row]]
        return found

    def _spans(self, width: int, run: int = 0) -> Iterator[Span]:
        """Loops over columns in spans that never cross the end of a run."""
        run = gcd(width, self.run, run)
        whole = run - run % self.lanes
        for base in self.code.loop(0, width, run):
            for column in self.code.loop(0, whole, self.lanes):
                yield Span(base + column, self.lanes)
            if whole < run:
                yield Span(base + whole, run - whole)

    def _operands(self, row: Term, span: Span) -> list[Term]:
        self.made = {}
        return [self._value(store.value.arguments[0], row, span) for store in self.step.stores]

    def _store(self, row: Term, span: Span, vectors: list[Term]) -> None:
        for store, vector in zip(self.step.stores, vectors, strict=True):
            (self.frame.at(store.place, self.step.space, row) + store.layout.at(span.column)).store(vector, span.size)

    def _pointwise(self, row: Term) -> None:
        for span in self._spans(self.step.width):
            self.made = {}
            for value in [store.value for store in self.step.stores if store.home]:
                self.made[value, row] = self._computed(value, row, span)
            self._store(row, span, [self._value(store.value, row, span) for store in self.step.stores])

    def _collect(self, row: Term) -> None:
        """A sum or maximum over the origins of a link."""
        frame, code, link = self.frame, self.code, self.step.stores[0].value.attribute
        combine, neutral = _REDUCE[self.step.operation]
        pointer = frame.array(link.pointer) + frame.row_in(link.destination, self.step.space, row)
        low, high = pointer[0], pointer[1]
        for span in self._spans(self.step.width):
            totals = [Variable(code.floats(neutral, span.lanes)) for _ in self.step.stores]
            for member in code.loop(low, high):
                self._look_ahead(member, link.origin)
                origin = member if link.is_target else self._through(link.members, member)
                for total, vector in zip(totals, self._operands(origin, span), strict=True):
                    total.set(combine(total.get(), vector))
            self._store(row, span, [total.get() for total in totals])

    def _fold(self, row: Term) -> None:
        """A sum or maximum over the middle of (outer, middle, inner)."""
        code, (middle, inner) = self.code, self.step.stores[0].value.attribute
        combine, neutral = _REDUCE[self.step.operation.removeprefix("fold_")]
        if inner > 1:
            for span in self._spans(self.step.width, inner):
                totals = [Variable(code.floats(neutral, span.lanes)) for _ in self.step.stores]
                first = span.column // inner * (middle * inner) + span.column % inner
                for offset in code.loop(0, middle * inner, inner):
                    for total, vector in zip(
                        totals, self._operands(row, span._replace(column=first + offset)), strict=True
                    ):
                        total.set(combine(total.get(), vector))
                self._store(row, span, [total.get() for total in totals])
            return
        lanes = Span(0, min(self.lanes, gcd(middle, self.run))).lanes
        for outer in code.loop(0, self.step.width):
            totals = [Variable(code.floats(neutral, lanes)) for _ in self.step.stores]
            for span in self._spans(middle):
                for total, vector in zip(
                    totals, self._operands(row, span._replace(column=outer * middle + span.column)), strict=True
                ):
                    filled = vector.shuffled(
                        [lane if lane < span.size else span.lanes for lane in range(lanes)], vector.like(neutral)
                    )
                    total.set(combine(total.get(), filled))
            vectors = [total.get() for total in totals]
            while (half := vectors[0].lanes // 2) > 0:
                vectors = [combine(x.shuffled(range(half)), x.shuffled(range(half, 2 * half))) for x in vectors]
            self._store(row, Span(outer, 1), vectors)

    def _value(self, value: Value, row: Term, span: Span) -> Term:
        if (key := (value, row)) not in self.made:
            self.made[key] = self._read(value, row, span)
        return self.made[key]

    def _read(self, value: Value, row: Term, span: Span) -> Term:
        if (place := self.frame.storage.places.get(value)) is None:
            return self._computed(value, row, span)
        if row in self.ahead and span.stride == 1 and place.buffer not in self.warm:
            for column in range(0, span.size - LINE // 2, LINE):
                (self.frame.at(place, value.space, self.ahead[row]) + span.column + column).prefetch()
        return (self.frame.at(place, value.space, row) + span.column).load(span.lanes, span.size, span.stride)

    def _scalar(self, value: Value, row: Term) -> Term:
        outer, self.made = self.made, {}
        scalar, self.made = self._read(value, row, Span(0, 1)).first(), outer
        return scalar

    def _computed(self, value: Value, row: Term, span: Span) -> Term:
        frame, code, arguments = self.frame, self.code, value.arguments
        match value.operation:
            case "constant":
                return code.floats(value.attribute, span.lanes)
            case "index":
                return frame.array(value.attribute)[row].cast("sitofp", FLOAT).spread(span.lanes)
            case "broadcast":
                return self._read(arguments[0], code.integer(0), span)
            case "view":
                return self._read(
                    arguments[0], row, Span(value.attribute.at(span.column), span.size, value.attribute.axes[-1][1])
                )
            case "gather":
                return self._read(arguments[0], self._through(value.attribute.slot, row), span)
            case "carry":
                assert value.definition and value.space != ROW
                return self._value(value.definition, row, span)
            case "pick":
                pointer = frame.array(spaces.TARGETS + 1) + row
                present = (pointer[0] + value.attribute).test("<", pointer[1])
                edge = present.choose(pointer[0] + value.attribute, pointer[0])  # a branch has at least one
                self._look_ahead(edge, EDGE)
                return present.choose(self._value(arguments[0], edge, span), 0)
            case "lookup":
                index = self._scalar(arguments[1], row)
                valid = index.test(">=", 0) & index.test("<", arguments[0].attribute.kinds)
                frame.invalid.set(valid.choose(frame.invalid.get(), 1))
                start = valid.choose(index, 0).cast("fptosi", INT) * value.width
                return self._read(arguments[0], code.integer(0), span._replace(column=start + span.column))
            case "noise":
                node, slot = (self._scalar(argument, row).cast("fptosi", INT) for argument in arguments)
                seed, node, first = (
                    x.cast("trunc", WORD).spread(span.lanes)
                    for x in (frame.seed, node, slot * value.width + span.column)
                )
                return (
                    noise.bits(seed, value.attribute, node, first + code.iota(WORD, span.lanes)).cast("sitofp", FLOAT)
                    * noise.SCALE
                )
        return POINTWISE[value.operation].cpu(functions, *(self._value(argument, row, span) for argument in arguments))
