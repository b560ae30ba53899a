"""Compiles a plan for a device, and gives each call its memory: the tape, then the buffers."""

from __future__ import annotations

import hashlib
import linecache
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor
from triton.compiler import ASTSource

from rootward.engine.backends.gpu import library
from rootward.engine.backends.gpu.frame import stride
from rootward.engine.backends.gpu.render import Renderer
from rootward.engine.backends.gpu.tuning import T
from rootward.engine.passes.stages import Plan

_TYPES = {"array": "*i64", "buffer": "*fp32", "counter": "*i32", "sums": "*fp32"}  # all others are i32
_PIECE = 256  # the fewest rows that are worth a piece of an outer product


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
    # The gradient of a maximum recomputes values and compares them, so every loop must round alike: no fusion.
    options = {"num_warps": T.WARPS, "num_stages": T.STAGES, "enable_fp_fusion": False, "launch_cooperative_grid": True}
    return triton.compile(ASTSource(kernel, types, attrs=aligned), target, options)


@lru_cache(128)
def launcher(source: str, device: torch.device) -> Callable[..., None]:
    """One program for each multiprocessor. A cooperative launch runs them all at once or fails, so it cannot hang."""
    with torch.cuda.device(device):
        launch = build(source)[torch.cuda.get_device_properties(device).multi_processor_count * T.PER_SM, 1, 1]

    def on_device(*arguments: int) -> None:
        with torch.cuda.device(device.index):
            launch(*arguments)

    return on_device


def _padded(size: int) -> int:
    return (size + 127) & -128


class Kernel:
    def __init__(self, plan: Plan, precision: str, device: torch.device) -> None:
        rendered = Renderer(plan, precision)
        self._launch, self._device = launcher(rendered.source, device), device
        self._tensors = [buffer.number for buffer in plan.tensors]
        # For the forward kernel's memory and then for our own: each buffer, where its size is, and a row's bytes.
        self._inherited, self._own = (
            [(x.number, 2 * x.space.slot + 1, 4 * stride(x)) for x in buffers if x.role in ("work", "block")]
            for buffers in (plan.storage.buffers[: plan.inherited], plan.storage.buffers[plan.inherited :])
        )
        self._outers = [(2 * x.space.slot + 1, x.most_pieces, 4 * x.floats) for x in rendered.outers]
        self._needs = {
            kind: [number for each, number in rendered.parameters if each == kind]
            for kind in ("array", "buffer", "counter", "seed", "size")
        }
        self._slots = 1 + max(
            [*self._needs["array"], *self._needs["size"], *(x.space.slot for x in plan.storage.buffers)]
        )

    def __call__(
        self, tape: np.ndarray, tensors: list[Tensor], seed: int, forward: Tensor | None, frozen: dict[Any, Any] | None
    ) -> Tensor:
        directory, needs = tape[: 2 * self._slots].tolist(), self._needs
        length = directory[0]
        end = _padded(8 * length) if forward is None else 0
        offsets = []
        for _, size, row in self._own:
            offsets.append(end)
            end += _padded(directory[size] * row)
        pieces, sums = [], []
        for size, most, piece in self._outers:
            pieces.append(min(-(-directory[size] // _PIECE), most))
            sums.append(end)
            end += _padded(pieces[-1] * piece)
        memory = torch.empty(end // 8, dtype=torch.int64, device=self._device)
        base = memory.data_ptr()
        addresses = {buffer[0]: base + offset for buffer, offset in zip(self._own, offsets, strict=True)}

        if forward is None:
            schedule = base
            staged = torch.empty(length, dtype=torch.int64, device="cpu", pin_memory=memory.is_cuda)
            staged.numpy()[:] = tape[:length]
            memory[:length].copy_(staged, non_blocking=True)
        else:
            schedule = forward.data_ptr()
            address = schedule + _padded(8 * length)
            for number, size, row in self._inherited:
                addresses[number] = address
                address += _padded(directory[size] * row)

        tensors = [x.clone() if x.data_ptr() % 16 else x for x in tensors]  # only a caller's views can be unaligned
        addresses.update(zip(self._tensors, [x.data_ptr() for x in tensors], strict=True))
        self._launch(
            *[schedule + 8 * directory[2 * slot] for slot in needs["array"]],
            *[addresses[number] for number in needs["buffer"]],
            *[schedule + 4 for _ in needs["counter"]],  # the upper half of the tape's length, which is zero
            *pieces,
            *[seed for _ in needs["seed"]],
            *[directory[2 * slot + 1] for slot in needs["size"]],
            *[base + offset for offset in sums],
        )
        return memory
