"""Calls the cell on one node at a time. This defines what a cell means, and shares no scheduling with the rest."""

from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rootward.engine import noise
from rootward.engine.cell import evaluate
from rootward.engine.location import locating, shapes
from rootward.engine.request import Request, on_device
from rootward.engine.schedule import DOWN, STEP
from rootward.errors import CellError, DataError


class _AtNode(TorchFunctionMode):
    """Keys dropout by node as the kernels do, and stops a negative index from wrapping around."""

    def __init__(self, request: Request, node: int) -> None:
        super().__init__()
        self.request, self.node, self.draws = request, node, 0

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.dropout:
            return self._dropout(*args, **kwargs)
        if function is Tensor.__getitem__ or function is functional.embedding:
            table, index = args[:2] if function is Tensor.__getitem__ else args[1::-1]
            if isinstance(index, Tensor) and index.dtype != torch.bool and ((index < 0) | (index >= len(table))).any():
                place = self.request.structures.place(self.node)
                raise DataError(f"at {place}, the index {index.tolist()} is outside 0 to {len(table) - 1}.")
        return function(*args, **(kwargs or {}))

    def _dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        if not training or p == 0 or x.numel() == 0:
            return x
        elements = torch.arange(x.numel(), device=x.device).view(x.shape)
        uniform = noise.bits(self.request.drawn_seed(), self.draws, self.node, elements) * noise.SCALE
        self.draws += 1
        mask = (uniform >= p).to(x.dtype) / (1 - p or 1)
        return x.mul_(mask) if inplace else x * mask


def run(request: Request) -> dict[str, Tensor]:
    request = request.completed()
    cell, structures = request.cell, request.structures
    request.check_names()
    request.check_arity()
    dtype, device = request.precision()
    nodes = {name: on_device(values, device) for name, values in request.nodes.items()}
    edges = {name: on_device(values, device) for name, values in request.edges.items()}
    edges["position"] = torch.tensor(structures.position, device=device)
    empty = {name: torch.zeros(0, *shape, dtype=dtype, device=device) for name, shape in cell.state_shapes.items()}

    sources, targets = structures.child.tolist(), structures.parent.tolist()
    if request.mode == DOWN:
        sources, targets = targets, sources
    incoming: list[list[int]] = [[] for _ in range(structures.num_nodes)]
    for edge, target in enumerate(targets):
        incoming[target].append(edge)
    below = {node: [sources[edge] for edge in arriving] for node, arriving in enumerate(incoming)}
    if request.mode != STEP:
        structures.require_acyclic()

    results: dict[int, dict[str, Tensor]] = {}
    for node in below if request.mode == STEP else TopologicalSorter(below).static_order():
        count = len(below[node])
        children = {name: values[below[node]] for name, values in nodes.items()}
        children |= {name: values[incoming[node]] for name, values in edges.items()}
        if request.mode != STEP:
            children |= _stacked([results[child] for child in below[node]], empty)
        children["present"] = torch.ones(count, dtype=torch.bool, device=device)
        if cell.arity is not None:
            missing = cell.arity - count
            children = {name: torch.cat([x, x.new_zeros(missing, *x.shape[1:])]) for name, x in children.items()}
        children["count"] = torch.tensor(count, device=device)
        own = {name: values[node].clone() for name, values in nodes.items()}
        with locating(shapes(node=own)), _AtNode(request, node):
            results[node] = evaluate(cell, own, children, count == 0)

    asked = range(len(below)) if request.at is None else structures.roots if isinstance(request.at, str) else request.at
    for node in asked:
        if node not in results:
            raise request.node_out_of_range(node)
    if len({frozenset((name, x.shape) for name, x in result.items()) for result in results.values()}) > 1:
        raise CellError(f"{type(cell).__name__} must return the same names and shapes at every node, leaves included.")
    nothing = {name: x.new_zeros(0, *x.shape) for name, x in results[0].items()} if results else empty
    names = request.outputs(nothing) if results else empty
    return _stacked([results[node] for node in asked], {name: nothing[name] for name in names})


def _stacked(results: list[dict[str, Tensor]], empty: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: torch.stack([result[name] for result in results]) for name in empty} if results else empty
