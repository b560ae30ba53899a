"""`Classifier` and `Regressor`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from torch import Tensor

from rootward.errors import DataError
from rootward.estimators.base import as_structures
from rootward.estimators.division import in_memory
from rootward.estimators.explanation import Explanation, explain
from rootward.estimators.neural import Neural
from rootward.structures import Structures
from rootward.training.batches import Batch, Rows, parts_of
from rootward.training.fingerprints import fingerprints
from rootward.training.scales import as_numbers
from rootward.training.splits import Examples
from rootward.training.streaming import Stream, is_large
from rootward.training.supervision import infer
from rootward.training.targets import Amounts, Classes, Labels, Names, Target, find_labels

Table = dict[str, np.ndarray]


class Predictor(Neural):
    """A network that is trained to predict a target."""

    def predict(self, X: Structures) -> np.ndarray:
        """A value for each structure, or each node if the target is on nodes; a column each for several outputs."""
        outputs = self._outputs(X)
        return _side_by_side(self.target_.decode(outputs))

    def predict_table(self, X: Structures, *, probabilities: bool = False, interval: float | None = None) -> Table:
        """The named columns that `rootward predict` writes, from one pass: the `prediction`, each class's
        `probability_` or the `lower` and `upper` ends of an interval, and what is `unfamiliar`."""
        self._require_fitted()
        batches = map(self.encoder_.transform, parts_of(as_structures(X)))
        parts = [self._table(b, probabilities, interval) | {"unfamiliar": self._unfamiliar(b)} for b in batches]
        return parts[0] if len(parts) == 1 else {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}

    def warm_up(self, *, probabilities: bool = False, interval: float | None = None) -> None:
        """Compile the kernels now, so that the first prediction is quick too. The options are `predict_table`'s."""
        self._require_fitted()
        tree = Structures.from_parents([[-1, 0]])

        def blank(level: str, count: int) -> Any:
            table = self.encoder_.tables[level]
            rows = Rows(np.zeros((count, len(table.categories)), np.int64), np.zeros((count, table.width), np.float32))
            return rows if table.recipes or level == "nodes" else None

        self._table(Batch(tree, blank("nodes", 2), blank("edges", 1), blank("globals", 1)), probabilities, interval)

    def unfamiliar(self, X: Structures) -> np.ndarray:
        """For each prediction, the categories that training never saw and the numbers far outside its range, or ""."""
        self._require_fitted()
        batches = map(self.encoder_.transform, parts_of(as_structures(X)))
        return np.concatenate([self._unfamiliar(batch) for batch in batches])

    def explain(self, X: Structures, *, of: Any = None, node: Any = None, output: int = 0) -> Explanation:
        """What each node adds to the prediction, and the prediction at each subtree.

        `of` is the class to explain, by default the predicted one. For a target on nodes, `node` is the one to explain
        in each structure, by default its root.
        """
        self._require_fitted()
        return explain(self, in_memory(as_structures(X)), of, node, output)

    def evaluate(self, X: Structures, y: Any = None) -> dict[str, float]:
        """The figures of docs/scores.md; for a target on nodes, also at the roots.

        `y` can be left out if the model was trained on named columns.
        """
        structures, labels, _ = self._examples(X, y, None)
        return self._figures(structures, labels)

    def count_seen(self, X: Structures) -> int:
        """How many of these structures have all the inputs of one that the model was trained on."""
        self._require_fitted()
        batches = map(self.encoder_.transform, parts_of(as_structures(X)))
        return sum(int(np.isin(fingerprints(batch), self.seen_).sum()) for batch in batches)

    def cross_validate(
        self,
        X: Structures,
        y: Any = None,
        sample_weight: Any = None,
        *,
        folds: int = 5,
        groups: Any = None,
        baseline: bool = False,
        start: Neural | None = None,
    ) -> list[dict[str, Any]]:
        """Train a copy for each fold, and score it on labels that had no part in its training or its stopping.

        The folds follow `split` and `groups`. Each gives a dict of its `scores`, those of the `baselines`, its counts
        of `structures`, and how many of those tested are `repeated` from training.
        """
        from rootward.estimators.folds import cross_validate  # SciPy is slow to import

        return cross_validate(self, X, y, sample_weight, folds, groups, baseline, start)

    def _unfamiliar(self, batch: Batch) -> np.ndarray:
        return self.familiarity_.reasons(self.encoder_, batch, self.level_ == "nodes")

    def _table(self, batch: Batch, probabilities: bool, interval: float | None) -> Table:
        outputs = infer(self.network_, self.network_, batch)
        return table_of(self.target_, outputs, self.columns_, probabilities, interval)

    def _examples(self, X: Structures, y: Any, sample_weight: Any) -> Examples:
        self._require_fitted()
        if y is None and not self.columns_:
            raise DataError("this model was trained on an array of labels, so give the labels here too.")
        structures = as_structures(X)
        labels = find_labels(structures, Names(self.columns_) if y is None else y, self.level_)
        if len(labels.values) != self.target_.outputs:
            raise DataError(f"the model has {self.target_.outputs} outputs, but the target has {len(labels.values)}.")
        return Examples.of(structures, labels, sample_weight)


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(Predictor):
    """Predicts a class for each structure or node; with several target columns, one for each.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        The weight of each class in the loss. The other parameters are those of `Neural`.

    Examples
    --------
    >>> trees = Structures.from_parents([[-1, 0, 0]] * 2, nodes={"word": [None, "a", "b", None, "b", "a"]})
    >>> Classifier(epochs=30).fit(trees, ["sorted", "reversed"]).predict(trees).tolist()
    ['sorted', 'reversed']
    """

    class_weight: str | dict[Any, float] | None = None
    estimator_type: ClassVar[str] = "classifier"

    def _kind_of_target(self, labels: Labels) -> type[Target]:
        return Classes

    @property
    def classes_(self) -> Any:
        """The classes in the order of `predict_proba`'s columns; a list of such arrays for several outputs."""
        self._require_fitted()
        classes = cast(Classes, self.target_).classes
        return classes[0] if len(classes) == 1 else classes

    def predict_proba(self, X: Structures) -> Any:
        """A row of calibrated class probabilities for each prediction; a list of such arrays for several outputs."""
        outputs = self._outputs(X)
        chances = cast(Classes, self.target_).probabilities(outputs)
        return chances[0] if len(chances) == 1 else chances

    def score(self, X: Structures, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows in which every known label is right."""
        structures, labels, weights = self._examples(X, y, sample_weight)
        predicted = labels._replace(values=self.target_.decode(self._outputs(structures)))
        right, known = self.target_.encode(predicted) == self.target_.encode(labels), labels.known()
        return float(np.average((right | ~known).all(1), weights=weights * known.any(1)))


@dataclass(eq=False, repr=False)
class Regressor(Predictor):
    """Predicts one number or several for each structure or node. The parameters are those of `Neural`.

    A positive target that spans orders of magnitude, such as a time, is learned on a log scale and as a sum over
    the nodes.
    """

    estimator_type: ClassVar[str] = "regressor"

    def _kind_of_target(self, labels: Labels) -> type[Target]:
        return Amounts

    def predict_interval(self, X: Structures, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds, shaped as `predict`'s result. They hold this share of true values, as long as new
        data is drawn as the validation data was."""
        outputs = self._outputs(X)
        lower, upper = cast(Amounts, self.target_).bounds(outputs, coverage)
        return _side_by_side(lower), _side_by_side(upper)

    def score(self, X: Structures, y: Any = None, sample_weight: Any = None) -> float:
        """R², as a mean over the outputs."""
        from sklearn.metrics import r2_score

        structures, labels, weights = self._examples(X, y, sample_weight)
        outputs = zip(labels.values, self.target_.decode(self._outputs(structures)), labels.known().T, strict=True)
        each = [
            r2_score(as_numbers(truth, "target")[known], guess[known], sample_weight=weights[known])
            for truth, guess, known in outputs
        ]
        return float(np.mean(each))


def table_of(target: Any, outputs: Tensor, targets: list[str], probabilities: bool, interval: float | None) -> Table:
    """A network's outputs as named columns."""
    table: Table = {}
    if probabilities and not isinstance(target, Classes):
        raise DataError("this model predicts amounts, which have no probabilities. Ask for an interval.")
    if interval is not None and not isinstance(target, Amounts):
        raise DataError("this model predicts classes, which have no intervals. Ask for probabilities.")
    names = targets if len(targets) == target.outputs else range(target.outputs)
    suffixes = [f"_{name}" for name in names] if target.outputs > 1 else [""]
    found = {"prediction": target.decode(outputs)}
    if interval is not None:
        found["lower"], found["upper"] = target.bounds(outputs, interval)
    for what, columns in found.items():
        table |= {what + suffix: column for suffix, column in zip(suffixes, columns, strict=True)}
    if probabilities:
        for suffix, classes, chances in zip(suffixes, target.classes, target.probabilities(outputs), strict=True):
            table |= {f"probability{suffix}_{name}": each for name, each in zip(classes, chances.T, strict=True)}
    return table


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    if len(columns) == 1:
        return columns[0]
    return np.column_stack([c.astype(object) for c in columns] if len({c.dtype for c in columns}) > 1 else columns)


def predictor_for(structures: Structures, target: Any) -> type[Classifier] | type[Regressor]:
    """`Classifier` for a target of text, booleans or a few whole numbers, and `Regressor` for any other."""
    if is_large(structures):
        sample = Stream(structures, target).sample(seed=0)
        return Classifier if sample and sample.labels.look_like_classes() else Regressor
    return Classifier if find_labels(structures, target).look_like_classes() else Regressor
