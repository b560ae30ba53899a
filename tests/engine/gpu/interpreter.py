"""Runs generated kernels on the CPU, in Triton's interpreter, with several programs.

The interpreter itself runs each program to its end, which no barrier would survive. Here programs are threads that
take turns, the last first, and each runs until its next barrier. So a missing barrier reads memory not yet written.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.runtime import interpreter

from rootward.engine.backends.gpu import library, runtime

PROGRAMS = 3
_NUMPY = {"i32": np.int32}


@cache
def _rewritten(function):
    if function is library.reciprocal.fn:  # the interpreter runs no assembly
        return lambda x: 1 / x
    return interpreter.InterpretedFunction(function).rewrite()


def _argument(kind, number):
    dtype = tl.str_to_ty(kind, None)
    return tl.tensor(interpreter.TensorHandle(np.array([number], _NUMPY.get(kind, np.uint64)), dtype), dtype)


def _dot(builder, a, b, total, precision, _):
    """The interpreter's own ignores the precision. Tensor cores drop the last 13 bits of each factor."""
    assert precision.name == "TF32"
    a, b = ((x.data.view(np.int32) & -8192).view(np.float32) for x in (a, b))
    return interpreter.TensorHandle(a @ b + total.data, total.dtype.scalar)


def _in_turns(kernel, arguments):
    builder, turns = interpreter.interpreter_builder, [threading.Semaphore(0) for _ in range(PROGRAMS)]
    barriers = [0] * PROGRAMS
    builder.set_grid_dim(PROGRAMS, 1, 1)

    def program(number):
        def resume():
            assert turns[number].acquire(timeout=600), "the programs did not meet the same barriers"
            builder.set_grid_idx(number, 0, 0)

        def barrier(counter, sign):
            barriers[number] += 1
            turns[number - 1].release()
            resume()
            return sign

        resume()
        try:
            with np.errstate(all="ignore"):
                FunctionType(kernel.__code__, kernel.__globals__ | {"barrier": barrier})(*arguments)
        finally:
            turns[number - 1].release()

    turns[-1].release()
    with ThreadPoolExecutor(PROGRAMS) as pool:
        list(pool.map(program, reversed(range(PROGRAMS))))
    assert len(set(barriers)) == 1


def launcher(source, device):
    """Stands in for `runtime.launcher`."""
    kernel = runtime.function(source)

    def launch(*numbers):
        scope = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
        try:
            with pytest.MonkeyPatch.context() as patch:
                # TRITON_INTERPRET would do this for the whole process, and other tests compile.
                patch.setattr(triton.JITFunction, "__call__", lambda self, *a, **k: _rewritten(self.fn)(*a, **k))
                patch.setattr(tl.tensor, "__index__", lambda self: self.handle.data.item())  # for NumPy 2.4
                patch.setattr(interpreter.InterpreterBuilder, "create_dot", _dot)
                patch.setattr(
                    interpreter.interpreter_builder, "options", interpreter.InterpreterOptions(sanitize_overflow=False)
                )
                kinds = runtime.signature(kernel).values()
                _in_turns(kernel.fn, [_argument(*pair) for pair in zip(kinds, numbers, strict=True)])
        finally:
            scope.restore()

    return launch
