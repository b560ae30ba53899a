"""The intermediate representation: flat rows of numbers in index spaces.

Integers and booleans are numbers too. Besides the pointwise operations of `operations.py`, there are:

=========== ======================== ================ ==========================================================
operation   arguments                attribute        value
=========== ======================== ================ ==========================================================
constant                             number           that number in every column
input                                name             a keyword input of the driver
index                                slot             an integer array of the schedule
weight                               `Weight`         a tensor that the cell holds
call        any                      `Call`           a PyTorch function that has no row here
matrix      weight or call           `Matrix`         a parameter as kernels see it
broadcast   matrix                                    the parameter in every row
lookup      matrix, index            padding index    the parameter's row `index`
product     x, matrix, [kind]        `Window`         `x @ block`, of the matrix numbered `kind`
view        x                        `Layout`         columns of `x`
concat      pieces                   outer            joined along the middle of (outer, ., inner)
fold_sum    x                        (middle, inner)  reduced over the middle of (outer, middle, inner)
fold_max    x                        (middle, inner)
gather      x                        `Link`           the destination's row, at each origin
sum, max    x                        `Link`           reduced over a destination's origins; 0 if it has none
pick        x on edges               slot             the row of a node's edge in that slot; 0 if it has none
noise       node number, slot        draw             uniform on [0, 1), keyed by these, the column and the seed
join        on leaves, on branches                    both, as one value on rows
state                                name             a state on rows, until the recursion is tied
carry                                number           its `definition`, which may depend on the carry itself
outer       matrix, a, b, [kind]     `Window`         one term of a matrix's gradient: `a.T @ b` in that block
=========== ======================== ================ ==========================================================
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import torch

from rootward.engine.spaces import BRANCH, NODE, PARAMETER, Link, Space


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """One operation and its result. A `Builder` makes equal values once, so they compare by identity."""

    operation: str
    arguments: tuple[Value, ...]
    attribute: Any
    space: Space
    width: int
    line: str = ""  # where the user's code made it
    uniform: bool = False  # the same in every row
    discrete: bool = False  # an integer that follows from integer inputs alone
    definition: Value | None = None

    @property
    def operands(self) -> list[Value]:
        """The arguments that have rows."""
        return [argument for argument in self.arguments if argument.space != PARAMETER]


@dataclass(eq=False)
class Weight:
    """A parameter, a buffer, or any other tensor that the cell holds."""

    name: str
    tensor: torch.Tensor

    def __str__(self) -> str:
        return self.name


def ordered(roots: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """The roots and all that they depend on, arguments first. The walk lists `known` values but stops at them."""
    order, seen, pending = list[Value](), set[Value](), list(roots)
    for root in pending:
        stack = [(root, False)]
        while stack:
            value, expanded = stack.pop()
            if expanded:
                order.append(value)
            elif value not in seen:
                seen.add(value)
                stack.append((value, True))
                if value not in known:
                    stack += [(argument, False) for argument in reversed(value.arguments)]
                    if value.definition:
                        pending.append(value.definition)
    return order


def depending(values: Iterable[Value], is_cause: Callable[[Value], bool]) -> set[Value]:
    """Those of the ordered `values` that are a cause or have one among their ancestors."""
    found = set[Value]()
    for value in values:
        if is_cause(value) or not found.isdisjoint(value.arguments):
            found.add(value)
    return found


def home_of(values: Iterable[Value]) -> Space:
    """The space whose rows own the edges: the branches, or the nodes in a step that has no leaves."""
    return BRANCH if any(value.space == BRANCH for value in values) else NODE


def listing(roots: Iterable[Value], known: Container[Value] = ()) -> tuple[str, dict[Value, str]]:
    """The text of a graph, and the name that it gives each value."""
    values = ordered(roots, known)
    names = {value: f"%{number}" for number, value in enumerate(values)}
    lines = []
    for value in values:
        attribute = value.attribute
        if isinstance(attribute, Link):
            attribute = (
                f"{attribute.origin.name} to {attribute.name} {attribute.destination.name}"
                if attribute.name in ("source", "target", "sender")
                else attribute.destination.name
            )
        call = f"{value.operation}{'' if attribute is None else f'[{attribute}]'}"
        if value not in known:
            call += f"({', '.join(names[argument] for argument in value.arguments)})" * bool(value.arguments)
            call += f" := {names[value.definition]}" if value.definition else ""
        lines.append(f"{names[value]:>5} {value.space.name + f'[{value.width}]':<18} = {call}")
    return "\n".join(lines), names
