"""Scores of predictions against labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from rootward.training.scales import as_numbers
from rootward.training.targets import Amounts, Labels, Target


def scores(target: Target, predicted: list[np.ndarray], labels: Labels, roots: Any = None) -> dict[str, float]:
    """The figures that suit the target, over all known labels and, if those are on nodes, again over the `roots`."""
    figures = _scores(target, predicted, labels)
    if roots is not None and labels.level == "nodes" and labels.take(roots).known().any():
        at_roots = _scores(target, [column[roots] for column in predicted], labels.take(roots))
        figures |= {f"root_{name}": value for name, value in at_roots.items()}
    return figures


def _scores(target: Target, predicted: list[np.ndarray], labels: Labels) -> dict[str, float]:
    known = labels.known()
    if not isinstance(target, Amounts):
        right = target.encode(labels._replace(values=predicted)) == target.encode(labels)
        return {"accuracy": float(right[known].mean())}
    guess, truth = (
        np.column_stack([as_numbers(column, "target") for column in side])[known] for side in (predicted, labels.values)
    )
    figures = {"rmse": np.sqrt(np.mean((guess - truth) ** 2)), "mae": abs(guess - truth).mean()}
    if (truth > 0).all():
        ratios = q_errors(guess, truth)
        figures |= {"median_q_error": np.median(ratios), "mean_q_error": ratios.mean()}
    return {name: float(value) for name, value in figures.items()}


def q_errors(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """By what factor each prediction of a positive amount is off. One that is not positive counts as nearly zero.

    >>> q_errors(np.array([2.0, 5.0]), np.array([4.0, 4.0]))
    array([2.  , 1.25])
    """
    predicted = np.where(predicted > 0, predicted, truth.min() / 1000)
    return np.maximum(predicted / truth, truth / predicted)


def headline(target: Target, figures: dict[str, float]) -> str:
    """The name of the figure by which models are compared."""
    if not isinstance(target, Amounts):
        return "accuracy"
    return "median_q_error" if target.additive and "median_q_error" in figures else "rmse"
