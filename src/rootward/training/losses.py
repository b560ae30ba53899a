"""The losses that can be chosen by name. Each gives a (rows, outputs) tensor."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from rootward.errors import DataError

Loss = Callable[[Tensor, Tensor], Tensor]
IN_OWN_UNITS = ("mse", "mae", "huber")  # whoever asks for these does not mean them on a log scale


def cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    # With the classes first, the softmax runs along long rows, which is several times faster for few classes.
    logits = logits.flatten(0, 1).T[None]
    return functional.cross_entropy(logits, truth.view(1, -1), ignore_index=-1, reduction="none").view_as(truth)


def focal(logits: Tensor, truth: Tensor) -> Tensor:
    """Lin et al. (2017), arXiv:1708.02002, with an exponent of 2: labels that are already right count for little."""
    surprise = cross_entropy(logits, truth)
    return surprise * torch.expm1(-surprise).square()


def brier(logits: Tensor, truth: Tensor) -> Tensor:
    chances = logits.softmax(2)
    return chances.square().sum(2) + 1 - 2 * chances.gather(2, truth.clamp(min=0)[..., None])[..., 0]


def pinball(outputs: Tensor, truth: Tensor, level: float) -> Tensor:
    return torch.maximum(level * (truth - outputs), (1 - level) * (outputs - truth))


OF_CLASSES: dict[str, Loss] = {"cross-entropy": cross_entropy, "focal": focal, "brier": brier}
OF_AMOUNTS: dict[str, Loss] = {
    "mse": partial(functional.mse_loss, reduction="none"),
    "mae": partial(functional.l1_loss, reduction="none"),
    "huber": partial(functional.huber_loss, reduction="none"),
    "q-error": partial(functional.smooth_l1_loss, reduction="none", beta=0.1),  # of logarithms
}


def for_classes(name: str) -> Loss:
    if name not in OF_CLASSES:
        raise DataError(f"there is no loss {name!r} for classes. Choose one of: {', '.join(OF_CLASSES)}.")
    return OF_CLASSES[name]


def for_amounts(name: str) -> Loss:
    if quantile := re.fullmatch(r"quantile:(0?\.\d*[1-9]\d*)", str(name)):
        return partial(pinball, level=float(quantile[1]))
    if name not in OF_AMOUNTS:
        raise DataError(f"there is no loss {name!r} for amounts. Choose one of: {', '.join(OF_AMOUNTS)}, quantile:0.9.")
    return OF_AMOUNTS[name]
