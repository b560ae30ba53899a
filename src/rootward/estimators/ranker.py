"""`Ranker`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from rootward.errors import DataError
from rootward.estimators.base import as_structures
from rootward.estimators.division import Division, in_memory
from rootward.estimators.supervised import Regressor
from rootward.structures import Structures
from rootward.training import metrics
from rootward.training.network import Network
from rootward.training.ranking import Ordering, ranking_scores, ranks
from rootward.training.scales import as_numbers, on_host
from rootward.training.splits import Examples, numbered
from rootward.training.supervision import TIE_BREAK, Encoded, Objective
from rootward.training.targets import Labels


@dataclass(eq=False, repr=False, kw_only=True)
class Ranker(Regressor):
    """A `Regressor` that learns to order the structures within each group, such as the candidate plans of a query.

    Parameters
    ----------
    by : str
        The column of structures that names their groups. It is no input, and a group stays on one side of the split.
    best : "lowest" or "highest"
        Which target wins: the lowest time, or the highest relevance. The other parameters are those of `Neural`.

    Examples
    --------
    >>> plans = Structures.from_parents([[-1]] * 4, nodes={"op": ["scan", "seek"] * 2}, globals={"query": [1, 1, 2, 2]})
    >>> Ranker(by="query", epochs=30).fit(plans, [9.0, 2.0, 7.0, 3.0]).rank(plans).tolist()
    [2, 1, 2, 1]
    """

    by: str | None = None
    best: str = "lowest"

    def rank(self, X: Structures) -> np.ndarray:
        """Each structure's place within its group, from 1 for the best."""
        structures = as_structures(X)
        return self.ranks_of(self.predict(structures), structures)

    def ranks_of(self, predicted: np.ndarray, X: Structures) -> np.ndarray:
        """`rank`, for predictions that are already made."""
        return ranks(self._sign * predicted, self._groups(X))

    def pick(self, X: Structures) -> np.ndarray:
        """The position of each group's best structure, in rising order."""
        return np.flatnonzero(self.rank(X) == 1)

    def score(self, X: Structures, y: Any = None, sample_weight: Any = None) -> float:
        """The share of the pairs within groups that are in the right order."""
        if sample_weight is not None:
            raise DataError("the score of a ranking takes no weights.")
        return self.evaluate(X, y).get("pair_accuracy", np.nan)

    def cross_validate(self, *arguments: Any, groups: Any = None, **options: Any) -> list[dict[str, Any]]:
        return super().cross_validate(*arguments, groups=self._together(groups), **options)

    def _together(self, groups: Any) -> Any:
        """What stays on one side of a split."""
        return self.by if groups is None and self.split == "random" else groups

    @property
    def _sign(self) -> int:
        if self.best not in ("lowest", "highest"):
            raise DataError(f'best must be "lowest" or "highest", not {self.best!r}.')
        return 1 if self.best == "lowest" else -1

    def _groups(self, structures: Structures) -> np.ndarray:
        if self.by is None:
            raise DataError('name the column that holds the groups, as in Ranker(by="query").')
        column = on_host(structures.globals[self.by])
        if not (known := Labels("globals", [], [column]).known()).all():
            raise DataError(f"structure {known.argmin()} has no {self.by!r}, so it has no group to be ranked in.")
        return numbered(column)

    def _divide(
        self, structures: Structures, y: Any, sample_weight: Any, valid: Any, groups: Any, seed: int
    ) -> Division:
        self._groups(structures := in_memory(structures))
        division = super()._divide(structures, y, sample_weight, valid, self._together(groups), seed)
        structures, labels, _ = division.train
        if labels.level == "nodes" or len(labels.values) > 1:
            raise DataError("a ranking needs one number for each structure as its target.")
        if not self._ranking(np.zeros(len(structures)), structures, labels):
            raise DataError(f"no two structures share a {self.by!r} and differ in their target, so there is no order.")
        return division

    def _roles(self, sample_weight: Any, groups: Any) -> list[str]:
        return super()._roles(sample_weight, groups) + super()._roles(None, self.by)

    def _objective(self, network: Network, train: Encoded, held: Encoded | None, seed: int) -> Objective:
        training = Ordering(self._supervision(network, train), self._groups(train.examples.structures))
        structures, labels, _ = (held or train).examples
        checking = Ordering(self._supervision(network, held or train), self._groups(structures), training.sharpness)

        def validate() -> dict[str, float]:
            outputs = checking.plain.all_outputs()
            error, figures = checking.error(outputs), self._scores(outputs, structures, labels)
            name = self._headline(figures)
            if self.metric and np.isfinite(error):
                error = metrics.as_error(name, figures[name]) + TIE_BREAK * error
            return {"error": error, name: figures[name]}

        return Objective(training.loss, training.sizes, validate)

    def _headline(self, figures: dict[str, float]) -> str:
        return "pair_accuracy" if not self.metric and "pair_accuracy" in figures else super()._headline(figures)

    def _scores(self, outputs: Tensor, structures: Structures, labels: Labels) -> dict[str, float]:
        ranking = self._ranking(self.target_.decode(outputs)[0], structures, labels)
        usual = super()._scores(outputs, structures, labels)
        return ranking | {name: usual[name] for name in ("rmse", "median_q_error") if name in usual}

    def _ranking(self, predicted: np.ndarray, structures: Structures, labels: Labels) -> dict[str, float]:
        truth = as_numbers(labels.values[0], "target")
        return ranking_scores(self._sign * predicted, self._sign * truth, self._groups(structures))

    def _baselines(self, train: Examples, held: Examples, seed: int) -> dict[str, dict[str, float]]:
        from rootward.training.baselines import baseline_outputs  # scikit-learn is slow to import

        guesses = baseline_outputs(self.encoder_, self.target_, train, held.structures, seed)
        return {name: self._scores(outputs, held.structures, held.labels) for name, outputs in guesses.items()}
