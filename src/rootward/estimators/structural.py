"""What the estimators share that learn from the structures themselves, and need no target."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from rootward import engine
from rootward.errors import DataError
from rootward.estimators.base import Estimator, as_structures, moved
from rootward.estimators.saving import Allowance
from rootward.structures import Structures
from rootward.training.batches import fill
from rootward.training.encoder import Encoder
from rootward.training.loop import Descent
from rootward.training.randomness import seeded
from rootward.training.settings import Settings
from rootward.training.splits import Examples, hold_out
from rootward.training.supervision import INFERENCE_NODES
from rootward.training.targets import Labels
from rootward.training.word_vectors import WordVectors

# For `Descent`: the loss on some training items, the size of each item, and the held-out figures.
Lesson = tuple[Callable[[np.ndarray], Tensor], np.ndarray, Callable[[], dict[str, float]]]


@dataclass(eq=False, repr=False, kw_only=True)
class Structural(Estimator):
    """Holds some structures out, trains with early stopping, and saves. The parameters are as in `Neural`.

    A subclass learns `encoder_` and the plain data that it lists in `records`, and makes its network from those.
    """

    hidden_size: int = 128
    learning_rate: float = 0.003
    weight_decay: float = 0.01
    batch_size: int = 32
    epochs: int = 100
    patience: int | None = None
    min_count: int = 2
    validation_fraction: float = 0.1
    random_state: int | None = 0
    device: str = "cpu"
    verbose: bool = False

    if TYPE_CHECKING:  # what `fit` learns; as fields, they would be parameters
        encoder_: Encoder = field(init=False)

    name: ClassVar[str]
    records: ClassVar[tuple[str, ...]] = ("model_", "reading_", "history_", "validation_", "counts_")

    def _lesson(self, train: Structures, held: Structures) -> Lesson:
        """Learn the encoder and the records, and set `network_`."""
        raise NotImplementedError

    def _network(self) -> Any:
        raise NotImplementedError

    def _finish(self, train: Structures, held: Structures | None) -> None:
        """Learn what needs the trained weights, `validation_` among it."""
        raise NotImplementedError

    def _fit(self, structures: Structures, valid: Any, groups: Any, **records: Any) -> Self:
        self._forget()
        if not len(structures):
            raise DataError("there are no structures to train on.")
        seed, params = self._seed(), self.get_params()
        settings = Settings(**{name: params[name] for name in params.keys() & asdict(Settings()).keys()})
        if valid is None:
            examples = Examples.of(structures, Labels("globals", [], [np.zeros(len(structures))]))
            kept, apart = hold_out(examples, self.validation_fraction, groups, False, seed)
            train, held = kept.structures, apart.structures if apart else None
        elif not len(held := as_structures(valid)):
            raise DataError("`valid` holds no structures. Leave it out to validate on a share of the training data.")
        else:
            train = structures
        descent = None
        try:
            self.__dict__.update(records)
            with seeded(seed):
                lesson = self._lesson(train, held or train)
            descent = Descent(self.to(self.device).network_, *lesson, settings, seed)
            descent.run(self.verbose)
        finally:  # after Ctrl-C too, the best model so far is kept
            if descent and descent.best:
                self.model_, self.history_ = self.name, descent.history
                self.reading_ = dict(structures.reading.get("options", {}))
                self.counts_ = {"train": len(train), "valid": len(held or ())}
                self._finish(train, held)
            else:
                self._forget()
        return self

    def _forget(self) -> None:
        for name in [name for name in self.__dict__ if name.endswith("_")]:
            del self.__dict__[name]

    @contextmanager
    def _in_parts(self, sizes: np.ndarray) -> Iterator[Iterator[np.ndarray]]:
        """For prediction: the numbers of the items, in runs whose states stay in the processor's cache."""
        with torch.no_grad(), engine.frozen(self.network_):
            yield fill(np.arange(len(sizes)), sizes, None, INFERENCE_NODES) if len(sizes) else iter([np.arange(0)])

    def to(self, device: str) -> Self:
        """Predict on another device."""
        self._require_fitted()
        self.network_: Any = moved(self.network_, device)
        self.device = device
        return self

    def _state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        vectors: Any = self.encoder_.vectors
        description = {
            "params": self.get_params() | {"device": "cpu"},
            "records": {name: getattr(self, name) for name in self.records},
            "encoder": self.encoder_.state(),
            "vectors": vectors and asdict(vectors),
        }
        return description, {name: tensor.cpu().numpy() for name, tensor in self.network_.state_dict().items()}

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: Mapping[str, np.ndarray], model: Any) -> Self:
        self = cls(**description["params"])
        self.__dict__.update({name: description["records"][name] for name in cls.records})
        vectors = description["vectors"] and WordVectors(**description["vectors"])
        self.encoder_ = Encoder(vectors=vectors).restore(description["encoder"])
        with seeded(0), Allowance(sum(array.size for array in arrays.values())):
            self.network_ = self._network().eval()
        self.network_.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return self
