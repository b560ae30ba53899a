"""The numbers that shape a network and its training."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real

from rootward.errors import DataError
from rootward.training.batches import NODE_BUDGET

POOLINGS = ("root", "mean", "sum", "max")


@dataclass(frozen=True)
class Settings:
    """These defaults give way to a model's own, and those to the user's. docs/training.md says what each does."""

    hidden_size: int = 64
    input_size: int = 64
    input_dropout: float = 0.1
    dropout: float = 0.1
    pooling: str = "auto"
    shortcut: bool = False
    min_count: int = 2
    optimizer: str = "adam"
    learning_rate: float = 0.003
    weight_decay: float = 0.01
    batch_size: int = 32
    batch_nodes: int = NODE_BUDGET
    epochs: int = 300
    patience: int | None = None

    def __post_init__(self) -> None:
        for name in ("hidden_size", "input_size", "min_count", "batch_size", "batch_nodes", "epochs", "patience"):
            value = getattr(self, name)
            self._require(
                name, value is None or (isinstance(value, Integral) and int(value) > 0), "a whole number from 1"
            )
        for name in ("input_dropout", "dropout"):
            value = getattr(self, name)
            self._require(name, isinstance(value, Real) and 0 <= float(value) < 1, "from 0 up to, but not, 1")
        for name in ("learning_rate", "weight_decay"):
            value = getattr(self, name)
            self._require(name, isinstance(value, Real) and float(value) >= 0, "a number from 0")
        self._require("optimizer", self.optimizer in ("adam", "adagrad"), '"adam" or "adagrad"')
        self._require(
            "pooling",
            self.pooling in ("auto", "logsumexp") or set(str(self.pooling).split("+")) <= set(POOLINGS),
            f'"auto", "logsumexp", or some of {", ".join(POOLINGS)} joined by "+"',
        )

    def _require(self, name: str, holds: bool, allowed: str) -> None:
        if not holds:
            raise DataError(f"{name} must be {allowed}, not {getattr(self, name)!r}.")
