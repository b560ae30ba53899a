"""Learning the order of the structures within each group."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rootward.structures import topology
from rootward.training.supervision import Supervision

LONGEST = 64  # members of a list; a larger group is dealt into several, since the pairs grow as the square
POINTWISE = 0.25  # the weight of the usual loss, which keeps the scores in the target's units


class Lists:
    """The rows of each group, as lists in which every two are compared."""

    def __init__(self, groups: np.ndarray) -> None:
        self.rows = np.lexsort([np.random.default_rng(0).random(len(groups)), groups])
        self.starts = np.flatnonzero(places(groups[self.rows]) % LONGEST == 0)
        self.lengths = np.diff(self.starts, append=len(groups))

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows of the chosen lists, and each pair within a list as two places among those rows."""
        lengths = self.lengths[chosen]
        earlier = topology.ranges(0 * lengths, lengths)
        own = np.arange(len(earlier))
        rows = self.rows[topology.ranges(self.starts[chosen], lengths)]
        return rows, own.repeat(earlier), topology.ranges(own - earlier, earlier)


def places(groups: np.ndarray) -> np.ndarray:
    """Each row's place within its group, from 0, where the groups are in order."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def ranks(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """From 1 for the lowest score of each group. Of equal scores, the earlier comes first.

    >>> ranks(np.array([3.0, 1.0, 9.0, 2.0]), np.array([0, 0, 1, 0])).tolist()
    [3, 1, 1, 2]
    """
    order, found = np.lexsort([scores, groups]), np.empty(len(groups), np.int64)
    found[order] = places(groups[order]) + 1
    return found


def ranking_scores(scores: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """Where lower is better: the shares of pairs in order and of best picks, and what a pick loses against the best.

    Only groups whose labels differ count. Equal scores are half right as a pair, and as a pick are a random one.
    """
    known = truth == truth
    scores, truth, groups = scores[known], truth[known], np.unique(groups[known], return_inverse=True)[1]
    lists = Lists(groups)
    rows, first, second = lists.take(np.arange(len(lists)))
    ours, theirs = (np.sign(values[rows[first]] - values[rows[second]]) for values in (scores, truth))
    if not theirs.any():
        return {}

    def above_lowest(values: np.ndarray) -> np.ndarray:
        lowest = np.full(groups.max() + 1, np.inf)
        np.minimum.at(lowest, groups, values)
        return values - lowest[groups]

    regret, picked = above_lowest(truth), above_lowest(scores) == 0
    chance = picked / np.bincount(groups, picked)[groups] * (np.bincount(groups, regret) > 0)[groups]
    return {
        "pair_accuracy": float((ours * theirs)[theirs != 0].mean() + 1) / 2,
        "pick_accuracy": float(np.average(regret == 0, weights=chance)),
        "mean_regret": float(np.average(regret, weights=chance)),
    }


class Ordering:
    """The loss on lists of structures, beside the usual one of their `Supervision`.

    It is that of RankNet (Burges et al., 2005), with a target chance for each pair that grows with the gap between its
    labels: a near tie, which may be noise, asks for little. Every list weighs as much as its members.
    """

    def __init__(self, plain: Supervision, groups: np.ndarray, sharpness: float | None = None) -> None:
        self.plain, self.lists = plain, Lists(groups)
        self.sizes = np.add.reduceat(plain.batch.structures.sizes[self.lists.rows], self.lists.starts)
        self.lengths = np.empty(len(groups), np.float32)
        self.lengths[self.lists.rows] = self.lists.lengths.repeat(self.lists.lengths)
        truth = np.nan_to_num(plain.truth[:, 0])
        within = truth - (np.bincount(groups, truth) / np.bincount(groups))[groups]
        self.sharpness = sharpness or 1 / (float(within.std()) or 1.0)

    def loss(self, chosen: np.ndarray) -> Tensor:
        rows, first, second = self.lists.take(chosen)
        return self._loss(self.plain.outputs(rows), rows, first, second)

    def error(self, outputs: Tensor) -> float:
        """The loss on all lists, given the outputs of all structures."""
        rows, first, second = self.lists.take(np.arange(len(self.lists)))
        return self._loss(outputs[rows], rows, first, second).item()

    def _loss(self, outputs: Tensor, rows: np.ndarray, first: np.ndarray, second: np.ndarray) -> Tensor:
        plain = self.plain
        truth, weights = np.nan_to_num(plain.truth[rows]), plain.weights[rows, 0] / len(rows)
        paired = np.sqrt(weights[first] * weights[second]) * 2 / self.lengths[rows[first]]
        aims = outputs.new_tensor(self.sharpness * (truth[first, 0] - truth[second, 0])).sigmoid()
        ends = (torch.as_tensor(end, device=outputs.device) for end in (first, second))
        gaps = self.sharpness * torch.sub(*(outputs[:, 0].index_select(0, end) for end in ends))
        surprise = functional.binary_cross_entropy_with_logits(gaps, aims, reduction="none")
        surprise = surprise - functional.binary_cross_entropy(aims, aims, reduction="none")  # so that perfect is 0
        usual = plain.target.loss(outputs, outputs.new_tensor(truth))[:, 0] @ outputs.new_tensor(weights)
        return surprise @ outputs.new_tensor(paired) + POINTWISE * usual
