"""Weight updates, on PyTorch's fused kernels.

The classes of `torch.optim` import `torch._dynamo`, which takes longer than many a whole training run, and their
fused forms refuse sparse gradients. The functions behind them do neither harm.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam

from rootward.training.settings import Settings


class Optimizer:
    """AdamW or AdaGrad. A weight with a sparse gradient is updated, and decays, only in the rows that have one.

    `paces` maps weights to multiples of the learning rate, one for each of their rows.

    Attributes
    ----------
    slots : list of lists of tensors
        For each weight, its count of steps and then its running moments.
    """

    def __init__(
        self, weights: Iterable[Tensor], settings: Settings, paces: Mapping[Tensor, Tensor] | None = None
    ) -> None:
        self.weights, self.settings, self.paces = list(weights), settings, paces or {}
        moments = 2 if settings.optimizer == "adam" else 1
        self.slots = [
            [torch.zeros((), device=weight.device), *(torch.zeros_like(weight) for _ in range(moments))]
            for weight in self.weights
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them."""
        updates: list[list[Tensor]] = []
        paced, scatters = [], []
        for weight, (steps, *moments) in zip(self.weights, self.slots, strict=True):
            gradient, weight.grad, changing = weight.grad, None, [weight, *moments]
            if gradient is None:
                continue
            pace = self.paces.get(weight)
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows, gradient, wholes = gradient.indices()[0], gradient.values(), changing
                changing = [whole.index_select(0, rows) for whole in wholes]
                scatters += [(whole, rows, part) for whole, part in zip(wholes, changing, strict=True)]
                pace = None if pace is None else pace.index_select(0, rows)
            if pace is not None:
                paced.append((changing[0].clone(), changing[0], pace))
            updates.append([gradient, steps, *changing])
        if updates:
            self._update(*map(list, zip(*updates, strict=True)))
        for before, after, pace in paced:
            torch.lerp(before, after, pace, out=after)
        for whole, rows, part in scatters:
            whole.index_copy_(0, rows, part)

    def _update(self, gradients: list[Tensor], steps: list[Tensor], weights: list[Tensor], *moments: Any) -> None:
        settings = self.settings
        shared: Any = {"lr": settings.learning_rate, "weight_decay": settings.weight_decay, "maximize": False}
        if settings.optimizer == "adam":
            shared |= {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "decoupled_weight_decay": True}
            adam(weights, gradients, moments[0], moments[1], [], steps, fused=True, **shared)
        else:
            adagrad(weights, gradients, moments[0], steps, fused=weights[0].is_cpu, lr_decay=0.0, eps=1e-10, **shared)
