"""The gradient-descent loop."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward.errors import DataError, ModelFileError
from rootward.training.batches import fill
from rootward.training.interruptions import Journal, State, StopRequests
from rootward.training.optimizer import Optimizer
from rootward.training.processes import Processes
from rootward.training.randomness import derived, seeded
from rootward.training.settings import Settings

AVERAGE_EVERY = 8  # steps between updates of the averaged weights
CHECK_EVERY = 5000  # steps between validations, where an epoch is longer than that
LEAST_PATIENCE = 400  # steps
LEAST_GAIN = 0.002  # of the best error so far; a smaller gain does not renew the patience

Shuffle = Callable[[np.random.Generator], list[np.ndarray]]


class DivergenceError(DataError):
    """The loss is no longer a number. `items` are those of the batch to blame, if there is one."""

    items: np.ndarray | None = None


@dataclass
class Progress:
    """Where a run stands. The order of an epoch and the dropout of a step follow from this and the seed."""

    epoch: int = 1
    position: int = 0  # batches done in this epoch
    step: int = 0
    last_gain: int = 0  # the step that last renewed the patience
    averaged: int = 0  # the step up to which the weights are averaged
    losses: list[float] = field(default_factory=list)  # since the last validation
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] | None = None
    finished: bool = False


class Descent:
    """Trains a module on numbered items (structures, pairs, groups) and leaves its best weights in it.

    What is validated, and kept, is a running average of the weights that leans on the latest fifth of the run. It
    does the work of a decaying learning rate without knowing when the run will end.

    Parameters
    ----------
    loss : callable
        From an array of item numbers to the mean loss on them. It may draw from PyTorch's generator.
    sizes : array
        The nodes in each item.
    validate : callable
        Returns held-out figures. Their `error` decides which weights are best, and when to stop.
    paces : mapping, optional
        As for `Optimizer`.
    shuffle : callable, optional
        From a generator to an epoch's items, in runs that no batch may span. By default, one permutation of all.
    processes, journal : optional
        Those that share each batch; and where the run's state is kept, and resumed from.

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
        *,
        shuffle: Shuffle | None = None,
        processes: Processes | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.module, self.sizes, self.validate, self.settings, self.seed = module, sizes, validate, settings, seed
        self.shuffle = shuffle or (lambda random: [random.permutation(len(sizes))])
        self.processes, self.journal, self.progress = processes or Processes(), journal, Progress()
        self.stepper, self._first_seed = self.processes.stepper(module, loss, sizes), derived(seed, self.processes.rank)
        self.weights: list[Tensor] = [weight for weight in module.parameters() if weight.requires_grad]
        self.optimizer = Optimizer(self.weights, settings, paces)
        self.averages = [weight.detach().clone() for weight in self.weights]
        self._kept = [tensor.detach().clone() for tensor in self._tensors()]
        if saved := journal and journal.saved():
            self._restore(*saved)

    @property
    def history(self) -> list[dict[str, Any]]:
        return self.progress.history

    @property
    def best(self) -> dict[str, Any] | None:
        return self.progress.best

    def run(self, progress: bool = False) -> None:
        from tqdm import tqdm

        try:
            # On a terminal there is a bar; in a log, a line for each validation.
            with StopRequests() as stop, tqdm(unit="batch", leave=False, disable=None if progress else True) as bar:
                while not self.progress.finished:
                    self._run_epoch(stop, bar, progress and bar.disable)
                if self.journal:
                    self.journal.note(self._state())
        finally:
            self.module.eval()
            self.module.zero_grad()
            if self.best:
                _assign(self._tensors(), self._kept)

    def _run_epoch(self, stop: StopRequests, bar: Any, log: bool) -> None:
        at, settings = self.progress, self.settings
        runs = self.shuffle(np.random.default_rng([self.seed, at.epoch]))
        batches = [batch for run in runs for batch in fill(run, self.sizes, settings.batch_size, settings.batch_nodes)]
        bar.reset(len(batches))
        bar.update(at.position)
        self.module.train()
        while at.position < len(batches) and not at.finished:
            stopping = self._descend(batches[at.position], stop.received)
            bar.update()
            if at.position % CHECK_EVERY == 0 or at.position == len(batches):
                entry = self._check()
                figures = ", ".join(f"{name} {x:.4g}" for name, x in entry.items() if name not in ("epoch", "step"))
                bar.set_description(f"epoch {at.epoch}: {figures}", refresh=False)
                if log and (len(batches) >= 100 or at.epoch % (100 // len(batches)) == 0):
                    print(f"epoch {at.epoch}: {figures}", file=sys.stderr)
                at.finished = at.step - at.last_gain >= self._patience(min(len(batches), CHECK_EVERY))
            if self.journal and (stopping or self.journal.is_due()):
                self.journal.save(self._state())
            if stopping:
                if not self.best:
                    self._check()
                raise KeyboardInterrupt
        at.finished |= at.epoch >= settings.epochs
        if not at.finished:
            at.epoch, at.position = at.epoch + 1, 0

    def _patience(self, steps_between_checks: int) -> int:
        if self.settings.patience:
            return self.settings.patience * steps_between_checks
        return max(2 * steps_between_checks, LEAST_PATIENCE, self.progress.last_gain // 3)

    def _descend(self, items: np.ndarray, stop: bool) -> bool:
        """One step. Returns whether any process was asked to stop."""
        at = self.progress
        with seeded(self._first_seed + at.step, self.weights[0].device):
            loss = self.stepper.forward(items)
        value, stop = self.stepper.backward(loss, stop)
        if not math.isfinite(value):
            error = self._diverged(f"the loss on the batch of training items {items[:8].tolist()} is {value}")
            error.items = items
            raise error
        self.optimizer.step()
        at.losses.append(value)
        at.step, at.position = at.step + 1, at.position + 1
        if at.step % AVERAGE_EVERY == 0:
            self._average()
        return stop

    @torch.no_grad()
    def _average(self) -> None:
        at = self.progress
        share = 1 - (at.averaged / at.step) ** 5
        for average, weight in zip(self.averages, self.weights, strict=True):
            average.lerp_(weight, share)
        at.averaged = at.step

    def _check(self) -> dict[str, Any]:
        """Validate the averaged weights, and keep them if they are the best so far."""
        at = self.progress
        self._average()
        current = [weight.detach().clone() for weight in self.weights]
        _assign(self.weights, self.averages)
        self.module.eval()
        with seeded(self._first_seed):
            figures = self.validate()
        figures = self.processes.first(figures)  # machines may round differently, but must decide alike
        entry = {"epoch": at.epoch, "step": at.step, "loss": sum(at.losses) / len(at.losses), **figures}
        if not math.isfinite(entry["error"]):
            raise self._diverged(f"the validation error is {entry['error']}")
        at.history.append(entry)
        at.losses.clear()
        renewed = next((past["error"] for past in reversed(at.history) if past["step"] == at.last_gain), math.inf)
        if entry["error"] < renewed * (1 - LEAST_GAIN) - 1e-4:
            at.last_gain = at.step
        if at.best is None or entry["error"] < at.best["error"]:
            self._kept, at.best = [tensor.detach().clone() for tensor in self._tensors()], entry
        _assign(self.weights, current)
        self.module.train()
        return entry

    def _tensors(self) -> list[Tensor]:
        return [*self.weights, *self.module.buffers()]

    def _all_tensors(self) -> list[Tensor]:
        return [*self._tensors(), *self.averages, *self._kept, *(t for slots in self.optimizer.slots for t in slots)]

    def _state(self) -> State:
        arrays = {
            str(at): tensor.detach().to("cpu", copy=True).numpy() for at, tensor in enumerate(self._all_tensors())
        }
        return asdict(self.progress), arrays

    def _restore(self, progress: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        tensors = self._all_tensors()
        shapes = {str(at): tuple(tensor.shape) for at, tensor in enumerate(tensors)}
        if shapes != {name: a.shape for name, a in arrays.items()} or set(progress) != set(asdict(self.progress)):
            raise ModelFileError("the checkpoint holds another network than this one. Remove it to start afresh.")
        _assign(tensors, [torch.from_numpy(arrays[name]) for name in shapes])
        self.progress = Progress(**progress)

    def _diverged(self, what: str) -> DivergenceError:
        return DivergenceError(
            f"training stopped in epoch {self.progress.epoch}, at step {self.progress.step + 1}: {what}. "
            f"Try a learning rate below {self.settings.learning_rate}."
        )


@torch.no_grad()
def _assign(tensors: list[Tensor], values: list[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)
