"""Which IR value each example tensor of a trace stands for.

A cell is traced by running it on real tensors. A variable number of children is given as `count`, a prime that
divides no other size in sight, so an axis of that size can only be the children's. Such a tensor is a value on
edges, whose row is what remains without that axis.
"""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from rootward.engine import spaces
from rootward.engine.builder import Builder
from rootward.engine.ir import Value, Weight
from rootward.engine.layout import Matrix
from rootward.engine.location import Untraceable, located
from rootward.engine.spaces import EDGE, NODE, PARAMETER, Space

USE_REFERENCE = 'or pass backend="reference" to run the cell uncompiled.'


class NoRule(Exception):
    """This use of a function has no translation, so the call is kept whole."""


class _Bound(NamedTuple):
    tensor: Tensor  # kept alive, so that its id is not used again
    value: Value
    version: int


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


class Recording:
    """The state of tracing one method. `home` is the space of the node, and `count` is -1 where no edges are seen."""

    def __init__(self, builder: Builder, home: Space, count: int, known: dict[Any, Any]) -> None:
        self.builder, self.home, self.count = builder, home, count
        self.known = known  # weights by id, and literals and calls by content, so that all methods share them
        self.target = spaces.target(home)
        self.literals: dict[Value, Tensor] = {}  # made in the cell from nothing, so they never change
        self.borrowed: set[int] = set()  # the storage of weights and inputs
        self.draws = 0
        self.repeatable = True  # the reference backend would draw the same random numbers
        self._bound: dict[int, _Bound] = {}

    def refuse(self, problem: str, remedy: str) -> NoReturn:
        raise Untraceable(located(self.builder.line, problem, f"{remedy}, {USE_REFERENCE}"))

    def bind(self, tensor: Tensor, value: Value) -> Tensor:
        assert value.space == PARAMETER or value.width == prod(self.row_shape(tensor.shape))
        self._bound[id(tensor)] = _Bound(tensor, value, _version(tensor))
        return tensor

    def bind_literal(self, tensor: Tensor) -> None:
        """Its value holds a copy, since the cell may go on to change the tensor in place."""
        copy = tensor.detach().clone()
        key = copy.dtype, copy.device, copy.shape, copy.cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
        weight = self.known.setdefault(key, Weight("literal", copy))
        value = self.builder.make("weight", (), weight, PARAMETER, tensor.numel())
        self.literals[value] = copy
        self.bind(tensor, value)

    def value(self, tensor: Tensor) -> Value:
        if id(tensor) not in self._bound:
            weight = self.known.setdefault(id(tensor), Weight("tensor", tensor))
            self.borrowed.add(tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0)
            self.bind(tensor, self.builder.make("weight", (), weight, PARAMETER, tensor.numel()))
        _, value, version = self._bound[id(tensor)]
        if version != _version(tensor):
            self.refuse("this reads a tensor that was changed in place through another view.", "Write a = a + b")
        return value

    def has_rows(self, tensor: Any) -> bool:
        return isinstance(tensor, Tensor) and self.value(tensor).space != PARAMETER

    def axis(self, shape: tuple[int, ...]) -> int | None:
        """The children's axis."""
        axes = [axis for axis, size in enumerate(shape) if self.count > 0 and size % self.count == 0]
        if len(axes) > 1 or any(shape[axis] != self.count for axis in axes):
            self.mixes_children()
        return axes[0] if axes else None

    def mixes_children(self) -> NoReturn:
        self.refuse(
            "this picks, pairs or flattens children, whose number differs from node to node.",
            "Use sum, mean, amax or softmax over them, or set `arity` on the class",
        )

    def row_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape for a single child."""
        axis = self.axis(shape)
        return tuple(1 if place == axis else size for place, size in enumerate(shape))

    def space(self, shape: tuple[int, ...]) -> Space:
        return self.home if self.axis(shape) is None else EDGE

    def matrix(self, weight: Value, matrix: Matrix) -> Value:
        while weight.operation == "call" and weight.attribute.invocation.keeps_order and not matrix.sparse:
            weight = weight.arguments[0]  # kernels read it flat, so PyTorch need not be called for this
        return self.builder.make("matrix", [weight], matrix, PARAMETER, weight.width)

    def index(self, slot: int, space: Space) -> Value:
        return self.builder.make("index", (), slot, space, 1)

    def own(self, value: Value) -> Value:
        """A value on the user's nodes, at this node."""
        return value if self.home == NODE else self.builder.gather(value, spaces.TO_NODE[self.home])

    def lifted(self, value: Value, space: Space) -> Value:
        """A parameter on nodes or edges, or a node's value on its edges."""
        if value.space != PARAMETER:
            return value if value.space == space else self.builder.gather(value, self.target)
        if value in self.literals and len(numbers := self.literals[value].unique()) == 1:
            return self.builder.constant(numbers.item(), space, value.width)
        return self.builder.make("broadcast", [self.matrix(value, Matrix(1, 1, value.width))], None, space, value.width)

    def rows(self, operand: Any, shape: tuple[int, ...]) -> Value:
        """A tensor or a number, broadcast to `shape`."""
        space, row = self.space(shape), self.row_shape(shape)
        if isinstance(operand, Tensor):
            value = self.value(operand)
            columns = np.arange(value.width).reshape(self.row_shape(operand.shape))
            return self.builder.take(self.lifted(value, space), np.broadcast_to(columns, row).ravel())
        if not isinstance(operand, int | float | np.number):
            raise NoRule
        if operand == self.count > 0:  # len(children.h); the check against the reference catches a coincidence
            count = self.builder.real(self.index(spaces.COUNTS, self.home))
            return self.builder.repeat(self.lifted(count, space), prod(row))
        return self.builder.constant(operand.item() if isinstance(operand, np.number) else operand, space, prod(row))
