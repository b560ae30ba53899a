"""Networks whose states are fixed before their readout is solved for: what reservoirs and cascades share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from rootward.errors import DataError, StructureError
from rootward.models.ridge import PENALTIES, Ridge
from rootward.structures import Structures
from rootward.training.batches import Batch, fill
from rootward.training.encoder import Encoder
from rootward.training.network import Blueprint, Factory, Network
from rootward.training.settings import Settings
from rootward.training.supervision import Supervision
from rootward.training.targets import Classes, Target

PART_NODES = 2048  # the wide states of many more would not stay in the processor's cache
JUDGED_ROWS = 5000  # of training data, and again of held-out data, on which settings are compared
SHARPNESS = 8.0  # turns the scores of classes into logits, until the best of `SHARPNESSES` is known
SHARPNESSES = torch.logspace(0, 1.5, 16, dtype=torch.float64)


class LinearReadout(nn.Module):
    """A float64 linear map of each node's state, or of the states pooled in the chosen one of `poolings`."""

    weight: Tensor
    bias: Tensor
    choice: Tensor

    def __init__(self, poolings: list[str], per_node: bool, outputs: int) -> None:
        super().__init__()
        self.poolings, self.per_node = poolings[:1] if per_node else poolings, per_node
        self.register_buffer("weight", torch.zeros(0, outputs, dtype=torch.float64))
        self.register_buffer("bias", torch.zeros(outputs, dtype=torch.float64))
        self.register_buffer("choice", torch.tensor(0))

    @property
    def pooling(self) -> str:
        return self.poolings[int(self.choice)]

    @property
    def only_roots(self) -> bool:
        return not self.per_node and self.pooling == "root"

    def forward(self, structures: Structures, states: Tensor, context: Tensor | None, extra: None = None) -> Tensor:
        return self.finish(self.rows(structures, states, context, self.pooling), None)

    def rows(self, structures: Structures, states: Tensor, context: Tensor | None, pooling: str) -> Tensor:
        """What the map reads, with a row for each label."""
        if self.per_node:
            return _beside(states, None if context is None else context[structures.owner.copy()])
        return _beside(self.summarise(structures, states, pooling), context)

    def finish(self, rows: Tensor, context: Tensor | None) -> Tensor:
        return torch.addmm(self.bias, _beside(rows, context).double(), self.weight).float()

    def summarise(self, structures: Structures, states: Tensor, pooling: str | None = None) -> Tensor:
        return torch.cat([structures.pool(states, how) for how in (pooling or self.pooling).split("+")], 1)


def _beside(rows: Tensor, context: Tensor | None) -> Tensor:
    return rows if context is None else torch.cat([rows, context.tanh()], 1)


def as_acyclic(structures: Structures, remedy: str) -> Structures:
    """Trees and DAGs as they are, and undirected trees rooted at their centres."""
    if not (structures.heights < 0).any():
        return structures
    rooted = structures.root_at_centre()
    if ringed := np.count_nonzero(2 * rooted.counts[:, 1] != structures.counts[:, 1]):
        raise StructureError(
            f"this model needs trees or DAGs, but there is a cycle in {ringed:,} of the structures. {remedy}"
        )
    return rooted


class Arranged(Batch):
    """A batch whose edges already run as its network needs them."""


class SolvedNetwork(Network):
    """A `Network` with random, fixed features and a `LinearReadout`.

    A body with a true attribute `undirected` gets every edge in both directions. Any other gets trees and DAGs as
    they are, and undirected trees, such as molecules without rings, rooted at their centres.
    """

    readout: Any

    def __init__(
        self, factory: Factory, blueprint: Blueprint, encoder: Encoder, target: Target, settings: Settings
    ) -> None:
        super().__init__(factory, blueprint, encoder, target, settings)
        self.undirected = getattr(self.body, "undirected", False)
        if settings.pooling == "logsumexp" or (self.undirected and "root" in settings.pooling):
            raise DataError(f'this model cannot pool by {settings.pooling!r}. Use "auto", "mean", "sum" or "max".')
        poolings = self.poolings(target) if settings.pooling == "auto" else [settings.pooling]
        self.readout, self.shortcut = LinearReadout(poolings, blueprint.per_node, target.size), None
        self.requires_grad_(False).eval()
        for level, table in encoder.tables.items():
            if features := getattr(self, level):
                inputs = len(table.categories) + table.width + table.has_bags
                spread = max(inputs, 1) ** -0.5 * (0.1 if encoder.vectors and level == "nodes" else 1)
                for weight in features.parameters():
                    weight.normal_(std=spread)
                features.table.weight[table.unknowns] = 0

    def poolings(self, target: Target) -> list[str]:
        """Those that validation chooses from."""
        return ["sum", "mean"] if self.undirected else ["root", "sum", "mean"]

    def arrange(self, batch: Batch) -> Batch:
        given = batch.structures
        if isinstance(batch, Arranged) or not (self.undirected or (given.heights < 0).any()):
            return batch
        numbered = Structures(given.counts, given.ends, edges={"row": np.arange(given.num_edges)})
        remedy = 'Use the model "graph-esn" or "nn4g".'
        arranged = numbered.undirected() if self.undirected else as_acyclic(numbered, remedy)
        return Arranged(arranged, batch.nodes, batch.edges and batch.edges.take(arranged.edges["row"]), batch.globals)

    def states(self, batch: Batch, *arguments: Any, **options: Any) -> Tensor:
        return super().states(self.arrange(batch), *arguments, **options)

    def forward(self, batch: Batch, *arguments: Any, **options: Any) -> Tensor:
        return super().forward(self.arrange(batch), *arguments, **options)

    def summary(self, batch: Batch) -> Tensor:
        return super().summary(self.arrange(batch))

    def context(self, batch: Batch) -> Tensor | None:
        return self.globals(batch.globals) if batch.globals else None

    def restore(self, arrays: dict[str, np.ndarray]) -> Self:
        self.readout.weight = self.readout.weight.new_empty(len(arrays["readout.weight"]), len(self.readout.bias))
        super().restore(arrays)
        return self


class Part(NamedTuple):
    """Some structures, and for each of their labels its encoded value and its weight."""

    batch: Batch
    truth: Tensor
    weights: Tensor


class Solution(NamedTuple):
    """A readout, with its leave-one-out error and, if there is held-out data, its error there."""

    weight: Tensor
    bias: Tensor
    penalty: float
    errors: list[float]
    sharpness: float

    @property
    def error(self) -> float:
        return sum(self.errors) / len(self.errors)

    def install(self, readout: LinearReadout, pooling: str) -> None:
        readout.choice.fill_(readout.poolings.index(pooling))
        readout.weight, readout.bias = ((x * self.sharpness).to(readout.bias) for x in (self.weight, self.bias))


class Solver:
    """Fits ridge readouts to one data set, as often as its features change.

    Attributes
    ----------
    training, held : list of Part
        The data in a random order. `solve` takes features for these.
    ordered : bool
        Whether the order of children is the data's own.
    """

    def __init__(self, network: SolvedNetwork, training: Supervision, checking: Supervision, seed: int) -> None:
        self.target = target = training.target
        self.training = _parts(network, training, seed)
        # Rooting a tree at its centre leaves the children in an order that means nothing.
        self.ordered = not any(isinstance(part.batch, Arranged) for part in self.training)
        self.held = [] if checking is training else _parts(network, checking, seed, JUDGED_ROWS)
        # Outputs share their sums of products, unless they differ in which labels are missing or in their weights.
        alike: dict[bytes, list[int]] = {}
        for output, weights in enumerate(training.weights.T):
            alike.setdefault(weights.tobytes(), []).append(output)
        self.groups = list(alike.values())
        self.columns = torch.arange(target.size).view(target.outputs, -1)

    def goals(self, truth: Tensor) -> Tensor:
        """The (rows, target.size) numbers that the readout aims at: amounts, or a 1 for the right class."""
        if isinstance(self.target, Classes):
            return (truth[..., None] == torch.arange(self.columns.shape[1])).flatten(1).double()
        return truth.nan_to_num().double()

    def solve(self, training: Iterable[list[Tensor]], held: Iterable[list[Tensor]]) -> list[Solution]:
        """For each part, the iterables give rival sets of features. Returns the best readout for each set."""
        ridges: list[list[Ridge]] = []
        kept, rows = [], 0
        for part, rivals in zip(self.training, training, strict=True):
            goals, rivals = self.goals(part.truth), [features.cpu() for features in rivals]
            ridges = ridges or [[Ridge(x.shape[1], self.columns[g].numel()) for g in self.groups] for x in rivals]
            for features, each in zip(rivals, ridges, strict=True):
                for ridge, group in zip(each, self.groups, strict=True):
                    ridge.add(features, goals[:, self.columns[group].flatten()], part.weights[:, group[0]])
            if rows < JUDGED_ROWS:
                kept.append(_judged(part, rivals))
                rows += len(kept[-1][0])
        unseen = [_judged(part, rivals) for part, rivals in zip(self.held, held, strict=True)]
        sides = [[torch.cat(column) for column in zip(*side, strict=True)] for side in (kept, unseen) if side]
        return [self._best(each, [(side[2 + rival], *side[:2]) for side in sides]) for rival, each in enumerate(ridges)]

    def _best(self, ridges: list[Ridge], sides: list[tuple[Tensor, ...]]) -> Solution:
        guesses = [torch.empty(len(side[0]), len(PENALTIES), self.target.size, dtype=torch.float64) for side in sides]
        columns = [self.columns[group].flatten() for group in self.groups]
        features, truth, weights = sides[0]
        for ridge, group, own in zip(ridges, self.groups, columns, strict=True):
            ridge.decompose()
            guesses[0][..., own] = ridge.leave_one_out(features, self.goals(truth)[:, own], weights[:, group[0]])
            if len(sides) > 1:
                guesses[1][..., own] = ridge.predict(sides[1][0])

        def errors(outputs: list[Tensor]) -> Tensor:
            return torch.stack([self._errors(each, *side[1:]) for each, side in zip(outputs, sides, strict=True)])

        classes, sharpness = isinstance(self.target, Classes), 1.0
        table = errors([guess * SHARPNESS for guess in guesses] if classes else guesses)
        penalty = best = int(table.sum(0).argmin())
        if classes:
            table = errors([guess[:, penalty, None] * SHARPNESSES[:, None] for guess in guesses])
            best = int(table.sum(0).argmin())
            sharpness = SHARPNESSES[best].item()
        weight, bias = (torch.empty(*rows, self.target.size, dtype=torch.float64) for rows in ([ridges[0].width], []))
        for ridge, own in zip(ridges, columns, strict=True):
            weight[:, own], bias[own] = ridge.solution(penalty)
        return Solution(weight, bias, PENALTIES[penalty].item(), table[:, best].tolist(), sharpness)

    def _errors(self, outputs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """The mean error of each of several guesses, from (rows, guesses, target.size) outputs."""
        if isinstance(self.target, Classes):
            each = self.target.error(outputs.flatten(0, 1).float(), truth.repeat_interleave(outputs.shape[1], 0))
        else:  # a square would let the one example that lies far from all others choose alone
            each = (outputs - truth.nan_to_num()[:, None]).abs()
        return (each.view(*outputs.shape[:2], -1) * weights[:, None]).sum((0, 2)) / weights.sum()


def _parts(network: SolvedNetwork, data: Supervision, seed: int, most_rows: float = np.inf) -> list[Part]:
    order, parts = np.random.default_rng(seed).permutation(len(data.batch)), []
    for chosen in fill(order, data.batch.structures.sizes, None, PART_NODES):
        rows = data.examples.rows_of(chosen)
        truth, weights = torch.from_numpy(data.truth[rows]), torch.from_numpy(data.weights[rows]).double()
        parts.append(Part(network.arrange(data.batch[chosen]), truth, weights))
        if (most_rows := most_rows - int(weights.any(1).sum())) <= 0:
            break
    return parts


def _judged(part: Part, rivals: list[Tensor]) -> list[Tensor]:
    """The truth, weights and features of the labelled rows of a part, thinned if one structure has very many."""
    rows = part.weights.any(1).nonzero()[:, 0]
    return [column.cpu()[rows[:: len(rows) // JUDGED_ROWS + 1]] for column in (part.truth, part.weights, *rivals)]
