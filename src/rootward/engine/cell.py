"""What a user writes: a module that computes the state of one node."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rootward.errors import CellError

BUILT_IN = ("count", "position", "present")


class Cell(nn.Module):
    """The computation at one node. Subclass it, name the states, and write `forward(node, children)`.

    Parameters
    ----------
    **states : int or tuple of ints
        The shape of each state that a node hands on, such as `h=128` or `matrix=(32, 32)`.

    Attributes
    ----------
    arity : int, optional
        If set, `children` always has this many rows; missing children are zeros.

    Notes
    -----
    `forward` returns a dict that holds every state and any further outputs; a cell with one state may return the
    tensor alone. An optional method `leaf(node)` takes its place at nodes without children.

    Examples
    --------
    >>> class Total(Cell):
    ...     def __init__(self):
    ...         super().__init__(h=1)
    ...
    ...     def forward(self, node, children):
    ...         return node.x + children.h.sum(0)
    """

    arity: int | None = None

    def __init__(self, **states: int | tuple[int, ...]) -> None:
        super().__init__()
        self.state_shapes = {
            name: torch.Size(size if isinstance(size, tuple | list) else [size]) for name, size in states.items()
        }
        if not states or any(shape.numel() < 1 for shape in self.state_shapes.values()):
            raise CellError(
                f"{type(self).__name__} needs states of at least one number each, but declares {states}. "
                "Name them as in super().__init__(h=hidden_size)."
            )
        self._traces = Traces()


class Traces(dict[Any, Any]):
    """The engine's cache on a cell. A copy of a cell has other weights, so it starts empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Traces, ()


class Fields:
    """The `node` or `children` argument of a cell: tensors as attributes."""

    def __init__(self, role: str, fields: Mapping[str, Any]) -> None:
        self._role, self._fields = role, dict(fields)

    def plus(self, **fields: Tensor | Callable[[], Tensor]) -> Fields:
        """A copy with more fields, to hand to an inner cell. A function is called when its field is first read."""
        return Fields(self._role, self._fields | fields)

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("__"):
            raise AttributeError(name)
        if name not in self._fields:
            raise MissingField(
                f"the cell reads {self._role}.{name}, but there is only: {', '.join(self._fields) or 'nothing'}. "
                f"Pass it to the driver, as in rw.fold(cell, structures, {name}=...)."
            )
        if callable(self._fields[name]):
            self._fields[name] = self._fields[name]()
        return self._fields[name]

    def __repr__(self) -> str:
        return f"{self._role}({', '.join(f'{name}={value}' for name, value in self._fields.items())})"


class MissingField(CellError, AttributeError):
    """Also an `AttributeError`, so that `hasattr(node, name)` works in a cell."""


def evaluate(
    cell: Cell, node: Mapping[str, Tensor], children: Mapping[str, Tensor], is_leaf: bool
) -> dict[str, Tensor]:
    """Call a cell on one node and check what it returns."""
    leaf: Any = getattr(cell, "leaf", None) if is_leaf else None
    result = leaf(Fields("node", node)) if leaf else cell(Fields("node", node), Fields("children", children))
    method, shapes = f"{type(cell).__name__}.{'leaf' if leaf else 'forward'}", cell.state_shapes
    if isinstance(result, Tensor) and len(shapes) == 1:
        result = dict.fromkeys(shapes, result)
    if not isinstance(result, Mapping) or not all(isinstance(result.get(name), Tensor) for name in (*shapes, *result)):
        raise CellError(f"{method} must return a dict of tensors that holds {', '.join(map(repr, shapes))}.")
    for name, shape in shapes.items():
        if result[name].shape != shape:
            raise CellError(
                f"{method} returns {name!r} with shape {tuple(result[name].shape)}, but declares {tuple(shape)}. "
                "Reduce over the children, as in children.h.sum(0), or correct the size in super().__init__."
            )
    return dict(result)


def mean(values: Tensor, dim: int = 0) -> Tensor:
    """The mean over the children, or zero where there are none."""
    return values.mean(dim) if values.shape[dim] else values.sum(dim)


def amax(values: Tensor, dim: int = 0) -> Tensor:
    """The maximum over the children, or zero where there are none."""
    return values.amax(dim) if values.shape[dim] else values.sum(dim)
