"""Writes a plan as one persistent Triton kernel, with one program on each multiprocessor.

Steps that do not read each other make a *wave*. The programs share out a wave's tiles and then wait for each other.
In a light stage, a program takes a block of rows through all the steps alone, and keeps the recursion's weights on its
multiprocessor. Programs then wait once a level; not at all while levels are one block wide, or if each has a part.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, zip_longest

from rootward.engine import spaces
from rootward.engine.backends.gpu import sizes
from rootward.engine.backends.gpu.blocks import is_light, weights
from rootward.engine.backends.gpu.code import Term
from rootward.engine.backends.gpu.frame import Frame, Index, Rows, tiles_in
from rootward.engine.backends.gpu.gradients import Outer, add_up
from rootward.engine.backends.gpu.loops import Loop
from rootward.engine.backends.gpu.memory import BOUNDS, PARTS
from rootward.engine.backends.gpu.products import Product
from rootward.engine.passes.stages import CARRIED, Plan, Stage, Step, reads
from rootward.engine.passes.storage import Store

Wave = list[Loop | Product]


class Renderer:
    """`source` defines the function `kernel`, which takes `parameters` and may use `shared` bytes of shared memory."""

    def __init__(self, plan: Plan, precision: str, shared: int) -> None:
        self.plan, self.frame, self.shared = plan, Frame(plan.storage, precision), shared
        self.outers: list[Outer] = []
        self._is_due = False
        for _, group in groupby(plan.stages, lambda stage: stage.phase):
            stages = list(group)
            for _ in zip_longest(*(self._flat(stage) for stage in stages if not stage.recursive)):
                self._is_due = True
            for stage in stages:
                if stage.recursive:
                    self._recursion(stage)
        if plan.outers:
            self._gradients()
        self.parameters = sorted(self.frame.parameters)
        names = ", ".join(self.frame.parameters[key].name for key in self.parameters)
        self.source = "\n".join([f"def kernel({names}):", *self.frame.code.lines, ""])

    def _wait(self) -> None:
        """Once after each round of work."""
        if self._is_due:
            self.frame.wait()
        self._is_due = False

    def _waves(self, stage: Stage) -> list[Wave]:
        storage, waves, written = self.plan.storage, list[Wave](), set[Store]()
        for step in stage.steps:
            read = [x for store in step.stores for x, far in reads(storage, store.value, store.home) if far != CARRIED]
            if not waves or any(not written.isdisjoint(storage.filling(value)) for value in read):
                waves.append([])
                written.clear()
            waves[-1].append((Product if step.operation == "product" else Loop)(self.frame, step))
            written.update(step.stores)
        return waves

    def _write(self, wave: Wave, span: Rows) -> None:
        for writer in wave:
            self.frame.code.line(f"# {_title(writer.step)}")
            if writer.step.space == spaces.EDGE:
                writer.write(self._entries(spaces.TARGETS + 1, span.start, span.stop))
            else:
                writer.write(span)

    def _entries(self, slot: int, start: Term, stop: Term) -> Rows:
        return Rows(self.frame.entry(slot, Index(start)), self.frame.entry(slot, Index(stop)))

    def _block(self, waves: list[Wave], first: Term, stop: Term, rows: int) -> None:
        self.frame.alone = True
        for wave in waves:
            self._write(wave, Rows(first, self.frame.code.call("tl.minimum", first + rows, stop), rows))
            self.frame.wait()
        self.frame.alone = False

    def _flat(self, stage: Stage) -> Iterator[None]:
        """Writes a stage outside the recursion, and yields wherever programs must wait for each other."""
        waves, size = self._waves(stage), self.frame.size(stage.space)
        has_hubs = any(x.operation in ("sum", "max") and not x.stores[0].value.attribute.is_target for x in stage.steps)
        if len(waves) > 1 and is_light(stage) and not has_hubs:
            self._wait()
            for block in self.frame.deal(tiles_in(size, sizes.FLAT_BLOCK)):
                self._block(waves, block * sizes.FLAT_BLOCK, size, sizes.FLAT_BLOCK)
            yield
        else:
            for wave in waves:
                self._wait()
                self._write(wave, Rows(0, size))
                yield

    def _recursion(self, stage: Stage) -> None:
        frame, waves = self.frame, self._waves(stage)
        if is_light(stage):
            if weights(stage) <= self.shared // 8 - 2048:  # each is kept as two floats
                for product in [writer for wave in waves for writer in wave if isinstance(writer, Product)]:
                    product.hold()
            self._in_blocks(waves)
        else:
            for _, span in self._levels():
                frame.origin = span.start
                for wave in waves:
                    frame.wait()
                    self._write(wave, span)
        frame.origin, self._is_due = 0, True

    def _levels(self) -> Iterator[tuple[Term, Rows]]:
        count = self.frame.parameter("size", spaces.LEVELS) - 1
        for turn in self.frame.code.loop(0, count):
            level = count - 1 - turn if self.plan.backward else turn
            yield level, self._entries(spaces.LEVELS, level, level + 1)

    def _in_blocks(self, waves: list[Wave]) -> None:
        """Each program takes the blocks of its own part or, if the batch is not split, its share of each level's."""
        frame, code, header = self.frame, self.frame.code, self.frame.parameter("counter")
        parts, was_wide = frame.load(header + PARTS), code.variable(frame.programs > 0)
        is_split, slot = parts > 0, frame.program * sizes.LEVEL_BLOCK
        for level, span in self._levels():
            own = header + BOUNDS + level * (parts + 1) + frame.program
            low, high = (frame.load(own + end, frame.program < parts) for end in (0, 1))
            start, stop, step = (
                code.call("tl.where", is_split, *pair)
                for pair in (
                    (low, span.start + slot),
                    (high, span.stop),
                    (sizes.LEVEL_BLOCK, frame.programs * sizes.LEVEL_BLOCK),
                )
            )
            is_wide = (span.stop - span.start > sizes.LEVEL_BLOCK) & parts.equals(0)
            with code.block(f"if {is_wide} | {was_wide}"):
                frame.wait()
            was_wide.set(is_wide)
            for first in code.loop(start, stop, step):
                frame.origin = first - slot
                self._block(waves, first, stop, sizes.LEVEL_BLOCK)

    def _gradients(self) -> None:
        self._wait()
        terms = [(value, value is group[0]) for group in self.plan.outers.values() for value in group]
        self.outers = [Outer(self.frame, value, number, is_first) for number, (value, is_first) in enumerate(terms)]
        for outer in sorted(self.outers, key=lambda outer: -outer.floats):
            outer.write()
        self.frame.wait()
        for matrix, group in self.plan.outers.items():
            add_up(self.frame, matrix, [outer for outer in self.outers if outer.value in group])


def _title(step: Step) -> str:
    return f"{step.operation} on {step.space.name}[{step.width}]"
