"""Folds large structures a piece at a time, so that memory follows a budget of nodes.

Pieces are runs of a depth-first order, in which few states wait for their parent. Only those states outlive their
piece, in a table. The backward pass computes each piece again from it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rootward.engine.backends.eager import add_rows
from rootward.engine.cell import Cell, Fields
from rootward.engine.program import Program
from rootward.engine.request import Request, on_device
from rootward.engine.schedule import DOWN, UP
from rootward.errors import DataError
from rootward.structures import Structures, topology
from rootward.structures.levels import group, jit

# Numbers in all the states of a fold: the most that run at once by default, and then those of a piece.
_MOST_IN_INFERENCE, _MOST_IN_TRAINING, _PIECE = 2**25, 2**26, 2**21
_GIVEN, _RESULT = "given ", "result "  # prefixes; no name of a user's has a space in it

Runner = Callable[[Request], dict[str, Tensor]]


def piece_size(request: Request, program: Program, budget: int | None) -> int:
    """The most nodes in a piece, or 0 to run all at once."""
    if budget is None:
        most = _MOST_IN_TRAINING if torch.is_grad_enabled() else _MOST_IN_INFERENCE
        if request.structures.nodes.rows * program.state_size <= most or program.device.type != "cpu":
            return 0
        budget = max(_PIECE // program.state_size, 1024)
    if not isinstance(budget, int | np.integer) or budget < 1:
        raise DataError(f"budget must be a number of nodes, from 1, not {budget!r}.")
    return int(budget) if budget < request.structures.nodes.rows else 0


def fold_in_pieces(
    request: Request, program: Program, size: int, runner_for: Callable[[Request], Runner]
) -> dict[str, Tensor]:
    program.schedule(request)  # so that errors name the user's own nodes
    request.structures.schedules.clear()
    weights = [x.attribute.tensor for x in program.values if x.operation == "weight"]
    inputs = {name: x for name, x in (request.nodes | request.edges).items() if isinstance(x, Tensor)}
    wanted = {name: x for name, x in [*inputs.items(), *enumerate(weights)] if x.requires_grad}
    pieces = _Pieces(request, program, size, runner_for, wanted if torch.is_grad_enabled() else {})
    results = _Recomputed.apply(pieces, *wanted.values()) if pieces.wanted else pieces.forward()
    return dict(zip(program.forms, results, strict=True))


class _Resumed(Cell):
    """`cell`, where an edge from an earlier piece starts at some leaf instead, and brings its child's rows along."""

    def __init__(self, cell: Cell, inputs: tuple[str, ...]) -> None:
        super().__init__(**cell.state_shapes)
        self.arity, self.cell, self.inputs = cell.arity, cell, inputs

    @property
    def leaf(self) -> Any:
        return getattr(self.cell, "leaf", None)

    def forward(self, node: Fields, children: Fields) -> Any:
        fields = {name: getattr(children, _GIVEN + name) for name in (*self.inputs, *self.state_shapes, "position")}
        for name, shape in self.state_shapes.items():
            is_earlier = getattr(children, _GIVEN).view(len(fields[name]), *[1] * len(shape))
            fields[name] = torch.where(is_earlier, fields[name], getattr(children, name))
        return self.cell(node, children.plus(**fields))


class _Job(NamedTuple):
    """One fold of a piece. `reads` and `writes` say which rows of which whole tensors it takes and fills."""

    request: Callable[[Mapping[str, Any]], Request]
    reads: dict[str, tuple[str, np.ndarray]]
    writes: list[tuple[str, np.ndarray, str, np.ndarray]]  # an output and its rows; a tensor and its rows
    seed: int


class _Pieces:
    """`wanted` has the tensors that need gradients: inputs by name, and weights by number."""

    def __init__(
        self,
        request: Request,
        program: Program,
        size: int,
        runner_for: Callable[[Request], Runner],
        wanted: dict[Any, Tensor],
    ) -> None:
        structures, at, self.wanted = request.structures, request.at, wanted
        self.request, self.program, self.runner_for, nodes = request, program, runner_for, structures.num_nodes
        self.source, self.target = (structures.child, structures.parent)[:: -1 if request.mode == DOWN else 1]
        self.pointer, self.incoming = group(self.target, nodes)
        sinks = np.flatnonzero(np.bincount(self.source, minlength=nodes) == 0)
        self.order = _children_first(self.pointer, self.source[self.incoming], sinks)
        self.place = np.empty(nodes, np.int64)
        self.place[self.order] = np.arange(nodes)

        self.bounds = _bounds(structures.node_offsets, size)
        piece = np.searchsorted(self.bounds, self.place, "right") - 1
        last_reader = piece.copy()
        np.maximum.at(last_reader, self.source, piece[self.target])
        self.slot = _slots(piece, last_reader, len(self.bounds) - 1, reuse=not wanted)
        self.asked = np.arange(nodes) if at is None else structures.roots if isinstance(at, str) else at
        self.asked_pointer, self.asked_members = group(piece[self.asked], len(self.bounds) - 1)

        shapes = {_GIVEN + name: (self.slot.max() + 1, *shape) for name, shape in request.cell.state_shapes.items()}
        self.tensors: dict[str, Any] = request.nodes | request.edges | {"position": structures.position}
        self.tensors |= {name: self._zeros(shape, program.dtype) for name, shape in shapes.items()}
        self.done: list[tuple[_Job, Runner]] = []  # the same runner, since the cell may leave training mode meanwhile

    def _zeros(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.program.device)

    def forward(self) -> tuple[Tensor, ...]:
        results = {
            _RESULT + name: self._zeros((len(self.asked), *shape), dtype)
            for name, (shape, dtype) in self.program.forms.items()
        }
        for number in range(len(self.bounds) - 1):
            seed = int(torch.randint(2**31, (), device="cpu")) if self.program.random else 0
            for job in self._jobs(number, seed):
                runner = self.runner_for(request := job.request(self._read(job.reads)))
                with self._seeded(seed):
                    outputs = runner(request)
                for name, rows, whole, to in job.writes:
                    written = results[whole] if whole in results else self.tensors[whole]
                    written[on_device(to, written.device)] = _rows(outputs[name], rows).to(written.dtype)
                self.done += [(job, runner)] * bool(self.wanted)
        return tuple(results.values())

    def backward(self, seeds: tuple[Tensor | None, ...]) -> list[Tensor | None]:
        gradients: dict[Any, Any] = {_RESULT + name: x for name, x in zip(self.program.forms, seeds, strict=True)}
        gradients |= {name: torch.zeros_like(x) for name, x in self.tensors.items() if name in self.wanted}
        gradients |= {name: torch.zeros_like(x) for name, x in self.tensors.items() if name.startswith(_GIVEN)}
        weights = {number: weight for number, weight in self.wanted.items() if isinstance(number, int)}
        for job, runner in reversed(self.done):
            inputs = self._read(job.reads)
            sources: dict[Any, Tensor] = {
                name: inputs[name].requires_grad_() for name in inputs if job.reads[name][0] in gradients
            }
            with self._seeded(job.seed), torch.enable_grad():
                outputs = runner(job.request(inputs))
                pairs = [
                    (_rows(outputs[name], rows), _rows(gradients[whole], to))
                    for name, rows, whole, to in job.writes
                    if outputs[name].requires_grad and gradients[whole] is not None
                ]
            sources |= weights
            if not pairs:
                continue
            ends, starts = zip(*pairs, strict=True)
            found = torch.autograd.grad(ends, list(sources.values()), starts, allow_unused=True)
            for name, gradient in zip(sources, found, strict=True):
                if gradient is not None and name in weights:
                    gradients[name] = gradient + gradients[name] if name in gradients else gradient
                elif gradient is not None:
                    whole, rows = job.reads[name]
                    add_rows(gradients[whole], on_device(rows, gradient.device), gradient)
        return [gradients.get(name) for name in self.wanted]

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        device, random = self.program.device, self.program.random
        with torch.random.fork_rng([] if device.type == "cpu" else [device], random, device_type=device.type):
            if random:
                torch.manual_seed(seed)
            yield

    def _read(self, reads: Mapping[str, tuple[str, np.ndarray]]) -> dict[str, Any]:
        return {name: _rows(self.tensors[whole], rows) for name, (whole, rows) in reads.items()}

    def _jobs(self, number: int, seed: int) -> Iterator[_Job]:
        """Further outputs are computed only where they were asked for, so states that wait may need a second fold."""
        request, (start, stop), cell = self.request, self.bounds[number : number + 2], self.request.cell
        nodes = self.order[start:stop]
        edges = self.incoming[topology.ranges(self.pointer[nodes], self.pointer[nodes + 1] - self.pointer[nodes])]
        sources, fixed = self.source[edges], {}
        ends = np.stack([self.place[sources], self.place[self.target[edges]]], 1) - start
        reads = {name: (name, edges) for name in request.edges}
        if (is_earlier := ends[:, 0] < 0).any() or request.mode == DOWN:
            ends[is_earlier, 0], nodes = len(nodes), np.append(nodes, self.order[0])
            read = self.program.read_of_children
            cell = cell._traces.get(read) or cell._traces.setdefault(read, _Resumed(cell, read))
            reads |= {_GIVEN + name: (name, sources) for name in read} | {_GIVEN + "position": ("position", edges)}
            reads |= {_GIVEN + name: (_GIVEN + name, self.slot[sources] * is_earlier) for name in cell.state_shapes}
            fixed = {_GIVEN: is_earlier}
        reads |= {name: (name, nodes) for name in request.nodes}
        piece = Structures([[len(nodes), len(ends)]], ends)

        places = self.asked_members[self.asked_pointer[number] : self.asked_pointer[number + 1]]
        asked = self.place[self.asked[places]] - start
        waiting = np.flatnonzero(self.slot[self.order[start:stop]])
        for at, forms in (asked, self.program.forms), (np.setdiff1d(waiting, asked), {}):
            slots = self.slot[nodes[at]]
            writes = [(name, np.arange(len(at)), _RESULT + name, places) for name in forms]
            if len(kept := np.flatnonzero(slots)):
                writes += [(name, kept, _GIVEN + name, slots[kept]) for name in cell.state_shapes]
            only = list(dict.fromkeys(write[0] for write in writes))

            def made(inputs: Mapping[str, Any], at: np.ndarray = at, only: list[str] = only) -> Request:
                on_nodes = {name: inputs[name] for name in request.nodes}
                on_edges = {name: x for name, x in inputs.items() if name not in on_nodes} | fixed
                return Request(cell, piece, UP, on_nodes, on_edges, at, request.share and not fixed, only)

            if len(at):
                yield _Job(made, reads, writes, seed)


def _rows(values: Any, rows: np.ndarray) -> Any:
    return values.index_select(0, on_device(rows, values.device)) if isinstance(values, Tensor) else values[rows]


@jit
def _children_first(pointer: np.ndarray, children: np.ndarray, tops: np.ndarray) -> np.ndarray:
    """The order in which a depth-first search leaves the nodes of a DAG."""
    nodes, count = len(pointer) - 1, 0
    following, seen = pointer[:-1].copy(), np.zeros(nodes, np.bool_)
    order, stack = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    for top in tops:
        stack[0], depth = top, 0
        while depth >= 0:
            node = stack[depth]
            if following[node] == pointer[node + 1]:
                order[count], count, depth = node, count + 1, depth - 1
                continue
            child, following[node] = children[following[node]], following[node] + 1
            if not seen[child]:
                stack[depth + 1], seen[child], depth = child, True, depth + 1
    return order


def _bounds(offsets: np.ndarray, size: int) -> np.ndarray:
    """Where pieces start and end: between structures, unless one is larger than `size`."""
    bounds = [0]
    while (start := bounds[-1]) < offsets[-1]:
        border = offsets[np.searchsorted(offsets, start + size, "right") - 1]
        bounds.append(border if border > start else start + size)
    return np.array(bounds)


def _slots(piece: np.ndarray, last_reader: np.ndarray, pieces: int, reuse: bool) -> np.ndarray:
    """A row of the table, from 1, for each state that a later piece reads; 0 for the others."""
    waiting, slot = np.flatnonzero(last_reader > piece), np.zeros(len(piece), np.int64)
    (born, by_birth), (read, by_reader) = (group(each[waiting], pieces) for each in (piece, last_reader))
    free = list(range(len(waiting), 0, -1))
    for number, (low, high) in enumerate(pairwise(born)):
        top = len(free) - (high - low)
        slot[waiting[by_birth[low:high]]], free[top:] = free[top:], []
        if reuse:
            free += slot[waiting[by_reader[read[number] : read[number + 1]]]].tolist()
    return slot


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pieces: _Pieces, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.pieces = pieces
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return pieces.forward()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        _ = ctx.saved_tensors  # raises if one was changed in place
        return None, *ctx.pieces.backward(gradients)
