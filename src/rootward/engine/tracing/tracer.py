"""Watches every PyTorch call that a cell makes, and translates it, keeps it whole or refuses it."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from math import prod
from types import CodeType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rootward.engine import spaces
from rootward.engine.cell import evaluate
from rootward.engine.ir import Value, ordered
from rootward.engine.location import is_users, users_line
from rootward.engine.operations import POINTWISE
from rootward.engine.spaces import EDGE, PARAMETER
from rootward.engine.tracing.calls import Call, Hole, Invocation, replaced, tensors_in
from rootward.engine.tracing.composites import COMPOSITES
from rootward.engine.tracing.primitives import ELEMENTWISE, PRIMITIVES
from rootward.engine.tracing.recording import NoRule, Recording

_READ_VALUES = {
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "__array__",
    "__contains__",
    "item",
    "tolist",
    "numpy",
    "equal",
    "allclose",
    "is_nonzero",
}
_READ_SHAPES = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full", "new_tensor"}
_CONTRACTIONS = {"matmul", "mm", "mv", "bmm", "dot", "einsum", "inner", "tensordot"}
_RESHAPES = {"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "t", "T", "mT"}
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_RANDOM_LIKE = {"rand_like": torch.rand, "randn_like": torch.randn}
_RENAMED = {"__iand__": "bitwise_and_", "__ior__": "bitwise_or_", "__ipow__": "pow_"}


def _name(function: Any) -> str:
    name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
    return _RENAMED.get(name) or (name[2:-2] if name.startswith("__") else name)


def _close(got: Any, want: Any) -> bool:
    gots, wants = tensors_in(got), tensors_in(want)
    return len(gots) == len(wants) and all(
        a.shape == b.shape and torch.allclose(a.float(), b.float(), 0.05, 0.05, equal_nan=True)
        for a, b in zip(gots, wants, strict=True)
    )


class Tracer(TorchFunctionMode):
    """Active while a cell runs on examples. `code` collects the user's functions that ran, with their globals."""

    def __init__(self, recording: Recording, device: torch.device, code: dict[CodeType, dict[str, Any]]) -> None:
        super().__init__()
        self.recording, self.builder, self.device, self.code = recording, recording.builder, device, code
        self._nested = False

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._nested:
            self._locate()
        return self._call(function, _name(function), args, kwargs or {})

    def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Trace a function that is written in simpler PyTorch calls."""
        outer, self._nested = self._nested, True
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            self._nested = outer

    def _locate(self) -> None:
        frames = []
        for frame, number in traceback.walk_stack(sys._getframe()):
            if frame.f_code is evaluate.__code__:
                break
            frames.append((frame, number))
        self.builder.line = users_line(frames)
        self.code |= {frame.f_code: frame.f_globals for frame, _ in frames if is_users(frame)}
        if any(frame.f_code.co_qualname == "Function.apply" for frame, _ in frames):
            self.recording.refuse("a custom autograd.Function hides its gradient.", "Write it with detach()")

    def _call(self, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        recording, tensors = self.recording, tensors_in((args, kwargs))
        if function.__name__ in _READ_VALUES and any(
            recording.value(tensor) not in recording.literals for tensor in tensors
        ):
            return self._decided(name, tensors[0])
        if (name in ("setitem", "register_hook", "backward", "__set__", "set") and tensors) or (
            "out" in kwargs and kwargs["out"] is not None
        ):
            recording.refuse("this writes into a tensor or hooks it.", "Build the result with torch.cat or torch.where")
        if (name == "batch_norm" and kwargs.get("training", True)) or kwargs.get("max_norm") is not None:
            recording.refuse(f"{name} changes the module's own tensors.", "Use LayerNorm, or do this outside the cell")
        if name.endswith("_") or kwargs.get("inplace"):
            return self._in_place(function, name, args, kwargs)

        if name in _RANDOM_LIKE:  # only the shape is read, so the draw need not wait for the children
            form = {"dtype": args[0].dtype, "device": args[0].device}
            return self._call(_RANDOM_LIKE[name], name[:-5], (tuple(args[0].shape),), form | kwargs)

        state = self._random_state()
        # Weights that were made in inference mode cannot be used where gradients are recorded.
        result = (torch.no_grad()(function) if any(map(Tensor.is_inference, tensors)) else function)(*args, **kwargs)
        self._require_fixed_shapes(name, tensors, result)
        outputs = [output for output in tensors_in(result) if output.numel() and not any(output is x for x in tensors)]
        if outputs:
            random = kwargs.get("generator") is not None or not torch.equal(state, self._random_state())
            self._record(function, name, args, kwargs, result, random)
        for output in outputs if not torch.is_grad_enabled() else ():
            if recording.has_rows(output):
                recording.bind(output, self.builder.detach(recording.value(output)))
        return result

    def _require_fixed_shapes(self, name: str, tensors: list[Tensor], result: Any) -> None:
        """An empty result counts as nothing from here on, so it must not be an accident of the examples' values.

        `vmap` refuses the results of varying size that are not empty.
        """
        if all(output.numel() for output in tensors_in(result)) or not all(tensor.numel() for tensor in tensors):
            return
        deciding = tensors[1:] if name in PRIMITIVES.keys() - {"where"} | _READ_SHAPES else tensors
        if any(self.recording.value(tensor) not in self.recording.literals for tensor in deciding):
            self.recording.refuse(
                "the size of this result depends on the values in a tensor.",
                "Multiply by a mask, as in (children.h * mask[:, None]).sum(0)",
            )

    def _random_state(self) -> Tensor:
        if self.device.type == "cpu":
            return torch.get_rng_state()
        return torch.cat([torch.get_rng_state(), torch.get_device_module(self.device).get_rng_state(self.device)])

    def _decided(self, name: str, tensor: Tensor) -> bool:
        """An `if` may ask whether there are children: leaves are traced apart, so the answer is known."""
        known: dict[Value, Tensor] = {}
        for value in ordered([self.recording.value(tensor)]):
            if value.operation == "index" and value.attribute == spaces.COUNTS:
                known[value] = torch.arange(1.0, 2**20)
            elif value.operation == "constant":
                known[value] = torch.tensor(value.attribute)
            elif value.operation in POINTWISE and all(argument in known for argument in value.arguments):
                known[value] = POINTWISE[value.operation].eager(*(known[argument] for argument in value.arguments))
        answers = known.get(self.recording.value(tensor), torch.zeros(0)).bool().unique()
        if name == "bool" and len(answers) == 1:
            return bool(answers)
        if name == "bool":
            self.recording.refuse(
                "this tests a tensor, whose value differs from node to node.", "Write torch.where(condition, a, b)"
            )
        self.recording.refuse(
            "this turns a tensor into a Python value, which would be frozen.",
            "Keep it a tensor; to pick a weight by kind, stack the weights and write self.weight[node.kind]",
        )

    def _in_place(self, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        recording, changed = self.recording, args[0]
        recording.value(changed)
        if changed.numel() and changed.untyped_storage().data_ptr() in recording.borrowed:
            recording.refuse("this changes a weight, a buffer or an input in place.", "Write a = a + b")
        if kwargs.get("inplace"):
            result = self._call(function, name, args, kwargs | {"inplace": False})
        elif name[:-1] in COMPOSITES or name[:-1] in PRIMITIVES:
            result = self._call(getattr(Tensor, name[:-1], None) or getattr(torch, name[:-1]), name[:-1], args, kwargs)
        else:
            result = self._call(lambda x, *rest, **more: function(x.clone(), *rest, **more), "in place", args, kwargs)
        if result.shape != changed.shape:
            recording.refuse(f"{name} changes a shape in place.", f"Use {name[:-1]}")
        if result is changed or not changed.numel():
            return changed
        return recording.bind(changed.copy_(result), recording.value(result))

    def _record(self, function: Any, name: str, args: Any, kwargs: Any, result: Any, random: bool) -> None:
        recording, tensors = self.recording, tensors_in((args, kwargs))
        outputs = [output for output in tensors_in(result) if output.numel()]
        filled = [tensor for tensor in tensors if tensor.numel()]
        if (name in _READ_SHAPES and len(tensors) == 1) or (name in _CONTRACTIONS and len(filled) < len(tensors)):
            filled = []  # a contraction over no children is zero
        if not random and all(recording.value(tensor) in recording.literals for tensor in filled):
            for output in outputs:
                if output.is_floating_point() and (output.ndim == 1 or tensors) and not output.any():
                    recording.bind(output, recording.rows(0.0, output.shape))  # so that products with it drop out
                elif recording.axis(output.shape) is None:
                    recording.bind_literal(output)
                elif len(numbers := output.unique()) == 1:
                    recording.bind(output, recording.rows(numbers.item(), output.shape))
                elif name == "arange" and output.tolist() == list(range(recording.count)):
                    slots = recording.index(spaces.SLOTS, EDGE)
                    recording.bind(output, self.builder.real(slots) if output.is_floating_point() else slots)
                elif not self._translate(function, name, args, kwargs, result):
                    recording.mixes_children()
            return
        has_rows = (
            random or any(map(recording.has_rows, filled)) or any(recording.space(x.shape) == EDGE for x in outputs)
        )
        if not (
            has_rows and (not random or name == "dropout") and self._translate(function, name, args, kwargs, result)
        ):
            self._keep_whole(function, name, args, kwargs, result, random, has_rows)

    def _translate(self, function: Any, name: str, args: Any, kwargs: Any, result: Any) -> bool:
        recording, outputs = self.recording, tensors_in(result)
        if name in ELEMENTWISE and not outputs[0].is_floating_point() and self._needs_integers(args, kwargs):
            return False
        kwargs = {_NUMPY_KEYWORDS.get(keyword, keyword): argument for keyword, argument in kwargs.items()}
        for table in PRIMITIVES, COMPOSITES:
            try:
                if name not in table:
                    continue
                if table is PRIMITIVES:
                    values = table[name](self, function, result, *args, **kwargs)
                elif _close(made := self.run(table[name], *args, **kwargs), result):
                    values = [recording.rows(tensor, tensor.shape) for tensor in tensors_in(made)]
                else:
                    continue
            except (NoRule, TypeError):  # a TypeError is an argument that the rule does not know
                continue
            for output, value in zip(outputs, values, strict=True):
                if value is not None:
                    recording.bind(output, value)
            return True
        return False

    def _needs_integers(self, args: Any, kwargs: Any) -> bool:
        """Kernels count in floats. That shows only where two large integers meet, as ids or times may."""
        operands = [self.recording.value(tensor) for tensor in tensors_in((args, kwargs))]
        if not all(x.discrete or x.uniform or x.space == PARAMETER for x in operands):
            return False
        large = [x for x in ordered(operands) if x.operation in ("input", "index") and x.attribute not in spaces.SMALL]
        is_large = [any(each in large for each in ordered([x])) for x in operands]
        numbers = [x for x in (*args, *kwargs.values()) if isinstance(x, int) and abs(x) >= 2**16]
        held = [x for x in operands if x.space == PARAMETER and x not in self.recording.literals]
        return any(is_large) and sum(is_large) + len(numbers) + len(held) > 1

    def _keep_whole(
        self, function: Any, name: str, args: Any, kwargs: Any, result: Any, random: bool, has_rows: bool
    ) -> None:
        recording, tensors, outputs = self.recording, tensors_in((args, kwargs)), tensors_in(result)
        recording.repeatable &= not random
        varying = [tensor for tensor in tensors if tensor.numel() and recording.has_rows(tensor)]
        on_edges = {recording.space(tensor.shape) == EDGE for tensor in outputs}
        if len(on_edges) > 1 or (on_edges == {False} and any(recording.value(x).space == EDGE for x in varying)):
            recording.mixes_children()
        space = PARAMETER if not has_rows else EDGE if on_edges == {True} else recording.home

        holes, arguments = [], []
        for tensor in tensors:
            value, varies = recording.value(tensor), any(tensor is other for other in varying)
            holes.append(Hole(recording.row_shape(tensor.shape) if varies else None, tensor.dtype))
            arguments.append(recording.lifted(value, space) if varies else value)
        remaining = iter(holes)
        template = replaced((args, kwargs), Tensor, lambda _: next(remaining))
        if space == EDGE:
            template = replaced(template, int, lambda size: 1 if size == recording.count and random else size)
        if not torch.is_grad_enabled():
            function = torch.no_grad()(function)
        invocation = Invocation(name, function, template, holes, random)
        invocation.batched = name in ELEMENTWISE and {hole.shape for hole in holes} == {
            recording.row_shape(outputs[0].shape)
        }
        if name in _RESHAPES and torch.is_grad_enabled():
            forms = {(x.data_ptr(), x.numel(), x.dtype, x.is_contiguous()) for x in (tensors[0], outputs[0])}
            invocation.keeps_order = len(forms) == 1 and outputs[0].is_contiguous()
        if has_rows:
            self._check_replay(invocation, tensors, outputs, space == EDGE)
        if not random:
            invocation = recording.known.setdefault((function, repr(template), invocation.keeps_order), invocation)
        for number, output in enumerate(outputs):
            width = prod(recording.row_shape(output.shape))
            recording.bind(
                output, self.builder.make("call", arguments, Call(invocation, number, output.dtype), space, width)
            )

    @torch.no_grad()
    def _check_replay(
        self, invocation: Invocation, tensors: list[Tensor], outputs: list[Tensor], on_edges: bool
    ) -> None:
        """A kept call runs on each row alone, so it must not mix children, and `vmap` must accept it."""
        recording, rows = self.recording, self.recording.count if on_edges else 2

        def flat(tensor: Tensor) -> Tensor:
            axis = recording.axis(tensor.shape)
            return tensor.reshape(1, -1).expand(rows, -1) if axis is None else tensor.movedim(axis, 0).reshape(rows, -1)

        arguments = [x if hole.shape is None else flat(x) for x, hole in zip(tensors, invocation.holes, strict=True)]
        try:
            replayed = [x.reshape(rows, -1) for x in invocation.on_rows(arguments, rows, self.device)]
        except (RuntimeError, IndexError):
            replayed = []
        if not replayed or not (invocation.random or _close(replayed, [flat(x) for x in outputs if x.numel()])):
            each = "child" if on_edges else "node"
            recording.refuse(
                f"{invocation.name} cannot be applied to each {each} on its own, or the size of its result varies.",
                "Write it with masks and reductions",
            )
