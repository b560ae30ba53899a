"""Writes a plan as one persistent Triton kernel, with one program on each multiprocessor.

Steps that do not read each other make a *wave*. The programs share out a wave's tiles and then wait for each other.
Where the recursion's weights fit on one multiprocessor, each program keeps them there and takes blocks of a level
through all the steps alone. Programs then wait once a level, and not at all while levels are one block wide.
"""

from __future__ import annotations

from itertools import groupby, zip_longest
from typing import Any

from rootward.engine import spaces
from rootward.engine.backends.gpu.code import Term
from rootward.engine.backends.gpu.frame import Frame, Index
from rootward.engine.backends.gpu.loops import Loop
from rootward.engine.backends.gpu.products import SIDE, Outer, Product, add_up
from rootward.engine.backends.gpu.tuning import T
from rootward.engine.passes.stages import CARRIED, Plan, Stage, Step, reads
from rootward.engine.passes.storage import Store

Writer = Loop | Product


class Renderer:
    """`source` defines the function `kernel`, which takes `parameters`."""

    def __init__(self, plan: Plan, precision: str) -> None:
        self.plan, self.frame = plan, Frame(plan.storage, T.PRECISION or precision)
        self.outers: list[Outer] = []
        self._is_first = True
        for _, group in groupby(plan.stages, lambda stage: stage.phase):
            stages = list(group)
            flat = [[(stage, wave) for wave in self._waves(stage)] for stage in stages if not stage.recursive]
            for waves in zip_longest(*flat):
                self._wait()
                for stage, wave in filter(None, waves):
                    self._write(wave, 0, self.frame.size(stage.space))
            for stage in stages:
                if stage.recursive:
                    self._levels(stage)
        if plan.outers:
            self._gradients()
        self.parameters = sorted(self.frame.parameters)
        names = ", ".join(self.frame.parameters[key].name for key in self.parameters)
        self.source = "\n".join([f"def kernel({names}):", *self.frame.code.lines, ""])

    def _wait(self) -> None:
        if not self._is_first:
            self.frame.wait()
        self._is_first = False

    def _waves(self, stage: Stage) -> list[list[Writer]]:
        storage, waves, written = self.plan.storage, list[list[Writer]](), set[Store]()
        for step in stage.steps:
            read = [x for store in step.stores for x, far in reads(storage, store.value, store.home) if far != CARRIED]
            if not waves or any(not written.isdisjoint(storage.filling(value)) for value in read):
                waves.append([])
                written.clear()
            waves[-1].append((Product if step.operation == "product" else Loop)(self.frame, step))
            written.update(step.stores)
        return waves

    def _write(self, wave: list[Writer], start: Any, stop: Term) -> None:
        for writer in wave:
            self.frame.code.line(f"# {_title(writer.step)}")
            if writer.step.space == spaces.EDGE:
                writer.write(*(self.frame.entry(spaces.TARGETS + 1, Index(row)) for row in (start, stop)))
            else:
                writer.write(start, stop)

    def _levels(self, stage: Stage) -> None:
        frame, code, waves = self.frame, self.frame.code, self._waves(stage)
        products = [writer for wave in waves for writer in wave if isinstance(writer, Product)]
        floats = sum(product.floats for product in products)
        in_blocks = floats <= T.ALONE and max(step.width for step in stage.steps) <= 512
        for product in products if in_blocks and floats <= T.RESIDENT else ():
            product.hold()
        count, was_wide = frame.parameter("size", spaces.LEVELS) - 1, code.variable(frame.programs > 0)
        for turn in code.loop(0, count):
            level = count - 1 - turn if self.plan.backward else turn
            start, stop = (frame.entry(spaces.LEVELS, Index(level + end)) for end in (0, 1))
            if in_blocks:
                is_wide = stop - start > SIDE
                with code.block(f"if {is_wide} | {was_wide}"):
                    frame.wait()
                was_wide.set(is_wide)
                frame.alone = True
                for first in code.loop(start + frame.program * SIDE, stop, frame.programs * SIDE):
                    for wave in waves:
                        self._write(wave, first, code.call("tl.minimum", first + SIDE, stop))
                        frame.wait()
                frame.alone = False
            else:
                for wave in waves:
                    frame.wait()
                    self._write(wave, start, stop)
        frame.restart()
        self._is_first = False

    def _gradients(self) -> None:
        self._wait()
        terms = [value for group in self.plan.outers.values() for value in group]
        self.outers = [Outer(self.frame, value, number) for number, value in enumerate(terms)]
        for outer in self.outers:
            outer.write()
        self._wait()
        for matrix, group in self.plan.outers.items():
            add_up(self.frame, matrix, [outer for outer in self.outers if outer.value in group])


def _title(step: Step) -> str:
    return f"{step.operation} on {step.space.name}[{step.width}]"
