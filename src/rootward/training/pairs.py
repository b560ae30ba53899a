"""Learning from labelled pairs of structures, through one shared network."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn
from torch.nn import functional

from rootward.errors import DataError
from rootward.structures import Structures
from rootward.training.batches import Batch
from rootward.training.encoder import Encoder
from rootward.training.ensemble import members_of
from rootward.training.network import Blueprint, Factory, Network
from rootward.training.scales import Scale
from rootward.training.settings import Settings
from rootward.training.splits import FEWEST, Examples
from rootward.training.supervision import Supervision, infer
from rootward.training.targets import Amounts, Classes, Target

PAIRS_AT_ONCE = 16_384
PACE = 10.0  # for classes: the few weights of the distance have far to go to a confident logit
ORIENTING_PAIRS = 1000
NEAREST = 1e-6  # a squared distance


class PairExamples(Examples):
    """Examples with a row of labels, and of `ends`, for each pair. They hold only structures that are in a pair."""

    ends: np.ndarray

    @classmethod
    def among(cls, structures: Structures, ends: np.ndarray, rows: Examples, kept: np.ndarray) -> PairExamples:
        """The kept pairs. `rows` has the labels and weights of all."""
        used, own = distinct(ends[kept])
        made = cls(structures[used], rows.labels.take(kept)._replace(level="pairs"), rows.weights[kept])
        made.ends = own
        return made


def distinct(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The structures in some pairs, each once, and the pairs as places among those."""
    used, places = np.unique(ends, return_inverse=True)
    return used, places.reshape(-1, 2)


def held_pairs(ends: np.ndarray, units: np.ndarray, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs to train on, and which to validate on, such that no unit has a structure on both sides.

    A pair with one end on each side is lost. So that few are, the held-out side grows along the pairs, and takes whole
    families of structures where there are such.
    """
    from rootward.structures.walks import breadth_first  # Numba is slow to import

    everything = np.ones(len(ends), bool)
    if not 0 <= fraction < 1:
        raise DataError(f"validation_fraction must be from 0 up to, but not, 1, but is {fraction!r}.")
    if not fraction or len(ends) < FEWEST:
        return everything, ~everything
    random, links, count = np.random.default_rng(seed), units[ends], units.max() + 1
    starts = random.permutation(count)
    origin, distance, _ = breadth_first(count, links.T.ravel(), links[:, ::-1].T.ravel(), starts)
    turn = np.lexsort([random.random(count), distance, starts.argsort()[origin]]).argsort()
    first, last = turn[links].min(1), turn[links].max(1)
    border = np.quantile(last, fraction, method="lower")
    train, held = first > border, last <= border
    return (train, held) if train.sum() >= min(held.sum(), len(ends) / 4) else (everything, ~everything)


class Comparison(nn.Module):
    """The outputs for pairs of unit vectors u and v, from log |u - v| and from a layer on [u * v; |u - v|].

    A new network gives all structures nearly the same vector. Their cosine is flat there, but the logarithm is not.
    The layer is from Tai, Socher and Manning (2015), arXiv:1503.00075. Unless it is `symmetric`, it sees u - v too.
    """

    centre: Tensor

    def __init__(self, width: int, target: Target, symmetric: bool) -> None:
        super().__init__()
        self.symmetric, self.width, self.classes = symmetric, width, isinstance(target, Classes)
        self.pace = PACE if self.classes else 1.0
        self.hidden = nn.Linear((2 if symmetric else 3) * width, width)
        self.from_hidden = nn.Linear(width, target.size, bias=False)
        self.slope, self.bias = nn.Parameter(torch.zeros(target.size)), nn.Parameter(torch.zeros(target.size))
        self.register_buffer("centre", torch.zeros(()))
        if self.classes:
            nn.init.zeros_(self.from_hidden.weight)

    @torch.no_grad()
    def orient(self, first: Tensor, second: Tensor, wishes: Tensor) -> None:
        """Let each output start by following the distance in the way that the labels ask: `wishes` is where they pull.

        Left to gradient descent, the slope can take the wrong sign from the mere shares of the classes, and the network
        then learns to push alike structures apart. An amount gets its least-squares slope, and classes a steep one.
        """
        distance = _distance(first, second)
        distance -= self.centre.copy_(distance.mean())
        slope = (distance * wishes).mean(0) / (2 * distance.square().mean() + NEAREST)
        self.slope.copy_(functional.normalize(slope, dim=0) / PACE if self.classes else slope)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        difference = first - second
        parts = [first * second * self.width**0.5, difference.abs(), *([] if self.symmetric else [difference])]
        hidden = self.hidden(torch.cat(parts, 1) * self.width**0.5).relu()
        return self.from_hidden(hidden) + self.pace * (
            self.slope * (_distance(first, second) - self.centre) + self.bias
        )


def _distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).square().sum(1, keepdim=True).add(NEAREST).log()


class PairNetwork(Network):
    """Its `summary` gives each structure a unit vector, and its `readout.comparison` compares two of those."""

    readout: Any

    def __init__(
        self,
        factory: Factory,
        blueprint: Blueprint,
        encoder: Encoder,
        target: Target,
        settings: Settings,
        symmetric: bool,
    ) -> None:
        width = blueprint.hidden_size
        super().__init__(factory, blueprint, encoder, Amounts([False] * width, [Scale(0, 0, 1)] * width), settings)
        self.readout.comparison = Comparison(width, target, symmetric)

    def summary(self, batch: Batch) -> Tensor:
        return functional.normalize(self(batch))


def compare(network: Any, vectors: Tensor, ends: np.ndarray) -> Tensor:
    """The outputs for pairs of rows of a network's, or an ensemble's, `summary`."""
    members: list[Any] = members_of(network)
    device = members[0].readout.output.weight.device
    first, second = (vectors.index_select(0, torch.tensor(end, device=vectors.device)).to(device) for end in ends.T)
    sides = zip(members, first.chunk(len(members), 1), second.chunk(len(members), 1), strict=True)
    return torch.stack([member.readout.comparison(u, v) for member, u, v in sides]).mean(0)


@torch.no_grad()
def compare_all(network: Any, vectors: Tensor, ends: np.ndarray) -> Tensor:
    """`compare` for any number of pairs, on the host."""
    parts = (ends[start : start + PAIRS_AT_ONCE] for start in range(0, len(ends), PAIRS_AT_ONCE))
    return torch.cat([compare(network, vectors, part).cpu() for part in parts])


class PairSupervision(Supervision):
    """Its items are pairs. A structure is encoded once in a batch, however many of its pairs are there."""

    examples: PairExamples
    network: Any

    def outputs(self, chosen: np.ndarray) -> Tensor:
        used, ends = distinct(self.examples.ends[chosen])
        return compare(self.network, self.network.summary(self.batch[used]), ends)

    def orient(self) -> None:
        """Prepare the comparison, unless it has been trained before."""
        network, comparison = self.network, self.network.readout.comparison
        if comparison.slope.any():
            return
        network.eval()
        sample = np.random.default_rng(0).permutation(len(self.truth))[:ORIENTING_PAIRS]
        used, ends = distinct(self.examples.ends[sample])
        vectors, outputs = infer(network, network.summary, self.batch[used]), torch.zeros(len(ends), self.target.size)
        losses = self.target.loss(outputs.requires_grad_(), torch.from_numpy(self.truth[sample]))
        (gradient,) = torch.autograd.grad(losses, outputs, torch.from_numpy(self.weights[sample]))
        comparison.orient(
            *(x.to(comparison.slope.device) for x in (vectors[ends[:, 0]], vectors[ends[:, 1]], -gradient))
        )

    def all_outputs(self) -> Tensor:
        return compare_all(self.network, infer(self.network, self.network.summary, self.batch), self.examples.ends)


def baseline_outputs(encoder: Encoder, target: Target, train: PairExamples, test: PairExamples) -> dict[str, Tensor]:
    """What a constant gives for `test`, and a small decision tree on the overlap of categories and words."""
    from sklearn.dummy import DummyClassifier, DummyRegressor
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    truth, known, unknown = target.encode(train.labels)[:, 0], _overlap(encoder, train), _overlap(encoder, test)
    if isinstance(target, Classes):
        models, codes = (DummyClassifier(), DecisionTreeClassifier(max_depth=3)), np.eye(target.size)
        guesses = [codes[model.fit(known, truth).predict(unknown)] for model in models]
    else:
        models = DummyRegressor(), DecisionTreeRegressor(max_depth=4)
        guesses = [model.fit(known, truth).predict(unknown)[:, None] for model in models]
    return dict(zip(("constant", "overlap"), map(torch.from_numpy, guesses), strict=True))


def _overlap(encoder: Encoder, examples: PairExamples) -> np.ndarray:
    """The Jaccard index of each pair's counts of rows of the embedding table."""
    structures = examples.structures
    nodes, ids = encoder.transform(structures).nodes.entries()
    shape = len(structures), ids.max(initial=0) + 1
    counts = scipy.sparse.csr_array((np.ones(len(ids), np.float32), (structures.owner[nodes], ids)), shape)
    parts = np.array_split(examples.ends, len(examples.ends) // PAIRS_AT_ONCE + 1)
    shared = np.concatenate([counts[part[:, 0]].minimum(counts[part[:, 1]]).sum(1) for part in parts])
    return (shared / np.maximum(counts.sum(1)[examples.ends].sum(1) - shared, 1))[:, None]
