"""Runs a cell on example tensors, once as a branch and once as a leaf."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import chain
from math import prod
from types import CodeType
from typing import Any

import torch
from torch import Tensor

from rootward.engine import spaces
from rootward.engine.builder import Builder
from rootward.engine.cell import evaluate
from rootward.engine.ir import Value, Weight
from rootward.engine.location import Untraceable, locating, shapes
from rootward.engine.request import Request, on_device
from rootward.engine.schedule import STEP
from rootward.engine.spaces import BRANCH, EDGE, GIVEN_EDGE, LEAF, NODE, ROW, Space
from rootward.engine.tracing.recording import USE_REFERENCE, Recording
from rootward.engine.tracing.tracer import Tracer
from rootward.errors import CellError

_PRIMES = (61, 67, 71, 73, 79, 83, 89, 97, 101, 103, 107, 109, 113)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


@dataclass
class Trace:
    """What a cell returns in each space that its nodes have: leaf and branch, or node in a step with no leaves."""

    states: tuple[str, ...]
    results: dict[Space, dict[str, Value]] = field(default_factory=dict)
    forms: dict[str, tuple[torch.Size, torch.dtype]] = field(default_factory=dict)
    integers: dict[str, int] = field(default_factory=dict)  # the slots of the inputs that go on the tape
    repeatable: bool = True


def example(like: Tensor, *rows: int) -> Tensor:
    """Floats on which `log` and `sqrt` are defined, or zeros, which index any table."""
    made = like.new_zeros((*rows, *like.shape[1:]))
    return made.uniform_(0.1, 1) if made.is_floating_point() else made


def trace(request: Request, has_leaves: bool, code: dict[CodeType, dict[str, Any]]) -> Trace:
    cell, (dtype, device) = request.cell, request.precision()
    for name, module in cell.named_modules(prefix=type(cell).__name__):
        if any(getattr(module, hooks) for hooks in _HOOKS):
            raise Untraceable(f"{name} has a hook, which compiled code would not call.\nRemove it, {USE_REFERENCE}")

    nodes, edges = (
        {name: on_device(x[:0], device).detach() for name, x in table.items()}
        for table in (request.nodes, request.edges)
    )
    states = {name: torch.zeros(0, *shape, dtype=dtype, device=device) for name, shape in cell.state_shapes.items()}
    weights = {id(x): Weight(name, x) for name, x in chain(cell.named_parameters(), cell.named_buffers())}
    sizes = {
        size
        for x in chain(nodes.values(), edges.values(), states.values(), (w.tensor for w in weights.values()))
        for size in x.shape
    }
    count = next(prime for prime in _PRIMES if all(size % prime for size in sizes if size))

    builder, result = Builder(), Trace(tuple(states))
    for home in (BRANCH, LEAF) if has_leaves else (NODE,):
        recording = Recording(builder, home, count if home != LEAF and cell.arity is None else -1, weights)
        own, children = _fields(
            recording, request, result.integers, nodes, edges, {} if request.mode == STEP else states
        )
        with locating(shapes(node=own)), Tracer(recording, device, code):
            returned = evaluate(cell, own, children, home == LEAF)
        if any(recording.axis(x.shape) is not None for x in returned.values()):
            raise CellError(f"{type(cell).__name__} returns a row for each child. Reduce over them, as with .sum(0).")
        forms = {name: (x.shape, x.dtype) for name, x in returned.items()}
        if result.forms and forms != result.forms:
            raise CellError(
                f"{type(cell).__name__} must return the same names, shapes and types at leaves as elsewhere, "
                f"but returns {forms} and {result.forms}."
            )
        result.forms, result.repeatable = forms, result.repeatable and recording.repeatable
        result.results[home] = {name: recording.rows(x, x.shape) for name, x in returned.items()}
    result.forms = {name: result.forms[name] for name in request.outputs(result.forms)}
    return result


def _fields(
    recording: Recording,
    request: Request,
    integers: dict[str, int],
    nodes: dict[str, Tensor],
    edges: dict[str, Tensor],
    states: dict[str, Tensor],
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Examples for `node` and `children`, bound to their values."""
    builder, home, arity = recording.builder, recording.home, request.cell.arity
    integer = torch.zeros(0, dtype=torch.int64, device=request.precision()[1])

    def given(operation: str, name: str, like: Tensor, space: Space) -> Value:
        if like.ndim == 1 and like.dtype != torch.bool and not like.is_floating_point():
            return recording.index(integers.setdefault(name, spaces.integer_input(len(integers))), space)
        value = builder.make(operation, (), name, space, prod(like.shape[1:]))
        value.discrete = not like.is_floating_point()
        return value

    def bound(tensor: Tensor, value: Value) -> Tensor:
        recording.borrowed.add(tensor.untyped_storage().data_ptr())
        return recording.bind(tensor, value)

    def per_child(like: Tensor, value: Value) -> Tensor:
        if home == LEAF:
            zeros = like.new_zeros(arity or 0, *like.shape[1:])
            return bound(zeros, recording.rows(zeros.new_zeros(()).item(), zeros.shape)) if arity else zeros
        if arity is not None:
            value = builder.concat([builder.make("pick", [value], slot, home, value.width) for slot in range(arity)])
        return bound(example(like, arity or recording.count), value)

    inputs = {name: given("input", name, like, NODE) for name, like in nodes.items() if prod(like.shape[1:])}
    own = {
        name: bound(example(x), recording.own(inputs[name])) if name in inputs else example(x)
        for name, x in nodes.items()
    }
    sent = (
        inputs if request.mode == STEP else {name: builder.gather(x, spaces.TO_NODE[ROW]) for name, x in inputs.items()}
    )
    sent = sent | {name: given("state", name, like, ROW) for name, like in states.items()}
    likes = nodes | states
    children = {name: per_child(likes[name], builder.gather(x, spaces.source(x.space))) for name, x in sent.items()}
    for name, like in edges.items():
        children[name] = per_child(like, builder.gather(given("input", name, like, GIVEN_EDGE), spaces.TO_GIVEN_EDGE))
    children["position"] = per_child(integer, recording.index(spaces.POSITIONS, EDGE))
    children["present"] = per_child(integer.bool(), builder.constant(True, EDGE, 1))
    children["count"] = integer.new_full((), 0 if home == LEAF else arity or recording.count)
    if home == LEAF:
        recording.bind_literal(children["count"])
    else:
        bound(children["count"], recording.index(spaces.COUNTS, home))
    return own, children
