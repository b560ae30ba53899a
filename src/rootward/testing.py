"""Checks for people who write their own cells."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward.engine import Cell, fold, iterate
from rootward.engine.request import on_device
from rootward.structures import Structures

Inputs = Mapping[str, Any]


def check_cell(
    cell: Cell,
    structures: Structures | None = None,
    /,
    direction: str = "up",
    *,
    edges: Inputs | None = None,
    backends: Sequence[str] = ("eager", "compiled"),
    tolerance: float = 1e-4,
    **inputs: Any,
) -> None:
    """Assert that each backend gives the outputs and gradients that the reference backend gives in float64.

    Parameters
    ----------
    structures : Structures, optional
        By default, a lone node, a chain, a star, a tree and a DAG.
    direction : "up", "down" or "step"
        "step" checks two steps of `iterate`, from random states.
    edges, **inputs
        As for `fold`, but each may also be the shape of a row of random floats, or a `range` of random integers.
        Without any, the cell gets an `x` as wide as its first `Linear` takes.
    tolerance : float
        Relative to each number, and to the largest of its tensor.

    Examples
    --------
    >>> import rootward as rw
    >>> rw.testing.check_cell(rw.cells.ChildSumLSTM(5, 8))
    >>> rw.testing.check_cell(rw.cells.ChildSumLSTM(5, 8), direction="down", x=5)
    """
    structures = sample_structures(cell.arity, direction) if structures is None else structures
    if not inputs:
        inputs = {"x": next((layer.in_features for layer in cell.modules() if isinstance(layer, torch.nn.Linear)), 1)}
    generator = torch.Generator().manual_seed(0)
    initial = dict(cell.state_shapes) if direction == "step" else {}
    tables = [
        {name: _drawn(given, rows, generator) for name, given in table.items()}
        for table, rows in (
            (inputs, structures.num_nodes),
            (edges or {}, structures.num_edges),
            (initial, structures.num_nodes),
        )
    ]
    want = _outcome(
        copy.deepcopy(cell).to("cpu", torch.float64), structures, direction, "reference", tables, torch.float64
    )
    for backend in backends:
        got = _outcome(copy.deepcopy(cell), structures, direction, backend, tables, None)
        for name, expected in want.items():
            largest = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
            torch.testing.assert_close(
                got[name],
                expected,
                rtol=tolerance,
                atol=tolerance * (largest / 10 + 0.01),
                equal_nan=True,
                msg=lambda found, what=f"{name} differs on the {backend} backend": f"{what}.\n{found}",  # type: ignore[misc]
            )


def sample_structures(arity: int | None = None, direction: str = "up") -> Structures:
    """Small structures of each awkward kind, in which at most `arity` edges feed a node."""
    shapes: list[list[list[int]]] = [
        [[]],
        [[], [0], [1], [2]],
        [[1, 2, 3, 4, 5], [], [], [], [], []],
        [[1, 2], [3, 4], [5], [], [], [6, 7, 8], [], [], []],
        [[], [], [0, 1], [2, 0], [3, 2, 2], [2]],
    ]
    shapes += [[[1], [2, 0], [0, 1, 2]]] * (direction == "step")
    pairs = [[(child, node) for node, below in enumerate(shape) for child in below[:arity]] for shape in shapes]
    turned = [[pair[::-1] for pair in each] for each in pairs]
    return Structures.from_edges(turned if direction == "down" else pairs, [len(shape) for shape in shapes])


def _drawn(given: Any, rows: int, generator: torch.Generator) -> Tensor:
    if isinstance(given, range):
        return torch.randint(given.start, given.stop, (rows,), generator=generator)
    if isinstance(given, int | tuple):
        return torch.randn(rows, *np.atleast_1d(given).astype(int).tolist(), generator=generator)
    return on_device(given, torch.device("cpu")).detach()


def _outcome(
    cell: Cell,
    structures: Structures,
    direction: str,
    backend: str,
    tables: list[dict[str, Any]],
    dtype: torch.dtype | None,
) -> dict[str, Tensor]:
    """Every output and gradient, by name, in float64."""
    like = next(cell.parameters(), torch.zeros((), dtype=dtype))
    inputs, edges, initial = (
        {name: x.to(like, copy=True).requires_grad_() if x.is_floating_point() else x for name, x in table.items()}
        for table in tables
    )
    cell.zero_grad()
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)  # the same dropout masks
        if direction == "step":
            states = iterate(cell, structures, 2, initial=initial, edges=edges, backend=backend, **inputs)
        else:
            states = fold(cell, structures, direction, edges=edges, backend=backend, **inputs)
    assert states.backend == backend
    # A different weight on each output exposes gradients sent to the wrong node; a plain sum can hide them.
    generator = torch.Generator().manual_seed(1)
    terms = [(x * torch.randn(x.shape, generator=generator).to(x.device)).sum() for _, x in sorted(states.items())]
    if (loss := torch.stack(terms).sum()).requires_grad:
        loss.backward()
    outcome = {f"output {name!r}": x for name, x in states.items()}
    for name, x in (inputs | edges | initial | dict(cell.named_parameters())).items():
        outcome[f"the gradient of {name!r}"] = torch.zeros_like(x) if x.grad is None else x.grad.to_dense()
    return {name: x.detach().to("cpu", torch.float64) for name, x in outcome.items()}
