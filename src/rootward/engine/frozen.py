"""A promise that weights do not change, which lets kernels keep them packed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torch import nn

from rootward.engine.cell import Cell

_promises: ContextVar[tuple[tuple[nn.Module, dict[Any, Any]], ...]] = ContextVar("frozen", default=())


@contextmanager
def frozen(module: nn.Module) -> Iterator[None]:
    """Within this block, in this thread, the weights of every cell in `module` are taken not to change.

    Kernels rearrange weights before they multiply by them, and otherwise do so on every call: a fused optimiser or a
    write to `.data` leaves no trace that they could check.
    """
    token = _promises.set((*_promises.get(), (module, {})))
    try:
        yield
    finally:
        _promises.reset(token)


def store_for(cell: Cell) -> dict[Any, Any] | None:
    """Where a kernel may keep what it derives from this cell's weights, if they are frozen."""
    for module, stores in _promises.get():
        if cell not in stores:
            stores[cell] = {} if cell in module.modules() else None
        if stores[cell] is not None:
            return stores[cell]
    return None
