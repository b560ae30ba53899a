"""One run of training: the members of an ensemble in turn, on one process or several, with its checkpoint."""

from __future__ import annotations

import hashlib
import json
from contextlib import nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from rootward.errors import DataError
from rootward.estimators import registry
from rootward.estimators.base import moved
from rootward.estimators.design import same_target
from rootward.estimators.division import Division
from rootward.training import retraining
from rootward.training.batches import Batch
from rootward.training.ensemble import joined, members_of
from rootward.training.familiarity import Familiarity
from rootward.training.fingerprints import fingerprints
from rootward.training.interruptions import Checkpoint, Journal, differences
from rootward.training.loop import Descent, DivergenceError
from rootward.training.network import Network
from rootward.training.processes import Processes
from rootward.training.randomness import derived, seeded
from rootward.training.streaming import Windows
from rootward.training.supervision import Encoded, Objective

if TYPE_CHECKING:
    from rootward.estimators.neural import Neural

MOST_SEEN = 250_000  # fingerprints of training structures that a model keeps


class Run:
    """Trains the networks of an estimator whose encoder, target and settings are fixed, afresh or from a `start`."""

    def __init__(self, model: Neural, division: Division, batch: Batch, start: Neural | None, seed: int) -> None:
        self.model, self.start, self.seed = model, start, seed
        self.same_target = bool(start and same_target(model, start, division.train.labels))
        self.stream, self.learner = division.stream, registry.resolve(model.architecture_).learner
        self.train, held = Encoded(division.train, batch), division.held
        self.held = Encoded(held, model.encoder_.transform(held.structures)) if held else None
        wishes = {"go on from another model": start, "stream from disk": self.stream, "take a loss": model.loss}
        if self.learner and (wish := next((words for words, made in wishes.items() if made), None)):
            raise DataError(f"{model.model_} is not trained by gradient descent, so it cannot {wish}.")

    def train_all(self, processes: Processes, checkpoint: Checkpoint | None) -> None:
        """Set the model's `network_` and `history_` as soon as there is a model, even if an exception follows."""
        identity = self._identity() if checkpoint or processes.count > 1 else {}
        for rank, theirs in enumerate(everyones := processes.everyones(identity)):
            if changed := differences(everyones[0], theirs):
                raise DataError(f"rank {rank} differs from rank 0 in: {changed}. Give every process the whole data.")
        journal = Journal(checkpoint, identity, processes) if checkpoint else None
        members: list[Network] = []
        for number in range(self.model.ensemble or (len(members_of(self.start.network_)) if self.start else 1)):
            if journal:
                journal.member = number
            seed = derived(self.seed, number) if number else self.seed
            network, descent = self._prepare(number, seed, processes, journal)
            try:
                with seeded(derived(seed)) if self.learner else nullcontext():  # `Descent` seeds each of its steps
                    descent.run(self.model.verbose and processes.rank == 0)
            except BaseException as error:
                if descent.best and not members:  # half a member would only spoil finished ones
                    self._keep([network], descent)
                if isinstance(error, DivergenceError) and error.items is not None and not self.learner:
                    error.args = (f"{error}{self._named(error.items, len(descent.sizes))}",)
                raise
            self._keep(members := [*members, network], descent)

    def record(self) -> None:
        """Give the trained model what it needs to judge its own predictions."""
        model, batch, held = self.model, self.train.batch, self.held
        seen, familiarity = fingerprints(batch), Familiarity.of(model.encoder_, batch)
        if self.start:
            encoders = self.start.encoder_, model.encoder_
            seen = np.append(seen, self.start.seen_)
            familiarity = retraining.grown_familiarity(self.start.familiarity_, familiarity, *encoders)
        model.seen_, model.familiarity_ = np.unique(seen[:MOST_SEEN]), familiarity
        model.counts_ = {"train": len(self.stream.members if self.stream else batch), "valid": 0}
        model.validation_, model.baselines_, model.held_out_ = {}, {}, held.examples if held else None
        if held:
            shapes = [fingerprints(side, numbers=False) for side in (held.batch, batch)]
            repeated, same_shape = (
                int(np.isin(fingerprints(held.batch), seen).sum()),
                int(np.isin(shapes[0], shapes[1]).sum()),
            )
            model.counts_ |= {"valid": len(held.batch), "repeated": repeated, "same_shape": same_shape}
            with seeded(self.seed):
                model._assess(held)

    def _named(self, items: np.ndarray, count: int) -> str:
        """The ids of a batch, where items are structures that have them."""
        structures = self.train.examples.structures
        if "id" not in structures.globals or not (self.stream or count == len(structures)):
            return ""
        batch = self.stream.structures[self.stream.members[items]] if self.stream else structures[items]
        return f" The batch holds: {', '.join(map(repr, batch.globals['id'].tolist()))}."

    def _keep(self, members: list[Network], descent: Any) -> None:
        self.model.network_ = joined(members)
        if len(members) == 1:
            self.model.history_ = descent.history

    def _prepare(self, number: int, seed: int, processes: Processes, journal: Journal | None) -> tuple[Network, Any]:
        model = self.model
        with seeded(seed):
            network = moved(model._build(), model.device)
            if self.learner:
                training = model._supervision(network, self.train)
                checking = model._supervision(network, self.held) if self.held else training
                return network, self.learner(network, training, checking, model.settings_, seed)
        paces = network.paces(self.train.batch)
        if self.start:
            olds, encoders = members_of(self.start.network_), (self.start.encoder_, model.encoder_)
            retraining.inherit(network, olds[number % len(olds)], *encoders, self.same_target)
            if model.freeze:
                paces |= retraining.freeze(network, *encoders)
        loss, sizes, validate, shuffle = self._objective(network, seed)
        further: Any = {"shuffle": shuffle, "processes": processes, "journal": journal}
        return network, Descent(network, loss, sizes, validate, model.settings_, seed, paces, **further)

    def _objective(self, network: Network, seed: int) -> Objective:
        model = self.model
        objective = model._objective(network, self.train, self.held, seed)
        if not self.stream:
            return objective

        def supervise(examples: Any) -> Any:
            return model._supervision(network, Encoded(examples, model.encoder_.transform(examples.structures))).loss

        recipes = [recipe for table in model.encoder_.tables.values() for recipe in table.recipes]
        columns = [recipe[role] for recipe in recipes for role in ("column", "key") if role in recipe]
        windows = Windows(self.stream, None if model.encoder_.vectors else columns, supervise)
        return Objective(windows.loss, windows.sizes, objective.validate, windows.shuffle)

    def _identity(self) -> dict[str, Any]:
        """All that decides the course of the run, under the names that a message gives."""
        model = self.model
        data: list[Any] = [model.encoder_.state(), self.stream and self.stream.checksum]
        for examples, batch in filter(None, (self.train, self.held)):
            data += [fingerprints(batch), getattr(examples, "ends", None), examples.weights, *examples.labels.values]
        unimportant = ("model", "device", "verbose", "use", "ignore", "warm_start", "vectors")
        params = {name: repr(value) for name, value in model.get_params().items() if name not in unimportant}
        start = self.start and [weight.cpu().numpy() for weight in self.start.network_.weights().values()]
        return {
            "the data or its columns": _digest(data),
            "the model to start from": start and _digest(start),
            **params,
            **{name: repr(value) for name, value in asdict(model.settings_).items()},
            "model": model.model_,
            "vectors": str(model.vectors),
            "random_state": self.seed,
        }


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        plain = isinstance(part, np.ndarray) and part.dtype.kind != "O"
        digest.update(part.tobytes() if plain else json.dumps(part, default=_spelled).encode())
    return digest.hexdigest()


def _spelled(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else str(value)
