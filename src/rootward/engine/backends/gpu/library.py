# mypy: allow-untyped-defs
"""The Triton functions that generated kernels call."""

import triton
import triton.language as tl


@triton.jit
def barrier(counter):
    """Waits for every program, and makes their stores visible. All must be running at once.

    One round adds 2**31 in all, so the last arrival flips the sign and leaves the other bits zero for the next.
    """
    tl.debug_barrier()
    share = tl.where(tl.program_id(0) == 0, 2**31 - 1 - (tl.num_programs(0) - 2), 1)
    before = tl.atomic_add(counter, share, sem="release")
    while (tl.atomic_add(counter, 0, sem="acquire") ^ before) >= 0:
        pass
    tl.debug_barrier()


@triton.jit
def dot(a, b, total, PRECISION: tl.constexpr):
    if PRECISION == "bfloat16":
        total = tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16), total)
    elif PRECISION == "float16":
        total = tl.dot(a.to(tl.float16), b.to(tl.float16), total)
    else:
        total = tl.dot(a, b, total, input_precision=PRECISION)
    return total


@triton.jit
def largest(x, AXIS: tl.constexpr):
    """`tl.max` skips NaN, and PyTorch does not."""
    return tl.max(x, AXIS) + tl.sum(tl.where(x == x, 0.0, x), AXIS)


@triton.jit
def tanh(x):
    """Taylor's series near zero, where the quotient would cancel."""
    decay, square = tl.exp(-2 * tl.abs(x)), x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 - square * (17 / 315)))
    return tl.where(square < 0.04, series, tl.where(x < 0, decay - 1, 1 - decay) / (1 + decay))


@triton.jit
def log1p(x):
    u = x + 1  # the last factor undoes its rounding
    return tl.where((u == 1) | (u == float("inf")), x, tl.log(u) * tl.div_rn(x, u - 1))


@triton.jit
def power(x, exponent):
    size = tl.where(exponent == 0, 1.0, tl.exp(exponent * tl.log(tl.abs(x))))
    whole, even = tl.floor(exponent) == exponent, tl.floor(exponent * 0.5) == exponent * 0.5
    return tl.where((x < 0) & ~even, tl.where(whole, -size, float("nan")), size)
