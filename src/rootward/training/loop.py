"""The gradient-descent loop."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward.errors import DataError
from rootward.training.batches import fill
from rootward.training.optimizer import Optimizer
from rootward.training.settings import Settings

AVERAGE_EVERY = 8  # steps between updates of the averaged weights
CHECK_EVERY = 5000  # steps between validations, where an epoch is longer than that
LEAST_PATIENCE = 400  # steps
LEAST_GAIN = 0.002  # of the best error so far; a smaller gain does not renew the patience


class DivergenceError(DataError):
    """The loss is no longer a number."""


class Descent:
    """Trains a module on numbered items (structures, pairs, groups) and leaves its best weights in it.

    What is validated, and kept, is a running average of the weights that leans on the latest fifth of the run. It
    does the work of a decaying learning rate without knowing when the run will end.

    Parameters
    ----------
    loss : callable
        From an array of item numbers to the loss on them.
    sizes : array
        The nodes in each item.
    validate : callable
        Returns held-out figures. Their `error` decides which weights are best, and when to stop.
    paces : mapping, optional
        As for `Optimizer`.

    Attributes
    ----------
    history : list of dict
        The epoch, step, training loss and held-out figures at each validation.
    best : dict or None
        The best entry of `history`. `run` leaves its weights in the module, even when it ends with an exception.
    """

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[[np.ndarray], Tensor],
        sizes: np.ndarray,
        validate: Callable[[], dict[str, float]],
        settings: Settings,
        seed: int,
        paces: Mapping[Tensor, Tensor] | None = None,
    ) -> None:
        self.module, self.loss, self.sizes, self.validate = module, loss, sizes, validate
        self.settings, self.seed = settings, seed
        self.weights = [weight for weight in module.parameters() if weight.requires_grad]
        self.optimizer = Optimizer(self.weights, settings, paces)
        self.averages = [weight.detach().clone() for weight in self.weights]
        self.epoch = self.step = self.last_gain = self.averaged = 0
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] | None = None
        self._kept: list[Tensor] = []

    def run(self, progress: bool = False) -> None:
        from tqdm import tqdm

        try:
            # On a terminal there is a bar; in a log, a line for each validation.
            with tqdm(unit="batch", leave=False, disable=None if progress else True) as bar:
                while self.epoch < self.settings.epochs and self._run_epoch(bar, progress and bar.disable):
                    pass
        finally:
            self.module.eval()
            self.module.zero_grad()
            if self._kept:
                _assign(self._tensors(), self._kept)

    def _run_epoch(self, bar: Any, log: bool) -> bool:
        """Returns whether to go on."""
        self.epoch += 1
        order = np.random.default_rng([self.seed, self.epoch]).permutation(len(self.sizes))
        batches = list(fill(order, self.sizes, self.settings.batch_size, self.settings.batch_nodes))
        bar.reset(len(batches))
        for start in range(0, len(batches), CHECK_EVERY):
            self.module.train()
            losses = []
            for items in batches[start : start + CHECK_EVERY]:
                losses.append(self._descend(items))
                bar.update()
            entry = self._check(sum(losses) / len(losses))
            figures = ", ".join(f"{name} {value:.4g}" for name, value in entry.items() if name not in ("epoch", "step"))
            bar.set_description(f"epoch {self.epoch}: {figures}", refresh=False)
            if log and (len(batches) >= 100 or self.epoch % (100 // len(batches)) == 0):
                print(f"epoch {self.epoch}: {figures}", file=sys.stderr)
            if self.step - self.last_gain >= self._patience(min(len(batches), CHECK_EVERY)):
                return False
        return True

    def _patience(self, steps_between_checks: int) -> int:
        if self.settings.patience:
            return self.settings.patience * steps_between_checks
        return max(2 * steps_between_checks, LEAST_PATIENCE, self.last_gain // 3)

    def _descend(self, items: np.ndarray) -> float:
        loss = self.loss(items)
        self._require_finite(value := loss.item(), f"the loss on the batch of training items {items[:8].tolist()}")
        loss.backward()
        self.optimizer.step()
        self.step += 1
        if self.step % AVERAGE_EVERY == 0:
            self._average()
        return value

    @torch.no_grad()
    def _average(self) -> None:
        fresh = self.step - self.averaged
        share = 1 - (self.averaged / (self.averaged + fresh)) ** 5
        for average, weight in zip(self.averages, self.weights, strict=True):
            average.lerp_(weight, share)
        self.averaged = self.step

    def _check(self, loss: float) -> dict[str, Any]:
        """Validate the averaged weights, and keep them if they are the best so far."""
        self._average()
        current = [weight.detach().clone() for weight in self.weights]
        _assign(self.weights, self.averages)
        self.module.eval()
        entry = {"epoch": self.epoch, "step": self.step, "loss": loss, **self.validate()}
        self._require_finite(entry["error"], "the validation error")
        self.history.append(entry)
        renewed = next((past["error"] for past in reversed(self.history) if past["step"] == self.last_gain), math.inf)
        if entry["error"] < renewed * (1 - LEAST_GAIN) - 1e-4:
            self.last_gain = self.step
        if self.best is None or entry["error"] < self.best["error"]:
            self._kept, self.best = [tensor.detach().clone() for tensor in self._tensors()], entry
        _assign(self.weights, current)
        return entry

    def _tensors(self) -> list[Tensor]:
        return [*self.weights, *self.module.buffers()]

    def _require_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            raise DivergenceError(
                f"training stopped in epoch {self.epoch}, at step {self.step + 1}: {what} is {value}. "
                f"Try a learning rate below {self.settings.learning_rate}."
            )


@torch.no_grad()
def _assign(tensors: list[Tensor], values: list[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
