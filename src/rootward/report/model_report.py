"""The page of `--report`: how good a model is, where it fails, and why."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

import numpy as np

from rootward.errors import DataError
from rootward.estimators.base import as_structures
from rootward.estimators.division import in_memory
from rootward.estimators.explanation import Explanation, nodes_to_explain, require_output
from rootward.report import charts
from rootward.report.colours import palette, written
from rootward.report.pages import write_page
from rootward.report.trees import tree_data
from rootward.structures import Structures
from rootward.structures.drawing import shown
from rootward.training import metrics
from rootward.training.batches import fill, nodes_of
from rootward.training.scales import as_numbers
from rootward.training.targets import Classes, Labels, Names, find_labels
from rootward.training.vocabulary import spelled

WORST, OTHERS = 12, 12  # structures that are drawn
MOST_NODES = 100_000  # in the drawn structures after the first
FEWEST_PLACES = 10  # for a map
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
        raise DataError(f"a report needs a model that can explain itself, and this {type(model).__name__} cannot.")
    structures = in_memory(as_structures(structures))
    output, node = explaining.get("output", 0), explaining.pop("node", None)
    predicted = model.predict(structures)
    require_output(model, output)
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
        rows = _telling_nodes(structures, _known(actual)) if per_node else owner
    rows, worst = _choose(rows, errors, structures.sizes[owner])
    nodes = rows - structures.node_offsets[owner[rows]] if per_node else None
    explanation = model.explain(structures[owner[rows]], node=nodes, **explaining)
    cases = [_case(explanation, number, owner[row], predicted[row], actual[row]) for number, row in enumerate(rows)]
    scores = {} if labels is None else model.evaluate(structures, np.column_stack(labels.values))
    write_page(
        path,
        "report.html",
        ["trees.js"],
        title=shown(f"Predicting {', '.join(model.columns_)}") if model.columns_ else "Model report",
        model=model,
        structures=structures,
        seen=model.count_seen(structures) if model.counts_["train"] > 1 else 0,
        tiles={metrics.title(name): metrics.written(name, figure) for name, figure in scores.items()},
        rivals=_rivals(model),
        places=_places(model, structures, predicted, actual),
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

    structure, node, classes = explanation.structures[number], explanation.node, explanation.classes is not None
    is_root = node is None or structure.roots.tolist() == [node[number]]
    return {
        "id": shown(structure.globals["id"][0]) if "id" in structure.globals else f"structure {owner}",
        "node": "" if node is None or is_root else f"node {node[number]}",
        "predicted": written(predicted, classes),
        "actual": "" if actual is None else written(actual, classes),
    }


def _places(model: Any, structures: Structures, predicted: np.ndarray, actual: np.ndarray) -> dict[str, Any] | None:
    """A sample of the model's vectors, along the two directions in which they spread most."""
    from rootward.vectors import GrassmannAverage

    random, per_node = np.random.default_rng(0), model.level_ == "nodes"
    sample = next(fill(random.permutation(len(structures)), structures.sizes, charts.MOST_POINTS, MOST_NODES))
    rows, known = nodes_of(structures, sample) if per_node else sample, _known(actual)
    by, labels = ("actual", actual) if known[rows].any() else ("predicted", predicted)
    kept = random.permutation(np.flatnonzero(known[rows] | (by == "predicted")))[: charts.MOST_POINTS]
    vectors = model.embed(structures[sample], "node" if per_node else "structure")[kept]
    if len(vectors) < FEWEST_PLACES or vectors.shape[1] < 2:
        return None
    places = GrassmannAverage(2).fit_transform(vectors)
    places = ((places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-12) * (520, 280)).round().astype(int)
    colour, legend = palette(labels[rows[kept]], isinstance(model.target_, Classes))
    points = [(x, y, colour(label)) for (x, y), label in zip(places.tolist(), labels[rows[kept]].tolist(), strict=True)]
    return {"by": by, "points": points, "legend": legend}


def _known(actual: np.ndarray) -> np.ndarray:
    return np.array([label is not None for label in actual.tolist()], bool)


def _rivals(model: Any) -> dict[str, dict[str, tuple[str, bool]]]:
    """Each figure of the model and its baselines, and whether it is the best.

    The baselines are not saved with a model, so they are compared with it where they were scored.
    """
    if not model.baselines_:
        return {}
    rows = {"This model": model.validation_} | {BASELINES.get(n, n): row for n, row in model.baselines_.items()}

    names = [name for name in model.validation_ if all(name in row for row in rows.values())]

    def cell(name: str, row: dict[str, float]) -> tuple[str, bool]:
        best = min(metrics.as_error(name, other[name]) for other in rows.values())
        return metrics.written(name, row[name]), metrics.as_error(name, row[name]) == best

    return {rival: {metrics.title(name): cell(name, row) for name in names} for rival, row in rows.items()}
