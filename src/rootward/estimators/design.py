"""What is fixed before training: the model, its settings, the encoding of the inputs, and the target."""

from __future__ import annotations

from dataclasses import fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

from rootward.errors import DataError
from rootward.estimators import registry
from rootward.estimators.division import Division
from rootward.training import retraining
from rootward.training.batches import Batch
from rootward.training.encoder import Encoder
from rootward.training.network import Blueprint
from rootward.training.selection import as_names, select
from rootward.training.settings import Settings
from rootward.training.targets import Labels
from rootward.training.word_vectors import WordVectors

if TYPE_CHECKING:
    from rootward.estimators.neural import Neural

SHAPING = ("hidden_size", "input_size", "pooling")  # the settings that a trained network cannot change


def lay_out(model: Neural, division: Division, roles: list[str], start: Neural | None) -> Batch:
    """Give an unfitted estimator all but its network. Returns the encoded training data."""
    if not (model.ensemble is None or (isinstance(model.ensemble, Integral) and model.ensemble > 0)):
        raise DataError(f"ensemble must be a whole number from 1, not {model.ensemble!r}.")
    structures, labels, _ = division.train
    model.level_, model.columns_ = labels.level, labels.columns
    model.reading_ = dict(structures.reading.get("options", {}))
    given = {field.name: value for field in fields(Settings) if (value := getattr(model, field.name, None)) is not None}
    if start is None:
        _afresh(model, division, [*as_names(model.ignore), *roles], given)
    else:
        _from_start(model, division, start, given)
    batch = model.encoder_.transform(structures)
    model.blueprint_ = Blueprint.of(batch, model.encoder_, model.settings_, labels.level == "nodes")
    if start:
        model.blueprint_ = retraining.grown_blueprint(start.blueprint_, model.blueprint_)
    return batch


def _afresh(model: Neural, division: Division, ignore: list[str], given: dict[str, Any]) -> None:
    if model.freeze and not model.warm_start:
        raise DataError("freeze keeps the weights of a trained model, but there is none to start from.")
    structures, labels, _ = division.train
    model.target_ = model._fit_target(division)
    selection = select(structures, as_names(model.use), ignore, labels)
    model.architecture_ = registry.choose(structures, selection.inputs) if model.model == "auto" else model.model
    entry = registry.resolve(model.architecture_)
    model.model_ = model.architecture_ if isinstance(model.architecture_, str) else entry.summary
    model.settings_ = Settings(**{**entry.defaults, **entry.adapt(division.train), **given})
    vectors = WordVectors.choose(model.vectors, model.contextual, structures, selection.inputs["nodes"])
    model.encoder_ = Encoder(model.use, ignore, model.settings_.min_count, vectors).learn(structures, selection)


def _from_start(model: Neural, division: Division, start: Neural, given: dict[str, Any]) -> None:
    start._require_fitted()
    changed = [name for name in SHAPING if given.get(name) not in (None, getattr(start.settings_, name))]
    changed += ["model"] * (model.model not in ("auto", start.architecture_, start.model))
    changed += ["vectors"] * (str(model.vectors) not in ("None", str(start.vectors)))
    inputs = start.encoder_.inputs_.keys()
    changed += ["use"] * bool(model.use and inputs != set(as_names(model.use)))
    changed += ["ignore"] * bool(inputs & set(as_names(model.ignore)))
    if changed:
        raise DataError(f"a trained model cannot change its {', '.join(changed)}. Leave that out, or train a new one.")
    structures, labels = division.train.structures, division.labels or division.train.labels
    if leaked := [name for name in labels.columns if name in inputs]:
        raise DataError(f"{leaked[0]!r} is an input of the model to start from, so it cannot be the target.")
    model.architecture_, model.model_ = start.architecture_, start.model_
    model.settings_ = replace(start.settings_, **given)
    model.encoder_ = retraining.grown_encoder(start.encoder_, structures, model.settings_.min_count)
    if same_target(model, start, labels):
        model.target_ = retraining.grown_target(start.target_, labels, model.loss)
    else:
        model.target_ = model._fit_target(division)


def same_target(model: Neural, start: Neural, labels: Labels) -> bool:
    """Whether `start` was trained for these labels, so that its readout is worth keeping."""
    ours = type(model), labels.level, labels.columns, len(labels.values)
    return ours == (type(start), start.level_, start.columns_, start.target_.outputs)
