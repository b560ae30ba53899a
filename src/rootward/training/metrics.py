"""Scores of predictions against labels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from torch import Tensor

from rootward.errors import DataError
from rootward.structures import Structures
from rootward.training.scales import as_numbers
from rootward.training.targets import Amounts, Classes, Labels, Target

OF_CLASSES = ("accuracy", "macro_f1", "roc_auc", "pr_auc")
Q_ERRORS = ("median_q_error", "p90_q_error", "p99_q_error", "mean_q_error")
OF_AMOUNTS = ("rmse", "mae", *Q_ERRORS)
_TITLES = {"macro_f1": "macro-F1", "f1": "F1", "roc_auc": "ROC-AUC", "pr_auc": "PR-AUC", "q_error": "q-error"}


def roots_of(structures: Structures, labels: Labels) -> np.ndarray | None:
    """The roots of trees, where labels are scored again. In a graph, a node without a parent is an accident."""
    return structures.roots if labels.level == "nodes" and len(structures.roots) == len(structures) else None


def scores_of(target: Target, outputs: Tensor, labels: Labels, roots: Any = None) -> dict[str, float]:
    """All figures for a network's outputs."""
    chances = target.probabilities(outputs) if isinstance(target, Classes) else None
    return scores(target, target.decode(outputs), labels, roots, chances)


def scores(
    target: Target,
    predicted: list[np.ndarray],
    labels: Labels,
    roots: Any = None,
    chances: list[np.ndarray] | None = None,
) -> dict[str, float]:
    """The figures that suit the target, over all known labels and, if those are on nodes, again over the `roots`.

    The areas under curves need `chances`, the class probabilities of each output.
    """
    if isinstance(target, Amounts):
        figures = _of_amounts(predicted, labels)
    else:
        figures = _of_classes(target, predicted, labels, chances)
    if roots is not None and labels.level == "nodes" and labels.take(roots).known().any():
        chances = chances and [each[roots] for each in chances]
        at_roots = scores(target, [column[roots] for column in predicted], labels.take(roots), None, chances)
        figures |= {f"root_{name}": value for name, value in at_roots.items()}
    return {name: float(value) for name, value in figures.items()}


def _of_amounts(predicted: list[np.ndarray], labels: Labels) -> dict[str, Any]:
    known = labels.known()
    guess, truth = (
        np.column_stack([as_numbers(column, "target") for column in side])[known] for side in (predicted, labels.values)
    )
    figures = {"rmse": np.sqrt(np.mean((guess - truth) ** 2)), "mae": abs(guess - truth).mean()}
    if (truth > 0).all():
        ratios = q_errors(guess, truth)
        figures |= dict(zip(Q_ERRORS, [*np.quantile(ratios, [0.5, 0.9, 0.99]), ratios.mean()], strict=True))
    return figures


def _of_classes(target: Classes, predicted: list[np.ndarray], labels: Labels, chances: Any) -> dict[str, Any]:
    known, truth, guess = labels.known(), target.encode(labels), target.encode(labels._replace(values=predicted))
    f1, areas = [], []
    for output in np.flatnonzero(known.any(0)):
        rows, names = known[:, output], target.classes[output]
        actual, guessed = truth[rows, output] + 1, guess[rows, output] + 1  # 0 stands for the classes never trained on
        hits, actuals, guesses = (
            np.bincount(part, minlength=len(names) + 1) for part in (actual[actual == guessed], actual, guessed)
        )
        f1.append(np.mean(2 * hits[actuals + guesses > 0] / (actuals + guesses)[actuals + guesses > 0]))
        judged = np.flatnonzero((actuals[1:] > 0) & (actuals[1:] < len(actual)))
        if len(names) == len(judged) == 2:  # the positive class: the larger number, or the rarer name
            judged = judged[1:] if names.dtype.kind != "O" or actuals[2] <= actuals[1] else judged[:1]
        if chances and len(judged):
            areas.append(np.mean([curve_areas(chances[output][rows, one], actual == one + 1) for one in judged], 0))
    figures = {"accuracy": (guess == truth)[known].mean(), "macro_f1": np.mean(f1)}
    return figures | (dict(zip(("roc_auc", "pr_auc"), np.mean(areas, 0), strict=True)) if areas else {})


def curve_areas(score: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and the average precision. scikit-learn's would add a second to every command.

    >>> curve_areas(np.array([0.9, 0.8, 0.8, 0.1]), np.array([True, True, False, False]))
    (0.875, 0.8333333333333333)
    """
    order = np.argsort(-score)
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))  # of runs of equal scores
    hits = positive[order].cumsum()[ends]
    recall, alarms = (np.append(0, count / count[-1]) for count in (hits, ends + 1 - hits))
    return float(np.diff(alarms) @ (recall[1:] + recall[:-1]) / 2), float(np.diff(recall) @ (hits / (ends + 1)))


def q_errors(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """By what factor each prediction of a positive amount is off. One that is not positive counts as nearly zero.

    >>> q_errors(np.array([2.0, 5.0]), np.array([4.0, 4.0]))
    array([2.  , 1.25])
    """
    predicted = np.where(predicted > 0, predicted, truth.min() / 1000)
    return np.maximum(predicted / truth, truth / predicted)


def headline(target: Target, figures: dict[str, float], metric: str | None = None) -> str:
    """The name of the figure by which models are compared: the `metric` that was asked for, if any."""
    if metric is not None:
        if (name := str(metric).lower().replace("-", "_")) not in figures:
            raise DataError(f"there is no metric {metric!r} for these labels. Choose one of: {', '.join(figures)}.")
        return name
    if not isinstance(target, Amounts):
        return "accuracy"
    return "median_q_error" if target.additive and "median_q_error" in figures else "rmse"


def as_error(name: str, value: float) -> float:
    """A figure, turned so that lower is better and 0 is perfect."""
    if name.endswith("q_error"):
        return math.log(value)
    return 1 - value if name.endswith(("accuracy", "f1", "auc")) else value


def title(name: str) -> str:
    """
    >>> title("root_roc_auc"), title("p90_q_error")
    ('root ROC-AUC', 'p90 q-error')
    """
    for plain, spelled in _TITLES.items():
        name = name.replace(plain, spelled)
    return name.replace("_", " ")


def written(name: str, value: float) -> str:
    """A figure as people read it."""
    return f"{value:.1%}" if name.endswith("accuracy") else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
