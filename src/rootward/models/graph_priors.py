"""What keeps a graph network from memorising a few thousand graphs, or a few hundred labelled nodes."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.cells.graph.base import penalised
from rootward.models.graph_networks import both_ways, dropped
from rootward.training.batches import Batch, Rows
from rootward.training.encoder import Encoder
from rootward.training.network import Blueprint, Factory, Network
from rootward.training.settings import Settings
from rootward.training.shortcuts import MOST_WEIGHTS
from rootward.training.targets import Classes, Target

FEW = 10  # graphs; fewer are taken for networks whose nodes are the examples
ROUNDS, PATTERN_ROWS = 3, 2**17
PLENTY = 1400  # labels; with the weight decay that suits so many, the layers learn at the full pace
RIDGE = 0.7


def _mixed(values: np.ndarray) -> np.ndarray:
    """A hash of each uint64."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return values ^ (values >> np.uint64(32))


def _hashed(rows: Rows) -> np.ndarray:
    return _mixed(rows.codes.astype(np.uint64)).sum(1, dtype=np.uint64)


class Patterns(nn.Module):
    """A shortcut: a vote from each pattern of categories within up to `ROUNDS` edges of a node.

    These are the features of the Weisfeiler-Lehman kernel (Shervashidze et al. 2011), hashed into a table. For
    classes, a graph's counts are damped and scaled to length one; amounts add up, so for them counts stay counts.
    """

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.damped = isinstance(target, Classes)
        self.votes = nn.Parameter(torch.zeros(min(PATTERN_ROWS, MOST_WEIGHTS // target.size), target.size))

    def patterns(self, batch: Batch) -> np.ndarray:
        """For each node, a row of `votes` for each round."""
        graph, found = both_ways(batch.structures), [_hashed(batch.nodes)]
        links = graph.edges["added"].astype(np.uint64)
        if batch.edges:
            links += _hashed(batch.edges)[graph.edges["origin"]]
        for _ in range(ROUNDS):
            around = np.zeros_like(found[-1])
            np.add.at(around, graph.parent, _mixed(found[-1][graph.child] + links))
            found.append(_mixed(_mixed(around) + found[-1]))
        return (np.column_stack(found) % np.uint64(len(self.votes))).astype(np.int64)

    def paces(self, batch: Batch) -> dict[Tensor, Tensor]:
        return {self.votes: self.votes.new_tensor(10.0 if self.damped else 1.0)}

    def forward(self, batch: Batch) -> Tensor:
        rows = self.patterns(batch)
        shares = np.full(rows.shape, 0.1)
        if self.damped:
            keys = batch.structures.owner[:, None] * len(self.votes) + rows
            held, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
            owners, damped = held // len(self.votes), np.log1p(counts)
            shares = (damped / counts / np.sqrt(np.bincount(owners, damped**2))[owners])[which]
        ids, weights = torch.as_tensor(rows, device=self.votes.device), self.votes.new_tensor(shares)
        return functional.embedding_bag(ids, self.votes, mode="sum", per_sample_weights=weights)


class GraphPriors(Network):
    """With a target on whole graphs, the shortcut is `Patterns`. On the nodes of a few graphs, there are three brakes.

    Dropout also hits each entry of a sparse column. `weight_decay` is also a ridge penalty on the first layer, times
    the mean squared length of a node's inputs. And layers that can do so start as means of their neighbours and learn
    slowly, so that they cannot undo that penalty.
    """

    def __init__(
        self, factory: Factory, blueprint: Blueprint, encoder: Encoder, target: Target, settings: Settings
    ) -> None:
        super().__init__(factory, blueprint, encoder, target, settings)
        self.per_node, self.weight_decay, self.ridge = blueprint.per_node, settings.weight_decay, 0.0
        if self.cautious:
            self.shortcut = None if target.additive else Patterns(target)  # type: ignore[assignment]

    def paces(self, batch: Batch) -> dict[Tensor, Tensor]:
        if not (self.per_node and len(batch) < FEW and self.weight_decay):
            return super().paces(batch)
        rows = batch.nodes
        squares = (
            rows.codes.size + np.square(rows.numbers).sum() + (np.square(rows.bags.weights).sum() if rows.bags else 0)
        )
        pace = min(1 / (PLENTY * self.weight_decay), 1.0)
        if pace < 1 or not self.nodes.table.sparse:  # the penalty would touch every row of a large table
            self.ridge = RIDGE * self.weight_decay * float(squares) / len(rows.codes)
        self.nodes.table.weight.detach().mul_(0.1)
        layers: Any = [layer for layer in self.body.modules() if hasattr(layer, "start_as_mean")]
        for layer in layers:
            layer.start_as_mean()
        return {weight: weight.new_tensor(pace) for layer in layers for weight in layer.parameters()}

    def forward(self, batch: Batch, x: Tensor | None = None, extra: Tensor | None = None) -> Tensor:
        if x is None and self.training and self.ridge:
            rows = batch.nodes
            if rows.bags:
                kept = dropped(torch.from_numpy(rows.bags.weights), self.nodes.dropout).numpy()
                rows = rows._replace(bags=rows.bags._replace(weights=kept))
            squares = torch.stack([weight.square().sum() for weight in self.nodes.parameters()]).sum()
            x = penalised(self.nodes(rows), self.ridge / 2 * squares)
        return super().forward(batch, x, extra)
