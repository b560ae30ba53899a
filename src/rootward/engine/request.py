"""One call of a driver, with its inputs checked."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rootward.engine.cell import BUILT_IN, Cell
from rootward.engine.schedule import DOWN, STEP
from rootward.errors import CellError, DataError, StructureError
from rootward.structures import Structures

_INTEGERS = np.dtype(np.int64)


class Request:
    """What to compute. Floats are tensors; integers may stay NumPy arrays, since the host schedules by them.

    `mode` is UP, DOWN or STEP. In a step, `nodes` also holds the previous states, of which zeros may be left out.
    """

    def __init__(
        self,
        cell: Cell,
        structures: Structures,
        mode: int,
        nodes: Mapping[str, Any],
        edges: Mapping[str, Any] | None,
        at: Any = None,
        share: bool = False,
        only: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(cell, Cell):
            raise CellError(f"a driver's first argument must be a rw.Cell, not a {type(cell).__name__}.")
        if not isinstance(structures, Structures):
            raise DataError(f"a driver's second argument must be rw.Structures, not a {type(structures).__name__}.")
        self.cell, self.structures, self.mode, self.share = cell, structures, mode, share
        self.seed: int | None = None
        self.fixed_weights = False  # the caller wants no gradient of them
        self.differentiated = False  # the backend has run the backward pass too
        self.only = None if only is None else (only,) if isinstance(only, str) else tuple(only)
        self.signature: list[Any] = [mode, self.only]
        self.nodes: dict[str, Any] = {}  # `precision` may look while the inputs are converted
        self.edges: dict[str, Any] = {}
        self.nodes = self._checked(nodes, structures.nodes.rows, "node")
        self.edges = self._checked(edges, structures.edges.rows, "edge") if edges else {}
        self.at: Any = at if at is None or (type(at) is str and at == "root") else self._nodes_asked(at)

    def _checked(self, inputs: Mapping[str, Any], rows: int, role: str) -> dict[str, Any]:
        checked = {}
        for name, values in inputs.items():
            if not isinstance(values, Tensor) and not (type(values) is np.ndarray and values.dtype == _INTEGERS):
                values = self._converted(name, np.asarray(values))
            shape = values.shape
            if not shape or shape[0] != rows:
                raise DataError(f"input {name!r} has shape {tuple(shape)}, but needs {rows} rows, one per {role}.")
            checked[name] = values
            self.signature += role, name, values.dtype, shape[1:]
        return checked

    def _converted(self, name: str, array: np.ndarray) -> Any:
        if array.dtype.kind in "iu":
            return array.astype(np.int64)
        if array.dtype.kind not in "bf":
            raise DataError(f"input {name!r} holds {array.dtype}, not numbers. Encode it first, as rw.Encoder does.")
        dtype, device = self.precision()
        return torch.tensor(array, dtype=dtype if array.dtype.kind == "f" else None, device=device)

    @staticmethod
    def _nodes_asked(at: Any) -> np.ndarray:
        array = on_host(at)
        if array.ndim != 1 or (array.dtype.kind not in "iu" and array.size):
            raise DataError(f'`at` must be "root" or a list of node numbers, not {at!r}.')
        return np.ascontiguousarray(array, np.int64)

    def precision(self) -> tuple[torch.dtype, torch.device]:
        """The cell's float type and device; those of the inputs if it has no weights."""
        modules: list[Any] = [self.cell]
        for module in modules:  # many times quicker than `parameters()`
            for tensor in (*module._parameters.values(), *module._buffers.values()):
                if tensor is not None and tensor.is_floating_point():
                    return tensor.dtype, tensor.device
            modules += [inner for inner in module._modules.values() if inner is not None]
        for tensor in chain(self.nodes.values(), self.edges.values()):
            if isinstance(tensor, Tensor) and tensor.is_floating_point():
                return tensor.dtype, tensor.device
        return torch.get_default_dtype(), torch.device("cpu")

    def input(self, name: str) -> Any:
        if name in self.nodes:
            return self.nodes[name]
        return self.edges[name] if name in self.edges else self.completed().nodes[name]

    def following(self, states: Mapping[str, Tensor]) -> Request:
        """The next step."""
        nodes = self.nodes | {name: states[name] for name in self.cell.state_shapes}
        return Request(self.cell, self.structures, STEP, nodes, self.edges)

    def completed(self) -> Request:
        """With the zeros that were left out. Most cells for one step never read them."""
        shapes = self.cell.state_shapes
        if self.mode != STEP or shapes.keys() <= self.nodes.keys():
            return self
        (dtype, device), rows = self.precision(), self.structures.num_nodes
        zeros = {name: torch.zeros(shape, dtype=dtype, device=device) for name, shape in shapes.items()}
        return self.following({name: row.expand(rows, *row.shape) for name, row in zeros.items()} | self.nodes)

    def drawn_seed(self) -> int:
        """The seed of this call's dropout, from PyTorch's generator."""
        if self.seed is None:
            self.seed = int(torch.randint(2**31, (), device="cpu"))
        return self.seed

    def check_names(self) -> None:
        states = () if self.mode == STEP else self.cell.state_shapes
        groups = {"built in": BUILT_IN, "a state": states, "a node input": self.nodes, "an edge input": self.edges}
        roles: dict[str, str] = {}
        for role, names in groups.items():
            for name in names:
                if roles.setdefault(name, role) != role:
                    raise CellError(f"children.{name} would be both {roles[name]} and {role}. Rename one of them.")

    def outputs(self, returned: Collection[str]) -> Collection[str]:
        """Those of the names that the cell returns which were asked for."""
        if self.only is not None and (not self.only or not set(self.only) <= set(returned)):
            raise CellError(f"`only` asks for {list(self.only)}, but the cell returns {', '.join(returned)}.")
        return self.only or returned

    def check_arity(self) -> None:
        structures, arity = self.structures, self.cell.arity
        counts = np.bincount(structures.child if self.mode == DOWN else structures.parent)
        if arity is not None and counts.max(initial=0) > arity:
            node = int(np.argmax(counts > arity))
            raise StructureError(
                f"{structures.place(node)} has {counts[node]} {'parents' if self.mode == DOWN else 'children'}, but "
                f"{type(self.cell).__name__} has arity {arity}. Raise its arity, binarise the structures, or use a "
                "cell that takes any number, such as ChildSumLSTM."
            )

    def node_out_of_range(self, node: int) -> DataError:
        return DataError(f"`at` asks for node {node}, but the nodes are 0 to {self.structures.num_nodes - 1}.")


def on_host(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def on_device(values: Any, device: torch.device) -> Tensor:
    if not isinstance(values, Tensor):
        return torch.tensor(values, device=device)
    return values if values.device == device else values.to(device)
