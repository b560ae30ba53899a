"""Elementary functions on vectors, to about float32 rounding. NaN and infinity behave as in PyTorch."""

from collections.abc import Sequence
from math import e, factorial, inf, log2, nan, pi, sqrt

from rootward.engine.backends.cpu.code import FLOAT, WORD, Term

_LOG2_HIGH, _LOG2_LOW = 0.693359375, -2.12194440e-4  # ln 2; the first has few bits, so its multiples are exact
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.times_plus(x, coefficient)
    return total


def maximum(a: Term, b: Term) -> Term:
    return b.test("==", b).choose(a.at_least(b), b)


def exp(x: Term) -> Term:
    """2**n * exp(r) with |r| <= ln(2) / 2. The power is 2**(n - 1) * 2, so that n = 128 can still be finite."""
    x = x.at_most(89.0).at_least(-87.5)
    shifted = x.times_plus(log2(e), _ROUNDER)
    n = shifted - _ROUNDER
    r = n.times_plus(-_LOG2_LOW, n.times_plus(-_LOG2_HIGH, x))
    half_power = (shifted.cast("bitcast", WORD) + 126 << 23).cast("bitcast", FLOAT)
    return _polynomial(r, [2 / factorial(k) for k in range(7)]) * half_power


def log(x: Term) -> Term:
    """n ln(2) + ln(m) with m within a factor sqrt(2) of 1, and ln(m) = 2 artanh((m - 1) / (m + 1))."""
    bits = x.cast("bitcast", WORD) + (0x3F800000 - 0x3F3504F3)
    n = ((bits >> 23) - 127).cast("sitofp", FLOAT)
    m = ((bits & 0x7FFFFF) + 0x3F3504F3).cast("bitcast", FLOAT)
    s = (m - 1) / (m + 1)
    result = n.times_plus(_LOG2_HIGH, n.times_plus(_LOG2_LOW, s * _polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])))
    return x.test(">", 0).choose(x.test("==", inf).choose(x, result), x.test("==", 0).choose(x.like(-inf), nan))


def log1p(x: Term) -> Term:
    u = x + 1  # the last factor undoes its rounding
    return (u.test("==", 1) | u.test("==", inf)).choose(x, log(u) * (x / (u - 1)))


def tanh(x: Term) -> Term:
    """A rational fit on [-9, 9]."""
    x = x.at_most(9.0).at_least(-9.0)
    top = _polynomial(x * x, [1.0, 0.133839801, 3.49899593e-3, 2.06612604e-5, 1.34198194e-8])
    bottom = _polynomial(x * x, [1.0, 0.467173016, 2.58902058e-2, 3.29103814e-4, 7.80472822e-7])
    return (x * top / bottom).at_most(1.0).at_least(-1.0)


def sigmoid(x: Term) -> Term:
    return 1 / (1 + exp(-x))  # not by tanh, which would round the lower tail to zero


def erf(x: Term) -> Term:
    """Taylor's series near zero, and formula 7.1.26 of Abramowitz and Stegun elsewhere."""
    size = x.intrinsic("fabs")
    t = 1 / size.times_plus(0.3275911, 1)
    tail = _polynomial(t, [0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]) * exp(-(x * x))
    series = x * _polynomial(x * x, [2 / sqrt(pi) * (-1) ** k / factorial(k) / (2 * k + 1) for k in range(6)])
    return size.test("<", 0.5).choose(series, (1 - tail).intrinsic("copysign", x))


def power(x: Term, exponent: Term) -> Term:
    size = exponent.test("==", 0).choose(1.0, exp(exponent * log(x.intrinsic("fabs"))))
    whole, even = (each.test("==", each.intrinsic("floor")) for each in (exponent, exponent * 0.5))
    return x.test("<", 0).choose(even.choose(size, whole.choose(-size, nan)), size)
