"""A traced cell, and the schedule that it needs for a request."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward.engine import schedule, spaces
from rootward.engine.backends.eager import Evaluator
from rootward.engine.ir import Value, ordered
from rootward.engine.location import located
from rootward.engine.passes.hoist import Distinct, stored_as
from rootward.engine.passes.tie import tie
from rootward.engine.request import Request, on_host
from rootward.engine.spaces import OUTPUT, PARAMETER
from rootward.engine.tracing.trace import Trace
from rootward.errors import DataError

_NO_KEYS, _NO_LINKS = np.empty((0, 0), np.int64), np.empty((0, 2), np.int64)
_WORD = np.dtype(np.int64)
_LINKS = 24  # arrays as long as the nodes or edges that outputs and fixed links may add to a tape


def _is_random(value: Value) -> bool:
    return value.operation == "noise" or (value.operation == "call" and value.attribute.invocation.random)


class Program:
    """The graph of a cell for one signature of inputs."""

    def __init__(self, trace: Trace, request: Request) -> None:
        graph = tie(trace)
        self.outputs, self.forms, self.repeatable = graph.outputs, trace.forms, trace.repeatable
        self.dtype, self.device = request.precision()
        self.arity = request.cell.arity
        self.values = ordered([*graph.outputs.values(), *(entry.index for entry in graph.distinct)])
        self.noisy = any(value.operation == "noise" for value in self.values)
        self.random = any(map(_is_random, self.values))
        self.state_size = sum(shape.numel() for shape in request.cell.state_shapes.values())
        self.compiled: Any = None

        self._names = {slot: name for name, slot in trace.integers.items()}
        used = {value.attribute for value in self.values if value.operation == "index"}
        self._integers = [(slot, name) for slot, name in self._names.items() if slot in used]
        self._distinct = [(entry, *stored_as(entry.index)) for entry in graph.distinct]
        self._has_senders = any(
            value.attribute in spaces.TO_SENDER.values() for value in self.values if value.operation == "gather"
        )
        self._slots = spaces.integer_input(max(len(trace.integers), len(graph.distinct)))
        self._kind_of_tape = request.mode, self._slots, self._has_senders
        self._arrays = _LINKS + len(self._integers) + 5 * len(self._distinct)

        # What is read only at the outputs does not tell subtrees apart.
        roots = [value for value in self.values if value.space not in (OUTPUT, PARAMETER) and value.arguments]
        roots += [entry.index for entry in graph.distinct if entry.index.space != OUTPUT]
        inner = [value for value in ordered(roots) if value.space != OUTPUT]
        read = {
            self._names.get(value.attribute, value.attribute)
            for value in inner
            if value.operation in ("input", "index")
        }
        self._keys = [name for name in request.nodes if name in read], [name for name in request.edges if name in read]
        self.read_of_children = tuple(self._keys[0]) if self._has_senders else ()
        self._by_position = spaces.POSITIONS in read and request.mode == schedule.DOWN
        self._shares = request.mode != schedule.STEP and not any(map(_is_random, inner)) and spaces.NUMBERS not in read

    def schedule(self, request: Request, links: np.ndarray = _NO_LINKS, begun: np.ndarray | None = None) -> np.ndarray:
        """The tape for this request, with the inverses of `links`. Raises if the structure or an index is not valid.

        `begun` is what an earlier call without links gave. A tape that follows from the edges alone is kept with them,
        and never changes.
        """
        varies = self._integers or self._distinct or (request.share and self._shares) or type(request.at) is np.ndarray
        key = None if varies else (*self._kind_of_tape, request.at, links.tobytes())
        if (tape := request.structures.schedules.get(key)) is None:
            tape = begun if varies and begun is not None else self._written(request)
            if len(links):
                schedule.add_inverses(tape, links)
            if key:
                request.structures.schedules[key] = tape
        if self.arity is not None and tape[1] > self.arity:
            request.check_arity()
        return tape

    def _written(self, request: Request) -> np.ndarray:
        structures, at, asked = request.structures, request.at, spaces.NUMBERS
        longest = max(structures.nodes.rows, structures.edges.rows, 0 if at is None else len(at))
        tape = self._structure(request, self._arrays * (longest + 2))
        if type(at) is str:
            asked = spaces.ROOTS
        elif at is not None:
            schedule.add_array(tape, asked := spaces.OUTPUT_NODES, at)
        if (place := schedule.add_outputs(tape, asked)) >= 0:
            raise request.node_out_of_range(at[place])
        if self._has_senders:
            schedule.add_senders(tape)
        for slot, name in self._integers:
            schedule.add_array(tape, slot, _integers(request.input(name)))
        for entry, origin, through in self._distinct:
            if not origin:
                origin = entry.link.slot  # free until the link is written
                computed = self.evaluator(request, tape)([entry.index])[0]
                schedule.add_array(tape, origin, _integers(computed[:, 0]))
            values = tape.item(2 * origin)
            if (place := schedule.add_distinct(tape, entry.link.slot, origin, through, entry.bound)) >= 0:
                raise self._out_of_range(request, entry, self._names.get(origin), place, tape[values + place])
        return tape

    def _structure(self, request: Request, spare: int) -> np.ndarray:
        structures, mode = request.structures, request.mode
        keys = self._sharing_keys(request) if request.share and self._shares else None
        if keys is None and (kept := structures.schedules.get((mode, self._slots))) is not None:
            tape = np.empty(len(kept) + spare, np.int64)
            tape[: len(kept)], tape[0] = kept, len(kept)
            return tape
        tape = schedule.build(
            structures.counts,
            structures.ends,
            mode,
            keys is not None,
            *(keys or (_NO_KEYS, _NO_KEYS)),
            self._slots,
            spare,
        )
        if not len(tape):
            structures.require_acyclic()
        if keys is None:
            structures.schedules[mode, self._slots] = tape[: tape[0]]
        return tape

    def _sharing_keys(self, request: Request) -> tuple[np.ndarray, np.ndarray] | None:
        """The bits of the inputs of each node and edge; None if one needs its own gradient or is on a device."""
        nodes, edges = _keys(request.nodes, self._keys[0]), _keys(request.edges, self._keys[1])
        if nodes is None or edges is None:
            return None
        if self._by_position:
            edges = np.column_stack([*edges.T, request.structures.position])
        return nodes, edges

    def _out_of_range(self, request: Request, entry: Distinct, name: str | None, place: int, value: int) -> DataError:
        if name is None:
            found = f"this index is {value}"
        else:
            found = f"input {name!r} is {value} at " + (
                request.structures.place(place) if name in request.nodes else f"edge {place}"
            )
        return DataError(
            located(entry.line, f"{found}, outside 0 to {entry.bound - 1}.", "Correct the input, or enlarge the table.")
        )

    def computed_out_of_range(self) -> DataError:
        picks = [x for x in self.values if x.operation == "lookup" or (x.operation == "product" and x.arguments[2:])]
        lines = dict.fromkeys(x.line for x in picks if x.arguments[-1].operation not in ("index", "gather"))
        return DataError("\n".join(located(line, "this index may be outside its table.") for line in lines or [""]))

    def evaluator(self, request: Request, tape: np.ndarray) -> Evaluator:
        return Evaluator(request, tape, self.dtype, self.device)

    def run_eagerly(self, request: Request) -> dict[str, Tensor]:
        return self.finish(self.evaluator(request, self.schedule(request)))

    def finish(self, evaluator: Evaluator) -> dict[str, Tensor]:
        """The outputs in their shapes and types, computing in PyTorch whatever `evaluator` does not know yet."""
        flat = evaluator(list(self.outputs.values()))
        return {
            name: x.reshape(len(x), *shape).to(dtype)
            for x, (name, (shape, dtype)) in zip(flat, self.forms.items(), strict=True)
        }


def _integers(values: Any) -> np.ndarray:
    return np.ascontiguousarray(on_host(values), _WORD)


def _keys(inputs: dict[str, Any], names: list[str]) -> np.ndarray | None:
    """Inputs side by side, as words that are equal exactly when the inputs' bits are."""
    words = []
    for name in names:
        if type(column := inputs[name]) is not np.ndarray:
            if not column.is_cpu or (column.requires_grad and torch.is_grad_enabled()):
                return None
            column = on_host(column.float() if column.dtype == torch.bfloat16 else column)
        column = np.ascontiguousarray(column)
        column = column[:, None] if column.ndim == 1 else column.reshape(len(column), column[:1].size)
        if column.dtype is not _WORD:
            fits = column.shape[1] * column.itemsize % 8 == 0
            column = column.view(_WORD) if fits else column.view(f"i{column.itemsize}").astype(_WORD)
        words.append(column)
    return words[0] if len(words) == 1 else np.concatenate(words, 1) if words else _NO_KEYS
