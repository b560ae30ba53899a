"""Several networks that answer as one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward.training.batches import Batch, Rows
from rootward.training.network import Network


class Ensemble(nn.Module):
    """Stands in for a `Network`. Its outputs are the mean of its members', and its vectors theirs side by side."""

    weights, restore = Network.weights, Network.restore

    def __init__(self, members: Sequence[Network]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)

    def forward(self, batch: Batch, x: Tensor | None = None, extra: Tensor | None = None) -> Tensor:
        count = len(self.members)
        xs, extras = ([None] * count if joined is None else joined.chunk(count, 1) for joined in (x, extra))
        return torch.stack([member(batch, *own) for member, *own in zip(self.members, xs, extras, strict=True)]).mean(0)

    def nodes(self, rows: Rows) -> Tensor:
        return torch.cat([member.nodes(rows) for member in self.members], 1)

    @property
    def shortcut(self) -> Callable[[Batch], Tensor] | None:
        if not self.members[0].shortcut:
            return None
        return lambda batch: torch.cat([member.shortcut(batch) for member in self.members], 1)

    def states(self, batch: Batch, at: np.ndarray | None = None) -> Tensor:
        return torch.cat([member.states(batch, at=at) for member in self.members], 1)

    def summary(self, batch: Batch) -> Tensor:
        return torch.cat([member.summary(batch) for member in self.members], 1)


def joined(members: Sequence[Network]) -> Any:
    """One network as it is, or several as an `Ensemble`."""
    return (Ensemble(members) if len(members) > 1 else members[0]).eval()


def members_of(network: Any) -> list[Network]:
    return list(network.members) if isinstance(network, Ensemble) else [network]
