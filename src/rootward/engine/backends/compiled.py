"""Runs a program as one forward and one backward kernel, inside one `torch.autograd.Function`.

Calls that have no row in the table run in PyTorch, before the kernel if they need only inputs, and otherwise after.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from rootward.engine.backends import cpu, gpu
from rootward.engine.backends.eager import add_rows
from rootward.engine.builder import Builder
from rootward.engine.frozen import store_for
from rootward.engine.ir import Value, depending, ordered
from rootward.engine.location import located
from rootward.engine.passes.gradient import differentiate
from rootward.engine.passes.stages import Plan, plan, show
from rootward.engine.passes.storage import Buffer
from rootward.engine.program import Program
from rootward.engine.request import Request, on_device
from rootward.engine.spaces import PARAMETER

Mask = tuple[bool, ...]

_LARGEST_TABLE = {"cpu": inf, "cuda": 128}  # whose gradient a kernel makes; a GPU scans all rows for each entry


class Kernel(Protocol):
    def __call__(
        self, tape: np.ndarray, tensors: list[Tensor], seed: int, forward: Tensor | None, frozen: dict[Any, Any] | None
    ) -> Tensor:
        """Run on the contiguous float32 `plan.tensors`. Returns the memory that a backward kernel gets as `forward`.

        An index out of range that a kernel computed itself raises `IndexError` or, where that would stall, gives NaN.
        """


def _kernel_maker(program: Program) -> Callable[[Plan, str], Kernel] | None:
    """It takes a plan and the precision of its products, which only a GPU lowers."""
    if program.dtype != torch.float32:
        return None
    return (lambda plan, _: cpu.kernel(plan)) if program.device.type == "cpu" else gpu.maker(program.device)


class Compiled:
    """`refusal` says why the cell cannot be compiled, and `unavailable` why its device or type cannot."""

    def __init__(self, program: Program) -> None:
        self.program, self.make_kernel = program, _kernel_maker(program)
        self.unavailable = (
            "" if self.make_kernel else f'no kernels for {program.dtype} on {program.device}. Use backend="auto".'
        )
        outputs = list(program.outputs.values())
        values = ordered(outputs)
        recursion = "carry" if any(value.operation == "carry" for value in values) else None
        core = depending(
            values, lambda value: value.operation in ((recursion,) if recursion else ("sum", "max", "pick"))
        )
        calls = [value for value in values if value in core and value.operation == "call"]
        carried = set(ordered(value.definition for value in values if value.definition))
        self.refusal = next((_refusal(call) for call in calls if call in carried), "")

        after = depending(values, calls.__contains__)
        handed_on = [x for value in values if value in after for x in value.arguments if x in core]
        self.results = [value for value in dict.fromkeys([*outputs, *handed_on]) if value not in after]
        given = {value for value in values if value.operation in ("input", "matrix", "call")}
        self.arguments = [value for value in ordered(self.results, given) if value in given]
        self._is_whole = self.results == outputs and all(dtype == torch.float32 for _, dtype in program.forms.values())
        self.shapes = (
            [tuple(shape) for shape, _ in program.forms.values()]
            if self._is_whole
            else [(x.width,) for x in self.results]
        )
        self._weights = [
            x.arguments[0].attribute.tensor
            if x.operation == "matrix" and x.arguments[0].operation == "weight"
            else None
            for x in self.arguments
        ]
        self.can_freeze = all(x.operation != "matrix" or not _is_random(x) for x in self.arguments)
        self._forwards: dict[tuple[Mask, str], _Forward] = {}
        self._precision = gpu.precision if program.device.type == "cuda" else str

    def forward(self, wanted: Mask) -> _Forward:
        if (key := (wanted, self._precision())) not in self._forwards:
            self._forwards[key] = _Forward(self, *key)
        return self._forwards[key]

    def run(self, request: Request, backward: str | None = None) -> dict[str, Tensor]:
        """Where autograd would only pass the gradients of the output `backward` on to `.grad`, this does so itself."""
        program, evaluator, tensors = self.program, None, []
        for value, tensor in zip(self.arguments, self._weights, strict=True):
            if value.operation == "input":
                tensor = on_device(request.input(value.attribute), program.device)
            elif tensor is None or request.fixed_weights:
                evaluator = evaluator or program.evaluator(request, program.schedule(request))
                tensor = evaluator([value])[0]
            tensors.append(tensor.contiguous() if tensor.dtype is torch.float32 else tensor.float().contiguous())

        wanted = tuple([tensor.requires_grad for tensor in tensors]) if torch.is_grad_enabled() else ()
        forward = self.forward(wanted if True in wanted else ())
        tape = program.schedule(request, forward.inverses, evaluator.tape if evaluator else None)
        if forward.wanted and backward in program.outputs and self._is_whole and all(map(_is_plain, tensors)):
            results = forward.run_both_ways(request, tape, tensors, tuple([x == backward for x in program.outputs]))
        elif forward.wanted:
            results = _Fold.apply(forward, request, tape, *tensors)
        else:
            results = forward.run(request, tape, tensors)[0]
        if self._is_whole:
            return dict(zip(program.outputs, results, strict=True))
        evaluator = evaluator or program.evaluator(request, tape)
        evaluator.known.update(zip(self.results, results, strict=True))
        return program.finish(evaluator)

    def describe(self, request: Request) -> str:
        if self.refusal:
            return f"== not compiled ==\n{self.refusal}"
        tensors = self.program.evaluator(request, self.program.schedule(request))(self.arguments)
        forward = self.forward(tuple(tensor.requires_grad for tensor in tensors))
        plans = zip(("forward", "backward"), (forward, *forward.backwards.values()), strict=False)
        return "\n".join(f"== {name} kernel ==\n{show(each.plan)}" for name, each in plans)


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_leaf and not (tensor._backward_hooks or tensor._post_accumulate_grad_hooks)


def _is_random(value: Value) -> bool:
    return any(each.operation == "call" and each.attribute.invocation.random for each in ordered([value]))


def _refusal(call: Value) -> str:
    return located(
        call.line,
        f"{call.attribute} cannot be compiled here, where it needs the children's states and feeds the parent's.",
        'Write it with the operations in docs/cells.md, or pass backend="eager".',
    )


class _Pass:
    """A plan, and its kernel once that is needed."""

    def __init__(self, compiled: Compiled, plan: Plan, precision: str) -> None:
        self.precision = precision
        self.compiled, self.plan, self.device = compiled, plan, compiled.program.device
        self.used = [buffer.number for buffer in plan.tensors]

    @cached_property
    def kernel(self) -> Kernel:
        assert self.compiled.make_kernel
        return self.compiled.make_kernel(self.plan, self.precision)

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(*shape or [()], dtype=torch.float32, device=self.device)  # quicker unpacked


class _Forward(_Pass):
    """The forward kernel that keeps what the gradients of the `wanted` arguments need."""

    def __init__(self, compiled: Compiled, wanted: Mask, precision: str) -> None:
        super().__init__(compiled, plan(compiled.arguments, compiled.results, {}), precision)
        self.wanted = [value for value, is_wanted in zip(compiled.arguments, wanted, strict=False) if is_wanted]
        self.backwards: dict[Mask, _Backward] = {}
        self.sizes = [
            (2 * value.space.slot + 1, shape) for value, shape in zip(compiled.results, compiled.shapes, strict=True)
        ]
        kept, links = set[Buffer](), set[tuple[int, int]]()
        if self.wanted:
            fullest = self.backward((True,) * len(compiled.results)).plan
            kept, links = fullest.used, {(link.slot, link.destination.slot) for link in fullest.inverted}
        self.inverses = np.array(sorted(links), np.int64).reshape(-1, 2)
        self.plan.shrink(kept)
        self.kept_results = [place.buffer in kept for place in self.plan.storage.results]

    def backward(self, present: Mask) -> _Backward:
        if present not in self.backwards:
            self.backwards[present] = _Backward(self, present)
        return self.backwards[present]

    def run(self, request: Request, tape: np.ndarray, arguments: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        compiled = self.compiled
        results = [self.empty(tape.item(size), *shape) for size, shape in self.sizes]
        seed = request.drawn_seed() if compiled.program.noisy else 0
        frozen = store_for(request.cell) if compiled.can_freeze else None
        frozen = None if frozen is None else frozen.setdefault(self, {})
        tensors = [*arguments, *results]
        try:
            return results, self.kernel(tape, [tensors[number] for number in self.used], seed, None, frozen)
        except IndexError:
            raise compiled.program.computed_out_of_range() from None

    def run_both_ways(self, request: Request, tape: np.ndarray, arguments: list[Tensor], summed: Mask) -> list[Tensor]:
        results, memory = self.run(request, tape, arguments)
        seeds = [torch.ones_like(results[summed.index(True)])]
        gradients = self.backward(summed).run(tape, request.seed or 0, memory, [*arguments, *results], seeds)
        for tensor, gradient in zip(arguments, gradients, strict=True):
            if gradient is not None:
                tensor.grad = gradient if tensor.grad is None else _total(tensor.grad, gradient)
        request.differentiated = True
        return results


def _total(earlier: Tensor, gradient: Tensor) -> Tensor:
    return gradient + earlier if earlier.is_sparse else earlier.add_(gradient)


class _Backward(_Pass):
    """The backward kernel for gradients of the `present` results."""

    def __init__(self, forward: _Forward, present: Mask) -> None:
        compiled, builder = forward.compiled, Builder()
        seeds = {
            result: [builder.make("input", (), f"gradient {number}", result.space, result.width)]
            for number, result in enumerate(compiled.results)
            if present[number]
        }
        largest_table = _LARGEST_TABLE[forward.device.type]
        gradients = differentiate(seeds, set(compiled.arguments), forward.wanted, largest_table)
        # Each result is the gradient of an argument, or an index or a row of a table's gradient.
        owned = [*gradients.rows.items()]
        owned += [
            (table, value) for table, entries in gradients.entries.items() for entry in entries for value in entry
        ]
        self.results = [value for _, value in owned]
        planned = plan([seed for [seed] in seeds.values()], self.results, gradients.outers, forward.plan)
        super().__init__(compiled, planned, forward.precision)
        self.plan.shrink()
        self.owners = [compiled.arguments.index(owner) for owner in [*(owner for owner, _ in owned), *gradients.outers]]
        self.rows = len(gradients.rows)

    def run(
        self, tape: np.ndarray, seed: int, memory: Tensor, saved: Sequence[Any], seeds: list[Tensor]
    ) -> list[Tensor | None]:
        """`saved` holds the forward kernel's arguments and results."""
        results = [self.empty(tape.item(2 * value.space.slot + 1), value.width) for value in self.results]
        results += [self.empty(*saved[owner].shape) for owner in self.owners[len(results) :]]
        tensors: list[Any] = [*saved, *[None] * (self.plan.inherited - len(saved)), *seeds, *results]
        self.kernel(tape, [tensors[number] for number in self.used], seed, memory, None)

        gradients: list[Tensor | None] = [None] * len(self.compiled.arguments)
        entries = defaultdict(list)
        for number, (owner, result) in enumerate(zip(self.owners, results, strict=True)):
            if self.rows <= number < len(self.results):
                entries[owner].append(result)
            else:
                gradients[owner] = result if number >= self.rows else result.view(saved[owner].shape)
        for owner, parts in entries.items():
            gradients[owner] = _table_gradient(
                saved[owner], self.compiled.arguments[owner].attribute, parts, gradients[owner]
            )
        return gradients


def _table_gradient(table: Tensor, matrix: Any, parts: list[Tensor], rest: Tensor | None) -> Tensor:
    """From alternating indices and rows."""
    index, rows = (group[0] if len(group) == 1 else torch.cat(group) for group in (parts[0::2], parts[1::2]))
    index = index.view(1, -1).long().clamp_(0, matrix.kinds - 1)  # a computed index may be invalid; its row is NaN
    if matrix.sparse:
        return torch.sparse_coo_tensor(index, rows, table.shape, check_invariants=False)
    total = torch.zeros_like(table) if rest is None else rest
    add_rows(total.view(matrix.kinds, -1), index[0], rows)
    return total


class _Fold(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, forward: _Forward, request: Request, tape: np.ndarray, *arguments: Tensor
    ) -> tuple[Tensor, ...]:
        results, memory = forward.run(request, tape, arguments)
        ctx.set_materialize_grads(False)
        kept = [result if is_kept else None for result, is_kept in zip(results, forward.kept_results, strict=True)]
        ctx.save_for_backward(memory, *arguments, *kept)
        ctx.call = forward, request, tape
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        (forward, request, tape), (memory, *saved) = ctx.call, ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, None, *_replayed(forward.compiled, request, tape, saved, gradients)
        backward = forward.backward(tuple([gradient is not None for gradient in gradients]))
        seeds = [gradient.contiguous() for gradient in gradients if gradient is not None]
        return None, None, None, *backward.run(tape, request.seed or 0, memory, saved, seeds)


def _replayed(
    compiled: Compiled, request: Request, tape: np.ndarray, saved: list[Tensor], gradients: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """The backward pass in PyTorch, so that it can be differentiated again."""
    evaluator = compiled.program.evaluator(request, tape)
    # Views, so that a tensor that is passed twice, or that another argument came from, gets each gradient once.
    arguments = [tensor.view_as(tensor) for tensor in saved[: len(compiled.arguments)]]
    for value, tensor in zip(compiled.arguments, arguments, strict=True):
        evaluator.known[value] = tensor if value.space == PARAMETER else tensor.view(-1, value.width)
    pairs = zip(evaluator(compiled.results), gradients, strict=True)
    seeds = {x: gradient.reshape(x.shape) for x, gradient in pairs if gradient is not None and x.requires_grad}
    wanted = [tensor for tensor in arguments if tensor.requires_grad]
    found = iter(torch.autograd.grad(list(seeds), wanted, list(seeds.values()), create_graph=True, allow_unused=True))
    return [next(found) if tensor.requires_grad else None for tensor in arguments]
