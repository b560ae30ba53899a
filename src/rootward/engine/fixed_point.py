"""Iterates a cell until it settles, and differentiates the result by the method of Almeida and Pineda."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rootward.engine.cell import Cell
from rootward.engine.drivers import States, first_step, run
from rootward.errors import ConvergenceWarning, DataError
from rootward.structures import Structures

Point = Sequence[Tensor]


def fixed_point(
    cell: Cell,
    structures: Structures,
    /,
    *,
    tolerance: float = 1e-5,
    max_steps: int = 200,
    initial: Mapping[str, Any] | None = None,
    edges: Mapping[str, Any] | None = None,
    backend: str = "auto",
    **inputs: Any,
) -> States:
    """Run `iterate` until each structure's states stop changing.

    A structure has converged when no state moves by more than `tolerance` times its largest one; from then on it is
    held, so the rest of the batch cannot affect it. One that has not by `max_steps` gives a `ConvergenceWarning` and is
    False in `states.converged`. Dropout keeps one mask for all steps.

    With `z = f(z)` and `g` the gradient of `z`, the gradient solves `u = g + u df/dz` by the same iteration, so memory
    does not grow with the steps. `initial` gets no gradient, and there is no second derivative.
    """
    if max_steps < 1:
        raise DataError(f"max_steps must be at least 1, not {max_steps}.")
    request = first_step(cell, structures, initial, inputs, edges).completed()
    names = list(cell.state_shapes)

    def step(point: Point, only_states: bool = False) -> States:
        following = request.following(dict(zip(names, point, strict=True)))
        following.seed, following.fixed_weights = request.seed, only_states
        states = run(following, backend)
        request.seed = following.seed
        return states

    def advance(point: Point, only_states: bool = False) -> Point:
        states = step(point, only_states)
        return [states[name] for name in names]

    def settle(function: Callable[[Point], Point], start: Point, what: str) -> tuple[Point, Tensor]:
        return _settle(function, start, structures, tolerance, max_steps, what)

    with torch.no_grad():
        point, converged = settle(advance, [request.nodes[name].detach() for name in names], "states")
    states = step(point)

    if any(states[name].requires_grad for name in names):
        free = [state.detach().requires_grad_() for state in point]
        linearised = advance(free, only_states=True)

        def solve(gradients: Point) -> Point:
            def pull(u: Point) -> Point:
                pairs = [pair for pair in zip(linearised, u, strict=True) if pair[0].requires_grad]
                outputs, seeds = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
                pulled = torch.autograd.grad(outputs, free, seeds, retain_graph=True, materialize_grads=True)
                return [g + more for g, more in zip(gradients, pulled, strict=True)]

            return settle(pull, gradients, "gradients")[0]

        point = _Implicit.apply(solve, *(states[name] for name in names))
        if len(states) > len(names):  # further outputs depend on the weights through the states too
            states = step(point)
        states.update(zip(names, point, strict=True))
    states.converged = converged
    return states


class _Implicit(torch.autograd.Function):
    """The identity, whose backward pass turns `g` into `u`."""

    @staticmethod
    def forward(ctx: Any, solve: Callable[[Point], Point], *states: Tensor) -> tuple[Tensor, ...]:
        ctx.solve = solve
        return tuple(state.clone() for state in states)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.solve(gradients)


def _settle(
    function: Callable[[Point], Point], point: Point, structures: Structures, tolerance: float, steps: int, what: str
) -> tuple[Point, Tensor]:
    owner = torch.tensor(structures.owner, device=point[0].device)
    done = torch.zeros(len(structures), dtype=torch.bool, device=owner.device)

    def largest(tensors: Point) -> Tensor:
        per_node = torch.stack([x.abs().unsqueeze(1).flatten(1).amax(1) for x in tensors]).amax(0)
        return per_node.new_zeros(len(done)).scatter_reduce_(0, owner, per_node, "amax")

    for _ in range(steps):
        moved = function(point)
        if done.any():
            held = done[owner]
            moved = [
                torch.where(held.view(-1, *[1] * (new.ndim - 1)), old, new)
                for old, new in zip(point, moved, strict=True)
            ]
        change = largest([new - old for old, new in zip(point, moved, strict=True)])
        point, done = moved, (change <= tolerance * largest(moved)) & change.isfinite()
        if done.all():
            return point, done
    late = (~done).nonzero()[:, 0].tolist()
    warnings.warn(
        f"the {what} of {len(late)} of {len(done)} structures did not converge in {steps} steps, starting with "
        f"structure {late[0]}. Make the cell a contraction, or raise max_steps or tolerance.",
        ConvergenceWarning,
        stacklevel=4,
    )
    return point, done
