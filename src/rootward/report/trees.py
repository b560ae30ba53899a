"""Explained structures as the data that `templates/trees.js` draws."""

from __future__ import annotations

from typing import Any

import numpy as np

from rootward.estimators.explanation import Explanation
from rootward.structures.drawing import node_labels, outline, shown

MOST_NODES = 100_000


def tree_data(explanation: Explanation, number: int) -> dict[str, Any]:
    """One structure, as a list per field with a row per node, parents first."""
    structure, first = explanation.structures[number], explanation.structures.node_offsets[number]
    marked = None if explanation.node is None else int(explanation.node[number])
    nodes, parents, links = outline(structure, MOST_NODES, marked)
    rows, classes = first + np.array(nodes, np.int64), explanation.subtree_classes
    columns = {
        shown(name): [None if value is None or value != value else shown(value) for value in column[nodes].tolist()]
        for name, column in structure.nodes.items()
        if column.ndim == 1
    }
    return {
        "parents": parents,
        "links": links,
        "labels": node_labels(structure, nodes),
        "size": structure.num_nodes,
        "marked": nodes.index(marked) if marked is not None and marked in nodes else None,
        "contributions": _rounded(explanation.contributions[rows]),
        "subtrees": _rounded(explanation.subtree_values[rows]),
        "likeliest": None if classes is None else [shown(name) for name in classes[rows].tolist()],
        "columns": [[name, values] for name, values in columns.items() if any(values)],
        "value": _rounded(explanation.value[[number]])[0],
        "baseline": _rounded(explanation.baseline[[number]])[0],
        "class": None if explanation.classes is None else shown(explanation.classes[number]),
    }


def _rounded(values: np.ndarray) -> list[float | None]:
    return [float(f"{value:.4g}") if abs(value) < np.inf else None for value in values.tolist()]
