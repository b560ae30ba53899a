"""Compiles a plan for a device, and launches it."""

from __future__ import annotations

import hashlib
import linecache
import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor
from triton.compiler import ASTSource

from rootward.engine.backends.gpu import library, sizes
from rootward.engine.backends.gpu.memory import Memory
from rootward.engine.backends.gpu.render import Renderer
from rootward.engine.passes.stages import Plan

_TYPES = {"array": "*i32", "counter": "*i32", "buffer": "*fp32", "numbers": "*fp32", "sums": "*fp32"}  # others are i32


def function(source: str) -> Any:
    """Triton reads a function's text through `linecache`, so it needs no file."""
    name, scope = f"<kernel {hashlib.sha256(source.encode()).hexdigest()[:12]}>", dict(vars(library))
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope)
    return triton.jit(scope["kernel"])


def signature(kernel: Any) -> dict[str, str]:
    return {name: _TYPES.get(name.rstrip("0123456789"), "i32") for name in kernel.arg_names}


def build(source: str, target: Any = None) -> Any:
    """Machine code, which Triton keeps on disk. No size is compiled in, so one kernel serves every batch."""
    types = signature(kernel := function(source))
    aligned = {(place,): [["tt.divisibility", 16]] for place, kind in enumerate(types.values()) if kind == "*fp32"}
    options = {
        "num_warps": sizes.WARPS,
        "num_stages": 1,  # loads run ahead only where a loop asks, never across a barrier
        "sanitize_overflow": False,
        "enable_fp_fusion": False,  # the gradient of a maximum recomputes values, so all loops must round alike
        "launch_cooperative_grid": True,
    }
    return triton.compile(ASTSource(kernel, types, attrs=aligned), target, options)


def limits(device: torch.device) -> tuple[int, int]:
    """The programs that can run at once, and the bytes of shared memory that each may have."""
    properties = triton.runtime.driver.active.utils.get_device_properties(device.index)
    return properties["multiprocessor_count"], properties["max_shared_mem"]


@lru_cache(128)
def launcher(source: str, device: torch.device) -> Callable[..., None]:
    """One program for each multiprocessor. A cooperative launch runs them all at once or fails, so it cannot hang."""
    with torch.cuda.device(device):
        launch = build(source)[limits(device)[0], 1, 1]

    def on_device(*arguments: int) -> None:
        if torch.cuda.current_device() == device.index:
            return launch(*arguments)
        with torch.cuda.device(device):
            launch(*arguments)

    return on_device


class Kernel:
    def __init__(self, plan: Plan, precision: str, device: torch.device) -> None:
        programs, shared = limits(device)
        rendered = Renderer(plan, precision, shared)
        self._launch, self._device = launcher(rendered.source, device), device
        self._own = Memory(plan, programs, [outer.memory for outer in rendered.outers])
        self._inherited = Memory(plan.forward, programs) if plan.forward else None
        slots = [slot for kind, slot in rendered.parameters if kind == "size"]
        self._sizes = 2 * np.array(slots, np.int64) + 1
        keys = [("counter", 0), ("seed", 0), *(("size", slot) for slot in slots), *self._own.keys]
        keys += [*(self._inherited.keys if self._inherited else ()), *(("buffer", x.number) for x in plan.tensors)]
        self._order = [keys.index(key) for key in rendered.parameters]
        self._last: tuple[weakref.ref[np.ndarray], dict[Any, Tensor]] | None = None

    def __call__(
        self, tape: np.ndarray, tensors: list[Tensor], seed: int, forward: Tensor | None, frozen: dict[Any, Any] | None
    ) -> Tensor:
        starts, copied, total = self._own.starts(tape)
        memory = torch.empty(total, dtype=torch.int32, device=self._device)
        first = memory.data_ptr()
        addresses = [first + 4 * start for start in starts.tolist()]
        if forward is None:
            self._upload(tape, starts, memory[:copied])
        elif self._inherited:
            first = forward.data_ptr()
            addresses += [first + 4 * start for start in self._inherited.starts(tape)[0].tolist()]
        tensors = [x.clone() if x.data_ptr() % 16 else x for x in tensors]  # only a caller's views can be unaligned
        known = [first, seed, *tape[self._sizes].tolist(), *addresses, *map(Tensor.data_ptr, tensors)]
        self._launch(*[known[place] for place in self._order])
        return memory

    def _upload(self, tape: np.ndarray, starts: np.ndarray, words: Tensor) -> None:
        """A tape that comes twice in a row, as in the steps of `iterate`, stays on the device while it lives."""
        last, kept, stream = self._last, None, None
        if last and last[0]() is tape:
            kept, stream = last[1], torch.cuda.current_stream(words.device) if words.is_cuda else None
            if stream in kept:
                words.copy_(kept[stream])
                return
        else:
            copies: dict[Any, Tensor] = {}
            self._last = weakref.ref(tape, lambda _: copies.clear()), copies
        staged = torch.empty(len(words), dtype=torch.int32, device="cpu", pin_memory=words.is_cuda)
        self._own.fill(staged.numpy(), tape, starts)
        words.copy_(staged, non_blocking=True)
        if kept is not None:
            kept[stream] = words.clone()
