"""Strided pictures of a flat row and of a weight. They are all that remains of shapes after tracing."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np


class Layout(NamedTuple):
    """Which column of its operand each column of a view shows: an offset and (size, stride) pairs, outermost first."""

    offset: int
    axes: tuple[tuple[int, int], ...]

    @staticmethod
    def of(offset: int, *axes: tuple[int, int]) -> Layout:
        """The one way to write this map: no axis of size 1, and no two that could be one."""
        merged: list[tuple[int, int]] = []
        for size, stride in axes:
            if size > 1 and merged and merged[-1][1] == size * stride:
                merged[-1] = merged[-1][0] * size, stride
            elif size > 1:
                merged.append((size, stride))
        return Layout(offset, tuple(merged) or ((1, 1),))

    @staticmethod
    def slice(start: int, width: int) -> Layout:
        return Layout(start, ((width, 1),))

    @staticmethod
    def infer(columns: np.ndarray) -> Layout | None:
        """The layout that shows these columns, if one does and its axes do not interleave."""
        axes, rest = list[tuple[int, int]](), columns
        while len(rest) > 1:
            steps = np.diff(rest)
            size = int(np.append(steps != steps[0], True).argmax()) + 1
            axes.insert(0, (size, int(steps[0])))
            rest = rest[::size]
        layout, reach = Layout.of(int(columns[0]), *axes), 1
        for stride, size in sorted((stride, size) for size, stride in layout.axes if stride):
            if stride < reach:
                return None
            reach += (size - 1) * stride
        return layout if layout.width == len(columns) and np.array_equal(layout.columns(), columns) else None

    @property
    def width(self) -> int:
        return prod(size for size, _ in self.axes)

    @property
    def end(self) -> int:
        return self.offset + 1 + sum((size - 1) * stride for size, stride in self.axes)

    @property
    def is_slice(self) -> bool:
        return len(self.axes) == 1 and self.axes[0][1] == 1

    def at(self, column: Any) -> Any:
        """The operand's column for `column`, which may be anything with integer arithmetic."""
        total = self.offset
        for size, stride in self.axes[:0:-1]:
            total, column = column % size * stride + total, column // size
        return column * self.axes[0][1] + total

    def columns(self) -> np.ndarray:
        return self.at(np.arange(self.width))

    def __str__(self) -> str:
        if self.is_slice:
            return f"{self.offset}:{self.end}"
        return f"{self.offset}+" + ",".join(f"{size}x{stride}" for size, stride in self.axes)


class Matrix(NamedTuple):
    """A weight seen as `kinds` row-major matrices. An embedding table has one row for each kind."""

    kinds: int
    rows: int
    columns: int
    sparse: bool = False  # its gradient is a sparse tensor

    def __str__(self) -> str:
        return f"{self.kinds}x{self.rows}x{self.columns}{' sparse' * self.sparse}"


class Window(NamedTuple):
    """The block of a `Matrix` that a product multiplies by: `x @ block`, or `x @ block.T` if `transposed`.

    A row of `x` may hold several vectors, as a matrix state does; `groups` is their number.
    """

    row: int
    column: int
    rows: int
    columns: int
    transposed: bool = False
    groups: int = 1

    @property
    def depth(self) -> int:
        return self.columns if self.transposed else self.rows

    @property
    def width(self) -> int:
        return self.rows if self.transposed else self.columns

    def narrowed(self, start: int, depth: int) -> Window:
        """The part that meets columns `start` to `start + depth` of `x`."""
        if self.transposed:
            return self._replace(column=self.column + start, columns=depth)
        return self._replace(row=self.row + start, rows=depth)

    def __str__(self) -> str:
        block = f"{self.row}:{self.row + self.rows},{self.column}:{self.column + self.columns}"
        return block + " transposed" * self.transposed + f" {self.groups} times" * (self.groups > 1)
