"""`unfold`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch

from rootward.engine.cell import Cell
from rootward.engine.drivers import States, fold
from rootward.engine.frozen import frozen
from rootward.engine.request import Request, on_host
from rootward.engine.schedule import DOWN
from rootward.engine.search.level import FED, Level, lone_nodes, take
from rootward.errors import CellError, DataError
from rootward.structures import Structures, topology
from rootward.structures.levels import jit

_BARRED = (("kind", "its own kind is chosen only afterwards, from its logits. Its parent's is children.kind."),)


def unfold(
    cell: Cell,
    arities: Any,
    /,
    max_nodes: int = 1000,
    *,
    temperature: float = 0.0,
    generator: torch.Generator | None = None,
    only: Any = None,
    backend: str = "auto",
    **inputs: Any,
) -> tuple[Structures, States]:
    """Grow a tree from each row of the inputs, top down. The cell's `logits` pick each node's kind.

    To train it on known trees, fold it down them: `fold(cell, trees, "down", kind=kinds, code=code[trees.owner])`.

    Parameters
    ----------
    cell : Cell
        Its `leaf` starts a root. Elsewhere, `children` is the parent: its states, its `kind`, and the `position` of
        this node under it. It returns `logits`, one for each kind, beside its states.
    arities : integers
        The number of children of each kind. At least one must be 0.
    max_nodes : int
        No tree grows larger: level by level, from the left, a node takes the best kind whose children still fit.
    temperature : float
        0 takes the likeliest kind. Otherwise kinds are drawn from `softmax(logits / temperature)`, with `generator`.
    only : list of names, optional
        Return only these of the cell's outputs.
    **inputs : tensors or arrays
        Inputs with a row for each tree, such as `code`. Every node of the tree can read them.

    Returns
    -------
    trees : Structures
        Numbered parents first, with the node column `kind`, and the global `truncated`, which marks the trees in
        which `max_nodes` changed a choice.
    states : States
        What `fold` gives down those trees, with gradients.
    """
    arities = topology.integers(on_host(arities), "arities")
    if not len(arities) or arities.min() != 0:
        raise DataError(f"arities must be from 0, and one must be 0 for a tree to end, but they are {arities[:20]}.")
    if not isinstance(max_nodes, Integral) or max_nodes < 1:
        raise DataError(f"max_nodes must be a whole number from 1, not {max_nodes!r}.")
    if not 0 <= temperature < math.inf:
        raise DataError(f"temperature must be a number from 0, not {temperature!r}.")
    if not inputs or "kind" in inputs:
        raise DataError("unfold needs an input with a row for each tree, such as code=..., and none named `kind`.")
    count = len(next(iter(inputs.values())))
    inputs = Request(cell, lone_nodes(count), DOWN, inputs, None).nodes
    if not getattr(cell, "leaf", None):
        raise CellError(f"{type(cell).__name__} needs a method leaf(node) that starts a root from its inputs.")
    with torch.no_grad():
        trees = _grow(cell, arities, inputs, np.full(count, max_nodes - 1), temperature, generator, backend)
    spread = {name: take(x, trees.owner) for name, x in inputs.items()}
    return trees, fold(cell, trees, "down", only=only, backend=backend, share=False, kind=trees.nodes["kind"], **spread)


def _grow(
    cell: Cell,
    arities: np.ndarray,
    inputs: Mapping[str, Any],
    room: np.ndarray,
    temperature: float,
    generator: torch.Generator | None,
    backend: str,
) -> Structures:
    states, count = tuple(cell.state_shapes), len(room)
    fed = tuple(FED + name for name in (*states, *inputs, "kind", "position"))
    root, inner = Level.of(cell, 0, tuple(inputs), (), _BARRED), Level.of(cell, 1, (*inputs, *fed), (), _BARRED)
    level, given, owner, above = root, dict(inputs), np.arange(count), np.full(count, -1)
    truncated, levels, before = np.zeros(count, bool), [], 0
    with frozen(inner):
        while True:
            made = level.run(given, [*dict.fromkeys([*states, "logits"])], backend)
            if made["logits"].shape[1:] != arities.shape:
                found = tuple(made["logits"].shape[1:])
                raise CellError(f"the cell's logits have shape {found}, but there are {len(arities)} arities.")
            logits = made["logits"].float().cpu()
            if temperature:  # the largest of logits plus Gumbel noise is a draw from their softmax
                logits = logits - temperature * torch.rand(logits.shape, generator=generator).log_().neg_().log_()
            kind = _fit(logits.numpy().argmax(1), logits.contiguous().numpy(), arities, owner, room, truncated)
            levels.append((above, kind))
            parent = np.arange(len(kind)).repeat(arities[kind])
            if not len(parent):
                break
            level, owner, above, before = inner, owner[parent], before + parent, before + len(kind)
            given = {name: take(x, owner) for name, x in inputs.items()}
            given |= {FED + name: x[:, None] for name, x in given.items()}
            given |= {FED + name: take(made[name], parent)[:, None] for name in states}
            given |= {FED + "kind": kind[parent], FED + "position": topology.ranges(0 * kind, arities[kind])}

    above, kind = map(np.concatenate, zip(*levels, strict=True))
    ends = np.column_stack([np.arange(len(above)), above])[count:]
    trees = Structures([[len(above), len(ends)]], ends, {"kind": kind}).subtrees(np.arange(count))
    trees.globals["truncated"] = truncated
    return trees


@jit
def _fit(
    kind: np.ndarray, logits: np.ndarray, arities: np.ndarray, owner: np.ndarray, room: np.ndarray, cut: np.ndarray
) -> np.ndarray:
    """Replace each kind whose children do not fit in its tree's `room` by the best whose children do."""
    for node, tree in enumerate(owner):
        if arities[kind[node]] > room[tree]:
            fitting = np.flatnonzero(arities <= room[tree])
            kind[node], cut[tree] = fitting[logits[node][fitting].argmax()], True
        room[tree] -= arities[kind[node]]
    return kind
