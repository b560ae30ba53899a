"""Makes IR values, each distinct one once, and simplifies them on the way.

Slices sink towards what is stored, so that `gates.chunk(4)` costs nothing and unused columns disappear.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import torch

from rootward.engine.ir import Value, ordered
from rootward.engine.layout import Layout, Window
from rootward.engine.operations import POINTWISE
from rootward.engine.spaces import PARAMETER, Link, Space

ROW_WISE = {*POINTWISE, "view", "concat", "fold_sum", "fold_max", "product", "lookup"}  # a row needs only its own
_KEEP_INTEGERS = {
    *("view", "concat", "gather", "pick", "join"),
    *("add", "subtract", "multiply", "negative", "abs", "maximum", "relu", "where", "less", "equal"),
}
_UNROLLED = 4  # sums of this few slices fuse with their neighbours


def is_constant(value: Value, number: float | None = None) -> bool:
    return value.operation == "constant" and number in (None, value.attribute)


def _is_integer(value: Value) -> bool:
    return is_constant(value) and isinstance(value.attribute, int)


def spans(pieces: Sequence[Value]) -> Iterator[tuple[int, Value]]:
    """Each piece of a concatenation, after the column where it starts."""
    start = 0
    for piece in pieces:
        yield start, piece
        start += piece.width


class Builder:
    """`builder.NAME(*arguments)` makes any pointwise operation; numbers among the arguments become constants."""

    def __init__(self) -> None:
        self.line = ""
        self._made: dict[tuple[Any, ...], Value] = {}

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name not in POINTWISE:
            raise AttributeError(name)
        return partial(self.pointwise, name)

    def make(self, operation: str, arguments: Sequence[Value], attribute: Any, space: Space, width: int) -> Value:
        key = operation, tuple(arguments), repr(attribute) if operation == "constant" else attribute, space, width
        if key not in self._made:
            value = Value(operation, tuple(arguments), attribute, space, width, self.line)
            operands = value.operands
            value.uniform = operation in ("constant", "broadcast") or (
                operation in ROW_WISE and all(operand.uniform for operand in operands)
            )
            keeps = operation in _KEEP_INTEGERS or (operation == "call" and not attribute.dtype.is_floating_point)
            value.discrete = operation == "index" or (
                keeps and bool(operands) and all(operand.discrete or _is_integer(operand) for operand in operands)
            )
            self._made[key] = self.simplified(value) or value
        return self._made[key]

    def simplified(self, value: Value) -> Value | None:
        rule = getattr(self, "_simple_" + ("pointwise" if value.operation in POINTWISE else value.operation), None)
        return rule(value, *value.arguments) if rule else None

    def remake(self, value: Value, arguments: Sequence[Value], space: Space) -> Value:
        self.line = value.line
        made = self.make(value.operation, arguments, value.attribute, space, value.width)
        made.discrete |= value.discrete and not arguments
        return made

    def rebuild(
        self, root: Value, made: dict[Value, Value], spaces: dict[Space, Space], stop: Callable[[Value], Value | None]
    ) -> Value:
        """A copy of `root` with `spaces` renamed, and values swapped where `stop` gives one. `made` remembers."""
        stack = [root]
        while stack:
            value = stack.pop()
            if value in made:
                continue
            if swapped := value if value.space == PARAMETER else stop(value):
                made[value] = swapped
            elif missing := [argument for argument in value.arguments if argument not in made]:
                stack += [value, *missing]
            else:
                arguments = [made[argument] for argument in value.arguments]
                made[value] = self.remake(value, arguments, spaces.get(value.space, value.space))
        return made[root]

    def moved(self, value: Value, space: Space) -> Value:
        """A uniform value in another space."""
        return self.rebuild(value, {}, {each.space: space for each in ordered([value])}, lambda _: None)

    def constant(self, number: float, space: Space, width: int) -> Value:
        return self.make("constant", (), number, space, width)

    def pointwise(self, operation: str, *arguments: Value | float) -> Value:
        like = next(argument for argument in arguments if isinstance(argument, Value))
        values = [
            each if isinstance(each, Value) else self.constant(each, like.space, like.width) for each in arguments
        ]
        assert all((value.space, value.width) == (like.space, like.width) for value in values)
        return self.make(operation, values, None, like.space, like.width)

    def total(self, terms: Sequence[Value]) -> Value:
        return reduce(self.add, terms)

    def view(self, value: Value, layout: Layout) -> Value:
        return self.make("view", [value], layout, value.space, layout.width)

    def slice(self, value: Value, start: int, width: int) -> Value:
        return self.view(value, Layout.slice(start, width))

    def repeat(self, value: Value, middle: int, inner: int = 1) -> Value:
        """(outer, inner) to (outer, middle, inner): the adjoint of `fold`."""
        return self.view(value, Layout.of(0, (value.width // inner, inner), (middle, 0), (inner, 1)))

    def take(self, value: Value, columns: np.ndarray) -> Value:
        """Any columns, as a view or else as runs joined together."""
        if layout := Layout.infer(columns):
            return self.view(value, layout)
        runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
        return self.concat([self.slice(value, int(run[0]), len(run)) for run in runs])

    def concat(self, pieces: Sequence[Value], outer: int = 1) -> Value:
        pieces = [piece for piece in pieces if piece.width]
        return self.make("concat", pieces, outer, pieces[0].space, sum(piece.width for piece in pieces))

    def fold(self, how: str, value: Value, middle: int, inner: int = 1) -> Value:
        return self.make("fold_" + how, [value], (middle, inner), value.space, value.width // middle)

    def gather(self, value: Value, link: Link) -> Value:
        return self.make("gather", [value], link, link.origin, value.width)

    def collect(self, how: str, value: Value, link: Link) -> Value:
        return self.make(how, [value], link, link.destination, value.width)

    def product(self, x: Value, matrix: Value, window: Window, *kind: Value) -> Value:
        return self.make("product", [x, matrix, *kind], window, x.space, window.groups * window.width)

    def _simple_pointwise(self, value: Value, *arguments: Value) -> Value | None:
        operation, first, last = value.operation, arguments[0], arguments[-1]
        if all(map(is_constant, arguments)):
            numbers = [torch.tensor(argument.attribute, dtype=torch.float64) for argument in arguments]
            number = float(POINTWISE[operation].eager(*numbers))
            return self.constant(int(number) if value.discrete else number, value.space, value.width)
        if operation == "where" and is_constant(first):
            return arguments[1 if first.attribute else 2]
        # Multiplying by zero is left alone: it must keep a NaN.
        neutral = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}.get(operation)
        if neutral is not None and is_constant(last, neutral):
            return first
        return last if operation in ("add", "multiply") and is_constant(first, neutral) else None

    def _simple_view(self, value: Value, operand: Value) -> Value | None:
        layout, operation = value.attribute, operand.operation
        if layout == Layout.slice(0, operand.width):
            return operand
        if operation == "view" and (composed := Layout.infer(operand.attribute.at(layout.columns()))):
            return self.view(operand.arguments[0], composed)
        if operation in ("constant", "gather", "pick") or (operation in POINTWISE and layout.is_slice):
            inside = [self.view(argument, layout) for argument in operand.arguments]
            return self.make(operation, inside, operand.attribute, value.space, value.width)
        if operation == "concat" and operand.attribute == 1:
            parts = []
            for start, piece in spans(operand.arguments):
                low, high = max(layout.offset - start, 0), min(layout.end - start, piece.width)
                if high - low == layout.end - layout.offset:
                    return self.view(piece, layout._replace(offset=low))
                if low < high and layout.is_slice:
                    parts.append(self.slice(piece, low, high - low))
            return self.concat(parts) if parts else None
        return None

    def _simple_concat(self, value: Value, *pieces: Value) -> Value | None:
        if len(pieces) == 1:
            return pieces[0]
        if all(is_constant(piece) and piece.attribute == pieces[0].attribute for piece in pieces):
            return self.constant(pieces[0].attribute, value.space, value.width)
        nested = [piece.operation == "concat" and piece.attribute == value.attribute for piece in pieces]
        if any(nested):
            groups = [piece.arguments if inner else [piece] for piece, inner in zip(pieces, nested, strict=True)]
            return self.concat([piece for group in groups for piece in group], value.attribute)
        return None

    def _simple_fold_sum(self, value: Value, operand: Value) -> Value | None:
        middle, inner = value.attribute
        if middle == 1:
            return operand
        if middle <= _UNROLLED and value.width == inner:
            return self.total([self.slice(operand, place * inner, inner) for place in range(middle)])
        return None

    def _simple_fold_max(self, value: Value, operand: Value) -> Value | None:
        return operand if value.attribute[0] == 1 else None

    def _simple_gather(self, value: Value, operand: Value) -> Value | None:
        return self.moved(operand, value.space) if operand.uniform else None

    def _simple_product(self, value: Value, x: Value, *_: Value) -> Value | None:
        return self.constant(0.0, value.space, value.width) if is_constant(x, 0) else None
