"""`einsum`, which every product of tensors is first written as.

A pair of operands becomes a matrix product when one is a weight, or a weight picked by kind, and they share no axis
that stays. Any other pair is multiplied elementwise and summed.
"""

from __future__ import annotations

from math import prod
from string import ascii_letters
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from rootward.engine.ir import Value
from rootward.engine.layout import Matrix, Window
from rootward.engine.spaces import PARAMETER
from rootward.engine.tracing.recording import NoRule

if TYPE_CHECKING:
    from rootward.engine.tracing.tracer import Tracer

Labelled = tuple[Tensor, str]


def einsum(tracer: Tracer, _: Any, result: Tensor, equation: str, *operands: Any) -> list[Value]:
    tensors = list(operands[0] if isinstance(operands[0], list | tuple) else operands)
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    labels = [
        term.replace("...", spare[: x.ndim - len(term) + 3][::-1])
        for term, x in zip(inputs.split(","), tensors, strict=True)
    ]
    if any(len(set(term)) < len(term) for term in labels):
        raise NoRule
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1))
    output = output.replace("...", spare[: result.ndim - len(output) + 3][::-1])

    pending = list(zip(tensors, labels, strict=True))
    while len(pending) > 1:
        first, second, *pending = pending
        needed = output + "".join(term for _, term in pending)
        pending.insert(
            0,
            _product(tracer, first, second, needed)
            or _product(tracer, second, first, needed)
            or _dot(tracer, first, second, needed),
        )
    final = tracer.run(_summed, *pending[0], output)
    return [tracer.recording.rows(final, final.shape)]


def _only(labels: str, allowed: str, keep: bool = True) -> str:
    return "".join(label for label in labels if (label in allowed) == keep)


def _aligned(x: Tensor, labels: str, order: str) -> Tensor:
    """`x` with its axes in `order`, and an axis of size 1 for each label that it lacks."""
    moved = x.permute([labels.index(label) for label in _only(order, labels)])
    return moved.reshape([x.shape[labels.index(label)] if label in labels else 1 for label in order])


def _summed(x: Tensor, labels: str, kept: str) -> Tensor:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return _aligned(x.sum(axes) if axes else x, _only(labels, kept), kept)


def _dot(tracer: Tracer, first: Labelled, second: Labelled, needed: str) -> Labelled:
    larger, smaller = sorted((first, second), key=lambda pair: -pair[0].numel())
    # Both operands are then read along their last axis, or one of them is constant along it.
    if smaller[1][-1:] not in larger[1]:
        larger, smaller = smaller, larger
    order = _only(smaller[1], larger[1], False) + larger[1]
    kept = _only(order, needed)
    return tracer.run(lambda: _summed(_aligned(*first, order) * _aligned(*second, order), order, kept)), kept


def _product(tracer: Tracer, vectors: Labelled, weights: Labelled, needed: str) -> Labelled | None:
    recording, (x, labels), (table, own) = tracer.recording, vectors, weights
    weight, sizes = recording.value(table), dict(zip(labels + own, x.shape + table.shape, strict=True))
    children = "".join(label for label in sizes if sizes[label] == recording.count)
    axes, kind, kinds = _only(own, children, False), [], 1
    if weight.operation == "lookup" and weight.attribute is None and not weight.arguments[0].attribute.sparse:
        kinds, kind, weight = (
            weight.arguments[0].attribute.kinds,
            [weight.arguments[1]],
            weight.arguments[0].arguments[0],
        )
    elif weight.operation == "call" and weight.attribute.invocation.name in ("T", "t", "mT") and table.ndim == 2:
        axes, weight = axes[::-1], weight.arguments[0]
    inner, free = _only(axes, labels), _only(axes, labels, False)
    depth, width = (prod(sizes[label] for label in group) for group in (inner, free))
    if weight.space != PARAMETER or not recording.has_rows(x) or width == 1 or not inner or _only(inner, needed):
        return None
    if any(x.shape[labels.index(label)] != sizes[label] for label in inner):  # broadcast
        return None
    if axes not in (inner + free, free + inner):
        if kind:
            return None
        weight, axes = recording.value(tracer.run(_aligned, table, own, inner + free)), inner + free

    outer = _only(labels, inner + children, False)
    arranged = tracer.run(_aligned, x, labels, children + outer + inner)
    kept = children + outer + free
    result = torch.einsum(f"{labels},{own}->{kept}", x, table).contiguous()
    space, transposed = recording.space(result.shape), axes != inner + free
    shape = (width, depth) if transposed else (depth, width)
    rows = recording.lifted(recording.value(arranged), space)
    value = tracer.builder.product(
        rows,
        recording.matrix(weight, Matrix(kinds, *shape)),
        Window(0, 0, *shape, transposed, rows.width // depth),
        *(recording.lifted(index, space) for index in kind),
    )
    return recording.bind(result, value), kept
