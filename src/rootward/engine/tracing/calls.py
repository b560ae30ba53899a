"""A PyTorch call kept whole, to be replayed on parameters or on all rows at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor


def tensors_in(nested: Any) -> list[Tensor]:
    if isinstance(nested, Tensor):
        return [nested]
    if isinstance(nested, slice):
        return tensors_in((nested.start, nested.stop, nested.step))
    if isinstance(nested, tuple | list | dict):
        return [
            tensor for item in (nested.values() if isinstance(nested, dict) else nested) for tensor in tensors_in(item)
        ]
    return []


def replaced(nested: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """A copy of nested arguments in which everything of type `kind` went through `replace`, in order."""
    if isinstance(nested, kind):
        return replace(nested)
    if isinstance(nested, dict):
        return {name: replaced(item, kind, replace) for name, item in nested.items()}
    if isinstance(nested, slice):
        return slice(*replaced((nested.start, nested.stop, nested.step), kind, replace))
    if type(nested) in (tuple, list):
        return type(nested)(replaced(item, kind, replace) for item in nested)
    return nested


class Hole(NamedTuple):
    """Where a tensor stood. `shape` is that of one row, or None for a parameter."""

    shape: tuple[int, ...] | None
    dtype: torch.dtype


@dataclass(eq=False)
class Invocation:
    """A function and its arguments, with holes for the tensors."""

    name: str
    function: Callable[..., Any]
    template: Any
    holes: list[Hole]
    random: bool = False
    batched: bool = False  # gives the same on many rows as on one, so it needs no vmap
    keeps_order: bool = False  # only gives its first argument another shape

    def once(self, *tensors: Tensor) -> list[Tensor]:
        remaining = iter(tensors)
        args, kwargs = replaced(self.template, Hole, lambda _: next(remaining))
        return tensors_in(self.function(*args, **kwargs))

    def on_rows(self, arguments: Sequence[Tensor], rows: int, device: torch.device) -> list[Tensor]:
        """The call on each row of the flat arguments, with the meaning that `vmap` gives it."""
        shaped = [
            x if hole.shape is None else x.reshape(rows, *hole.shape).to(hole.dtype)
            for x, hole in zip(arguments, self.holes, strict=True)
        ]
        if self.batched:
            return self.once(*shaped)
        axes = (0, *(None if hole.shape is None else 0 for hole in self.holes))
        mapped = torch.vmap(lambda _, *row: self.once(*row), axes, randomness="different")
        return mapped(torch.empty(rows, 0, device=device), *shaped)


class Call(NamedTuple):
    """One result of an invocation."""

    invocation: Invocation
    result: int
    dtype: torch.dtype

    def __str__(self) -> str:
        return self.invocation.name + (f" {self.result}" if self.result else "")
