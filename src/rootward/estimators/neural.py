"""The estimators that train a network by gradient descent."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rootward.errors import DataError
from rootward.estimators import design, registry, saving
from rootward.estimators.base import Estimator, as_structures, moved
from rootward.estimators.division import Division, divide
from rootward.estimators.run import Run
from rootward.structures import Structures
from rootward.training import metrics
from rootward.training.batches import Batch, parts_of
from rootward.training.encoder import Encoder
from rootward.training.familiarity import Familiarity
from rootward.training.interruptions import Checkpoint
from rootward.training.network import Blueprint, Network
from rootward.training.processes import Processes, keep_to_quota
from rootward.training.sampling import training_items
from rootward.training.selection import as_names
from rootward.training.settings import Settings
from rootward.training.splits import Examples, Split
from rootward.training.supervision import Encoded, Objective, Supervision, infer
from rootward.training.targets import Classes, Labels, Target


class _Learned:
    """The types of what `fit` learns."""

    architecture_: Any  # a model's name, or the user's cell
    model_: str
    level_: str
    columns_: list[str]
    reading_: dict[str, Any]
    settings_: Settings
    encoder_: Encoder
    target_: Target
    blueprint_: Blueprint
    network_: Network
    familiarity_: Familiarity
    seen_: np.ndarray  # the fingerprints of the training structures, in order
    history_: list[dict[str, Any]]
    counts_: dict[str, int]
    validation_: dict[str, float]
    baselines_: dict[str, dict[str, float]]
    held_out_: Examples | None


@dataclass(eq=False, repr=False)
class Neural(Estimator, _Learned):
    """Encodes columns, trains a network with early stopping, and predicts.

    Parameters
    ----------
    model : str, Cell or callable
        A name from `rootward models`; "auto" chooses by the shape of the data. Or your own cell, which reads
        `node.x`, or a class or function that makes one from `(input_size, hidden_size)`.
    hidden_size, input_size, input_dropout, dropout, pooling, shortcut, min_count, optimizer, learning_rate,
    weight_decay, batch_size, batch_nodes, epochs, patience
        None leaves each to the model. docs/training.md has the table.
    use, ignore : column names
        The only columns to use as inputs; and columns to leave out.
    vectors : str or path, optional
        Pretrained word vectors: a GloVe or word2vec file, or a Hugging Face model's name or folder.
    contextual : bool
        Take that model's frozen outputs for each structure's words, in place of its input embeddings.
    loss, metric : str, optional
        What training minimises; and the figure of `evaluate` that chooses when to stop. docs/scores.md lists them.
    ensemble : int, optional
        The number of networks to train from different seeds and to average.
    warm_start : bool
        Let `fit` go on from the fitted model: keep its weights and scales, and grow its vocabularies.
    freeze : bool
        When going on from a model, train only the readout and the embeddings of new values.
    split : "random", "time:COLUMN" or "scaffold"
        What is held out: any labels, the latest, or molecules with the rarest scaffolds.
    validation_fraction : float
        The share held out for early stopping, where `fit` gets no `valid`.
    random_state : int or None
        The same seed and thread count give the same model.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    model_ : str
        The model's name.
    encoder_, network_
        The fitted `Encoder`, whose `inputs_` and `left_out_` say what was used, and the PyTorch module.
    level_, columns_
        Whether the target is on "nodes" or "globals", and its columns, if it was given by name.
    history_, validation_, baselines_
        Figures at each validation; those of the kept weights; and those of the baselines, if they were asked for.
    counts_ : dict
        The structures in `train` and `valid`; and of the latter, how many are `repeated` from training in all their
        inputs, and how many have the `same_shape` and kinds of nodes as one there.
    held_out_ : Examples or None
        The validation data. It is neither saved nor pickled.
    reading_ : dict
        The options with which `rw.read` reads new data as it read the training data.
    """

    model: Any = "auto"
    _: KW_ONLY
    hidden_size: int | None = None
    input_size: int | None = None
    input_dropout: float | None = None
    dropout: float | None = None
    pooling: str | None = None
    shortcut: bool | None = None
    min_count: int | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    batch_nodes: int | None = None
    epochs: int | None = None
    patience: int | None = None
    use: str | Sequence[str] | None = None
    ignore: str | Sequence[str] | None = None
    vectors: Any = None
    contextual: bool = False
    loss: str | None = None
    metric: str | None = None
    ensemble: int | None = None
    warm_start: bool = False
    freeze: bool = False
    split: str = "random"
    validation_fraction: float = 0.1
    random_state: int | None = 0
    device: str = "cpu"
    verbose: bool = False

    def fit(
        self,
        X: Structures,
        y: Any = None,
        sample_weight: Any = None,
        *,
        valid: Structures | tuple[Structures, Any] | None = None,
        groups: Any = None,
        baseline: bool = False,
        start: Neural | None = None,
        checkpoint: str | os.PathLike[str] | Checkpoint | None = None,
    ) -> Self:
        """Train. After Ctrl-C, or a loss that is NaN, the exception is raised and the best model so far is kept.

        Under `torchrun`, or once `torch.distributed` is started, every process calls this with the same data.

        Parameters
        ----------
        y : column name, list of names, or array
            The target, with a row per structure or per node. Missing labels are skipped.
        sample_weight, groups : column name or array
            The weight of each label; and groups, each of which stays on one side of the validation split.
        valid : Structures, or (Structures, labels)
            Data for early stopping, in place of a share of `X`.
        baseline : bool
            Also score a constant, and boosting on the flattened columns, on the validation data.
        start : estimator, optional
            Another fitted model to go on from, as `warm_start` does from this one. It is left as it is.
        checkpoint : path or Checkpoint, optional
            A file that holds the run's state while it lasts. If it exists, the run goes on from there.
        """
        if start is None and self.warm_start and self.__sklearn_is_fitted__():
            start = self
        if not isinstance(checkpoint, Checkpoint | None):
            checkpoint = Checkpoint(checkpoint)
        if not len(structures := as_structures(X)):
            raise DataError("there are no structures to train on.")
        keep_to_quota()
        processes = Processes.join(self.device)
        seed = processes.first(self._seed())
        division = self._divide(structures, y, sample_weight, valid, groups, seed)

        draft = self._unfitted()  # so that a run that fails leaves this estimator as it was
        batch = design.lay_out(draft, division, self._roles(sample_weight, groups), start)
        run = Run(draft, division, batch, start, seed)
        try:
            run.train_all(processes, checkpoint)
        finally:
            if hasattr(draft, "network_"):
                run.record()
                self.__dict__ = draft.__dict__
        if baseline and division.held:
            self.baselines_ = self._baselines(division.train, division.held, seed)
        if checkpoint and processes.rank == 0 and not checkpoint.keep:
            checkpoint.remove()
        return self

    def embed(self, X: Structures, per: str = "structure") -> np.ndarray:
        """A float32 vector for each "structure" or each "node"."""
        if per not in ("structure", "node"):
            raise DataError(f'per must be "structure" or "node", not {per!r}.')
        self._require_fitted()
        return self._infer(self.network_.states if per == "node" else self.network_.summary, X).numpy()

    def beaten_by(self) -> str | None:
        """The baseline that did best on the validation data, if it did better than the model."""
        if not self.validation_:
            return None
        name = self._headline(self.validation_)
        rivals = {None: self.validation_} | {rival: row for rival, row in self.baselines_.items() if name in row}
        return min(rivals, key=lambda rival: metrics.as_error(name, rivals[rival][name]))

    def to(self, device: str) -> Self:
        """Predict on another device."""
        self._require_fitted()
        self.network_, self.device = moved(self.network_, device), device
        return self

    # The steps of `fit` that a subclass with another kind of task replaces.

    def _divide(
        self, structures: Structures, y: Any, sample_weight: Any, valid: Any, groups: Any, seed: int
    ) -> Division:
        def are_classes(labels: Labels) -> bool:
            return self._kind_of_target(labels) is Classes

        split = Split.of(self.split, groups, structures)
        return divide(structures, y, sample_weight, valid, split, self.validation_fraction, are_classes, seed)

    def _kind_of_target(self, labels: Labels) -> type[Target]:
        raise NotImplementedError

    def _fit_target(self, division: Division) -> Target:
        labels = division.labels or division.train.labels
        kind = self._kind_of_target(labels)
        return kind.fit(labels if kind is Classes else division.train.labels, self.loss)

    def _build(self) -> Network:
        entry = registry.resolve(self.architecture_)
        return entry.network(entry.build, self.blueprint_, self.encoder_, self.target_, self.settings_)

    def _supervision(self, network: Network, data: Encoded) -> Supervision:
        class_weight = getattr(self, "class_weight", None)
        return Supervision(network, self.target_, data.batch, data.examples, class_weight, self.metric)

    def _objective(self, network: Network, train: Encoded, held: Encoded | None, seed: int) -> Objective:
        training = self._supervision(network, train)
        checking = self._supervision(network, held) if held else training
        if self.metric:
            checking.validate()  # refuses one that does not suit these labels now, not after an epoch
        return Objective(*training_items(training, self.settings_, seed), checking.validate)

    def _assess(self, held: Encoded) -> None:
        """Calibrate on the held-out data, and set `validation_`."""
        checking = self._supervision(self.network_, held)
        outputs = checking.all_outputs()
        self.target_.calibrate(outputs, checking.truth, checking.weights)
        self.validation_ = self._scores(outputs, held.examples.structures, held.examples.labels)

    def _scores(self, outputs: Tensor, structures: Structures, labels: Labels) -> dict[str, float]:
        return metrics.scores_of(self.target_, outputs, labels, metrics.roots_of(structures, labels))

    def _headline(self, figures: dict[str, float]) -> str:
        return metrics.headline(self.target_, figures, self.metric)

    def _baselines(self, train: Examples, held: Examples, seed: int) -> dict[str, dict[str, float]]:
        from rootward.training.baselines import baseline_scores  # scikit-learn is slow to import

        return baseline_scores(self.encoder_, self.target_, train, held, seed)

    def _outputs(self, X: Structures) -> Tensor:
        self._require_fitted()
        return self._infer(self.network_, X)

    def _infer(self, function: Callable[[Batch], Tensor], X: Structures) -> Tensor:
        parts = [infer(self.network_, function, self.encoder_.transform(part)) for part in parts_of(as_structures(X))]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _figures(self, structures: Structures, labels: Labels) -> dict[str, float]:
        return self._scores(self._outputs(structures), structures, labels)

    def _roles(self, sample_weight: Any, groups: Any) -> list[str]:
        """The columns that steer training, and so are no inputs unless `use` names them."""
        named = sample_weight, groups, str(self.split).partition(":")[2]
        return [name for name in named if isinstance(name, str) and name and name not in as_names(self.use)]

    def _unfitted(self) -> Self:
        blank = copy(self)
        blank.__dict__ = {name: value for name, value in self.__dict__.items() if not name.endswith("_")}
        return blank

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if name == "held_out_" else value for name, value in self.__dict__.items()}

    def _state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return saving.state(self)

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: Any) -> Self:
        keep_to_quota()
        return saving.restore(cls, description, arrays, model)
