"""The table of `--model` names, and the choice among them that "auto" makes."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward import engine
from rootward.cells.ordered import Ordered
from rootward.errors import DataError
from rootward.estimators.graph_models import GRAPH_MODELS, choose_graph_model
from rootward.estimators.model import Model
from rootward.estimators.published import PUBLISHED
from rootward.estimators.solved import SOLVED
from rootward.structures import Structures
from rootward.training.batches import Batch
from rootward.training.network import Blueprint
from rootward.training.vocabulary import LARGE


class UpAndDown(nn.Module):
    """Two `Ordered` cells in turn, so that a node with a label of its own also sees what lies above and beside it."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.output_size = 2 * blueprint.hidden_size
        self.up = Ordered(blueprint.input_size, blueprint.hidden_size, bool(blueprint.edge_size))
        self.down = Ordered(blueprint.hidden_size, blueprint.hidden_size, bool(blueprint.edge_size))

    def forward(self, batch: Batch, x: Tensor, edges: Tensor | None) -> Tensor:
        edge_inputs = {} if edges is None else {"edge": edges}
        below = engine.fold(self.up, batch.structures, edges=edge_inputs, x=x).h
        above = engine.fold(self.down, batch.structures, direction="down", edges=edge_inputs, x=below).h
        return torch.cat([below, above], 1)


MODELS = {
    "ordered": Model(
        "a gated cell that takes any number of children and sees their order and edges",
        lambda b: UpAndDown(b) if b.per_node else Ordered(b.input_size, b.hidden_size, bool(b.edge_size)),
        {"shortcut": True},
    ),
    **PUBLISHED,
    **GRAPH_MODELS,
    **SOLVED,
}


def choose(structures: Structures, inputs: dict[str, list[str]]) -> str:
    """The model that suits the shape of the data and its input columns, by level."""
    if for_graphs := choose_graph_model(structures, inputs):
        return for_graphs
    inner = structures.arity > 0
    columns = [structures.nodes[name] for name in inputs["nodes"]]
    if structures.arity.max(initial=0) == 2 and not inputs["edges"] and all(c.dtype == object for c in columns):
        only_leaves = all(np.equal(column[inner], None).all() for column in columns)  # type: ignore[call-overload]
        if only_leaves and any(len(set(column.tolist())) > LARGE for column in columns):
            return "nary-lstm"  # binary trees over words
    return "ordered"


def resolve(model: Any) -> Model:
    """The entry for a name, for a user's cell, or for a callable that makes one from `(input_size, hidden_size)`."""
    if isinstance(model, str):
        if model not in MODELS:
            raise DataError(f"there is no model {model!r}. Choose auto or one of: {', '.join(MODELS)}.")
        return MODELS[model]
    if isinstance(model, nn.Module):
        widths = (getattr(layer, name, 0) for layer in model.modules() for name in ("input_size", "in_features"))
        width = next(filter(None, widths), None)
        return Model(type(model).__name__, lambda _: deepcopy(model), {"input_size": width} if width else {})
    if not callable(model):
        raise DataError(f"model must be a name, a cell or a cell's class, not {model!r}.")
    return Model(getattr(model, "__name__", type(model).__name__), lambda b: model(b.input_size, b.hidden_size))
