"""The page of `--report`: how good a model is, where it fails, and why."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

import numpy as np

from rootward.errors import DataError
from rootward.estimators.explanation import Explanation, nodes_to_explain, require_output
from rootward.report import charts
from rootward.report.pages import write_page
from rootward.report.trees import tree_data
from rootward.structures import Structures
from rootward.structures.drawing import shown
from rootward.training import metrics
from rootward.training.scales import as_numbers
from rootward.training.targets import Classes, Labels, Names, find_labels
from rootward.training.vocabulary import spelled

WORST, OTHERS = 12, 12  # structures that are drawn
MOST_NODES = 100_000  # in the drawn structures after the first
MOST_CLASSES = 16  # in the confusion matrix
BASELINES = {"boosting": "Boosting on flattened columns", "constant": "A constant"}


def write_report(
    path: str | os.PathLike[str], model: Any, structures: Structures, y: Any = None, **explaining: Any
) -> None:
    """Write one HTML file about a fitted model on these structures. It needs no network.

    Without labels, in `y` or in the columns that the model was trained on, the page has no scores on this data and
    no errors. `explaining` holds the options of `explain`; plots and errors are those of its `output`.
    """
    if not hasattr(model, "explain"):
        raise DataError(f"a report needs a model that can explain itself, and a {type(model).__name__} cannot.")
    output, node = explaining.get("output", 0), explaining.pop("node", None)
    require_output(model, output)
    predicted = model.predict(structures)
    predicted = predicted if predicted.ndim == 1 else predicted[:, output]
    labels = _labels(model, structures, y)
    page: dict[str, Any] = {"matrix": None, "scatter": None}
    errors, actual = np.zeros(len(predicted)), np.full(len(predicted), None)
    if labels is not None and (known := labels.known()[:, output]).any():
        actual[known] = labels.values[output][known]
        if isinstance(model.target_, Classes):
            errors = _doubts(model, structures, labels, output) * known
            page["matrix"] = _confusion(predicted[known], actual[known])
        else:
            guess, truth = predicted[known], as_numbers(labels.values[output], "target")[known]
            actual[known] = truth
            logarithmic = model.target_.logs[output] and (truth > 0).all()
            errors[known] = np.log(metrics.q_errors(guess, truth)) if logarithmic else abs(guess - truth)
            page["scatter"] = charts.predicted_against_actual(guess, truth, logarithmic)

    per_node = model.level_ == "nodes"
    owner = structures.owner if per_node else np.arange(len(structures))
    if node is not None:
        rows = structures.node_offsets[:-1] + nodes_to_explain(model, structures, node)
    else:
        rows = _telling_nodes(structures, np.not_equal(actual, None)) if per_node else owner  # type: ignore[call-overload]
    rows, worst = _choose(rows, errors, structures.sizes[owner])
    nodes = rows - structures.node_offsets[owner[rows]] if per_node else None
    explanation = model.explain(structures[owner[rows]], node=nodes, **explaining)
    cases = [_case(explanation, number, owner[row], predicted[row], actual[row]) for number, row in enumerate(rows)]
    scores = {} if labels is None else model.evaluate(structures, np.column_stack(labels.values))
    write_page(
        path,
        "report.html",
        ["trees.js"],
        title=shown(", ".join(model.columns_)) or "Model report",
        model=model,
        structures=structures,
        table=_score_table(model, scores, len(structures)),
        curves=charts.learning_curves(model.history_, bool(model.validation_)) if model.history_ else None,
        groups={"Worst errors": cases[:worst], "Others" if worst else "Predictions": cases[worst:]},
        trees=[tree_data(explanation, number) for number in range(len(rows))],
        **page,
    )


def _labels(model: Any, structures: Structures, y: Any) -> Labels | None:
    if y is None and not (model.columns_ and set(model.columns_) <= set(getattr(structures, model.level_))):
        return None
    if not isinstance(y, Labels):
        y = find_labels(structures, Names(model.columns_) if y is None else y, model.level_)
    return y if y.known().any() else None


def _doubts(model: Any, structures: Structures, labels: Labels, output: int) -> np.ndarray:
    """Zero where the class is right, and otherwise the model's confidence in the wrong one."""
    chances = model.predict_proba(structures)
    chances = chances[output] if isinstance(chances, list) else chances
    return chances.max(1) * (model.target_.encode(labels)[:, output] != chances.argmax(1))


def _confusion(predicted: np.ndarray, actual: np.ndarray) -> dict[str, Any]:
    pairs = list(zip(map(spelled, actual.tolist()), map(spelled, predicted.tolist()), strict=True))
    common = Counter(name for pair in pairs for name in pair).most_common()
    names = sorted((name for name, _ in common[:MOST_CLASSES]), key=lambda name: (name.isdigit() * len(name), name))
    place, counts = {name: at for at, name in enumerate(names)}, np.zeros((MOST_CLASSES + 1,) * 2, int)
    for (truth, guess), count in Counter(pairs).items():
        counts[place.get(truth, len(names)), place.get(guess, len(names))] += count
    names += ["all others"] * (len(common) > MOST_CLASSES)
    return {"classes": [shown(name, 24) for name in names], "counts": counts[: len(names), : len(names)].tolist()}


def _telling_nodes(structures: Structures, known: np.ndarray) -> np.ndarray:
    """The nodes whose predictions may be drawn: those with labels and, of many trees, only their roots."""
    known, roots = known | ~known.any(), structures.roots
    many_trees = len(roots) == len(structures) > 1
    return roots[known[roots]] if many_trees and known[roots].any() else np.flatnonzero(known)


def _choose(rows: np.ndarray, errors: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, int]:
    """The predictions to draw, and how many of them are the worst errors. The others are spread over the data."""
    worst = rows[np.argsort(-errors[rows], kind="stable")[: min(WORST, np.count_nonzero(errors[rows]))]]
    rest = np.setdiff1d(rows, worst)
    spread = np.linspace(0, len(rest), min(WORST + OTHERS - len(worst), len(rest)), endpoint=False).astype(int)
    chosen = np.concatenate([worst, rest[spread]])
    chosen = chosen[: 1 + sizes[chosen[1:]].cumsum().searchsorted(MOST_NODES, "right")]
    return chosen, min(len(worst), len(chosen))


def _case(explanation: Explanation, number: int, owner: int, predicted: Any, actual: Any) -> dict[str, str]:
    """An entry in the list beside the drawing."""

    def written(value: Any) -> str:
        return metrics.written("", value) if explanation.classes is None else shown(spelled(value))

    structure, node = explanation.structures[number], explanation.node
    is_root = node is None or structure.roots.tolist() == [node[number]]
    return {
        "id": shown(structure.globals["id"][0]) if "id" in structure.globals else f"structure {owner}",
        "node": "" if node is None or is_root else f"node {node[number]}",
        "predicted": written(predicted),
        "actual": "" if actual is None else written(actual),
    }


def _score_table(model: Any, scores: dict[str, float], count: int) -> dict[str, Any]:
    """The baselines are not saved with a model, so they are compared with it where they were scored."""
    names = list(scores or model.validation_)
    rivals = {"This model": model.validation_} | {BASELINES.get(n, n): row for n, row in model.baselines_.items()}
    parts = {}
    if scores and scores != model.validation_:
        parts[f"This data: {count:,} structures"] = {"This model": scores}
    if model.validation_:
        parts[f"Held out in training: {model.counts_['valid']:,} structures"] = rivals

    def cell(name: str, row: dict[str, float], rows: dict[str, dict[str, float]]) -> tuple[str, bool]:
        if name not in row:
            return "", False
        best = min(metrics.as_error(name, other[name]) for other in rows.values() if name in other)
        return metrics.written(name, row[name]), len(rows) > 1 and metrics.as_error(name, row[name]) == best

    return {
        "names": list(map(metrics.title, names)),
        "parts": {
            part: {rival: [cell(name, row, rows) for name in names] for rival, row in rows.items()}
            for part, rows in parts.items()
        },
    }
