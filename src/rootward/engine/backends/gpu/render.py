"""Writes a plan as one persistent Triton kernel, with one program on each multiprocessor.

Steps that do not read each other make a *wave*. The programs share out a wave's tiles and then wait for each other.
Where the recursion's weights fit on one multiprocessor, each program keeps them there and takes blocks of a level
through all the steps alone. Programs then wait once a level, and not at all while levels are one block wide.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, zip_longest

from rootward.engine import spaces
from rootward.engine.backends.gpu.frame import Frame, Index, Rows, tiles_in
from rootward.engine.backends.gpu.gradients import Outer, add_up
from rootward.engine.backends.gpu.loops import Loop
from rootward.engine.backends.gpu.products import SIDE, Product
from rootward.engine.backends.gpu.tuning import T
from rootward.engine.passes.stages import CARRIED, Plan, Stage, Step, reads
from rootward.engine.passes.storage import Store

Wave = list[Loop | Product]


class Renderer:
    """`source` defines the function `kernel`, which takes `parameters`."""

    def __init__(self, plan: Plan, precision: str) -> None:
        self.plan, self.frame = plan, Frame(plan.storage, T.PRECISION or precision)
        self.outers: list[Outer] = []
        self._is_due = False
        for _, group in groupby(plan.stages, lambda stage: stage.phase):
            stages = list(group)
            for _ in zip_longest(*(self._flat(stage) for stage in stages if not stage.recursive)):
                self._is_due = True
            for stage in stages:
                if stage.recursive:
                    self._levels(stage)
        if plan.outers:
            self._gradients()
        self.frame.stamp()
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
            self.frame.titles[-1] += "L " * bool(self.frame.level) + _title(writer.step) + "; "
            if writer.step.space == spaces.EDGE:
                writer.write(Rows(*(self.frame.entry(spaces.TARGETS + 1, Index(row)) for row in span[:2])))
            else:
                writer.write(span)

    def _in_blocks(self, waves: list[Wave], span: Rows, rows: int) -> None:
        frame = self.frame
        for block in frame.deal(tiles_in(span.stop - span.start, rows)):
            first, frame.alone = span.start + block * rows, True
            for wave in waves:
                self._write(wave, Rows(first, frame.code.call("tl.minimum", first + rows, span.stop), rows))
                frame.wait()
            frame.alone = False

    def _flat(self, stage: Stage) -> Iterator[None]:
        """Writes a stage outside the recursion, and yields wherever programs must wait for each other."""
        waves, span = self._waves(stage), Rows(0, self.frame.size(stage.space))
        has_hubs = any(x.operation in ("sum", "max") and not x.stores[0].value.attribute.is_target for x in stage.steps)
        if T.FLAT and len(waves) > 1 and _is_light(waves, 20000) and not has_hubs:
            self._wait()
            yield self._in_blocks(waves, span, T.FLAT)
        else:
            for wave in waves:
                self._wait()
                yield self._write(wave, span)

    def _levels(self, stage: Stage) -> None:
        frame, code, waves = self.frame, self.frame.code, self._waves(stage)
        if _is_light(waves, T.RESIDENT):
            for product in _products(waves):
                product.hold()
        frame.restart()
        count, was_wide = frame.parameter("size", spaces.LEVELS) - 1, code.variable(frame.programs > 0)
        for turn in code.loop(0, count):
            level = count - 1 - turn if self.plan.backward else turn
            span = Rows(*(frame.entry(spaces.LEVELS, Index(level + end)) for end in (0, 1)))
            frame.level = span.start
            if _is_light(waves, T.ALONE):
                is_wide = span.stop - span.start > SIDE
                with code.block(f"if {is_wide} | {was_wide}"):
                    frame.wait()
                was_wide.set(is_wide)
                self._in_blocks(waves, span, SIDE)
            else:
                for wave in waves:
                    frame.wait()
                    self._write(wave, span)
        frame.level = 0
        frame.restart()
        self._is_due = True

    def _gradients(self) -> None:
        self._wait()
        terms = [(value, value is group[0]) for group in self.plan.outers.values() for value in group]
        self.outers = [Outer(self.frame, value, number, is_first) for number, (value, is_first) in enumerate(terms)]
        for outer in sorted(self.outers, key=lambda outer: -outer.floats):
            outer.write()
        self.frame.titles[-1] += "outers"
        self.frame.wait()
        for matrix, group in self.plan.outers.items():
            add_up(self.frame, matrix, [outer for outer in self.outers if outer.value in group])


def _products(waves: list[Wave]) -> list[Product]:
    return [writer for wave in waves for writer in wave if isinstance(writer, Product)]


def _is_light(waves: list[Wave], most: int) -> bool:
    """Whether one program can take a block of rows through them in about the time of a barrier or two."""
    steps = [writer.step for wave in waves for writer in wave]
    widths = [x.stores[0].value.arguments[0].width if x.operation.startswith("fold") else x.width for x in steps]
    return sum(product.floats for product in _products(waves)) <= most and max(widths) <= 512


def _title(step: Step) -> str:
    return f"{step.operation} on {step.space.name}[{step.width}]"
