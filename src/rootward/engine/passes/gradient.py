"""Backpropagation through structure, in the IR.

The adjoint of a gather is a sum over the same link, so the backward pass only ever gathers: a child collects what its
parents hold for it. That needs no zeroed buffers and no atomic additions, and it repeats bit for bit.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod

from rootward.engine import spaces
from rootward.engine.builder import Builder, spans
from rootward.engine.ir import Value, home_of, ordered
from rootward.engine.layout import Layout, Window
from rootward.engine.operations import POINTWISE
from rootward.engine.spaces import BRANCH, EDGE, LEAF, PARAMETER, ROW


@dataclass
class Gradients:
    """The gradients of a kernel's arguments.

    `rows` has those with rows. A matrix's is the sum of its `outers`; or, for a large or sparse table, of `entries`:
    pairs of an index and the gradient of the row that it picked.
    """

    rows: dict[Value, Value] = field(default_factory=dict)
    outers: dict[Value, list[Value]] = field(default_factory=lambda: defaultdict(list))
    entries: dict[Value, list[tuple[Value, Value]]] = field(default_factory=lambda: defaultdict(list))


def differentiate(
    seeds: Mapping[Value, list[Value]], given: Collection[Value], wanted: Collection[Value], largest_table: float
) -> Gradients:
    """From gradients of the results, `seeds`, to those of the `wanted` among the `given` values."""
    return _Adjoint(ordered(seeds, given), given, wanted, largest_table).run(seeds)


def _active(values: list[Value], given: Collection[Value], wanted: Collection[Value]) -> set[Value]:
    """The values through which a gradient reaches something wanted."""
    active, size = set(wanted), -1
    while size < len(active):
        size = len(active)
        for value in values:
            blocks = value.operation in POINTWISE and POINTWISE[value.operation].derivative is None
            if value not in given and not blocks and not active.isdisjoint((*value.arguments, value.definition)):
                active.add(value)
    return active


class _Adjoint:
    def __init__(
        self, values: list[Value], given: Collection[Value], wanted: Collection[Value], largest_table: float
    ) -> None:
        self.largest_table = largest_table
        self.values, self.given, self.active = values, given, _active(values, given, wanted)
        self.builder, self.result = Builder(), Gradients()
        self.terms: dict[Value, list[tuple[int, Value]]] = defaultdict(list)  # each with its first column

    def run(self, seeds: Mapping[Value, list[Value]]) -> Gradients:
        for value, gradients in seeds.items():
            for gradient in gradients:
                self.add(value, gradient)
        # What edges send back to a child is needed before it can be written down, so it is a carry too.
        returned: dict[Value, Value] = {}
        recursive = [value for value in self.values if value in self.active and _is_carried(value)]
        for value in self.values:
            if value.operation == "gather" and value.arguments[0] in recursive:
                returned[value] = carry = self.builder.make("carry", (), len(returned), EDGE, value.width)
                carry.definition = self.builder.constant(0.0, EDGE, value.width)
                self._gather(value, carry, *value.arguments)

        for value in [*reversed(recursive), *reversed(self.values)]:
            if value not in self.terms:
                continue
            self.builder.line = value.line
            gradient = self._assembled(self.terms.pop(value), value)
            if value in returned:
                returned[value].definition = gradient
            elif value in self.given:
                self.result.rows[value] = gradient
            elif value.operation in POINTWISE:
                derivative = POINTWISE[value.operation].derivative
                assert derivative
                for argument, term in zip(
                    value.arguments, derivative(self.builder, gradient, value, *value.arguments), strict=True
                ):
                    if term is not None:
                        self.add(argument, term)
            else:
                getattr(self, "_" + value.operation)(value, gradient, *value.arguments)
        return self.result

    def add(self, value: Value, gradient: Value, start: int = 0) -> None:
        if value in self.active:
            self.terms[value].append((start, gradient))

    def _assembled(self, terms: list[tuple[int, Value]], like: Value) -> Value:
        """The sum of terms that may each cover only some columns."""
        builder = self.builder
        whole = [term for _, term in terms if term.width == like.width]
        parts = [(start, term) for start, term in terms if term.width < like.width]
        pieces = []
        for low, high in pairwise(sorted({0, like.width, *(x for at, term in parts for x in (at, at + term.width))})):
            inside = [builder.slice(term, low - at, high - low) for at, term in parts if at <= low < at + term.width]
            pieces.append(builder.total(inside or [builder.constant(0.0, like.space, high - low)]))
        return builder.total([*whole, builder.concat(pieces)])

    def _unviewed(self, layout: Layout, gradient: Value) -> tuple[int, Value]:
        """A view's gradient as a run of its operand's columns, after the first of them."""
        builder, axes = self.builder, list(layout.axes)
        for place in reversed(range(len(axes))):
            if axes[place][1] == 0:
                gradient = builder.fold("sum", gradient, axes.pop(place)[0], prod(size for size, _ in axes[place:]))
        steps = [prod(size for size, _ in axes[place + 1 :]) for place in range(len(axes))]
        stored = sorted(zip(axes, steps, strict=True), key=lambda pair: -pair[0][1])
        gradient = builder.view(gradient, Layout.of(0, *((size, step) for (size, _), step in stored)))
        block = 1
        for (size, stride), _ in reversed(stored):
            outer = gradient.width // block
            if stride < block:  # the padding of an inner axis overshot
                gradient = builder.view(gradient, Layout.of(0, (outer, block), (stride, 1)))
            elif stride > block:
                gradient = builder.concat(
                    [gradient, builder.constant(0.0, gradient.space, outer * (stride - block))], outer
                )
            block = size * stride
        return layout.offset, builder.slice(gradient, 0, layout.end - layout.offset)

    def _view(self, value: Value, gradient: Value, x: Value) -> None:
        start, term = self._unviewed(value.attribute, gradient)
        self.add(x, term, start)

    def _concat(self, value: Value, gradient: Value, *pieces: Value) -> None:
        outer = value.attribute
        for start, piece in spans(pieces):
            layout = Layout.of(start // outer, (outer, value.width // outer), (piece.width // outer, 1))
            self.add(piece, self.builder.view(gradient, layout))

    def _fold_sum(self, value: Value, gradient: Value, x: Value) -> None:
        self.add(x, self.builder.repeat(gradient, *value.attribute))

    def _fold_max(self, value: Value, gradient: Value, x: Value) -> None:
        builder = self.builder
        best = builder.equal(x, builder.repeat(value, *value.attribute))
        share = builder.divide(gradient, builder.fold("sum", best, *value.attribute))
        self.add(x, builder.multiply(best, builder.repeat(share, *value.attribute)))

    def _gather(self, value: Value, gradient: Value, x: Value) -> None:
        self.add(x, self.builder.collect("sum", gradient, value.attribute))

    def _sum(self, value: Value, gradient: Value, x: Value) -> None:
        self.add(x, self.builder.gather(gradient, value.attribute))

    def _max(self, value: Value, gradient: Value, x: Value) -> None:
        builder, link = self.builder, value.attribute
        best = builder.equal(x, builder.gather(value, link))
        share = builder.divide(gradient, builder.collect("sum", best, link))
        self.add(x, builder.multiply(best, builder.gather(share, link)))

    def _pick(self, value: Value, gradient: Value, x: Value) -> None:
        builder = self.builder
        slots = builder.repeat(builder.make("index", (), spaces.SLOTS, EDGE, 1), x.width)
        self.add(
            x,
            builder.where(
                builder.equal(slots, value.attribute), builder.gather(gradient, spaces.target(value.space)), 0
            ),
        )

    def _carry(self, value: Value, gradient: Value) -> None:
        assert value.definition
        self.add(value.definition, gradient)

    def _join(self, value: Value, gradient: Value, *sides: Value) -> None:
        for side, space in zip(sides, (LEAF, BRANCH), strict=True):
            self.add(side, self.builder.rebuild(gradient, {}, {ROW: space}, lambda x: None if x.space == ROW else x))

    def _outer(self, matrix: Value, window: Window, *operands: Value) -> None:
        self.result.outers[matrix].append(
            self.builder.make("outer", [matrix, *operands], window, PARAMETER, matrix.width)
        )

    def _broadcast(self, value: Value, gradient: Value, matrix: Value) -> None:
        if value.space == EDGE:  # keeps no gradient for each edge
            gradient = self.builder.collect("sum", gradient, spaces.target(home_of(self.values)))
        self._outer(matrix, Window(0, 0, 1, value.width), self.builder.constant(1.0, gradient.space, 1), gradient)

    def _lookup(self, value: Value, gradient: Value, table: Value, index: Value) -> None:
        builder = self.builder
        if table not in self.active:
            return
        if value.attribute is not None:
            gradient = builder.where(builder.equal(builder.repeat(index, value.width), value.attribute), 0, gradient)
        if table.attribute.sparse or table.attribute.kinds > self.largest_table:
            self.result.entries[table].append((index, gradient))
        else:
            self._outer(table, Window(0, 0, 1, value.width), builder.constant(1.0, value.space, 1), gradient, index)

    def _product(self, value: Value, gradient: Value, x: Value, matrix: Value, *kind: Value) -> None:
        window = value.attribute
        self.add(x, self.builder.product(gradient, matrix, window._replace(transposed=not window.transposed), *kind))
        if matrix in self.active:
            self._outer(matrix, window, *((gradient, x) if window.transposed else (x, gradient)), *kind)


def _is_carried(value: Value) -> bool:
    return value.operation == "carry" or (value.operation == "view" and _is_carried(value.arguments[0]))
