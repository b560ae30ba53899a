"""The estimators that train a network by gradient descent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, fields
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch

from rootward.errors import DataError, ModelFileError
from rootward.estimators import registry
from rootward.estimators.base import Estimator, as_structures
from rootward.structures import Structures
from rootward.training import metrics
from rootward.training.encoder import Encoder
from rootward.training.loop import Descent
from rootward.training.network import Blueprint, Network
from rootward.training.sampling import training_items
from rootward.training.selection import as_names, select
from rootward.training.settings import Settings
from rootward.training.splits import Examples, hold_out
from rootward.training.supervision import Supervision, infer
from rootward.training.targets import Classes, Labels, Names, Target, find_labels, restore_target
from rootward.training.word_vectors import WordVectors

# What `fit` learns that is plain data, saved as it is.
RECORDS = ("model_", "level_", "columns_", "reading_", "history_", "validation_", "baselines_", "counts_")


@dataclass(eq=False, repr=False)
class Neural(Estimator):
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
    ) -> Self:
        """Train. After Ctrl-C, or a loss that is NaN, the exception is raised and the best model so far is kept.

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
        """
        for name in [name for name in self.__dict__ if name.endswith("_")]:
            del self.__dict__[name]
        structures, seed = as_structures(X), self._seed()
        if not len(structures):
            raise DataError("there are no structures to train on.")
        examples = Examples.of(structures, find_labels(structures, y), sample_weight)
        kind = self._kind_of_target(examples.labels)
        if valid is None:
            train, held = hold_out(examples, self.validation_fraction, groups, kind is Classes, seed)
        else:
            train, held = examples.only(examples.labelled()), _validation(valid, examples.labels)
        roles = [name for name in (sample_weight, groups) if isinstance(name, str) and name not in as_names(self.use)]
        target = kind.fit(examples.labels if kind is Classes else train.labels)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._train(train, held, target, [*as_names(self.ignore), *roles], seed)
        if held and baseline:
            from rootward.training.baselines import baseline_scores  # scikit-learn is slow to import

            self.baselines_ = baseline_scores(self.encoder_, target, train, held, seed)
        return self

    def _kind_of_target(self, labels: Labels) -> type[Target]:
        raise NotImplementedError

    def _seed(self) -> int:
        if self.random_state is None:
            return int(np.random.randint(2**31))
        if not (isinstance(self.random_state, Integral) and 0 <= self.random_state < 2**63):
            raise DataError(f"random_state must be None or a whole number from 0, not {self.random_state!r}.")
        return int(self.random_state)

    def _train(self, train: Examples, held: Examples | None, target: Target, ignore: list[str], seed: int) -> None:
        structures, labels, model = train.structures, train.labels, self.model
        selection = select(structures, as_names(self.use), ignore, labels)
        if model == "auto":
            model = registry.choose(structures, selection.inputs)
        entry = registry.resolve(model)
        given = {field.name: value for field in fields(Settings) if (value := getattr(self, field.name)) is not None}
        settings = Settings(**{**entry.defaults, **entry.adapt(train), **given})
        vectors = WordVectors.choose(self.vectors, self.contextual, structures, selection.inputs["nodes"])
        encoder = Encoder(self.use, ignore, settings.min_count, vectors).learn(structures, selection)
        batch = encoder.transform(structures)
        blueprint = Blueprint.of(batch, encoder, settings, labels.level == "nodes")
        network = _moved(entry.network(entry.build, blueprint, encoder, target, settings), self.device)

        class_weight = getattr(self, "class_weight", None)
        training = checking = Supervision(network, target, batch, train, class_weight)
        if held:
            checking = Supervision(network, target, encoder.transform(held.structures), held, class_weight)
        if entry.learner:
            descent = entry.learner(network, training, checking, settings, seed)
        else:
            descent = Descent(
                network,
                *training_items(training, settings, seed),
                checking.validate,
                settings,
                seed,
                network.paces(batch),
            )
        try:
            descent.run(self.verbose)
        finally:
            if descent.best:
                self.encoder_, self.target_, self.settings_, self.blueprint_ = encoder, target, settings, blueprint
                self.network_, self.history_ = network, descent.history
                self.model_ = model if isinstance(model, str) else entry.summary
                self.level_, self.columns_ = labels.level, labels.columns
                self.reading_ = dict(structures.reading.get("options", {}))
                self.counts_ = {"train": len(structures), "valid": len(held.structures) if held else 0}
                self.validation_, self.baselines_ = {}, {}
                if held:
                    self.validation_ = self._figures(held.structures, held.labels)

    def _outputs(self, X: Structures) -> torch.Tensor:
        self._require_fitted()
        return infer(self.network_, self.network_, self.encoder_.transform(as_structures(X)))

    def embed(self, X: Structures, per: str = "structure") -> np.ndarray:
        """A float32 vector for each "structure" or each "node"."""
        if per not in ("structure", "node"):
            raise DataError(f'per must be "structure" or "node", not {per!r}.')
        self._require_fitted()
        network = self.network_
        batch = self.encoder_.transform(as_structures(X))
        return infer(network, network.states if per == "node" else network.summary, batch).numpy()

    def _figures(self, structures: Structures, labels: Labels) -> dict[str, float]:
        predicted = self.target_.decode(self._outputs(structures))
        return metrics.scores(self.target_, predicted, labels, structures.roots)

    def _state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        params = self.get_params() | {"device": "cpu", "model": self.model if isinstance(self.model, str) else None}
        if isinstance(params.get("class_weight"), dict):  # JSON would turn its keys into text
            params["class_weight"] = list(params["class_weight"].items())
        vectors: Any = self.encoder_.vectors
        description = {
            "params": params | {"vectors": self.vectors and str(self.vectors)},
            "vectors": vectors and asdict(vectors),
            "records": {name: getattr(self, name) for name in RECORDS},
            "encoder": self.encoder_.state(),
            "target": self.target_.state(),
            "settings": asdict(self.settings_),
            "blueprint": self.blueprint_._asdict(),
        }
        return description, {name: tensor.cpu().numpy() for name, tensor in self.network_.weights().items()}

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: Any) -> Self:
        params, records = description["params"], description["records"]
        if params["model"] is not None:
            model = str(records["model_"])
        elif model is None:
            name = records["model_"]
            raise ModelFileError(
                f"it was trained with a custom cell, {name}, and a file cannot bring code with it. "
                f"In Python, pass what you passed to train it: rw.load(path, model={name})."
            )
        if isinstance(params.get("class_weight"), list):
            params["class_weight"] = dict(params["class_weight"])
        self = cls(**params | {"model": params["model"] or model})
        self.__dict__.update({name: records[name] for name in RECORDS})
        vectors = description["vectors"] and WordVectors(**description["vectors"])
        self.encoder_ = Encoder(vectors=vectors).restore(description["encoder"])
        self.target_ = restore_target(description["target"])
        self.settings_, self.blueprint_ = Settings(**description["settings"]), Blueprint(**description["blueprint"])
        with torch.random.fork_rng(devices=[]):
            entry = registry.resolve(model)
            network = entry.network(entry.build, self.blueprint_, self.encoder_, self.target_, self.settings_)
        self.network_ = network.eval().restore(arrays)
        return self

    def to(self, device: str) -> Self:
        """Predict on another device."""
        self._require_fitted()
        self.network_, self.device = _moved(self.network_, device), device
        return self


def _moved(network: Network, device: str) -> Network:
    try:
        return network.to(device)
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        raise DataError(f'the device {device!r} cannot be used: {error}. Use "cpu".') from None


def _validation(valid: Any, labels: Labels) -> Examples:
    paired = isinstance(valid, tuple) and len(valid) == 2 and not isinstance(valid[1], Structures)
    structures, y = (as_structures(valid[0]), valid[1]) if paired else (as_structures(valid), Names(labels.columns))
    if not paired and not y:
        raise DataError(
            "the target is an array, so the validation data needs one too: pass valid=(structures, labels)."
        )
    found = find_labels(structures, y, labels.level)
    if len(found.values) != len(labels.values):
        raise DataError(f"the target has {len(labels.values)} outputs in training, but {len(found.values)} in `valid`.")
    examples = Examples.of(structures, found)
    return examples.only(examples.labelled())
