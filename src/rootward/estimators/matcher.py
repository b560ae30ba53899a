"""`Matcher`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from rootward.errors import DataError
from rootward.estimators import registry
from rootward.estimators.base import as_structures
from rootward.estimators.division import Division
from rootward.estimators.neural import Neural
from rootward.estimators.supervised import Table, table_of
from rootward.formats.pairs import read_pairs
from rootward.structures import Structures
from rootward.training import metrics
from rootward.training.network import Network
from rootward.training.pairs import (
    PairExamples,
    PairNetwork,
    PairSupervision,
    baseline_outputs,
    compare_all,
    distinct,
    held_pairs,
)
from rootward.training.splits import Examples, Split, numbered
from rootward.training.supervision import Encoded, Objective
from rootward.training.targets import Amounts, Classes, Labels, Target

TASKS: dict[str, type[Target]] = {"classification": Classes, "regression": Amounts}


@dataclass(eq=False, repr=False, kw_only=True)
class Matcher(Neural):
    """Predicts a class or a number for a pair of structures: whether they are clones, or how related they are.

    One network gives each structure a unit vector, which `embed` returns, and a small one compares the two. In `fit`,
    `y` is the pairs, `sample_weight` has a number for each of them, and `valid` is `(structures, pairs)`. Pairs are a
    file or a data frame of ids, or rows of positions or ids, with the label third.

    Parameters
    ----------
    task : "classification" or "regression", optional
        By default, labels that are text, booleans or a few whole numbers are classes.
    symmetric : bool
        Whether a pair means the same in both orders. The other parameters are those of `Classifier`.

    Examples
    --------
    >>> trees = Structures.from_parents([[-1, 0]] * 3, nodes={"word": ["f", "x", "f", "y", "g", "y"]})
    >>> model = Matcher(epochs=40).fit(trees, [(0, 1, "alike"), (1, 2, "unlike")])
    >>> model.predict(trees, [(1, 0), (2, 1)]).tolist()
    ['alike', 'unlike']
    """

    dropout: float | None = 0.0  # noise in a vector would stand between even two copies of one structure
    task: str | None = None
    symmetric: bool = True
    class_weight: str | dict[Any, float] | None = None

    def predict(self, X: Structures, pairs: Any) -> np.ndarray:
        """A class or a number for each pair."""
        return self.predict_table(X, pairs)["prediction"]

    def predict_table(
        self, X: Structures, pairs: Any, *, probabilities: bool = False, interval: float | None = None
    ) -> Table:
        """Named columns: the `prediction`, and each class's `probability_` or an interval's `lower` and `upper`."""
        self._require_fitted()
        structures = as_structures(X)
        outputs = self._compared(structures, read_pairs(pairs, structures).ends)
        return table_of(self.target_, outputs, self.columns_, probabilities, interval)

    def evaluate(self, X: Structures, pairs: Any) -> dict[str, float]:
        """The figures of docs/scores.md on labelled pairs."""
        self._require_fitted()
        ends, rows = _labelled(structures := as_structures(X), pairs)
        return metrics.scores_of(self.target_, self._compared(structures, ends), rows.labels)

    def _compared(self, structures: Structures, ends: np.ndarray) -> Tensor:
        used, ends = distinct(ends)
        return compare_all(self.network_, self._infer(self.network_.summary, structures[used]), ends)

    def _divide(
        self, structures: Structures, y: Any, sample_weight: Any, valid: Any, groups: Any, seed: int
    ) -> Division:
        if self.split != "random":
            raise DataError("pairs cannot be split by time or scaffold. Give groups, or validation data.")
        ends, rows = _labelled(structures, y, sample_weight)
        if self.symmetric and self._kind_of_target(rows.labels) is Classes:
            _require_symmetry(ends, rows)
        train = rows.labelled()
        held, checking = np.zeros_like(train), None
        if valid is None:
            units = np.arange(len(structures)) if groups is None else _units(structures, groups)
            labelled = np.flatnonzero(train)
            train[labelled], held[labelled] = held_pairs(ends[labelled], units, self.validation_fraction, seed)
            checking = PairExamples.among(structures, ends, rows, held) if held.any() else None
        elif isinstance(valid, tuple) and len(valid) == 2:
            own_ends, own_rows = _labelled(others := as_structures(valid[0]), valid[1])
            checking = PairExamples.among(others, own_ends, own_rows, own_rows.labelled())
        else:
            raise DataError("validation data needs pairs of its own: pass valid=(structures, pairs).")
        return Division(
            PairExamples.among(structures, ends, rows, train), checking, rows.labels._replace(level="pairs")
        )

    def _kind_of_target(self, labels: Labels) -> type[Target]:
        if self.task is None:
            return Classes if labels.look_like_classes() else Amounts
        if self.task not in TASKS:
            raise DataError(f'task must be "classification" or "regression", not {self.task!r}.')
        return TASKS[self.task]

    def _build(self) -> Network:
        entry = registry.resolve(self.architecture_)
        if entry.learner:
            raise DataError(f"{self.model_} is not trained by gradient descent, so it cannot learn from pairs.")
        return PairNetwork(entry.build, self.blueprint_, self.encoder_, self.target_, self.settings_, self.symmetric)

    def _supervision(self, network: Network, data: Encoded) -> PairSupervision:
        return PairSupervision(network, self.target_, data.batch, data.examples, self.class_weight, self.metric)

    def _objective(self, network: Network, train: Encoded, held: Encoded | None, seed: int) -> Objective:
        training = self._supervision(network, train)
        training.orient()
        sizes = train.batch.structures.sizes[training.examples.ends].sum(1)
        return Objective(training.loss, sizes, self._supervision(network, held or train).validate)

    def _baselines(self, train: Any, held: Any, seed: int) -> dict[str, dict[str, float]]:
        guesses = baseline_outputs(self.encoder_, self.target_, train, held)
        return {
            name: metrics.scores(self.target_, self.target_.decode(each), held.labels) for name, each in guesses.items()
        }


def _labelled(structures: Structures, pairs: Any, sample_weight: Any = None) -> tuple[np.ndarray, Examples]:
    """The ends of the pairs, and their labels and weights on a stand-in structure for each."""
    ends, labels, name = read_pairs(pairs, structures)
    if labels is None:
        raise DataError("these pairs have no labels. Add a column called label, or name theirs with --target.")
    if isinstance(sample_weight, str):
        raise DataError("the weights of pairs cannot be a column of the structures. Give a number for each pair.")
    stand_ins = Structures.from_lengths(np.ones(len(ends), np.int64))
    return ends, Examples.of(stand_ins, Labels("globals", [name], [labels]), sample_weight)


def _units(structures: Structures, groups: Any) -> np.ndarray:
    each = Labels("globals", [], [structures.sizes])
    return numbered(Split(keys=groups).keys_of(Examples(structures, each, structures.sizes)))


def _require_symmetry(ends: np.ndarray, rows: Examples) -> None:
    """Refuse labels that mostly change when a pair is turned round."""
    known = rows.labelled()
    labels = dict(zip(map(tuple, ends[known].tolist()), rows.labels.values[0][known].tolist(), strict=True))
    changes = [label != labels[b, a] for (a, b), label in labels.items() if a < b and (b, a) in labels]
    if 2 * sum(changes) > max(len(changes), 4):
        raise DataError(
            f"{sum(changes):,} pairs have another label in the other order. Pass symmetric=False, or --ordered-pairs."
        )
