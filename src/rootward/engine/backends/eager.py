"""Runs the IR in PyTorch, a level at a time. It works on any device and dtype, and autograd can follow it twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rootward.engine import noise, spaces
from rootward.engine.ir import Value, depending, ordered
from rootward.engine.location import located
from rootward.engine.operations import POINTWISE
from rootward.engine.request import Request, on_device
from rootward.engine.schedule import read
from rootward.engine.spaces import BRANCH, EDGE, LEAF, PARAMETER, Space
from rootward.errors import CellError


class Evaluator:
    """Computes values over their whole spaces, each once. A value with rows is a (rows, width) tensor."""

    def __init__(self, request: Request, tape: np.ndarray, dtype: torch.dtype, device: torch.device) -> None:
        self.request, self.tape, self.dtype, self.device = request, tape, dtype, device
        self.known: dict[Value, Tensor] = {}
        self._arrays: dict[int, Tensor] = {}
        self._calls: dict[Any, list[Tensor]] = {}

    def __call__(self, roots: Sequence[Value]) -> list[Tensor]:
        values = ordered(roots, self.known)
        if any(value.operation == "carry" and value not in self.known for value in values):
            self._recur(values)
        for value in ordered(roots, self.known):
            if value not in self.known:
                self.known[value] = self.compute(value, *(self.known[argument] for argument in value.arguments))
        return [self.known[root] for root in roots]

    def size(self, space: Space) -> int:
        return int(self.tape[2 * space.slot + 1])

    def array(self, slot: int) -> Tensor:
        if slot not in self._arrays:
            self._arrays[slot] = torch.from_numpy(read(self.tape, slot)).to(self.device)
        return self._arrays[slot]

    def compute(self, value: Value, *arguments: Tensor) -> Tensor:
        if value.operation == "real":
            return arguments[0].to(self.dtype)
        if value.operation in POINTWISE:
            return POINTWISE[value.operation].eager(*arguments)
        method: Callable[..., Tensor] = getattr(self, "_" + value.operation)
        return method(value, *arguments)

    def _constant(self, value: Value) -> Tensor:
        dtype = self.dtype if isinstance(value.attribute, float) else None
        return torch.full((), value.attribute, dtype=dtype, device=self.device).expand(
            self.size(value.space), value.width
        )

    def _input(self, value: Value) -> Tensor:
        return on_device(self.request.input(value.attribute), self.device).reshape(-1, value.width)

    def _index(self, value: Value) -> Tensor:
        return self.array(value.attribute)[:, None]

    def _weight(self, value: Value) -> Tensor:
        return value.attribute.tensor.detach() if self.request.fixed_weights else value.attribute.tensor

    def _call(self, value: Value, *arguments: Tensor) -> Tensor:
        invocation, result, _ = value.attribute
        if (key := (invocation, value.arguments, value.space)) not in self._calls:
            if value.space == PARAMETER:
                self._calls[key] = invocation.once(*arguments)
            else:
                self._calls[key] = invocation.on_rows(arguments, self.size(value.space), self.device)
        made = self._calls[key][result]
        if value.space == PARAMETER and made.numel() != value.width:
            problem = f"this gave {value.width} numbers when the cell was traced, and now gives {made.numel()}."
            raise CellError(located(value.line, problem, "Multiply by a mask, so that sizes stay the same."))
        return made if value.space == PARAMETER else made.reshape(-1, value.width)

    def _matrix(self, value: Value, weight: Tensor) -> Tensor:
        return weight

    def _broadcast(self, value: Value, weight: Tensor) -> Tensor:
        return weight.to(self.device).reshape(1, -1).expand(self.size(value.space), -1)

    def _lookup(self, value: Value, table: Tensor, index: Tensor) -> Tensor:
        matrix = value.arguments[0].attribute
        table = table if matrix.sparse else table.reshape(matrix.kinds, -1)
        return functional.embedding(index[:, 0].long(), table, value.attribute, sparse=matrix.sparse)

    def _product(self, value: Value, x: Tensor, weight: Tensor, kind: Tensor | None = None) -> Tensor:
        window, matrix = value.attribute, value.arguments[1].attribute
        blocks = weight.reshape(matrix[:3]).narrow(1, window.row, window.rows).narrow(2, window.column, window.columns)
        blocks = blocks.mT if window.transposed else blocks
        x = x.to(weight.dtype).unflatten(1, (window.groups, window.depth))
        if kind is None or not len(x):
            return (x @ blocks[0]).flatten(1)
        kinds, order = kind[:, 0].long().sort(stable=True)
        present, counts = (each.tolist() for each in kinds.unique_consecutive(return_counts=True))
        each_kind = blocks.index_select(0, torch.tensor(present, device=self.device)).unbind()
        products = [rows @ block for rows, block in zip(x[order].split(counts), each_kind, strict=True)]
        return torch.cat(products).flatten(1)[order.argsort()]

    def _view(self, value: Value, x: Tensor) -> Tensor:
        layout = value.attribute
        if layout.is_slice:
            return x[:, layout.offset : layout.end]
        return x.index_select(1, torch.from_numpy(layout.columns()).to(self.device))

    def _concat(self, value: Value, *pieces: Tensor) -> Tensor:
        return torch.cat([piece.unflatten(1, (value.attribute, -1)) for piece in pieces], 2).flatten(1)

    def _fold_sum(self, value: Value, x: Tensor) -> Tensor:
        return x.unflatten(1, (-1, *value.attribute)).sum(2).flatten(1)

    def _fold_max(self, value: Value, x: Tensor) -> Tensor:
        return x.unflatten(1, (-1, *value.attribute)).amax(2).flatten(1)

    def _gather(self, value: Value, x: Tensor) -> Tensor:
        return x.index_select(0, self.array(value.attribute.slot))

    def _sum(self, value: Value, x: Tensor) -> Tensor:
        return x.new_zeros(self.size(value.space), value.width).index_add(0, self.array(value.attribute.slot), x)

    def _max(self, value: Value, x: Tensor) -> Tensor:
        index = self.array(value.attribute.slot)[:, None].expand_as(x)
        return x.new_full((self.size(value.space), value.width), -torch.inf).scatter_reduce(0, index, x, "amax")

    def _pick(self, value: Value, x: Tensor) -> Tensor:
        counts = self.array(spaces.COUNTS)
        present = counts > value.attribute
        picked = x.index_select(0, (counts.cumsum(0) - counts + value.attribute) * present)
        return picked.masked_fill(~present[:, None], 0)

    def _noise(self, value: Value, node: Tensor, slot: Tensor) -> Tensor:
        elements = slot.long() * value.width + torch.arange(value.width, device=self.device)
        return noise.bits(self.request.drawn_seed(), value.attribute, node, elements) * noise.SCALE

    def _join(self, value: Value, leaves: Tensor, branches: Tensor) -> Tensor:
        return torch.cat([leaves, branches])

    def _recur(self, values: list[Value]) -> None:
        """Compute the carries, and whatever else on branches and edges they need and that needs them."""
        carries = [value for value in values if value.operation == "carry"]
        leaves, branches = zip(*(carry.definition.arguments for carry in carries if carry.definition), strict=True)
        needed = ordered(branches, {*self.known, *carries})
        recursive = depending(needed, lambda value: value.operation == "carry")
        core = [value for value in needed if value in recursive and value.space in (BRANCH, EDGE)]
        fixed = [
            x for x in dict.fromkeys([*(x for value in core for x in value.arguments), *branches]) if x not in recursive
        ]
        exported = {*branches, *(x for value in values if value not in core for x in value.arguments)} & set(core)

        mail = _Mail(self)
        mail.send(0, dict(zip(carries, self(leaves), strict=True)))
        pieces = {
            value: [tensor] * mail.levels if value.space == PARAMETER else tensor.split(mail.sizes[value.space])
            for value, tensor in zip(fixed, self(fixed), strict=True)
        }
        made: dict[Value, list[Tensor]] = {value: [] for value in exported}
        for number in range(mail.levels):
            level = _Level(self, mail, number)
            level.known |= {value: split[number] for value, split in pieces.items()} | mail.receive(number + 1)
            level(core)
            mail.send(number + 1, {carry: level.known[branch] for carry, branch in zip(carries, branches, strict=True)})
            for value, parts in made.items():
                parts.append(level.known[value])
        self.known |= {value: torch.cat(parts) for value, parts in made.items()}
        for carry, leaf, branch in zip(carries, leaves, branches, strict=True):
            self.known[carry] = torch.cat([self.known[leaf], self.known[branch]])


class _Mail:
    """Takes rows from the level that makes them to the levels that read them.

    Indexing one large tensor at each level would make autograd fill one as large at each level.
    """

    def __init__(self, whole: Evaluator) -> None:
        tape, leaves = whole.tape, whole.size(LEAF)
        starts = read(tape, spaces.LEVELS)
        self.starts = starts if len(starts) > 1 else np.zeros(2, np.int64)  # one empty level gives the shapes
        self.edge_starts = read(tape, spaces.TARGETS + 1)[self.starts]
        self.sizes = {BRANCH: np.diff(self.starts).tolist(), EDGE: np.diff(self.edge_starts).tolist()}
        self.levels = len(self.starts) - 1

        first_rows, sources = np.append(0, self.starts + leaves), read(tape, spaces.SOURCES)
        sender = np.searchsorted(first_rows, sources, "right") - 1
        receiver = np.arange(1, self.levels + 1).repeat(self.sizes[EDGE])
        outgoing, incoming = np.argsort(sender, kind="stable"), np.lexsort((sender, receiver))
        bounds = np.searchsorted(sender[outgoing], np.arange(self.levels + 2))
        self._rows = (
            torch.from_numpy((sources - first_rows[sender])[outgoing]).to(whole.device).split(np.diff(bounds).tolist())
        )
        self._receivers = [
            np.unique(receiver[outgoing[low:high]], return_counts=True) for low, high in pairwise(bounds)
        ]
        order = np.argsort(incoming) - self.edge_starts[receiver - 1]
        self._order = torch.from_numpy(order).to(whole.device).split(self.sizes[EDGE])
        self._boxes: dict[int, dict[Value, list[Tensor]]] = defaultdict(lambda: defaultdict(list))

    def send(self, level: int, carried: Mapping[Value, Tensor]) -> None:
        receivers, counts = (array.tolist() for array in self._receivers[level])
        for carry, rows in carried.items():
            for receiver, piece in zip(
                receivers or [level + 1], rows.index_select(0, self._rows[level]).split(counts or [0]), strict=True
            ):
                self._boxes[receiver][carry].append(piece)

    def receive(self, level: int) -> dict[Value, Tensor]:
        """Each carry at the sources of the level's edges."""
        return {
            carry: torch.cat(pieces).index_select(0, self._order[level - 1])
            for carry, pieces in self._boxes.pop(level).items()
        }


class _Level(Evaluator):
    """The branches and edges of one level. A carry is known at the source of each edge, so its gather is done."""

    def __init__(self, whole: Evaluator, mail: _Mail, number: int) -> None:
        super().__init__(whole.request, whole.tape, whole.dtype, whole.device)
        self._sizes = {space: sizes[number] for space, sizes in mail.sizes.items()}
        (start, stop), (low, high) = mail.starts[number : number + 2], mail.edge_starts[number : number + 2]
        self._arrays[spaces.TARGETS] = whole.array(spaces.TARGETS)[low:high] - start
        self._arrays[spaces.COUNTS] = whole.array(spaces.COUNTS)[start:stop]

    def size(self, space: Space) -> int:
        return self._sizes[space]

    def _gather(self, value: Value, x: Tensor) -> Tensor:
        return super()._gather(value, x) if value.attribute.is_target else x


def add_rows(total: Tensor, index: Tensor, rows: Tensor) -> None:
    """In an order that repeats. Each of these calls adds atomically on the other's device."""
    if total.is_cuda:
        total.index_put_((index,), rows, accumulate=True)
    else:
        total.index_add_(0, index, rows)
