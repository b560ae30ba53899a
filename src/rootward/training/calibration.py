"""What held-out errors say about the next prediction."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from rootward.errors import DataError

MOST_ROWS = 20_000  # that a temperature is fitted to
MOST_RESIDUALS = 2000  # that a model keeps
COLDEST, HOTTEST = 0.2, 20.0


def temperature(logits: Tensor, truth: Tensor, weights: Tensor) -> float:
    """What to divide (rows, classes) logits by, so that their softmax gives the held-out labels the least loss.

    Guo et al. (2017), arXiv:1706.04599. As in Platt's scaling, the labels count as slightly uncertain: twenty right
    answers out of twenty are no reason to claim certainty.
    """
    rows = weights.nonzero()[:, 0]
    rows = rows[:: len(rows) // MOST_ROWS + 1]
    if not len(rows):
        return 1.0
    logits, truth, weights, doubt = (
        logits[rows].double(),
        truth[rows, None],
        weights[rows].double(),
        1 / (len(rows) + 2),
    )
    rival = logits.scatter(1, truth, -torch.inf).amax(1) if logits.shape[1] > 1 else logits[:, 0]
    aim = torch.lerp(logits.gather(1, truth)[:, 0], rival, doubt)
    low, high = COLDEST, HOTTEST
    for _ in range(12):  # the loss is convex in 1 / temperature, so bisect on its slope
        middle = math.sqrt(low * high)
        too_sure = (((logits / middle).softmax(1) * logits).sum(1) - aim) @ weights > 0
        low, high = (middle, high) if too_sure else (low, middle)
    return math.sqrt(low * high)


def residuals(errors: np.ndarray) -> list[float]:
    """The sizes of the known errors, in order. Of very many, evenly spaced ranks stand for all."""
    sizes = np.sort(abs(errors[errors == errors]))
    if len(sizes) > MOST_RESIDUALS:
        sizes = sizes[np.arange(1, MOST_RESIDUALS + 1) * len(sizes) // (MOST_RESIDUALS + 1)]
    return sizes.tolist()


def margin(sizes: list[float], coverage: float) -> float:
    """The distance within which a share `coverage` of new errors fall, if they are drawn as the held-out ones were.

    Split conformal prediction; Lei et al. (2018), arXiv:1604.04173.

    >>> margin([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0], 0.8)
    8.0
    """
    if not 0 < coverage < 1:
        raise DataError(f"an interval's coverage must lie between 0 and 1, such as 0.9, but is {coverage!r}.")
    rank = max(math.ceil(coverage * (len(sizes) + 1) - 1e-9), 1)
    if rank > len(sizes):
        raise DataError(
            f"an interval of {coverage} needs {math.ceil(coverage / (1 - coverage) - 1e-9):,} held-out errors, and "
            f"this model has {len(sizes):,}. Ask for less, or train with more validation data."
        )
    return sizes[rank - 1]
