"""Compiles a plan for this machine, and gives each call its memory and threads."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward.engine.backends.cpu import machine, tasks
from rootward.engine.backends.cpu.frame import stride
from rootward.engine.backends.cpu.library import library
from rootward.engine.backends.cpu.render import PACKING, Renderer
from rootward.engine.passes.stages import Plan, show

_KERNELS = 128  # kept for cells that are traced again, copied or loaded
_POOLED = range(2**18, 2**27)  # floats. Less is cheap to get anew, and more is too much to sit on

_lock = threading.Lock()
_kernels: dict[tuple[machine.Target, str], Kernel] = {}
_pool: deque[np.ndarray] = deque(maxlen=8)


def _symbol(name: str) -> int:
    """A function that PyTorch is linked to, or 0. Using its own OpenMP threads keeps two pools from fighting."""
    return ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), name, None), ctypes.c_void_p).value or 0


_PARALLEL, _YIELD = _symbol("GOMP_parallel"), _symbol("sched_yield")


def _memory(floats: int) -> Tensor:
    """Fresh pages cost a fault each, so large blocks return to a pool when their tensor is freed."""
    if floats not in _POOLED:
        return torch.empty(floats, dtype=torch.float32, device="cpu")
    with _lock:
        for _ in range(len(_pool)):
            if floats <= len(block := _pool.popleft()) <= 4 * floats:
                break
            _pool.append(block)
        else:
            block = np.empty(floats * 5 // 4 + 16, np.float32)  # NumPy asks for huge pages
            block = block[-block.ctypes.data % 64 // 4 :]
    lent = block[:floats]
    weakref.finalize(lent, _pool.append, block)
    return torch.from_numpy(lent)


class Kernel:
    def __init__(self, plan: Plan, target: machine.Target) -> None:
        shared = library(target)
        rendered = Renderer(plan, target, shared)
        self._engine = machine.load(rendered.module, target)
        self._work, self._scratch, self._packed = shared.work, rendered.scratch, rendered.packed

        def table(rows: list[Any], columns: int) -> np.ndarray:
            return np.array(rows, np.int64).reshape(-1, columns)

        address, buffers = self._engine.get_function_address, plan.storage.buffers
        self._buffers = table(
            [(x.number, x.space.slot, stride(x), x.number < plan.inherited) for x in buffers if x.role == "work"], 4
        )
        self._tables = (
            np.array([*(buffer.number for buffer in plan.tensors), len(buffers)]),
            self._buffers,
            table(
                [
                    (
                        address(f.name),
                        f.phase,
                        f.space.slot if f.space else 0,
                        f.rows,
                        f.block,
                        f.grain,
                        f.steps,
                        f.direction,
                    )
                    for f in rendered.functions
                ],
                8,
            ),
            table(
                [
                    (number, space.slot if space else 0, cycles)
                    for number, f in enumerate(rendered.functions)
                    for space, cycles in f.cycles.items()
                ],
                3,
            ),
        )

    def __call__(
        self, tape: np.ndarray, tensors: list[Tensor], seed: int, forward: Tensor | None, frozen: dict[Any, Any] | None
    ) -> Tensor:
        threads = torch.get_num_threads()
        floats = tasks.measure(tape, self._buffers) + (threads + 1) * self._scratch
        memory = _memory(floats + (self._packed if frozen is None else 0))
        address, phase = memory.data_ptr(), PACKING
        packs = address + 4 * floats
        if frozen is not None:
            phase += self in frozen
            kept = frozen.get(self) if phase > PACKING else _memory(self._packed)
            packs = kept.data_ptr()
        call = [self._work, _PARALLEL, _YIELD, threads, seed, phase, packs, self._scratch, address]
        call.append(0 if forward is None else forward.data_ptr())
        tasks.launch(tape, np.array(call + [tensor.data_ptr() for tensor in tensors]), *self._tables)
        if frozen is not None:
            frozen[self] = kept
        return memory


def kernel(plan: Plan) -> Kernel:
    key = machine.host(), show(plan)
    with _lock:
        _kernels[key] = made = _kernels.pop(key, None) or Kernel(plan, key[0])
        if len(_kernels) > _KERNELS:
            del _kernels[next(iter(_kernels))]
    return made
