"""Rosenblatt's perceptron, with the pocket and averaged forms."""

from __future__ import annotations

from typing import Any, Self

import numba
import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rootward.errors import DataError
from rootward.vectors.base import FLOATS, Learner

FORMS = ("plain", "pocket", "averaged")


class Perceptron(ClassifierMixin, Learner):
    """Adds each row that it gets wrong to its weights, or subtracts it. With several classes, one for each.

    If a plane separates the classes with the margin m, and no row with a 1 appended is longer than r, it makes at
    most (r / m)² mistakes in all (Novikoff, 1962).

    Parameters
    ----------
    form : "plain", "pocket" or "averaged"
        Which weights are kept: the last; those with the fewest errors, among the ends of passes and of record runs
        without a mistake (Gallant, 1990); or the mean over all steps (Freund and Schapire, 1999).
    max_iter : int
        The most passes. All but the averaged form stop after a pass without a mistake.
    shuffle : bool
        Take the rows in a new random order in each pass.

    Attributes
    ----------
    coef_, intercept_ : (planes, columns) and (planes,) arrays
        Two classes have one plane, whose positive side is `classes_[1]`.
    history_ : list of dict
        For each pass, the `mistakes` made during it, and the `errors` of the kept weights after it.
    path_ : (passes + 1, planes, columns + 1) array
        The running weights at the start and after each pass, with the intercept last.

    Examples
    --------
    >>> Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]).predict([[1, 1], [1, 0]])
    array([1, 0])
    """

    def __init__(self, form: str = "plain", *, max_iter: int = 100, shuffle: bool = True, random_state: int | None = 0):
        self.form, self.max_iter, self.shuffle, self.random_state = form, max_iter, shuffle, random_state

    def fit(self, X: Any, y: Any) -> Self:
        self._require_counts("max_iter")
        if self.form not in FORMS:
            raise DataError(f"form must be one of {', '.join(FORMS)}, not {self.form!r}.")
        rows, y = validate_data(self, X, y, dtype=FLOATS)
        check_classification_targets(y)
        classes, truth = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"the target has only one class, {classes[0]}; it needs at least two.")
        rows = np.ascontiguousarray(np.column_stack([rows, np.ones(len(rows))]))
        signs = np.where(truth == np.arange(len(classes) == 2, len(classes))[:, None], 1.0, -1.0)

        weights, lags, pocket = np.zeros((3, len(signs), rows.shape[1]))
        records = np.tile([0, 0, len(rows) + 1], (len(signs), 1))
        random, path, history = np.random.default_rng(self.random_state), [weights.copy()], []
        for done in range(self.max_iter):
            order = random.permutation(len(rows)) if self.shuffle else np.arange(len(rows))
            planes = zip(signs, weights, lags, pocket, records, strict=True)
            mistakes = sum(_one_pass(rows, order, done * len(rows), self.form == "pocket", *each) for each in planes)
            kept = {"plain": weights, "pocket": pocket, "averaged": weights - lags / ((done + 1) * len(rows))}[
                self.form
            ]
            path.append(weights.copy())
            history.append({"mistakes": mistakes, "errors": int((_choose(rows @ kept.T) != truth).sum())})
            if not mistakes and self.form != "averaged":
                break
        self.classes_, self.coef_, self.intercept_ = classes, kept[:, :-1].copy(), kept[:, -1].copy()
        self.path_, self.history_, self.n_iter_ = np.array(path), history, len(history)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._rows(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[_choose(scores.reshape(len(scores), -1))]

    def distances(self, feasible: Any) -> np.ndarray:
        """From each entry of `path_` to the given weights, with the intercept last.

        If those are *generously feasible*, with `sign * (feasible . row) >= |row|²` for every row with a 1 appended,
        each mistake brings the perceptron closer to them.
        """
        check_is_fitted(self)
        goal = np.atleast_2d(feasible)
        if goal.shape != self.path_.shape[1:]:
            raise DataError(
                f"the weights, with the intercept last, need shape {self.path_.shape[1:]}, not {goal.shape}."
            )
        return np.linalg.norm(self.path_ - goal, axis=(1, 2))

    def plot(self, X: Any = None, y: Any = None, feasible: Any = None) -> Any:
        """A Matplotlib figure of each pass's errors, the boundary among rows of two columns, and `distances`."""
        from matplotlib.figure import Figure

        check_is_fitted(self)
        count = 1 + (X is not None) + (feasible is not None)
        figure = Figure(figsize=(4 * count, 3.4), layout="constrained")
        panels = iter(figure.subplots(1, count, squeeze=False)[0])

        axes = next(panels)
        for name, label in ("mistakes", "mistakes during the pass"), ("errors", "errors after it"):
            axes.plot(range(1, self.n_iter_ + 1), [entry[name] for entry in self.history_], ".-", label=label)
        axes.set(xlabel="pass", ylim=0)
        axes.legend(frameon=False)
        if X is not None:
            self._plot_boundary(next(panels), self._rows(X), self.predict(X) if y is None else y)
        if feasible is not None:
            axes = next(panels)
            axes.plot(self.distances(feasible), ".-")
            axes.set(xlabel="pass", ylabel="distance to the feasible weights")
        return figure

    def _plot_boundary(self, axes: Any, rows: np.ndarray, y: Any) -> None:
        if rows.shape[1] != 2:
            raise DataError(
                f"a boundary needs rows of 2 columns, not {rows.shape[1]}. Fit to two principal components."
            )
        margin = 0.1 * np.ptp(rows, axis=0) + 1e-6
        grid = np.meshgrid(*np.linspace(rows.min(0) - margin, rows.max(0) + margin, 300).T)
        regions = _choose(np.stack(grid, -1) @ self.coef_.T + self.intercept_)
        colours = {"cmap": "tab10", "vmin": -0.5, "vmax": max(9.5, len(self.classes_))}
        axes.contourf(*grid, regions, np.arange(len(self.classes_) + 1) - 0.5, alpha=0.2, **colours)
        axes.scatter(*rows.T, c=self.classes_.searchsorted(y), s=14, **colours)


def _choose(scores: np.ndarray) -> np.ndarray:
    return scores.argmax(-1) if scores.shape[-1] > 1 else (scores[..., 0] > 0).astype(int)


@numba.njit(cache=True)
def _one_pass(
    rows: Any, order: Any, step: int, pocketing: bool, signs: Any, weights: Any, lags: Any, pocket: Any, record: Any
) -> int:
    """Returns the mistakes, and updates the last four arguments.

    `lags` sums each change times the steps before it, from which the mean weights follow at no cost per step. `record`
    holds the current run without a mistake, the longest, and the pocket's errors.
    """
    mistakes = 0
    for place, number in enumerate(order):
        row = rows[number]
        if signs[number] * _dot(row, weights) > 0:
            record[0] += 1
            continue
        if pocketing and record[0] > record[1]:
            _consider(rows, signs, weights, pocket, record)
        mistakes, record[0] = mistakes + 1, 0
        for column in range(len(row)):
            weights[column] += signs[number] * row[column]
            lags[column] += (step + place) * signs[number] * row[column]
    if pocketing:
        _consider(rows, signs, weights, pocket, record)
    return mistakes


@numba.njit(cache=True)
def _consider(rows: Any, signs: Any, weights: Any, pocket: Any, record: Any) -> None:
    errors = 0
    for number in range(len(rows)):
        errors += signs[number] * _dot(rows[number], weights) <= 0
    record[1] = max(record[0], record[1])
    if errors < record[2]:
        record[2] = errors
        for column in range(len(weights)):  # Numba takes seconds to compile the assignment to a slice
            pocket[column] = weights[column]


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def _dot(row: Any, weights: Any) -> float:
    total = 0.0
    for column in range(len(row)):
        total += row[column] * weights[column]
    return total
