"""The table of pointwise operations: for each, its derivative and its spelling in every backend."""

from collections.abc import Callable
from math import pi, sqrt
from typing import Any, NamedTuple

import torch


class Operation(NamedTuple):
    """One row of the table.

    `derivative(f, g, y, *arguments)` gives the gradient of each argument, or None, from the gradient `g` of the
    result `y`; `f.NAME(...)` builds any operation of this table. `cpu(m, *arguments)` writes vector code, where `m`
    is the module `backends.cpu.functions`. `gpu` is a Triton expression. In kernels, true is 1 and false is 0.
    """

    eager: Callable[..., torch.Tensor]
    derivative: Callable[..., tuple[Any, ...]] | None
    cpu: Callable[..., Any]
    gpu: str
    cost: int = 1  # in vector instructions, roughly

    @property
    def arity(self) -> int:
        return self.cpu.__code__.co_argcount - 1


def _maximum_derivative(f: Any, g: Any, y: Any, a: Any, b: Any) -> tuple[Any, ...]:
    shared = f.where(f.equal(a, b), f.multiply(g, 0.5), g)  # PyTorch splits a tie
    return f.where(f.less(a, y), 0, shared), f.where(f.less(b, y), 0, shared)


def _power_derivative(f: Any, g: Any, y: Any, a: Any, b: Any) -> tuple[Any, ...]:
    by_base = f.where(f.equal(b, 0), 0, f.multiply(b, f.power(a, f.subtract(b, 1))))
    return f.multiply(g, by_base), f.multiply(g, f.where(f.equal(a, 0), 0, f.multiply(y, f.log(a))))


# fmt: off
POINTWISE: dict[str, Operation] = {
    "add": Operation(
        torch.add, lambda f, g, y, a, b: (g, g),
        lambda m, a, b: a + b, "{0} + {1}"),
    "subtract": Operation(
        torch.sub, lambda f, g, y, a, b: (g, f.negative(g)),
        lambda m, a, b: a - b, "{0} - {1}"),
    "multiply": Operation(
        torch.mul, lambda f, g, y, a, b: (f.multiply(g, b), f.multiply(g, a)),
        lambda m, a, b: a * b, "{0} * {1}"),
    "divide": Operation(
        torch.div, lambda f, g, y, a, b: (f.divide(g, b), f.negative(f.multiply(f.divide(g, b), y))),
        lambda m, a, b: a / b, "{0} / {1}", 6),
    "negative": Operation(
        torch.neg, lambda f, g, y, a: (f.negative(g),),
        lambda m, a: -a, "-{0}"),
    "abs": Operation(
        torch.abs, lambda f, g, y, a: (f.multiply(g, f.subtract(f.less(0, a), f.less(a, 0))),),
        lambda m, a: a.intrinsic("fabs"), "tl.abs({0})"),
    "maximum": Operation(
        torch.maximum, _maximum_derivative,
        lambda m, a, b: m.maximum(a, b), "tl.maximum({0}, {1}, tl.PropagateNan.ALL)", 3),
    "relu": Operation(  # a row of its own, so that its gradient needs only its result
        torch.relu, lambda f, g, y, a: (f.where(f.equal(y, 0), 0, g),),
        lambda m, a: a.test("<", 0).choose(a.like(0), a), "tl.where({0} < 0, 0.0, {0})", 2),
    "floor": Operation(
        torch.floor, None,
        lambda m, a: a.intrinsic("floor"), "tl.floor({0})"),
    "sqrt": Operation(
        torch.sqrt, lambda f, g, y, a: (f.divide(g, f.add(y, y)),),
        lambda m, a: a.intrinsic("sqrt"), "tl.sqrt_rn({0})", 10),
    "power": Operation(
        torch.pow, _power_derivative,
        lambda m, a, b: m.power(a, b), "power({0}, {1})", 50),
    "exp": Operation(
        torch.exp, lambda f, g, y, a: (f.multiply(g, y),),
        lambda m, a: m.exp(a), "tl.exp({0})", 16),
    "log": Operation(
        torch.log, lambda f, g, y, a: (f.divide(g, a),),
        lambda m, a: m.log(a), "tl.log({0})", 24),
    "log1p": Operation(
        torch.log1p, lambda f, g, y, a: (f.divide(g, f.add(a, 1)),),
        lambda m, a: m.log1p(a), "log1p({0})", 32),
    "tanh": Operation(
        torch.tanh, lambda f, g, y, a: (f.multiply(g, f.subtract(1, f.multiply(y, y))),),
        lambda m, a: m.tanh(a), "tanh({0})", 16),
    "sigmoid": Operation(
        torch.sigmoid, lambda f, g, y, a: (f.multiply(g, f.multiply(y, f.subtract(1, y))),),
        lambda m, a: m.sigmoid(a), "sigmoid({0})", 18),
    "erf": Operation(
        torch.erf,
        lambda f, g, y, a: (f.multiply(g, f.multiply(f.exp(f.negative(f.multiply(a, a))), 2 / sqrt(pi))),),
        lambda m, a: m.erf(a), "tl.erf({0})", 32),
    "sin": Operation(
        torch.sin, lambda f, g, y, a: (f.multiply(g, f.cos(a)),),
        lambda m, a: a.intrinsic("sin"), "tl.sin({0})", 300),
    "cos": Operation(
        torch.cos, lambda f, g, y, a: (f.negative(f.multiply(g, f.sin(a))),),
        lambda m, a: a.intrinsic("cos"), "tl.cos({0})", 300),
    "less": Operation(
        torch.lt, None,
        lambda m, a, b: a.test("<", b).choose(a.like(1), 0), "({0} < {1}).to(tl.float32)"),
    "equal": Operation(
        torch.eq, None,
        lambda m, a, b: a.test("==", b).choose(a.like(1), 0), "({0} == {1}).to(tl.float32)"),
    "where": Operation(
        lambda c, a, b: torch.where(c.bool(), a, b),
        lambda f, g, y, c, a, b: (None, f.where(c, g, 0), f.where(c, 0, g)),
        lambda m, c, a, b: c.test("==", 0).choose(b, a), "tl.where({0} != 0, {1}, {2})"),
    "detach": Operation(
        torch.detach, None,
        lambda m, a: a, "{0}", 0),
    "real": Operation(  # an integer or a truth value as a float; the eager backend picks which
        lambda a: a, None,
        lambda m, a: a, "{0}", 0),
}
# fmt: on
