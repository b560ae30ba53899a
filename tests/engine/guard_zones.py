"""Makes a kernel crash or give NaN if it strays outside a tensor, or reads what it has not written."""

import ctypes
import mmap
from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch

from rootward.engine.backends.cpu import memory, runtime


def fenced(floats, at_end=True):
    """NaNs that touch a page which cannot be read or written."""
    page = mmap.PAGESIZE
    size = -(-4 * floats // page) * page
    block = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.float32)
    block[:] = np.nan
    for offset in 0, page + size:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(block.ctypes.data + offset), page, 0) == 0
    start = (page + size) // 4 - floats if at_end else page // 4
    return torch.from_numpy(block[start : start + floats])


@contextmanager
def guard_zones(at_end=True):
    call, build = runtime.Kernel.__call__, runtime.Kernel.__init__

    def remembering(self, plan, target):
        build(self, plan, target)
        self.written = [buffer.role == "result" and buffer.number >= plan.inherited for buffer in plan.tensors]

    def guarded(self, tape, tensors, *rest):
        copies = [fenced(tensor.numel(), at_end).view(tensor.shape) for tensor in tensors]
        for copy, tensor, is_written in zip(copies, tensors, self.written, strict=True):
            if not is_written:
                copy.copy_(tensor.detach())
        kept = call(self, tape, copies, *rest)
        for copy, tensor, is_written in zip(copies, tensors, self.written, strict=True):
            if is_written:
                tensor.copy_(copy)
            else:
                torch.testing.assert_close(copy, tensor, rtol=0, atol=0, equal_nan=True)
        return kept

    with (
        mock.patch.multiple(runtime.Kernel, __init__=remembering, __call__=guarded),
        mock.patch.object(runtime, "_kernels", {}),
        mock.patch.object(memory, "borrow", lambda floats: fenced(floats, at_end)),
    ):
        yield
