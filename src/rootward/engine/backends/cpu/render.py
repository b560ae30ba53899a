"""Writes a plan as one LLVM function for each stage, for each packed weight and for each weight's gradient."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir

from rootward.engine import spaces
from rootward.engine.backends.cpu.code import FLOAT, INT, Pointer, Term
from rootward.engine.backends.cpu.frame import Frame, stride
from rootward.engine.backends.cpu.library import Library, Operands, padded
from rootward.engine.backends.cpu.loops import Loop
from rootward.engine.backends.cpu.machine import Target
from rootward.engine.ir import Value
from rootward.engine.layout import Window
from rootward.engine.passes.stages import Plan, Stage, Step, cost, inlined
from rootward.engine.passes.storage import Buffer, Place
from rootward.engine.spaces import EDGE, Space

COPYING, PACKING = -2, -1  # the phases before all others. A call on few rows skips the first, and reads in place
_CACHED = 100_000  # floats of a block's rows, or of a stage's weights, that stay in a core's own cache


@dataclass
class Function:
    """What the runtime must know to cut a function's rows into tasks.

    Its rows are those of `space`, or else there are `rows`. `cycles` estimates its cost for each row of each space,
    or in all under None. A task gets at most `block` rows, and should get at least `grain`.
    """

    name: str
    phase: int
    space: Space | None = None
    rows: int = 0
    block: int = 192
    grain: int = 6
    steps: int = 0  # threads may share each of so many steps, where a block would be too small to share out
    direction: int = 0  # of its levels: 1, -1, or 0 without
    cycles: Counter[Space | None] = field(default_factory=Counter)


class Renderer:
    """`scratch` is the floats that each thread needs, and `packed` those of all packed weights."""

    def __init__(self, plan: Plan, target: Target, library: Library) -> None:
        self.plan, self.storage, self.target, self.library = plan, plan.storage, target, library
        self.module, self.functions = ir.Module(), list[Function]()
        self.scratch = self.packed = 0
        self._packs: dict[tuple[Value, Window], int] = {}
        for stage in plan.stages:
            self._stage(stage)
        for matrix, outers in plan.outers.items():
            self._gradient(matrix, outers)
        self.functions.sort(key=lambda function: (function.phase, -function.cycles.total()))

    def _begin(self, phase: int, blocks: dict[Buffer, int] | None = None, **fields: Any) -> tuple[Function, Frame]:
        self.functions.append(function := Function(f"function{len(self.functions)}", phase, **fields))
        return function, Frame(self.module, function.name, self.target, self.storage, blocks or {})

    def _multiplies(self, window: Window) -> int:
        """Cycles for each row, at two vector multiplications a cycle."""
        return window.groups * window.depth * padded(window.width, self.target.lanes) // (2 * self.target.lanes) + 8

    def _stage(self, stage: Stage) -> None:
        written = dict.fromkeys(store.place.buffer for step in stage.steps for store in step.stores)
        windows = [step.stores[0].value.attribute for step in stage.steps if step.operation == "product"]
        widest = max([window.depth * window.groups for window in windows] + [x.width // 2 + 1 for x in written])
        block = min(max(_CACHED // widest // 6 * 6, 12), 192)
        blocks, scratch = {}, 0
        for buffer in written:
            if buffer.role == "block":
                blocks[buffer], scratch = scratch, scratch + padded(block * stride(buffer), 16)
        self.scratch = max(self.scratch, scratch)

        function, frame = self._begin(stage.phase, blocks, space=stage.space, block=block)
        function.direction = stage.recursive * (-1 if self.plan.backward else 1)
        if sum(window.rows * window.columns for window in windows) > _CACHED:
            function.grain, function.steps = min(24, block), len(stage.steps)
        warm = {x for x in written if x.role == "block" or (x.space == stage.space and function.direction >= 0)}
        code, rows = frame.code, frame.stop - frame.start
        part = [frame.start + rows * (frame.share + end) // frame.shares for end in (0, 1)]
        for number, step in enumerate(stage.steps):
            with code.when(frame.step.test("<", 0) | frame.step.test("==", number)):
                # Threads share a product by its columns, so that each reads only its part of the weights.
                start, stop = (frame.start, frame.stop) if step.operation == "product" else part
                if step.space == EDGE:
                    start, stop = (frame.array(spaces.TARGETS + 1)[row] for row in (start, stop))
                if step.operation == "product":
                    self._product(frame, step, start, stop)
                    function.cycles[step.space] += self._multiplies(step.stores[0].value.attribute)
                else:
                    Loop(frame, step, function.direction < 0, warm).write(start, stop)
                    self._count(function, step)
        code.finish(frame.invalid.get())

    def _count(self, function: Function, step: Step) -> None:
        value = step.stores[0].value
        read = value if step.operation == "pointwise" else value.arguments[0]
        vectors = padded(read.width, self.target.lanes) // self.target.lanes
        function.cycles[read.space] += vectors * (cost(inlined(self.storage, step)) // 2 + 4 * len(step.stores)) + 4

    def _rows(self, frame: Frame, place: Place | None, space: Space, start: Any) -> tuple[Any, int]:
        if place is not None:
            return frame.at(place, space, start), stride(place.buffer)
        one = frame.code.array(FLOAT, 1)
        one[0] = 1
        return one, 0

    def _record(
        self, frame: Frame, value: Value, places: list[Place | None], widths: tuple[int, int], start: Any, stop: Term
    ) -> Pointer:
        """The `Operands` of a product or an outer product; a third place holds the kinds."""
        a, b, *kinds = (self._rows(frame, place, value.operands[0].space, start) for place in places)
        record = frame.code.array(INT, len(Operands._fields))
        fields = Operands(
            *a, widths[0], *b, widths[1], stop - start, value.attribute.groups, *(kinds[0] if kinds else (0, 0))
        )
        for number, each in enumerate(fields):
            record[number] = frame.code.integer(each)
        return record

    def _product(self, frame: Frame, step: Step, start: Term, stop: Term) -> None:
        value = step.stores[0].value
        (x, matrix, *kind), window = value.arguments, value.attribute
        places = [self.storage.rows_of(x), step.stores[0].place, *map(self.storage.rows_of, kind)]
        record = self._record(frame, value, places, (window.depth, window.width), start, stop)
        packed, apart = (frame.packs + self._pack(matrix, window._replace(groups=1))).address, frame.code.integer(0)
        kinds, rows, columns, _ = matrix.attribute
        if self._phase(window) == COPYING:
            in_place = frame.first_phase.test("==", PACKING)
            corner = frame.at(self.storage.places[matrix], matrix.space, 0) + (window.row * columns + window.column)
            packed, apart = in_place.choose(corner.address, packed), in_place.choose(columns, apart)
        sharing = frame.share, frame.shares, frame.backwards
        invalid = frame.code.invoke(self.library.product, record, packed, apart, rows * columns, kinds, *sharing)
        frame.invalid.set(frame.invalid.get() | invalid)

    def _phase(self, window: Window) -> int:
        return PACKING if window.transposed or window.width < self.target.lanes else COPYING

    def _pack(self, matrix: Value, window: Window) -> int:
        """The offset of a window among the packed weights. Its function has a row for each kind and panel."""
        if (matrix, window) not in self._packs:
            kinds, rows, columns, _ = matrix.attribute
            panel = self.target.panel
            panels, size = padded(window.width, panel) // panel, padded(window.depth, self.target.lanes) * panel
            function, frame = self._begin(self._phase(window), rows=kinds * panels, grain=1)
            function.cycles[None] = kinds * panels * size // 2
            for number in frame.code.loop(frame.start, frame.stop):
                first = number % panels * panel
                corner = (number // panels * rows + window.row) * columns + window.column
                origin = (
                    frame.at(self.storage.places[matrix], matrix.space, 0)
                    + corner
                    + first * (columns if window.transposed else 1)
                )
                count = (window.width - first).at_most(panel)
                to = frame.packs + (number * size + self.packed)
                frame.code.invoke(self.library.pack, to, origin, columns, window.depth, count, window.transposed)
            frame.code.finish()
            self._packs[matrix, window], self.packed = self.packed, self.packed + kinds * panels * size
        return self._packs[matrix, window]

    def _gradient(self, matrix: Value, outers: list[Value]) -> None:
        """Its function has the matrix's own rows, so no two tasks add to the same number."""
        kinds, rows, columns, _ = matrix.attribute
        block = max(192, kinds // 8)  # each task of a table's gradient scans all the rows
        function, frame = self._begin(2**20, rows=kinds * rows, grain=block, block=block)
        code, out = frame.code, frame.at(Place(self.storage.gradients[matrix]), matrix.space, 0)
        size = (frame.stop - frame.start) * (4 * columns)
        code.call(
            "llvm.memset.p0.i64",
            ir.VoidType(),
            (out + frame.start * columns).raw,
            ir.IntType(8)(0),
            size.raw,
            ir.IntType(1)(0),
        )
        function.cycles[None] = matrix.width // 4
        for outer in outers:
            window, space = outer.attribute, outer.operands[0].space
            places = [self.storage.rows_of(operand) for operand in outer.operands]
            if places[0] is None and places[2:]:
                self._scatter(frame, out, space, window.columns, *places[1:])
                function.cycles[space] += window.columns // 4 + 16
                continue
            record = self._record(frame, outer, places, (window.rows, window.columns), 0, frame.size(space))
            for kind in code.loop(frame.start // rows, (frame.stop - 1) // rows + 1):
                top = kind * rows + window.row
                span = (frame.start - top).at_least(0), (frame.stop - top).at_most(window.rows)
                code.invoke(self.library.outer, record, kind, out + (top * columns + window.column), columns, *span)
            function.cycles[space] += self._multiplies(window) + 2 * kinds + window.columns // 4
        code.finish()

    def _scatter(self, frame: Frame, out: Pointer, space: Space, width: int, *places: Any) -> None:
        """Adds each row to the entry of a table that it was looked up in, if that is among the task's."""
        code, lanes = frame.code, self.target.lanes
        for row in code.loop(0, frame.size(space)):
            gradient, index = (frame.at(place, space, row) for place in places)
            entry = index[0].cast("fptosi", INT)
            with code.when(entry.test(">=", frame.start) & entry.test("<", frame.stop)):
                for column in code.loop(0, width, lanes):
                    total, count = out + (entry * width + column), width - column if width % lanes else None
                    total.store(total.load(lanes, count) + (gradient + column).load(lanes, count), count)
