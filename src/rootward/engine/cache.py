"""Traces a cell when it must, checks the trace against the reference backend, and remembers it on the cell."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from rootward.engine.backends import reference
from rootward.engine.location import Untraceable
from rootward.engine.program import Program
from rootward.engine.request import Request, on_device
from rootward.engine.schedule import DOWN, STEP
from rootward.engine.tracing.guards import Guard
from rootward.engine.tracing.recording import USE_REFERENCE
from rootward.engine.tracing.trace import example, trace
from rootward.errors import RootwardError
from rootward.structures import Structures

_KEPT = 4  # traces for each signature: training, evaluation and a few settings
_lock = threading.RLock()  # tracing borrows the global random state


@dataclass
class Entry:
    guard: Guard
    program: Program | None
    refusal: str = ""
    warned: bool = False


def entry_for(request: Request) -> Entry:
    cell, structures, has_leaves = request.cell, request.structures, True
    if request.mode == STEP and structures.edges.rows >= structures.nodes.rows:
        if "has leaves" not in structures.schedules:
            structures.schedules["has leaves"] = not structures.arity.all()
        has_leaves = structures.schedules["has leaves"]
    key = has_leaves, *request.signature
    for entry in cell._traces.get(key, ()):
        if entry.guard.holds(cell):
            return entry
    with _lock:
        entry = _traced(request.completed(), has_leaves)
        cell._traces[key] = [entry, *cell._traces.get(key, ())][:_KEPT]
    return entry


def _traced(request: Request, has_leaves: bool) -> Entry:
    cell, device = request.cell, request.precision()[1]
    request.check_names()
    guard, code = Guard(cell), dict[CodeType, dict[str, Any]]()
    entry = Entry(guard, None)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type),
    ):
        try:
            program = Program(trace(request, has_leaves, code), request)
            if not guard.holds(cell):
                raise Untraceable(
                    f"{type(cell).__name__} changes its own attributes, which a kernel would not do at each node.\n"
                    f"Return the value as an output, {USE_REFERENCE}"
                )
            _check(program, request, has_leaves)
            entry.program = program
        except Untraceable as refusal:
            entry.refusal = str(refusal)
    values = entry.program.values if entry.program else []
    guard.extend(
        code, [x.attribute.tensor for x in values if x.operation == "weight" and x.attribute.name != "literal"]
    )
    return entry


@torch.no_grad()
def _check(program: Program, request: Request, has_leaves: bool) -> None:
    """Python that a trace cannot see, such as a loop over `len(children.h)`, shows as a difference here."""
    if not program.repeatable:
        return
    below = [[], [], [0], [0, 1, 2], [3, 1]] if has_leaves else [[1], [2, 0], [0, 1, 2]]
    edges = [(child, node) for node, children in enumerate(below) for child in children[: program.arity]]
    tiny = Structures.from_edges([[edge[::-1] for edge in edges] if request.mode == DOWN else edges], [len(below)])

    def both(made: Callable[[Any, int], Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        nodes, edge_inputs = (
            {name: made(x, rows) for name, x in table.items()}
            for table, rows in ((request.nodes, len(below)), (request.edges, len(edges)))
        )
        trial = Request(request.cell, tiny, request.mode, nodes, edge_inputs, only=request.only)
        return reference.run(trial), program.run_eagerly(trial)

    def plain(x: Any, rows: int) -> Tensor:
        return example(on_device(x[:0], program.device), rows)

    def varied(x: Any, rows: int) -> Tensor:
        made = plain(x, rows)
        return made if made.is_floating_point() else made.random_(2)

    try:  # the trace saw only zeros as integers, which hides some mistakes
        want, got = both(varied if program.device.type == "cpu" else plain)  # a bad index would kill a CUDA context
    except RootwardError:  # a table with one row
        want, got = both(plain)
    tolerance = max(1e-3, 16 * torch.finfo(program.dtype).eps)
    for name in want:
        scale = 1 + want[name].float().nan_to_num(0, 0, 0).abs().max().item()
        if not torch.allclose(got[name].float(), want[name].float(), tolerance, tolerance * scale, equal_nan=True):
            raise Untraceable(
                f"the trace of {type(request.cell).__name__} gives another {name!r} than the cell itself, so the cell "
                "depends on something that is not a tensor, such as Python's random numbers or len(children.h).\n"
                f"Use tensors, such as children.count, {USE_REFERENCE}"
            )
