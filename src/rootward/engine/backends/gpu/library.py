# mypy: allow-untyped-defs, allow-incomplete-defs
"""The Triton functions that generated kernels call."""

import triton
import triton.language as tl

_LOG2_E = tl.constexpr(1.4426950408889634)

# Triton's own atomics would share each poll's answer with every thread, through shared memory.
_ARRIVE_AND_WAIT = tl.constexpr("""{
    .reg .pred skip;
    .reg .b32 seen;
    mov.u32 seen, %tid.x;
    setp.ne.u32 skip, seen, 0;
    @skip bra done;
    red.release.gpu.global.add.u32 [$1], $2;
poll:
    ld.acquire.gpu.global.u32 seen, [$1];
    xor.b32 seen, seen, $3;
    setp.ge.s32 skip, seen, 0;
    @skip bra poll;
done:
    not.b32 $0, $3;
}""")


@triton.jit
def barrier(counter, sign):
    """Waits for every program, and makes their stores visible. All must be running at once.

    One round adds 2**31 in all, so the last arrival flips the counter's `sign`. Returns the new one.
    """
    tl.debug_barrier()
    share = tl.where(tl.program_id(0) == 0, 2**31 - 1 - (tl.num_programs(0) - 2), 1)
    sign = tl.inline_asm_elementwise(
        _ARRIVE_AND_WAIT, "=r,l,r,r", [counter.to(tl.int64), share, sign], tl.int32, False, 1
    )
    tl.debug_barrier()
    return sign


@triton.jit
def reciprocal(x):
    """One instruction, where a division takes seven for the sake of subnormal numbers."""
    return tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)


@triton.jit
def _remainder(x):
    """The bits that TF32 drops."""
    return x - (x.to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)


@triton.jit
def dot(a, b, total, PRECISION: tl.constexpr):
    if PRECISION == "float32":
        # Three TF32 products, as in Triton's "tf32x3" but with a third of its arithmetic. An infinity leaves NaN as its
        # remainder. Tensor cores round towards zero, so the long sum is kept out of them.
        small = tl.dot(a, _remainder(b), tl.dot(_remainder(a), b, input_precision="tf32"), "tf32")
        total += tl.dot(a, b, tl.where(small == small, small, 0.0), "tf32")
    elif PRECISION == "bfloat16":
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
def sigmoid(x):
    return reciprocal(1 + tl.exp2(x * -_LOG2_E))


@triton.jit
def tanh(x):
    """Taylor's series near zero, where the difference would cancel."""
    square = x * x
    series = tl.fma(x * square, tl.fma(square, tl.fma(square, -17 / 315, 2 / 15), -1 / 3), x)
    return tl.where(square < 0.04, series, tl.fma(reciprocal(1 + tl.exp2(x * (2 * _LOG2_E))), -2.0, 1.0))


@triton.jit
def log1p(x):
    u = x + 1  # the last factor undoes its rounding
    return tl.where((u == 1) | (u == float("inf")), x, tl.log(u) * tl.div_rn(x, u - 1))


@triton.jit
def power(x, exponent):
    size = tl.where(exponent == 0, 1.0, tl.exp(exponent * tl.log(tl.abs(x))))
    whole, even = tl.floor(exponent) == exponent, tl.floor(exponent * 0.5) == exponent * 0.5
    return tl.where((x < 0) & ~even, tl.where(whole, -size, float("nan")), size)
