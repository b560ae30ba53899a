"""The public ways to run a cell on structures."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rootward.engine.backends import compiled, reference
from rootward.engine.budget import Runner, fold_in_pieces, piece_size
from rootward.engine.cache import entry_for
from rootward.engine.cell import Cell
from rootward.engine.ir import listing
from rootward.engine.program import Program
from rootward.engine.request import Request
from rootward.engine.schedule import DOWN, STEP, UP
from rootward.errors import CellError, DataError, FallbackWarning
from rootward.structures import Structures

_DIRECTIONS = {"up": UP, "down": DOWN}


class States(dict[str, Tensor]):
    """What a cell returned, with a row for each node: `states.h` or `states["h"]`.

    Attributes
    ----------
    backend : str
        The backend that ran: "compiled", "eager" or "reference".
    converged : Tensor
        From `fixed_point` only: whether each structure did.
    """

    backend: str
    converged: Tensor

    def __getattr__(self, name: str) -> Tensor:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no state {name!r}; the cell returns {', '.join(self)}.") from None


def fold(
    cell: Cell,
    structures: Structures,
    /,
    direction: str = "up",
    *,
    edges: Mapping[str, Any] | None = None,
    at: Any = None,
    only: Sequence[str] | None = None,
    backend: str = "auto",
    share: bool = True,
    budget: int | None = None,
    backward: str | None = None,
    **inputs: Any,
) -> States:
    """Run a cell on each node after its children, on trees, DAGs and sequences.

    Parameters
    ----------
    direction : "up" or "down"
        Going down, each node runs after its parents, and they are its `children`.
    edges : mapping of names to tensors or arrays
        Inputs with a row for each edge, which the cell reads as `children.NAME`.
    at : "root" or integers, optional
        Return only the rows of `structures.roots`, or of these nodes. It saves writing out the rest.
    only : list of names, optional
        Return only these of the cell's outputs, for the same reason.
    backend : "auto", "compiled", "eager" or "reference"
        "compiled" raises where "auto" would warn and fall back.
    share : bool
        Compute equal subtrees once, where that cannot change the result or its gradients.
    budget : int, optional
        Work on at most this many nodes at a time. Between them only the states that are still needed are kept, and
        the backward pass computes the gates again. By default this starts where the CPU would need gigabytes.
    backward : name, optional
        Also do `states[backward].sum().backward()`, and return detached states. Where the cell holds the whole model
        and its loss, autograd is then left out, which halves a step on one small structure.
    **inputs : tensors or arrays
        Inputs with a row for each node, which the cell reads as `node.NAME` or `children.NAME`.

    Returns
    -------
    States
        Each state and further output, with a row for each node in the order of `structures`.
    """
    return run(Request(cell, structures, _mode(direction), inputs, edges, at, share, only), backend, budget, backward)


def iterate(
    cell: Cell,
    structures: Structures,
    /,
    steps: int = 1,
    *,
    initial: Mapping[str, Any] | None = None,
    edges: Mapping[str, Any] | None = None,
    backend: str = "auto",
    **inputs: Any,
) -> States:
    """Run a cell on all nodes at once, `steps` times, on any graph. One step is a graph convolution.

    The cell reads the previous step's states as `node.NAME` and `children.NAME`. They start as `initial`, or as
    zeros. The other parameters are those of `fold`.
    """
    if steps < 1:
        raise DataError(f"steps must be at least 1, not {steps}.")
    request = first_step(cell, structures, initial, inputs, edges)
    request = request if steps == 1 else request.completed()  # so that all steps share a trace
    states = run(request, backend)
    for _ in range(steps - 1):
        states = run(request.following(states), backend)
    return states


def describe(
    cell: Cell,
    structures: Structures,
    /,
    direction: str = "up",
    *,
    edges: Mapping[str, Any] | None = None,
    **inputs: Any,
) -> None:
    """Print what the compiler makes of a cell: its graph, then the memory and stages of each kernel.

    The parameters are those of `fold`; `direction="step"` describes one step of `iterate`.
    """
    if direction == "step":
        request = first_step(cell, structures, None, inputs, edges)
    else:
        request = Request(cell, structures, _mode(direction), inputs, edges)
    entry = entry_for(request)
    if entry.program is None:
        raise CellError(entry.refusal)
    graph, names = listing(entry.program.outputs.values())
    outputs = ", ".join(f"{name} is {names[value]}" for name, value in entry.program.outputs.items())
    print("== graph ==", graph, outputs, compiled.Compiled(entry.program).describe(request), sep="\n")


def _mode(direction: str) -> int:
    if direction not in _DIRECTIONS:
        raise DataError(f'direction must be "up" or "down", not {direction!r}.')
    return _DIRECTIONS[direction]


def first_step(
    cell: Cell, structures: Structures, initial: Mapping[str, Any] | None, inputs: Mapping[str, Any], edges: Any
) -> Request:
    request = Request(cell, structures, STEP, {**inputs, **initial} if initial else inputs, edges)
    shapes = cell.state_shapes
    for name in shapes:
        if name in inputs:
            raise CellError(f"node.{name} would be both a state and an input. Pass it as initial={{{name!r}: ...}}.")
    for name in initial or ():
        if name not in shapes:
            raise CellError(f"`initial` has {name!r}, but the cell's states are {', '.join(shapes)}.")
        if (found := tuple(request.nodes[name].shape[1:])) != shapes[name]:
            raise DataError(f"the initial {name!r} has rows of shape {found}, but the state is {tuple(shapes[name])}.")
    return request


def run(request: Request, backend: str, budget: int | None = None, backward: str | None = None) -> States:
    if torch.compiler.is_compiling():
        return torch.compiler.disable(run)(request, backend, budget, backward)
    ran, program, runner = _choose(request, backend)
    if program and request.mode != STEP and (size := piece_size(request, program, budget)):
        states = States(fold_in_pieces(request, program, size, lambda piece: _choose(piece, ran)[2]))
    elif backward and program and ran == "compiled":
        states = States(program.compiled.run(request, backward))
    else:
        states = States(runner(request))
    if backward and not request.differentiated:
        if backward not in states:
            raise CellError(f"`backward` asks for {backward!r}, but the outputs are {', '.join(states)}.")
        states[backward].sum().backward()
        states = States({name: x.detach() for name, x in states.items()})
    states.backend = ran
    return states


def _choose(request: Request, backend: str) -> tuple[str, Program | None, Runner]:
    """The backend asked for or, under "auto", the fastest that can run the request."""
    if backend not in ("auto", "compiled", "eager", "reference"):
        raise DataError(f'backend must be "auto", "compiled", "eager" or "reference", not {backend!r}.')
    if backend == "reference":
        return backend, None, reference.run
    entry = entry_for(request)
    program, refusal = entry.program, entry.refusal
    if program and backend != "eager":
        kernels = program.compiled = program.compiled or compiled.Compiled(program)
        is_chosen = backend == "compiled" or program.device.type != "cuda"  # see docs/gpu.md
        if not (refusal := kernels.refusal) and not kernels.unavailable and is_chosen:
            return "compiled", program, kernels.run
    ran = "eager" if program else "reference"
    if backend not in ("auto", ran):
        raise CellError(refusal or (program and program.compiled.unavailable))
    if refusal and not entry.warned:
        entry.warned = True
        warnings.warn(f"running on the slower {ran} backend.\n{refusal}", FallbackWarning, stacklevel=4)
    return ran, program, program.run_eagerly if program else reference.run
