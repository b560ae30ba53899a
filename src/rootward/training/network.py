"""A whole network: features, a body that gives each node a state, and a readout."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rootward import cells, engine
from rootward.cells.ordered import Ordered
from rootward.errors import CellError
from rootward.training.batches import Batch
from rootward.training.encoder import Encoder
from rootward.training.features import Lookup
from rootward.training.fused import Shares
from rootward.training.readouts import Additive, choose_readout
from rootward.training.settings import Settings
from rootward.training.shortcuts import PowerLaw, choose_shortcut, row_paces
from rootward.training.targets import Target

SPARSE_FROM = 200_000  # numbers in an embedding table; a larger one is updated only in the rows that a batch used
MOST_LOOKUPS = 4  # category columns; more are summed faster in one call before the fold


class Blueprint(NamedTuple):
    """What a model's factory is told about the settings and the training data."""

    input_size: int
    hidden_size: int
    edge_size: int  # of the edges' inputs; 0 if they have none
    kinds: int  # `batch.kind` and `node.kind` are below this
    kind_names: list[str]  # of each kind, "" where it has none; empty if the kinds are a large vocabulary
    arity: int  # the most children of any node
    inner_inputs: bool  # False if only leaves have inputs, as in parse trees
    per_node: bool  # whether the target is on nodes
    typical_size: float  # the mean number of nodes
    dropout: float

    @classmethod
    def of(cls, batch: Batch, encoder: Encoder, settings: Settings, per_node: bool) -> Blueprint:
        structures, rows = batch.structures, batch.nodes
        inner = rows.take(np.flatnonzero(structures.arity))
        varies = [(part != part[:1]).any() for part in (inner.codes, inner.numbers)]
        return cls(
            input_size=rows.pretrained[1].shape[1] if rows.pretrained else settings.input_size,
            hidden_size=settings.hidden_size,
            edge_size=settings.hidden_size if batch.edges else 0,
            kinds=encoder.kinds,
            kind_names=encoder.kind_names,
            arity=int(structures.arity.max(initial=1)),
            inner_inputs=bool(any(varies) or (inner.bags and len(inner.bags.ids))),
            per_node=per_node,
            typical_size=float(structures.sizes.mean()),
            dropout=settings.dropout,
        )


Factory = Callable[[Blueprint], nn.Module]


class Network(nn.Module):
    """From a batch to outputs, one row per structure or per node.

    The factory's body is a `Cell` or any other module. A cell is folded upwards; it may read `node.x`, `node.kind`
    and, if edges have inputs, `children.edge`, and its state `h` (or else its first) goes to the readout. Any other
    module is called as `body(batch, x, edges)` and returns `(nodes, hidden_size)` states, or as many columns as its
    attribute `output_size` says.
    """

    def __init__(
        self, factory: Factory, blueprint: Blueprint, encoder: Encoder, target: Target, settings: Settings
    ) -> None:
        super().__init__()

        def features(level: str, width: int, dropout: float) -> Any:
            sparse = encoder.tables[level].table_size * width >= SPARSE_FROM
            wanted = level == "nodes" or encoder.tables[level].recipes
            return encoder.features(width, level, dropout, sparse) if wanted else None

        self.nodes = features("nodes", blueprint.input_size, settings.input_dropout)
        self.edges = features("edges", blueprint.edge_size, 0.0)
        self.globals = features("globals", blueprint.hidden_size, 0.0)
        self.body, self.state, self.lookup, self.fed = factory(blueprint), "h", None, None
        if not isinstance(self.body, nn.Module):
            raise CellError(f"a model must be a Cell or an nn.Module, but this one is a {type(self.body).__name__}.")
        self.width = getattr(self.body, "output_size", blueprint.hidden_size)
        if isinstance(self.body, engine.Cell):
            shapes = self.body.state_shapes
            self.state = "h" if "h" in shapes else next(iter(shapes))
            self.width = shapes[self.state].numel()
            if self.nodes.only_categories and self.nodes.categories <= MOST_LOOKUPS:
                self.lookup = Lookup(self.nodes)
                self.fed = cells.Fed(self.body, self.lookup)
        context = blueprint.hidden_size if self.globals else 0
        self.readout = choose_readout(self.width, context, target, blueprint, settings)
        self.cautious, self.shortcut = settings.shortcut and not blueprint.per_node, None
        if self.cautious:
            self.shortcut = choose_shortcut(encoder, target, isinstance(self.readout, Additive))

    def paces(self, batch: Batch) -> dict[Tensor, Tensor]:
        """Multiples of the learning rate for `Optimizer`, given the training data.

        A shortcut learns faster than the network. What few structures hold learns slower, and starts smaller, since
        it would otherwise serve to memorise them.
        """
        if not self.cautious:
            return {}
        table = self.nodes.table.weight
        paces = {table: row_paces(table, batch, *batch.nodes.entries())}
        table.detach().mul_(paces[table])
        return paces | (self.shortcut.paces(batch) if self.shortcut else {})

    def states(self, batch: Batch, x: Tensor | None = None, at: np.ndarray | None = None) -> Tensor:
        """The state of each node, or of those `at`. `x` replaces the features, `self.nodes(batch.nodes)`."""
        edges = self.edges(batch.edges) if batch.edges else None
        cell: Any
        inputs: dict[str, Any]
        if x is None and self.lookup:
            cell, inputs = self.fed, self.lookup.inputs(batch.nodes)
        else:
            cell, inputs = self.body, {"x": self.nodes(batch.nodes) if x is None else x}
        if not isinstance(cell, engine.Cell):
            states = self.body(batch, inputs["x"], edges)
            return states if at is None else states[at.copy()]
        edge_inputs = {} if edges is None else {"edge": edges}
        return engine.fold(cell, batch.structures, edges=edge_inputs, at=at, kind=batch.kind, **inputs)[
            self.state
        ].flatten(1)

    def forward(self, batch: Batch, x: Tensor | None = None, extra: Tensor | None = None) -> Tensor:
        """`x` replaces `self.nodes(batch.nodes)`, and `extra` replaces `self.shortcut(batch)`."""
        predicting = x is None and extra is None and not self.training and not torch.is_grad_enabled()
        if predicting and self._fused and self._fused.law.shared.is_cpu and batch.structures.sizes.all():
            return self._fused.predict(batch, self.nodes.embedded(batch.nodes))
        extra = self.shortcut(batch) if extra is None and self.shortcut else extra
        structures, readout = batch.structures, self.readout
        context = self.globals(batch.globals) if batch.globals else None
        only_roots = readout.only_roots and np.array_equal(structures.owner[structures.roots], np.arange(len(batch)))
        if only_roots and extra is None:
            return readout.finish(self.states(batch, x, structures.roots), context)
        return readout(structures, self.states(batch, x), context, extra)

    @cached_property
    def _fused(self) -> Shares | None:
        body, readout, shortcut = self.body, self.readout, self.shortcut
        if isinstance(body, Ordered) and isinstance(readout, Additive) and isinstance(shortcut, PowerLaw):
            return None if self.edges or self.globals else Shares(body, self.nodes, readout, shortcut)
        return None

    def summary(self, batch: Batch) -> Tensor:
        """One vector per structure."""
        return self.readout.summarise(batch.structures, self.states(batch))

    def weights(self) -> dict[str, Tensor]:
        """Parameters and buffers, with tied ones only once."""
        first = {id(tensor): (name, tensor) for name, tensor in reversed(self.state_dict(keep_vars=True).items())}
        return {name: tensor.detach() for name, tensor in reversed(first.values())}

    def restore(self, arrays: dict[str, np.ndarray]) -> Network:
        """Take over the values of `weights`."""
        weights = self.weights()
        for name in sorted(weights.keys() | arrays.keys()):
            ours, theirs = (tuple(side[name].shape) if name in side else "absent" for side in (weights, arrays))
            if ours != theirs:
                raise CellError(f"the weight {name} is {theirs} in the file, but {ours} in this model.")
            weights[name].copy_(torch.from_numpy(arrays[name]))
        return self
