"""From the states of nodes to a network's outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.structures import Structures
from rootward.training.settings import Settings
from rootward.training.targets import Amounts, Target

if TYPE_CHECKING:
    from rootward.training.network import Blueprint


class Readout(nn.Module):
    """One row of outputs per node, from its state and the `context`: the features of its structure's own columns."""

    only_roots = False

    def __init__(self, width: int, context: int, outputs: int, dropout: float, hidden_size: int = 0) -> None:
        super().__init__()
        hidden_size = hidden_size or context  # context needs a hidden layer in which to meet the states
        self.dropout = dropout
        self.hidden = nn.Linear(width + context, hidden_size) if hidden_size else None
        self.output = nn.Linear(hidden_size or width, outputs)

    def forward(self, structures: Structures, states: Tensor, context: Tensor | None, extra: Tensor | None) -> Tensor:
        """`extra` is a shortcut's row of outputs for each node."""
        if context is not None:  # the gradient of `context[owner]` would add in any order
            context = context.index_select(0, torch.tensor(structures.owner, device=context.device))
        outputs = self.finish(states, context)
        return outputs if extra is None else outputs + extra

    def finish(self, rows: Tensor, context: Tensor | None) -> Tensor:
        if self.training and self.dropout:
            rows = rows * torch.rand_like(rows).ge_(self.dropout).div_(1 - self.dropout)  # 3x as fast as bernoulli_
        if context is not None:
            rows = torch.cat([rows, context], 1)
        if self.hidden:
            rows = functional.linear(rows, self.hidden.weight, self.hidden.bias).relu()
        return functional.linear(rows, self.output.weight, self.output.bias)

    def summarise(self, structures: Structures, states: Tensor) -> Tensor:
        """One vector per structure."""
        return torch.cat([structures.pool(states, "mean"), structures.pool(states, "max")], 1)


class Pooled(Readout):
    """One row per structure, from its pooled states."""

    def __init__(self, width: int, context: int, outputs: int, blueprint: Blueprint, poolings: list[str]) -> None:
        only_roots = poolings == ["root"]
        hidden_size = 0 if only_roots else 2 * blueprint.hidden_size
        super().__init__(width * len(poolings), context, outputs, blueprint.dropout, hidden_size)
        self.only_roots, self.poolings, self.typical_size = only_roots, poolings, blueprint.typical_size

    def forward(self, structures: Structures, states: Tensor, context: Tensor | None, extra: Tensor | None) -> Tensor:
        outputs = self.finish(self.summarise(structures, states), context)
        return outputs if extra is None else outputs + structures.pool(extra, "sum")

    def summarise(self, structures: Structures, states: Tensor) -> Tensor:
        pooled = {how: structures.pool(states, how) for how in self.poolings}
        return torch.cat([rows / self.typical_size if how == "sum" else rows for how, rows in pooled.items()], 1)


class Additive(Readout):
    """The logarithm of a sum of positive shares, one per node: a plan's time is the sum of its operators' times."""

    def forward(self, structures: Structures, states: Tensor, context: Tensor | None, extra: Tensor | None) -> Tensor:
        return structures.pool(self.shares(super().forward(structures, states, context, extra)), "sum").log()

    @staticmethod
    def shares(logs: Tensor) -> Tensor:
        return logs.clamp(-60, 60).exp()  # so that their sums fit a float32


def choose_readout(width: int, context: int, target: Target, blueprint: Blueprint, settings: Settings) -> Readout:
    """The readout that `settings.pooling` names, or else the one that suits the target."""
    pooling = settings.pooling
    if blueprint.per_node:
        return Readout(width, context, target.size, settings.dropout)
    if pooling == "logsumexp" or (pooling == "auto" and target.additive):
        return Additive(width, context, target.size, settings.dropout, blueprint.hidden_size)
    if pooling == "auto":
        pooling = "root+sum+max" if isinstance(target, Amounts) else "root+mean+max"
    return Pooled(width, context, target.size, blueprint, pooling.split("+"))
