"""PyTorch functions that become IR directly.

A rule gets the tracer, the function, its result on the examples, and its arguments. It returns a value for each
tensor of the result, or raises `NoRule`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from rootward.engine import spaces
from rootward.engine.ir import Value
from rootward.engine.layout import Matrix
from rootward.engine.operations import POINTWISE
from rootward.engine.spaces import EDGE, PARAMETER
from rootward.engine.tracing.calls import replaced, tensors_in
from rootward.engine.tracing.composites import axes_of
from rootward.engine.tracing.contraction import einsum
from rootward.engine.tracing.recording import NoRule

if TYPE_CHECKING:
    from rootward.engine.tracing.tracer import Tracer

Rule = Callable[..., Sequence[Value | None]]
EXACT = 2**23  # float32 holds every integer up to twice this
_MOST_PIECES = 64  # of one concatenation; more would compile slowly


def _pointwise(operation: str, reverse: bool = False) -> Rule:
    def rule(tracer: Tracer, _: Any, result: Tensor, *operands: Any) -> list[Value]:
        if len(operands) != POINTWISE[operation].arity:
            raise NoRule
        values = [tracer.recording.rows(operand, result.shape) for operand in operands]
        for place, operand in enumerate(operands):
            if result.is_floating_point() and isinstance(operand, Tensor) and not operand.is_floating_point():
                values[place] = tracer.builder.real(values[place])
        return [tracer.builder.pointwise(operation, *(values[::-1] if reverse else values))]

    return rule


def _convert(tracer: Tracer, _: Any, result: Tensor, x: Tensor, *args: Any, **kwargs: Any) -> list[Value]:
    builder, value = tracer.builder, tracer.recording.rows(x, x.shape)
    if result.device != x.device:
        raise NoRule
    if result.dtype == torch.bool:
        return [builder.equal(builder.equal(value, 0), 0)]
    if result.is_floating_point():
        if x.is_floating_point() and result.dtype != x.dtype:
            raise NoRule
        return [value if x.is_floating_point() else builder.real(value)]
    if x.is_floating_point():
        whole = builder.floor(builder.abs(value))
        return [builder.where(builder.less(value, 0), builder.negative(whole), whole)]
    return [builder.where(value, 1, 0) if x.dtype == torch.bool else value]


def _rearrange(tracer: Tracer, function: Any, result: Any, x: Tensor, *args: Any, **kwargs: Any) -> list[Value | None]:
    """Any function that only moves elements: run it on their numbers to see where they go."""
    recording = tracer.recording
    if not function.__name__.endswith("_as"):
        if any(recording.value(index) not in recording.literals for index in tensors_in((args, kwargs))):
            raise NoRule
        args, kwargs = replaced((args, kwargs), Tensor, Tensor.cpu)
    axis, width = recording.axis(x.shape), prod(recording.row_shape(x.shape))
    numbers = torch.arange(x.numel(), device="cpu")
    numbers = numbers.view(x.shape) if axis is None else numbers.view(x.movedim(axis, 0).shape).movedim(0, axis)
    if function.__name__ in ("view", "view_as"):
        numbers = numbers.contiguous()
    values: list[Value | None] = []
    for moved, output in zip(tensors_in(function(numbers, *args, **kwargs)), tensors_in(result), strict=True):
        if moved.dtype != torch.int64 or output.dtype != x.dtype:
            raise NoRule
        if not moved.numel():
            values.append(None)
            continue
        to = recording.axis(moved.shape)
        columns = (moved.reshape(1, -1) if to is None else moved.movedim(to, 0).reshape(recording.count, -1)).numpy()
        if axis is not None:
            columns = columns - width * np.arange(recording.count)[:, None]
        if (columns != columns[0]).any():
            recording.mixes_children()
        value = tracer.builder.take(recording.lifted(recording.value(x), recording.space(moved.shape)), columns[0])
        if value.operation == "concat" and len(value.arguments) > _MOST_PIECES:
            raise NoRule
        values.append(value)
    return values


def _lookup(
    tracer: Tracer, table: Tensor, index: Tensor, sparse: bool = False, padding: int | None = None
) -> list[Value]:
    recording, builder = tracer.recording, tracer.builder
    weight, numbers = recording.value(table), recording.rows(index, index.shape)
    if weight.space != PARAMETER or len(table) > EXACT or numbers.width > 8 or index.dtype == torch.bool:
        raise NoRule
    matrix = recording.matrix(weight, Matrix(len(table), 1, table[0].numel(), sparse))
    columns = [builder.slice(numbers, column, 1) for column in range(numbers.width)]
    return [builder.concat([builder.make("lookup", [matrix, x], padding, x.space, table[0].numel()) for x in columns])]


def _embedding(
    tracer: Tracer, _: Any, result: Tensor, index: Tensor, table: Tensor, padding_idx: int | None = None, **options: Any
) -> list[Value]:
    if options.get("scale_grad_by_freq"):
        raise NoRule
    return _lookup(tracer, table, index, options.get("sparse", False), padding_idx and padding_idx % len(table))


def _getitem(tracer: Tracer, function: Any, result: Tensor, x: Tensor, index: Any) -> Sequence[Value | None]:
    if isinstance(index, Tensor) and not tracer.recording.has_rows(x):
        return _lookup(tracer, x, index)
    return _rearrange(tracer, function, result, x, index)


def _cat(tracer: Tracer, _: Any, result: Tensor, tensors: Sequence[Tensor], dim: int = 0) -> list[Value]:
    recording, builder = tracer.recording, tracer.builder
    tensors = [tensor for tensor in tensors if tensor.numel()]
    if any(recording.axis(tensor.shape) == dim % result.ndim for tensor in tensors):
        recording.mixes_children()
    pieces = [recording.rows(tensor, tensor.shape) for tensor in tensors]
    pieces = [
        builder.real(piece) if result.is_floating_point() and not tensor.is_floating_point() else piece
        for piece, tensor in zip(pieces, tensors, strict=True)
    ]
    return [builder.concat(pieces, prod(recording.row_shape(result.shape)[:dim]))]


def _reduction(how: str) -> Rule:
    def rule(tracer: Tracer, _: Any, result: Tensor, x: Tensor, dim: Any = None, keepdim: bool = False) -> list[Value]:
        recording, builder, axes = tracer.recording, tracer.builder, axes_of(x, dim)
        value, shape = recording.rows(x, x.shape), list(recording.row_shape(x.shape))
        value = value if x.is_floating_point() else builder.real(value)
        while axes:
            last = first = axes.pop()
            while axes and axes[-1] == first - 1:
                first = axes.pop()
            value = builder.fold(how, value, prod(shape[first : last + 1]), prod(shape[last + 1 :]))
            del shape[first : last + 1]
        if recording.axis(x.shape) in axes_of(x, dim):
            value = builder.collect(how, value, recording.target)
        return [value]

    return rule


def _dropout(tracer: Tracer, _: Any, result: Tensor, x: Tensor, p: float, training: bool, inplace: bool) -> list[Value]:
    recording, builder = tracer.recording, tracer.builder
    value = recording.rows(x, x.shape)
    space = value.space
    number = recording.lifted(recording.own(recording.index(spaces.NUMBERS, spaces.NODE)), space)
    slot = recording.index(spaces.SLOTS, EDGE) if space == EDGE else builder.constant(0, space, 1)
    noise = builder.make("noise", [number, slot], recording.draws, space, value.width)
    recording.draws += 1
    recording.repeatable &= not recording.axis(x.shape)
    return [builder.multiply(value, builder.where(builder.less(noise, p), 0.0, 1 / (1 - p or 1)))]


_SAME_NAME = (
    "add subtract multiply divide negative abs maximum relu floor sqrt exp log log1p tanh sigmoid erf sin cos less"
)
_OTHER_NAME = {
    "sub": "subtract", "mul": "multiply", "div": "divide", "truediv": "divide", "true_divide": "divide",
    "neg": "negative", "absolute": "abs", "special_expit": "sigmoid", "special_erf": "erf", "lt": "less",
    "eq": "equal", "pow": "power", "detach": "detach", "data": "detach",
}  # fmt: skip
_REVERSED = {
    "radd": "add", "rsub": "subtract", "rmul": "multiply", "rdiv": "divide", "rtruediv": "divide", "rpow": "power",
    "gt": "less", "greater": "less",
}  # fmt: skip
_REARRANGE = (
    "view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze permute transpose swapaxes swapdims t T "
    "mT movedim moveaxis expand expand_as broadcast_to chunk unsafe_chunk split split_with_sizes tensor_split unbind "
    "narrow select diagonal flip roll repeat repeat_interleave tile contiguous clone index_select gather unfold"
)


def _power(tracer: Tracer, function: Any, result: Tensor, x: Any, exponent: Any) -> Sequence[Value | None]:
    if isinstance(exponent, Tensor) or exponent not in (0.5, 1, 2, 3, 4, -0.5, -1, -2):
        return _pointwise("power")(tracer, function, result, x, exponent)
    builder, base = tracer.builder, tracer.recording.rows(x, x.shape)
    value = builder.sqrt(base) if abs(exponent) == 0.5 else base
    for _ in range(int(abs(exponent)) - 1):
        value = builder.multiply(value, base)
    return [builder.divide(1, value) if exponent < 0 else value]


def _where(
    tracer: Tracer, function: Any, result: Tensor, first: Any, second: Any, other: Any
) -> Sequence[Value | None]:
    pair = (second, first) if function is Tensor.where else (first, second)
    return _pointwise("where")(tracer, function, result, *pair, other)


_POINTWISE_RULES: dict[str, Rule] = {
    **{name: _pointwise(name) for name in _SAME_NAME.split()},
    **{name: _pointwise(operation) for name, operation in _OTHER_NAME.items()},
    **{name: _pointwise(operation, reverse=True) for name, operation in _REVERSED.items()},
    "pow": _power,
    "where": _where,
}
ELEMENTWISE = {
    *_POINTWISE_RULES,
    "clamp",
    "clip",
    "clamp_min",
    "clamp_max",
    "minimum",
    "ne",
    "le",
    "ge",
    "remainder",
    "mod",
}
PRIMITIVES: dict[str, Rule] = {
    **_POINTWISE_RULES,
    **dict.fromkeys(_REARRANGE.split(), _rearrange),
    **dict.fromkeys(("to", "type_as", "float", "double", "half", "bfloat16", "long", "int", "bool"), _convert),
    **dict.fromkeys(("cat", "concat", "concatenate"), _cat),
    "getitem": _getitem,
    "embedding": _embedding,
    "sum": _reduction("sum"),
    "amax": _reduction("max"),
    "einsum": einsum,
    "dropout": _dropout,
}
