"""A network's loss and held-out figures on labelled structures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rootward import engine
from rootward.errors import DataError
from rootward.training.batches import Batch, fill
from rootward.training.metrics import as_error, headline, roots_of, scores, scores_of
from rootward.training.scales import as_numbers
from rootward.training.splits import Examples
from rootward.training.targets import Target

INFERENCE_NODES = 8192  # in a batch; the states of many more would not stay in the processor's cache
TIE_BREAK = 0.001  # the weight of the usual error beside a chosen metric, which may move only in steps


def infer(module: nn.Module, function: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
    """The rows that a function of the module gives for all structures, computed a part at a time, on the host."""
    structures = batch.structures
    with torch.no_grad():
        if structures.num_nodes <= INFERENCE_NODES or len(batch) == 1:
            return function(batch).cpu()
        with engine.frozen(module):
            parts = fill(np.arange(len(batch)), structures.sizes, None, INFERENCE_NODES)
            return torch.cat([function(batch[part]).cpu() for part in parts])


class Encoded(NamedTuple):
    examples: Examples
    batch: Batch


class Objective(NamedTuple):
    """What `Descent` needs to know of a task."""

    loss: Callable[[np.ndarray], Tensor]
    sizes: np.ndarray
    validate: Callable[[], dict[str, float]]
    shuffle: Callable[[np.random.Generator], list[np.ndarray]] | None = None


class Supervision:
    """Encoded examples, with the two functions that `Descent` needs. A `metric` takes the place of the usual error."""

    def __init__(
        self,
        network: nn.Module,
        target: Target,
        batch: Batch,
        examples: Examples,
        class_weight: Any,
        metric: str | None = None,
    ) -> None:
        self.network, self.target, self.batch, self.examples, self.metric = network, target, batch, examples, metric
        self.truth = target.encode(examples.labels)
        self.weights = target.weights(self.truth, class_weight) * examples.weights[:, None].astype(np.float32)
        if not self.weights.any():
            raise DataError("no label has a weight above 0 and a value like those in training. Check the target.")
        self.weights /= self.weights.sum() / (len(batch) if examples.labels.level == "nodes" else len(self.truth))

    def outputs(self, chosen: np.ndarray) -> Tensor:
        return self.network(self.batch[chosen])

    def all_outputs(self) -> Tensor:
        """Without gradients, on the host."""
        return infer(self.network, self.network, self.batch)

    def loss(self, chosen: np.ndarray) -> Tensor:
        """The weighted mean loss on the chosen structures."""
        outputs, rows = self.outputs(chosen), self.examples.rows_of(chosen)
        truth = torch.as_tensor(self.truth[rows], device=outputs.device)
        weights = torch.as_tensor(self.weights[rows] / np.float32(len(chosen)), device=outputs.device)
        return self.target.loss(outputs, truth).flatten() @ weights.flatten()

    def validate(self) -> dict[str, float]:
        outputs = self.all_outputs()
        errors = self.target.error(outputs, torch.from_numpy(self.truth)).numpy()
        error, labels = float(np.average(errors, weights=self.weights)), self.examples.labels
        if self.metric is None or not np.isfinite(error):
            figures = scores(self.target, self.target.decode(outputs), labels)
            name = headline(self.target, figures)
            return {"error": error, name: figures[name]}
        figures = scores_of(self.target, outputs, labels, roots_of(self.batch.structures, labels))
        name = headline(self.target, figures, self.metric)
        chosen = as_error(name, figures[name])
        if name.endswith(("rmse", "mae")):  # in spreads, since `Descent` ignores gains below a fixed size
            chosen /= float(np.nanstd([as_numbers(column, "target") for column in labels.values])) or 1.0
        return {"error": chosen + TIE_BREAK * error, name: figures[name]}
