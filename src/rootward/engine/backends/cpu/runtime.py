"""Compiles a plan for this machine, and calls it."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from time import perf_counter
from typing import Any

import numpy as np
from torch import Tensor

from rootward.engine.backends.cpu import machine, memory, tasks
from rootward.engine.backends.cpu.frame import stride
from rootward.engine.backends.cpu.library import library
from rootward.engine.backends.cpu.render import COPYING, PACKING, Function, Renderer
from rootward.engine.backends.cpu.threads import PARALLEL, THREAD_NUMBER, YIELD, Pace
from rootward.engine.passes.stages import Plan, show
from rootward.engine.spaces import EDGE, ROW, Space

_KEPT = 128  # kernels, for cells that are traced again, copied or loaded
_ROWS, _EDGES = 2 * ROW.slot + 1, 2 * EDGE.slot + 1  # where a tape holds their numbers
FEW = 1024  # rows and edges, up to which a copy of a weight costs more than it saves

_lock = threading.Lock()
_kernels: dict[tuple[machine.Target, str], Kernel] = {}


def _table(columns: int, rows: Iterable[tuple[int, ...]]) -> np.ndarray:
    return np.array(list(rows), np.int64).reshape(-1, columns)


def _slot(space: Space | None) -> int:
    return space.slot if space else 0


class Kernel:
    """Machine code, and the tables from which `tasks.launch` lays out a call."""

    def __init__(self, plan: Plan, target: machine.Target) -> None:
        shared = library(target)
        rendered = Renderer(plan, target, shared)
        self._code, self._pace = machine.Loaded(machine.emit(rendered.module, target), target), Pace()
        self._addresses = shared.work, PARALLEL, THREAD_NUMBER, YIELD
        self._scratch, self._packed = rendered.scratch, rendered.packed

        buffers, functions = plan.storage.buffers, rendered.functions
        own = [buffer for buffer in buffers if buffer.role == "work"]
        costs = [(number, *cost) for number, function in enumerate(functions) for cost in function.cycles.items()]
        self._numbers = np.array([*(buffer.number for buffer in plan.tensors), len(buffers)])
        self._buffers = _table(4, ((x.number, x.space.slot, stride(x), x.number < plan.inherited) for x in own))
        self._functions = _table(8, map(self._row, functions))
        self._costs = _table(3, ((number, _slot(space), cycles) for number, space, cycles in costs))

    def _row(self, f: Function) -> tuple[int, ...]:
        address = self._code.address(f.name)
        return address, f.phase, _slot(f.space), f.rows, f.block, f.grain, f.steps, f.direction

    def __call__(
        self, tape: np.ndarray, tensors: list[Tensor], seed: int, forward: Tensor | None, frozen: dict[Any, Any] | None
    ) -> Tensor:
        threads = Pace.threads(start := perf_counter())
        floats = tasks.measure(tape, self._buffers) + (threads + 1) * self._scratch
        own = memory.borrow(floats + (self._packed if frozen is None else 0))
        address, phase = own.data_ptr(), PACKING if tape.item(_ROWS) + tape.item(_EDGES) <= FEW else COPYING
        packs = address + 4 * floats
        if frozen is not None:
            phase, kept = (PACKING + 1, frozen[self]) if self in frozen else (COPYING, memory.borrow(self._packed))
            packs = kept.data_ptr()
        inherited = 0 if forward is None else forward.data_ptr()
        call = [*self._addresses, threads, seed, phase, packs, self._scratch, address, inherited]
        call += map(Tensor.data_ptr, tensors)
        cycles = tasks.launch(tape, np.array(call), self._numbers, self._buffers, self._functions, self._costs)
        if cycles < 0:
            raise IndexError("a computed index is outside its table")
        if cycles:
            self._pace.record(threads, cycles, start, perf_counter())
        if frozen is not None:
            frozen[self] = kept
        return own


def kernel(plan: Plan) -> Kernel:
    key = machine.host(), show(plan)
    with _lock:
        _kernels[key] = made = _kernels.pop(key, None) or Kernel(plan, key[0])
        if len(_kernels) > _KEPT:
            del _kernels[next(iter(_kernels))]
    return made
