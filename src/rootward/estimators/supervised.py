"""`Classifier` and `Regressor`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from rootward.errors import DataError
from rootward.estimators.base import as_structures
from rootward.estimators.neural import Neural
from rootward.structures import Structures
from rootward.training.metrics import headline
from rootward.training.scales import as_numbers
from rootward.training.splits import Examples
from rootward.training.targets import Amounts, Classes, Labels, Names, Target, find_labels


class Predictor(Neural):
    """A network that is trained to predict a target."""

    def predict(self, X: Structures) -> np.ndarray:
        """A value for each structure, or each node if the target is on nodes; a column each for several outputs."""
        outputs = self._outputs(X)
        columns = self.target_.decode(outputs)
        if len(columns) == 1:
            return columns[0]
        return np.column_stack([c.astype(object) for c in columns] if len({c.dtype for c in columns}) > 1 else columns)

    def evaluate(self, X: Structures, y: Any = None) -> dict[str, float]:
        """`accuracy`, or `rmse`, `mae` and, for a positive target, q-errors; for a target on nodes, also at the roots.

        `y` can be left out if the model was trained on named columns.
        """
        structures, labels, _ = self._examples(X, y, None)
        return self._figures(structures, labels)

    def beaten_by(self) -> str | None:
        """The baseline that did best on the validation data, if it did better than the model."""
        name = headline(self.target_, self.validation_)
        scores = {None: self.validation_, **self.baselines_}
        return (max if name == "accuracy" else min)(scores, key=lambda rival: scores[rival].get(name, 0))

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
        """A row of class probabilities for each prediction; a list of such arrays for several outputs."""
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


def predictor_for(structures: Structures, target: Any) -> type[Classifier] | type[Regressor]:
    """`Classifier` for a target of text, booleans or a few whole numbers, and `Regressor` for any other."""
    return Classifier if find_labels(structures, target).look_like_classes() else Regressor
